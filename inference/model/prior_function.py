"""A small function of a model's priors, which runs with NumPy so that other priors compile nothing."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import jax
import numpy as np
from jax import Array

from latentzoo.inference.runtime.batching import run_in_batches
from latentzoo.inference.runtime.compilation import use_cpu
from latentzoo.inference.runtime.numpy_program import NumpyProgram, translate_jaxpr

from .traced_model import TracedModel

_BATCH_SIZE = 32  # calls; enough to amortize a dispatch


class PriorFunction:
    """Traced at its first call. It is compiled only if NumPy cannot run it, as for a matrix-valued prior.

    Args:
        traced_model: The model.
        function: From arrays to a sequence of arrays. The model and its name must determine it.
        examples: Its arguments in one call. Only their shapes and types matter.
        batch_size: The calls in each dispatch, if it is compiled.
    """

    def __init__(
        self,
        traced_model: TracedModel,
        function: Callable[..., Sequence[Array]],
        *examples: np.ndarray,
        batch_size: int = _BATCH_SIZE,
    ) -> None:
        self._traced_model = traced_model
        self._function = function
        self._examples = examples
        self._batch_size = batch_size
        self._get_program = cache(self._translate_outputs)

    def __call__(self, output_indices: tuple[int, ...], *arguments: np.ndarray) -> list[np.ndarray]:
        """Evaluate a batch of calls.

        Args:
            output_indices: The results to compute.
            arguments: The last has the shape (elements, calls). All calls share the others, (elements, 1).

        Returns:
            Those results, of shape (elements, calls or 1). They may share memory with `arguments`.
        """
        if program := self._get_program(output_indices):
            return program(*arguments)
        call_count = arguments[-1].shape[1]
        axes = (*[None] * (len(arguments) - 1), 0)
        shapes = [example.shape for example in self._examples]
        shapes[-1] = (call_count, *shapes[-1])
        inputs = [argument.T.reshape(shape) for argument, shape in zip(arguments, shapes, strict=True)]
        kernel = self._traced_model.compile_once(
            (PriorFunction, self._function.__name__),
            lambda count, *batch: jax.vmap(self._function, axes)(*batch),
            skip_optimization=True,
        )
        outputs = run_in_batches(kernel, inputs, axes, self._batch_size)
        return [outputs[index].reshape(call_count, -1).T for index in output_indices]

    @cached_property
    def _jaxpr(self) -> Any:
        with use_cpu():
            return jax.make_jaxpr(self._function)(*self._examples)

    def _translate_outputs(self, output_indices: tuple[int, ...]) -> NumpyProgram | None:
        with use_cpu():
            return translate_jaxpr(self._jaxpr, output_indices)
