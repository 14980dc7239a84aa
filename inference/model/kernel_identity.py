"""What determines the code of a model's kernels, so that equal models share it and edited ones do not."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from jax import Array

from latentzoo.inference.runtime.digest import OpaqueValueError, digest_function, digest_value

from .inputs import ModelInputs, build_blank_inputs
from .layout import count_elements
from .state_space import FlatStateSpace, ModelTrace


class ModelDigest:
    """A digest of all that a kernel can see of a model, from its traced code and not from its source.

    Args:
        trace: The model.
        includes_priors: Whether the priors and deterministic sites count.
    """

    def __init__(self, trace: ModelTrace, includes_priors: bool) -> None:
        self._trace = trace
        self._includes_priors = includes_priors

    @cached_property
    def value(self) -> str | None:
        """The digest at first use; None if the model holds opaque code, such as a distribution class."""
        return self.compute_value()

    def compute_value(self) -> str | None:
        """Trace the model again. The result differs from `value` if a variable that it reads has changed."""
        trace = self._trace
        layout = trace.layout
        state = np.zeros(layout.dimension)
        point = (np.zeros(count_elements(layout.parameters)), state, state)
        try:
            code = digest_function(self._collect_outputs, point, build_blank_inputs(layout))
            return digest_value((code, layout, trace.structure, trace.has_constant_dt, self._includes_priors))
        except OpaqueValueError, RecursionError, NotImplementedError, TypeError, ValueError:
            return None  # the last three: JAX cannot differentiate it forwards

    def _collect_outputs(self, point: tuple[Array, Array, Array], inputs: ModelInputs) -> list[Any]:
        theta, state, new_state = point
        system = FlatStateSpace(self._trace, theta, inputs)
        row = system.first_row
        program = system.program
        new_values = {slot.name: slot.extract_array(new_state) for slot in system.layout.components}
        outputs = [
            system.nan_if_invalid,
            system.initial_distributions,
            list(system.iterate_transitions(state, row, new_values)),
            system.get_observations(state, row),
            system.compute_derived(state, row),
        ]
        return [*outputs, program.priors, program.deterministic_values] if self._includes_priors else outputs


class ModelKernelIdentity:
    """The `KernelIdentity` of the kernel that a model holds under `key`."""

    def __init__(self, model_digest: ModelDigest, key: Hashable) -> None:
        self._model_digest = model_digest
        self._key = key

    def get_digest(self) -> str | None:
        try:
            key_digest = digest_value(self._key)
        except OpaqueValueError:
            return None
        model_digest = self._model_digest.value
        return model_digest and f"{model_digest} {key_digest}"

    def is_current(self) -> bool:
        return self._model_digest.compute_value() == self._model_digest.value
