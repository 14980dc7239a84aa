"""The interface of every filter, and the types that filters return.

Terms used throughout the package:

- `theta`: the free parameters as one flat vector, shape (parameters,).
- row: one time step. Data are padded at the end, and the `rows` axis of a shape includes the padding.
- `dimension`: the length of the flat state vector.
- predicted, filtered, smoothed: given the earlier rows, the rows up to this one, or all rows.
- score: the one-step log predictive density of a row's observations.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.traced_model import TracedModel

# Each subset is a tuple of indices into the observed columns.
type ColumnSubsets = tuple[tuple[int, ...], ...]
# (theta, tolerance in nats) -> (value, gradient)
type ObjectiveFunction = Callable[[np.ndarray, float], tuple[float, np.ndarray]]
# (thetas of shape (batch, parameters), seeds of shape (batch,)) -> log-likelihoods
type BatchLoglik = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Estimate(NamedTuple):
    """A log-likelihood and its Monte Carlo standard error, which is zero for a deterministic filter."""

    value: float
    error: float = 0.0


class LoglikEvaluator(NamedTuple):
    """Log-likelihoods for a batch of parameters: exact, or unbiased for the likelihood.

    Attributes:
        compute_logliks: A pure function, so threads can share it. It gives NaN where the parameters
            are invalid or the filter fails.
        noise_sd: The standard deviation of one estimate, in nats.
        particle_count: Particles per estimate; zero for a deterministic filter.
    """

    compute_logliks: BatchLoglik
    noise_sd: float = 0.0
    particle_count: int = 0


class WeightedSamples(NamedTuple):
    """The state's distribution on each row, as weighted points."""

    points: Any  # (rows, points, dimension)
    weights: Any  # (rows, points); each row sums to one


class GaussianMoments(NamedTuple):
    """The state's distribution on each row, as a Gaussian."""

    mean: Any  # (rows, dimension); NaN for a diffuse coordinate that is not yet identified
    # (rows, dimension, dimension). It may be computed on demand, so use only a slice of rows or `.diagonal`.
    covariance: Any


type StateDistribution = WeightedSamples | GaussianMoments


@dataclass(frozen=True)
class FilterOutput:
    """The result of a forward pass, in which no row depends on a later one."""

    predicted: StateDistribution
    filtered: StateDistribution
    scores: Any  # (rows, subsets)
    ess: Any = None  # (rows,): the effective sample size; None without particles


def build_subset_masks(subsets: ColumnSubsets, column_count: int) -> np.ndarray:
    """Convert `subsets` of column indices to a boolean array of shape (subsets, column_count)."""
    return np.array([np.isin(np.arange(column_count), subset) for subset in subsets])


class Filter(ABC):
    """Integrates a model's states out, for one table of data.

    Every method that takes `theta` or `centre`, both of shape (parameters,), raises `InferenceError` if
    it cannot reach its stated accuracy there. `seed` determines a stochastic filter's random numbers.

    Args:
        bound: The model and the data.
        particle_count: A fixed particle count, or None to tune it. Deterministic filters ignore it.

    Attributes:
        name: The value of the `filter` option that selects this filter.
        summary: Its description in `Model.explain`.
        is_stochastic: Whether its results depend on the seed.
        is_auto_selectable: Whether `filter="auto"` may select it. False for an approximation.
        allows_fallback: Whether it can fail at valid parameters where another filter would succeed.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    is_stochastic: ClassVar[bool] = False
    is_auto_selectable: ClassVar[bool] = True
    allows_fallback: ClassVar[bool] = False

    def __init__(self, bound_model: BoundModel, particle_count: int | None = None) -> None:
        self.bound_model = bound_model
        self.traced_model = bound_model.traced_model
        self.particle_count = particle_count

    @staticmethod
    @abstractmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        """Return why this filter cannot run the model, or None if it can."""

    @classmethod
    def is_needed(cls, traced_model: TracedModel) -> bool:
        """Return whether `filter="auto"` should try this filter, provided that it supports the model."""
        return cls.is_auto_selectable

    @property
    def is_expensive(self) -> bool:
        """Whether the next filter would be far faster for a method that needs thousands of evaluations."""
        return False

    @abstractmethod
    def estimate_loglik(self, theta: np.ndarray, seed: int) -> Estimate:
        """Return the log-likelihood, which may be NaN or -inf. Its error is NaN if it was not measured."""

    def estimate_loglik_with_error(self, theta: np.ndarray, seed: int) -> Estimate:
        """Return the log-likelihood and its error, even where measuring that takes more runs."""
        return self.estimate_loglik(theta, seed)

    @abstractmethod
    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        """Return a value that is accurate enough to rank starting points, and cheap at any `theta`."""

    def build_objective(self, anchor_theta: np.ndarray | None = None) -> ObjectiveFunction | None:
        """Build a differentiable objective: the log-likelihood, or a surrogate that is close to it.

        Args:
            anchor_theta: If given, each call warm-starts from these parameters and keeps no state, so
                threads can share the function. Otherwise each call warm-starts from the earlier ones.

        Returns:
            The objective, or None if this filter has none.
        """
        return None

    @abstractmethod
    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        """Return an evaluator with results of shape (batch,), tuned to be cheapest near `centre`."""

    @abstractmethod
    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        """Return an evaluator of the log-likelihood up to each row, with results of shape (batch, rows)."""

    @abstractmethod
    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        """Return the predicted and filtered states, and the scores of each of `subsets`."""

    @abstractmethod
    def run_smoother(self, theta: np.ndarray, seed: int) -> StateDistribution:
        """Return the smoothed states."""
