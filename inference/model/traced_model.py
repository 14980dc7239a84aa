"""A model traced on given columns: its layout, its structure and its compiled kernels."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from latentzoo._base.errors import DataError, ModelError, format_choices
from latentzoo.inference.runtime.compilation import compile_kernel, use_cpu

from .analysis import analyze_structure
from .kernel_identity import ModelDigest, ModelKernelIdentity
from .layout import ModelLayout, count_elements
from .model import Model, convert_parameter
from .program import ParameterSource, StateSpaceTrace, run_with_links
from .shared_trace import SharedTrace
from .state_space import FlatStateSpace
from .structure import Structure
from .tracing import trace_layout
from .unused_parameters import fix_unused_parameters


class TracedModel:
    """All that depends on a model and the data's column names, but not on the data's values.

    `trace_model` builds and caches instances, and documents the arguments.

    Attributes:
        layout: The model's names and shapes.
        structure: What has been proved about its state.
        traced_support_names: The parameters whose supports a `FlatStateSpace` checks.
        is_time_invariant: Whether the transition is the same on every row.
    """

    def __init__(
        self,
        model: Model,
        columns: tuple[Hashable, ...],
        has_constant_dt: bool,
        is_simulation: bool,
        unit: float,
    ) -> None:
        self.has_constant_dt = has_constant_dt
        self.unit = unit
        self._program_arguments = {"columns": columns, "unit": unit}
        self._kernels: dict[Hashable, Callable[..., Any]] = {}
        self.model, self.layout = trace_declaration(model, self._program_arguments, is_simulation)
        self.traced_support_names = tuple(slot.name for slot in self.layout.parameters)
        self.is_time_invariant = has_constant_dt and not self.layout.transition_reads
        self.structure: Structure = analyze_structure(self)

    def run_program(self, get_value: ParameterSource) -> StateSpaceTrace:
        """Run the program at the values that `get_value` gives, and the links too if they have parameters."""
        return run_with_links(self.model, self.layout, self._program_arguments, get_value)

    @cached_property
    def shared_trace(self) -> SharedTrace:
        """The model as its likelihood kernels see it."""
        return SharedTrace(self, self._program_arguments)

    def get_kernel(
        self, function: Callable[..., Any], *options: Hashable, skip_optimization: bool = False
    ) -> Callable[..., Any]:
        """Compile a function of the model but not of its priors, once for each set of options.

        Args:
            function: Called as `function(system, *options, *arguments)`, with a `FlatStateSpace`.
            options: Static arguments.
            skip_optimization: As for `compile_kernel`.

        Returns:
            A compiled function of `(theta, inputs, *arguments)`.
        """
        return self.compile_shared(function, options, skip_optimization=skip_optimization)

    def get_gradient_kernel(
        self, function: Callable[..., Array], *options: Hashable
    ) -> Callable[..., np.ndarray]:
        """As `get_kernel`, for a scalar. The kernel returns it, followed by its gradient in `theta`."""
        kernel = self.compile_shared(function, options, (_append_gradient,))
        indices = self._gradient_indices
        return lambda *arguments: np.asarray(kernel(*arguments))[indices]

    def compile_shared(
        self,
        function: Callable[..., Any],
        options: tuple[Hashable, ...],
        transformation: tuple[Any, ...] = (),
        *,
        theta_position: int = 0,
        skip_optimization: bool = False,
        vectorized: bool = False,
    ) -> Callable[..., Any]:
        """Compile a kernel that every variant with other priors or fixed values shares.

        Args:
            function: As for `get_kernel`. It must not read the priors.
            options: Its static arguments.
            transformation: A module-level function, then its static arguments. It is applied to the function
                of `(theta, inputs, *arguments)` and those arguments, and gives the function to compile.
            theta_position: Of the parameters, or a batch of them, among that function's arguments.
            skip_optimization, vectorized: As for `compile_kernel`.

        Returns:
            The compiled function.
        """
        key = (function, options, transformation)
        if key in self._kernels:
            return self._kernels[key]
        shared_trace = self.shared_trace
        traceable = shared_trace.make_traceable(function, *options)
        if transformation:
            traceable = transformation[0](traceable, *transformation[1:])
        identity = ModelKernelIdentity(self._likelihood_digest, key)
        kernel = compile_kernel(traceable, skip_optimization, vectorized, identity)

        def call_with_packed_theta(*arguments: Any) -> Any:
            packed = shared_trace.pack_theta(arguments[theta_position])
            return kernel(*arguments[:theta_position], packed, *arguments[theta_position + 1 :])

        return self._kernels.setdefault(key, call_with_packed_theta)

    def make_traceable(self, function: Callable[..., Any], *options: Hashable) -> Callable[..., Any]:
        """Return the function of `get_kernel` uncompiled, for use inside another traced function."""
        return lambda theta, inputs, *arguments: function(
            FlatStateSpace(self, theta, inputs), *options, *arguments
        )

    def compile_once(
        self,
        key: Hashable,
        function: Callable[..., Any],
        skip_optimization: bool = False,
        vectorized: bool = False,
    ) -> Callable[..., Any]:
        """Return `compile_kernel` of the first `function` that was given under `key`.

        The model and `key` must determine `function`, in any process. `function` may read the priors.
        """
        if key not in self._kernels:
            identity = ModelKernelIdentity(self.posterior_digest, key)
            self._kernels.setdefault(key, compile_kernel(function, skip_optimization, vectorized, identity))
        return self._kernels[key]

    @cached_property
    def _likelihood_digest(self) -> ModelDigest:
        return ModelDigest(self.shared_trace, includes_priors=False)

    @cached_property
    def posterior_digest(self) -> ModelDigest:
        """Covers the priors and fixed values too."""
        return ModelDigest(self, includes_priors=True)

    @cached_property
    def _gradient_indices(self) -> np.ndarray:
        return np.append(0, 1 + self.shared_trace.free_indices)

    def pack_params(self, params: Mapping[str, Any]) -> np.ndarray:
        """Flatten named parameter values.

        Args:
            params: A value for each free parameter. A fixed parameter may be included, at its fixed value.

        Returns:
            `theta`, the free parameters as one vector.

        Raises:
            ModelError: A name is missing or unknown, or a value is not finite or has the wrong shape.
        """
        slots = self.layout.parameters
        theta = np.empty(count_elements(slots))
        for slot in slots:
            if slot.name not in params:
                self._reject_unknown_names(params)
                raise ModelError(f"no value was given for the parameter {slot.name!r}")
            value = params[slot.name]
            # Converting and checking each value would take a tenth of a small likelihood's time.
            if type(value) is not float:
                if type(value) is not np.ndarray or value.dtype != float:
                    value = convert_parameter(slot.name, value)
                if value.shape not in (slot.shape, ()):
                    raise ModelError(f"{slot.name!r} has shape {slot.shape}, not {value.shape}")
                value = value.ravel()
            theta[slot.span] = value
        if not np.isfinite(theta).all():
            for slot in slots:
                convert_parameter(slot.name, params[slot.name])  # raises for the one that is not finite
        if len(params) > len(slots):
            self._reject_unknown_names(params)
            for name, fixed_value in self.model.fixed.items():
                if name in params and not np.all(fixed_value == np.asarray(params[name])):
                    raise ModelError(f"{name!r} is fixed at {fixed_value}, so it cannot be {params[name]}")
        return theta

    def unpack_params(self, theta: np.ndarray) -> dict[str, Any]:
        """Return the free parameters in the vector `theta` by name, as floats and arrays."""
        values = {slot.name: slot.extract_array(np.array(theta)) for slot in self.layout.parameters}
        return {name: value if value.ndim else float(value) for name, value in values.items()}

    def _reject_unknown_names(self, params: Mapping[str, Any]) -> None:
        valid_names = [*(slot.name for slot in self.layout.parameters), *self.model.fixed]
        for name in params:
            if name not in valid_names:
                raise ModelError(
                    f"{self.model.name} has no parameter {name!r}; {format_choices(name, valid_names)}"
                )


def _append_gradient(function: Callable[..., Array]) -> Callable[..., Array]:
    def compute_value_and_gradient(*arguments: Any) -> Array:
        value, gradient = jax.value_and_grad(function)(*arguments)
        return jnp.concatenate([value[None], gradient])

    return compute_value_and_gradient


def trace_declaration(
    model: Model, arguments: dict[str, Any], is_simulation: bool
) -> tuple[Model, ModelLayout]:
    """Return the model without the parameters that its modifications leave unused, and its `trace_layout`."""
    layout = trace_layout(model, arguments, is_simulation)
    if model.modifications and (reduced := fix_unused_parameters(model, layout, arguments)) is not model:
        return reduced, trace_layout(reduced, arguments, is_simulation)
    return model, layout


def trace_model(
    model: Model, columns: pd.Index, has_constant_dt: bool, is_simulation: bool = False, unit: float = 1.0
) -> TracedModel:
    """Trace a model and prove its structure, once for each set of arguments.

    Args:
        model: The declaration, which holds the cache.
        columns: The data's column names.
        has_constant_dt: Whether all rows have the same length.
        is_simulation: Accept columns that the data lack, since a simulation creates them.
        unit: The data's order of magnitude, for a program that takes it.

    Returns:
        The traced model.

    Raises:
        DataError: Two columns have the same name.
        ModelError: The declaration is invalid.
    """
    key = (tuple(columns.tolist()), has_constant_dt, is_simulation, unit)
    if key not in model.cache:
        if not columns.is_unique:
            raise DataError(f"the data have two columns named {columns[columns.duplicated()][0]!r}")
        with use_cpu():
            model.cache[key] = TracedModel(model, *key)
    return model.cache[key]
