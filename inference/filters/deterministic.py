"""The base class of the deterministic filters, whose gradient comes from automatic differentiation."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jax import Array

from latentzoo.inference.model.binding import BoundModel

from .base import Estimate, Filter, LoglikEvaluator, ObjectiveFunction

VALUES_PER_ROW = 64  # float64 values that one evaluation is assumed to store per row; sizes GPU batches


class TraceableLoglik(NamedTuple):
    """A log-likelihood for use inside compiled code: `function(system, *options, *arguments)`."""

    function: Callable[..., Array]
    options: tuple[Hashable, ...] = ()  # static
    arguments: tuple[Any, ...] = ()  # traced

    def evaluate(self, bound_model: BoundModel, theta: np.ndarray, with_gradient: bool) -> np.ndarray:
        """Return the log-likelihood, followed in the same array by its gradient if `with_gradient`."""
        traced_model = bound_model.traced_model
        get_kernel = traced_model.get_gradient_kernel if with_gradient else traced_model.get_kernel
        return np.asarray(
            get_kernel(self.function, *self.options)(theta, bound_model.inputs, *self.arguments)
        )


class DeterministicFilter(Filter):
    """A filter whose log-likelihood uses no random numbers and is differentiable."""

    @abstractmethod
    def _evaluate(self, theta: np.ndarray, with_gradient: bool) -> np.ndarray:
        """Return the log-likelihood, followed in the same array by its gradient if `with_gradient`."""

    @abstractmethod
    def build_traceable_loglik(self, thetas: np.ndarray, logliks: np.ndarray) -> TraceableLoglik:
        """Fix any adaptive settings, so that the log-likelihood can be traced.

        Args:
            thetas: Parameters that cover the region of interest, shape (batch, parameters).
            logliks: The values to reproduce there, shape (batch,).

        Returns:
            The function with its settings.
        """

    def estimate_loglik(self, theta: np.ndarray, seed: int) -> Estimate:
        return Estimate(self._evaluate(theta, with_gradient=False).item(0))

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        return self.compute_value_and_gradient(theta)[0]  # the optimizer compiles this kernel anyway

    def compute_value_and_gradient(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-likelihood at `theta` and its gradient, shape (parameters,)."""
        result = self._evaluate(theta, with_gradient=True)
        return result.item(0), result[1:]

    def build_objective(self, anchor_theta: np.ndarray | None = None) -> ObjectiveFunction:
        """Return the log-likelihood itself. A subclass that keeps state between calls overrides this."""
        return lambda theta, tolerance: self.compute_value_and_gradient(theta)

    def _build_batched_evaluator(self, function: Callable[..., Array], *options: Hashable) -> LoglikEvaluator:
        return LoglikEvaluator(lambda thetas, seeds: self._run_batched(function, options, thetas))

    def _run_batched(
        self, function: Callable[..., Array], options: tuple[Hashable, ...], thetas: np.ndarray
    ) -> np.ndarray:
        return self.bound_model.run_batched(function, options, (thetas,), values_per_row=VALUES_PER_ROW)

    def _call_kernel(self, loglik: TraceableLoglik, theta: np.ndarray, with_gradient: bool) -> np.ndarray:
        return loglik.evaluate(self.bound_model, theta, with_gradient)


class ApproximateFilter(DeterministicFilter):
    """A deterministic approximation that has no settings. It runs only by name, or as a surrogate.

    Attributes:
        loglik_function: Maps a `FlatStateSpace` to the log-likelihood.
        cumulative_function: Maps it to the log-likelihood up to each row.
    """

    is_auto_selectable = False
    loglik_function: ClassVar[staticmethod[..., Array]]
    cumulative_function: ClassVar[staticmethod[..., Array]]

    def _evaluate(self, theta: np.ndarray, with_gradient: bool) -> np.ndarray:
        return self._call_kernel(TraceableLoglik(self.loglik_function), theta, with_gradient)

    def build_traceable_loglik(self, thetas: np.ndarray, logliks: np.ndarray) -> TraceableLoglik:
        return TraceableLoglik(self.loglik_function)

    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        return self._build_batched_evaluator(self.loglik_function)

    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        return self._build_batched_evaluator(self.cumulative_function)
