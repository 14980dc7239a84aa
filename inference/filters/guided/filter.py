"""The guided particle filter: the twisted, or psi-auxiliary, filter (Guarniero, Johansen and Lee 2017).

Particles are proposed from a guide, a Gaussian approximation to the state path given all the data
(`variational`). Importance weights correct the guide to the declared model (`proposal`), so the likelihood
is unbiased however poor the guide is. The guide depends on later rows, so predicted and filtered states
come from a separate pass without look-ahead (`sliding_window`).

One guide follows one mode. Unless the path is proved to have only one, guides are fitted from dispersed
starts (`search`). If several matter, particles are drawn from their mixture (`mixture`) by a filter that sums
over all paths between them (`marginal`). That filter also gives the predicted and filtered states.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import cast

import jax
import numpy as np
from jax import Array

from latentzoo._base.errors import InferenceError
from latentzoo._base.tables import format_row_label
from latentzoo.inference.filters.base import (
    ColumnSubsets,
    FilterOutput,
    LoglikEvaluator,
    ObjectiveFunction,
    WeightedSamples,
)
from latentzoo.inference.filters.particle.feynman_kac import RUN_COUNT
from latentzoo.inference.filters.particle.filter import (
    MIN_HISTORY_PARTICLE_COUNT,
    ModelArguments,
    ParticleFilter,
    call_with_key,
)
from latentzoo.inference.filters.particle.pooling import RunPool
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.model.traced_model import TracedModel

from . import marginal, sliding_window
from .marginal import MarginalModel
from .mixture import RowMixtures, build_mixtures, select_nodes
from .proposal import TwistedModel
from .search import ModeSearch, PathModes, follow_observations
from .variational import Guide, GuideFit, VariationalProblem

# Tolerances on the ELBO, in nats.
PROPOSAL_TOLERANCE = 0.1  # over all rows, not per row: one poorly fitted stretch would spoil every run
RANKING_TOLERANCE_PER_ROW = 1e-3  # enough to rank starting points
WARM_START_TOLERANCE = 1e-4  # for a guide from which many others start
ANCHOR_TOLERANCE = 1e-6  # the same, where those others give finite differences of the gradient

WINDOW_PARTICLE_COUNT = 512  # fewer than other filters report, because each row refilters a whole window
MAX_PAIR_COUNT = 2**31  # of particles, over all rows of a marginal filter's states: a few seconds
MIN_MARGINAL_ESS_SHARE = 1 / 64  # of its particles; fewer remain effective in many dimensions
# The interquartile range of the smallest runs over the target error. Above this ratio the largest runs would
# still be too noisy, even if their variance fell in proportion to the particle count.
MAX_PILOT_SPREAD_RATIO = 500
MAX_ELBO_GAP_PER_ROW = 0.3  # nats below the likelihood; a worse guide gives heavy-tailed weights
MAX_SCORE_DEFICIT = 1000.0  # nats by which one row's score may be below the ELBO of all rows


def _build_proposal(modes: PathModes) -> Guide | RowMixtures:
    if modes.is_unimodal:
        return cast(Guide, jax.device_put(modes.fits[0].guide))
    return build_mixtures(modes.fits, select_nodes(modes.fits, modes.scores.smoothed))


def _build_model(system: FlatStateSpace, proposal: Guide | RowMixtures) -> TwistedModel | MarginalModel:
    return TwistedModel(system, proposal) if isinstance(proposal, Guide) else MarginalModel(system, proposal)


class GuidedFilter(ParticleFilter):
    """The particle filter of `TwistedModel`, or of `MarginalModel` where the path has several modes."""

    name = "guided"
    summary = "unbiased; particles follow a Gaussian approximation of the whole path"
    model_class = staticmethod(_build_model)  # type: ignore[assignment]
    min_particle_count = 16
    _cached_modes: tuple[np.ndarray, PathModes] | None = None

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        structure = traced_model.structure
        if not structure.is_gaussian.all() or structure.has_within_step_dependence:
            return "the initial distribution and the transition are not each one Gaussian"
        if structure.is_diffuse.any() or structure.is_noise_free.any():
            return "a coordinate is Diffuse, or its initial distribution or transition has no noise"
        return None

    def fit_guide(self, theta: np.ndarray, tolerance: float, warm_start: Guide | None = None) -> GuideFit:
        """Fit one guide to all rows.

        Args:
            theta: Parameters, shape (parameters,).
            tolerance: On the ELBO, in nats.
            warm_start: A guide for nearby parameters. It is discarded if it gives no finite ELBO.

        Returns:
            The guide and its ELBO, which is NaN at invalid parameters.
        """
        kernel = self.traced_model.get_kernel(_fit_guide)
        rows = self.bound_model.inputs
        tolerance = float(tolerance)  # a NumPy scalar has another type in JAX, and would compile again
        if warm_start is not None:
            fit: GuideFit = kernel(theta, rows, tolerance, False, warm_start.mean, warm_start.curvature)
            if math.isfinite(fit.elbo):
                return fit
        shape = (len(rows.is_valid_step), self.traced_model.layout.dimension)
        placeholders = jax.device_put((np.zeros(shape), np.zeros((*shape, shape[1]))))
        return kernel(theta, rows, tolerance, True, *placeholders)

    def find_modes(self, theta: np.ndarray) -> PathModes:
        """Fit a guide to each mode of the state path at `theta`. The last search is cached.

        Raises:
            InferenceError: The modes are too numerous to cover.
        """
        if (cached := self._cached_modes) and np.array_equal(cached[0], theta):
            return cached[1]
        first_fit = _copy_to_host(self.fit_guide(theta, PROPOSAL_TOLERANCE))
        if self.traced_model.structure.has_single_mode or not np.isfinite(first_fit.elbo):
            return PathModes.from_fit(first_fit)
        modes = self._start_search(theta, first_fit).find_modes()
        self._cached_modes = (np.array(theta), modes)
        return modes

    def _start_search(self, theta: np.ndarray, first_fit: GuideFit) -> ModeSearch:
        rows = self.bound_model.inputs

        def fit_guide(mean: np.ndarray, curvature: np.ndarray) -> GuideFit:
            kernel = self.traced_model.get_kernel(_fit_guide)
            start = jax.device_put((mean, curvature))
            return _copy_to_host(kernel(theta, rows, PROPOSAL_TOLERANCE, False, *start))

        def search_line(path: np.ndarray, direction: np.ndarray) -> np.ndarray:
            return np.asarray(self.traced_model.get_kernel(follow_observations)(theta, rows, path, direction))

        return ModeSearch(
            first_fit, fit_guide, search_line, self.traced_model.structure, len(self.bound_model.data)
        )

    def build_model_arguments(self, theta: np.ndarray) -> ModelArguments:
        return (_build_proposal(self.find_modes(theta)),)

    def start_run_pool(self, theta: np.ndarray, seed: int, run_count: int) -> RunPool:
        """As `ParticleFilter.start_run_pool`. Raises `InferenceError` if no particle count can suffice."""
        modes = self.find_modes(theta)
        pool = self._build_run_pool(theta, seed, run_count, (_build_proposal(modes),))
        elbo = float(modes.fits[0].elbo)
        # With several modes these runs, however noisy, may be the only ones that can refute another filter.
        # Invalid parameters are for the caller to diagnose.
        if not modes.is_unimodal or not math.isfinite(elbo):
            return pool
        low, high = np.quantile(pool.run_logliks, [0.25, 0.75], method="nearest").tolist()
        max_spread = MAX_PILOT_SPREAD_RATIO * self.target_error
        max_loglik = elbo + MAX_ELBO_GAP_PER_ROW * len(modes.fits[0].row_elbos)
        min_loglik = elbo - max_spread
        if not (high - low <= max_spread and min_loglik <= high <= max_loglik):
            raise InferenceError(
                f"filter='guided': the guide is poor, as when observations have almost no noise. The pilot's "
                f"quartiles are {low:.6g} and {high:.6g}, expected within {max_spread:.3g} of each other and "
                f"between {min_loglik:.6g} and {max_loglik:.6g}"
            )
        return pool

    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        if not self.particle_count:
            self.start_run_pool(centre, seed, RUN_COUNT)  # raises for a poor guide
        return super().build_evaluator(centre, seed)

    def build_argument_factory(self, centre: np.ndarray) -> Callable[[np.ndarray], list[ModelArguments]]:
        if self.traced_model.structure.has_single_mode:
            return partial(self._refit_guide, self.fit_guide(centre, WARM_START_TOLERANCE).guide)
        modes = self.find_modes(centre)
        if modes.is_unimodal:
            warm_start = jax.device_put(modes.fits[0].guide)
            return partial(self._refit_guide, self.fit_guide(centre, WARM_START_TOLERANCE, warm_start).guide)
        used_indices = np.unique(select_nodes(modes.fits, modes.scores.smoothed).guide_indices)
        fits = [modes.fits[index] for index in used_indices]
        return lambda thetas: [(self._update_mixtures(fits, theta),) for theta in thetas]

    def _refit_guide(self, warm_start: Guide, thetas: np.ndarray) -> list[ModelArguments]:
        calls = [
            (theta, PROPOSAL_TOLERANCE, False, warm_start.mean, warm_start.curvature) for theta in thetas
        ]
        values_per_row = 64 * self.traced_model.layout.dimension**2
        fits = self.bound_model.run_calls(_fit_guide, (), calls, values_per_row)
        return [
            ((fit if math.isfinite(fit.elbo) else self.fit_guide(theta, PROPOSAL_TOLERANCE)).guide,)
            for theta, fit in zip(thetas, fits, strict=True)
        ]

    def _update_mixtures(self, centre_fits: list[GuideFit], theta: np.ndarray) -> RowMixtures:
        first_fit = _copy_to_host(self.fit_guide(theta, PROPOSAL_TOLERANCE, centre_fits[0].guide))
        if np.isfinite(first_fit.elbo):
            modes = self._start_search(theta, first_fit).update_modes(centre_fits[1:])
        else:  # the filter then gives NaN if the parameters are invalid
            modes = PathModes.from_fit(centre_fits[0])
        return build_mixtures(
            modes.fits, select_nodes(modes.fits, modes.scores.smoothed, allow_omissions=True)
        )

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        return float(self.fit_guide(theta, RANKING_TOLERANCE_PER_ROW * len(self.bound_model.data)).elbo)

    def build_objective(self, anchor_theta: np.ndarray | None = None) -> ObjectiveFunction:
        return _ElboObjective(self, anchor_theta)

    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        raise InferenceError("filter='guided' looks ahead, so it cannot score rows in time order")

    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        if self.traced_model.structure.has_single_mode:
            return self._run_sliding_window(theta, seed, subsets)
        # The earlier rows alone can leave several modes, even where all rows leave one.
        modes = self.find_modes(theta)
        # A mode that matters only on those rows is likely there, so the transition's particles can find it.
        selection = select_nodes(modes.fits, modes.scores.filtered, allow_omissions=True)
        mixtures = build_mixtures(modes.fits, selection, include_filtered=True)
        size = self._choose_marginal_size()
        kernel = self.traced_model.get_kernel(call_with_key, marginal.run_filter, (size, subsets))
        output = FilterOutput(*kernel(theta, self.bound_model.inputs, seed, mixtures))
        ess = np.median(np.asarray(output.ess)[: len(self.bound_model.data)])
        if ess >= MIN_MARGINAL_ESS_SHARE * size:
            return output
        if modes.is_unimodal:
            return self._run_sliding_window(theta, seed, subsets)
        raise InferenceError(
            f"filter='guided': the state path has several modes, and the median effective sample size of "
            f"the filtered states is {ess:.0f}, expected >= {MIN_MARGINAL_ESS_SHARE * size:.0f}"
        )

    def run_smoother(self, theta: np.ndarray, seed: int) -> WeightedSamples:
        if self.traced_model.structure.has_single_mode or self.find_modes(theta).is_unimodal:
            return super().run_smoother(theta, seed)
        kernel = self.traced_model.get_kernel(
            call_with_key, marginal.sample_paths, (self._choose_marginal_size(),)
        )
        points = kernel(theta, self.bound_model.inputs, seed, *self.build_model_arguments(theta))
        return WeightedSamples(points, np.broadcast_to(1 / points.shape[1], points.shape[:2]))

    def _choose_marginal_size(self) -> int:
        if self.particle_count:
            return marginal.convert_particle_count(self.particle_count)
        size = 2 ** int(np.log2(MAX_PAIR_COUNT / len(self.bound_model.data)) / 2)
        return int(np.clip(size, MIN_HISTORY_PARTICLE_COUNT, marginal.MAX_PARTICLE_COUNT))

    def _run_sliding_window(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        particle_count = self.particle_count or self._limit_history(WINDOW_PARTICLE_COUNT)
        kernel = self.traced_model.get_kernel(
            call_with_key, sliding_window.run_filter, (particle_count, subsets)
        )
        output = FilterOutput(*kernel(theta, self.bound_model.inputs, seed))
        # The ELBO is below the log-likelihood, so a far lower score means that a window's guide diverged.
        scores = np.asarray(output.scores)[: len(self.bound_model.data)].min(axis=1)
        min_score = np.nanmin(scores)
        score_limit = min(float(self.find_modes(theta).fits[0].elbo), 0.0) - MAX_SCORE_DEFICIT
        if min_score < score_limit:
            row_label = format_row_label(self.bound_model.data.index[int(np.argmax(scores == min_score))])
            raise InferenceError(
                f"filter='guided': the guide diverged at {row_label}, where the score is {min_score:.3g}, "
                f"expected >= {score_limit:.3g}; try filter='bootstrap'"
            )
        return output


class _ElboObjective:
    """The ELBO and its gradient. Each fit starts from the anchor's guide, or else the best one so far."""

    def __init__(self, guided_filter: GuidedFilter, anchor_theta: np.ndarray | None) -> None:
        self._filter = guided_filter
        self._warm_start: Guide | None = None
        self._best_elbo = -np.inf
        if anchor_theta is not None:
            self._warm_start = guided_filter.fit_guide(anchor_theta, ANCHOR_TOLERANCE).guide
            self._best_elbo = np.inf  # so that the anchor's guide is never replaced
        self._differentiate_elbo = guided_filter.traced_model.get_gradient_kernel(_compute_elbo)

    def __call__(self, theta: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
        fit = self._filter.fit_guide(theta, tolerance, self._warm_start)
        elbo = float(fit.elbo)
        if elbo > self._best_elbo:
            self._warm_start = fit.guide
            self._best_elbo = elbo
        # The guide is at its optimum, so it can be held constant (the envelope theorem).
        return elbo, self._differentiate_elbo(theta, self._filter.bound_model.inputs, fit.guide)[1:]


def _fit_guide(
    system: FlatStateSpace, tolerance: Array, is_cold: Array, mean: Array, curvature: Array
) -> GuideFit:
    problem = VariationalProblem(system, system.inputs, system.initial_gaussian)
    mean, curvature = jax.lax.cond(is_cold, problem.initialize_guide, lambda: (mean, curvature))
    fit = problem.fit_guide(mean, curvature, tolerance)
    return fit._replace(elbo=fit.elbo + system.nan_if_invalid)


def _copy_to_host(fit: GuideFit) -> GuideFit:
    return cast(GuideFit, jax.tree.map(np.asarray, fit))


def _compute_elbo(system: FlatStateSpace, guide: Guide) -> Array:
    return VariationalProblem(system, system.inputs, system.initial_gaussian).compute_elbo(guide)
