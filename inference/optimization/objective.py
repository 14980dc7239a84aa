"""The log-likelihood plus a log-prior, as a function of the unconstrained parameters."""

from copy import copy

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo._base.parallel import parallel_map
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.filters.base import Filter
from latentzoo.inference.filters.deterministic import DeterministicFilter
from latentzoo.inference.filters.kalman.filter import KalmanFilter
from latentzoo.inference.filters.selection import select_filter_classes
from latentzoo.inference.likelihood import order_filters_by_speed
from latentzoo.inference.model.parameters import PriorDensity
from latentzoo.inference.runtime.batching import choose_chunk_size

from .bfgs import SmoothFunction
from .thinning import thin_rows

_MIN_SEARCH_TOLERANCE = 1e-3  # nats; a search need only rank the modes
_SURROGATE_ERROR_PER_ROW = (
    2e-5  # nats; the numerical error of a particle filter's surrogate grows with the data
)
# A surrogate that is farther below the objective than this is taken for a failure, and a mode that is
# farther below the best cannot overtake it.
_MAX_SURROGATE_BIAS = 20.0  # nats
_MAX_SURROGATE_BIAS_PER_ROW = 0.1  # nats

# The nominal time of one evaluation, in seconds, which only needs to be right within a few times.
_CALL_SECONDS = 3e-4
_LINEAR_SECONDS_PER_ENTRY = 3e-8  # for each row, state coordinate, and coordinate or series
_NONLINEAR_SECONDS_PER_ENTRY = 7e-7
_MIN_NONLINEAR_SECONDS_PER_ROW = 1e-5  # grids, regimes and particles cost this even in one dimension
_EXPENSIVE_SECONDS_PER_ROW = 3e-4


