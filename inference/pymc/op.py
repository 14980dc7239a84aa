"""A PyTensor operation that calls a Python function for a log-density and its gradient."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op

from latentzoo._base.errors import InferenceError

_IMPORTING_PROCESS_ID = os.getpid()


class LogDensityOp(Op):
    """Maps a vector to a log-density and its gradient; to minus infinity and zeros if either is not finite.

    Args:
        function: Returns the value and the gradient at a point of shape (dimension,).
        is_differentiable: Whether that gradient may be used.
    """

    def __init__(
        self, function: Callable[[np.ndarray], tuple[float, np.ndarray]], is_differentiable: bool = True
    ) -> None:
        self.function = function
        self.is_differentiable = is_differentiable

    def make_node(self, point: Any) -> Apply:
        return Apply(self, [pt.as_tensor_variable(point).astype("float64")], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        if os.getpid() != _IMPORTING_PROCESS_ID:
            raise InferenceError(
                "JAX would hang in a forked process: call pm.sample with cores=1 or mp_ctx='spawn'"
            )
        value, gradient = self.function(inputs[0])
        is_finite = np.isfinite(value) and np.isfinite(gradient).all()
        outputs[0][0] = np.array(value if is_finite else -np.inf)
        outputs[1][0] = np.array(gradient) if is_finite else np.zeros(len(gradient))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        needs_hessian = not isinstance(cotangents[1].type, DisconnectedType)
        if needs_hessian or not self.is_differentiable:
            return [grad_not_implemented(self, 0, inputs[0])]
        return [cotangents[0] * outputs[1]]