class Objective:
    """The function to maximize.

    Args:
        context: The model, data and seed.
        prior: The log-density that is added to the log-likelihood.

    Attributes:
        bound_mask: Shape (dimension, 2): whether the maximum can be on each lower and upper bound.
    """

    def __init__(self, context: EstimationContext, prior: PriorDensity) -> None:
        likelihood = context.likelihood
        self.context = context
        self.space = context.space
        self._prior = prior
        self._prior_weight = 1.0
        if prior is PriorDensity.UNCONSTRAINED:  # the Jacobian takes this density to zero at every bound
            self.bound_mask = np.zeros((self.space.dimension, 2), bool)
        else:
            self.bound_mask = self.space.bound_mask

        filters = order_filters_by_speed(likelihood)
        self._is_stochastic = filters[0].is_stochastic
        # Any applicable filter may guide the search, since the selected one determines the final result.
        filter_classes = select_filter_classes(likelihood.traced_model, "auto")
        candidates = filters + [filter_class(likelihood.bound_model) for filter_class in filter_classes]
        self._search_filter = next(
            (candidate for candidate in candidates if candidate.build_objective()), filters[0]
        )

    @property
    def row_count(self) -> int:
        return len(self._search_filter.bound_model.data)

    @property
    def is_exact(self) -> bool:
        """Whether the surrogate is the objective itself."""
        return self._search_filter is self.context.likelihood.filters[0] and not self._is_stochastic

    @property
    def search_tolerance(self) -> float:
        """The gain, in nats, below which a search from one start ends."""
        surrogate_error = _SURROGATE_ERROR_PER_ROW * self.row_count if self._is_stochastic else 0.0
        return max(_MIN_SEARCH_TOLERANCE, surrogate_error) / self._prior_weight

    @property
    def max_surrogate_bias(self) -> float:
        """The largest plausible difference between the objective and the surrogate, in nats."""
        return _MAX_SURROGATE_BIAS + _MAX_SURROGATE_BIAS_PER_ROW * self.row_count

    @property
    def evaluation_seconds(self) -> float:
        """The nominal time of one evaluation. It is not measured, so that it is the same on any machine."""
        layout = self.context.traced_model.layout
        entry_count = layout.dimension * (layout.dimension + len(layout.observed_columns))
        if self._search_filter.is_expensive:
            row_seconds = _EXPENSIVE_SECONDS_PER_ROW
        elif self._is_linear_gaussian:
            row_seconds = _LINEAR_SECONDS_PER_ENTRY * entry_count
        else:
            row_seconds = max(_NONLINEAR_SECONDS_PER_ENTRY * entry_count, _MIN_NONLINEAR_SECONDS_PER_ROW)
        return _CALL_SECONDS + row_seconds * self.row_count

    @property
    def _is_linear_gaussian(self) -> bool:
        return isinstance(self._search_filter, KalmanFilter)

    def build_thinned(self) -> Objective | None:
        """Return the objective of thinned data, or None if that is invalid or not worth compiling."""
        search_filter = self._search_filter
        if self._is_linear_gaussian or not (bound_model := thin_rows(search_filter.bound_model)):
            return None
        thinned = copy(self)
        thinned._search_filter = type(search_filter)(bound_model, search_filter.particle_count)
        thinned._prior_weight = thinned.row_count / self.row_count  # keeps its balance with the likelihood
        return thinned

    def build_exact(self) -> Objective | None:
        """Return the objective whose surrogate is a slower but exact filter, or None if there is none."""
        exact_filter = self.context.likelihood.filters[0]
        if self.is_exact or not isinstance(exact_filter, DeterministicFilter):
            return None
        exact = copy(self)
        exact._search_filter = exact_filter
        exact._is_stochastic = False
        return exact

    def compute_theta(self, u: np.ndarray) -> np.ndarray:
        """Return the declared parameter values at `u`, of shape (dimension,)."""
        return self.space.linearize_at(u).reported[: len(self.space.labels)]

    def compute_log_prior(self, u: np.ndarray) -> float:
        """Return the prior's term of the objective at `u`, of shape (dimension,)."""
        return self._prior_weight * self.space.linearize_at(u, self._prior).log_prior

    def approximate_value(self, u: np.ndarray) -> float:
        """Return a cheap value for ranking, with common random numbers; minus infinity if undefined."""
        reported, _, log_prior, _ = self.space.linearize_at(u, self._prior)
        try:
            loglik = self._search_filter.approximate_loglik(
                reported[: len(self.space.labels)], self.context.seed
            )
        except InferenceError:
            return -np.inf
        value = loglik + self._prior_weight * log_prior
        return value if np.isfinite(value) else -np.inf

    def approximate_values(self, points: np.ndarray) -> np.ndarray:
        """Return `approximate_value` of each of `points`, shape (points, dimension), on all cores."""
        chunk_size = choose_chunk_size(len(points))
        chunks = [points[start : start + chunk_size] for start in range(0, len(points), chunk_size)]
        values = parallel_map(
            lambda chunk: list(map(self.approximate_value, chunk)), chunks, "Screening starts"
        )
        return np.concatenate([[], *values])

    def build_surrogate(
        self, origin: np.ndarray | None = None, state_filter: Filter | None = None
    ) -> SmoothFunction | None:
        """Build the objective with its gradient, or a smooth approximation of it.

        Args:
            origin: Shape (dimension,). If provided, the function is stateless and meant for nearby points,
                so threads can share it. Otherwise it adapts to its calls, and serves one search.
            state_filter: The filter to use instead of the one that guides the search.

        Returns:
            A function that gives NaN where the filter fails, or None if the filter has no gradient.
        """
        theta = None if origin is None else self.compute_theta(origin)
        compute_loglik = (state_filter or self._search_filter).build_objective(theta)
        if compute_loglik is None:
            return None

        def evaluate_surrogate(u: np.ndarray, accuracy: float) -> tuple[float, np.ndarray]:
            reported, jacobian, log_prior, log_prior_gradient = self.space.linearize_at(u, self._prior)
            try:
                loglik, gradient = compute_loglik(reported[: len(self.space.labels)], accuracy)
            except InferenceError:
                return np.nan, np.zeros(len(u))
            with np.errstate(all="ignore"):
                value = loglik + self._prior_weight * log_prior
                return value, gradient @ jacobian[: len(gradient)] + self._prior_weight * log_prior_gradient

        return evaluate_surrogate

    def require_surrogate(
        self, origin: np.ndarray | None = None, state_filter: Filter | None = None
    ) -> SmoothFunction:
        """As `build_surrogate`, for a filter that is known to have a gradient."""
        surrogate = self.build_surrogate(origin, state_filter)
        assert surrogate is not None
        return surrogate
