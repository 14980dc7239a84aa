"""States and forecasts averaged over draws of the parameters.

A member is the filter's run at one draw. The members' samples are pooled with equal weights.
A few selected draws are as accurate as many random ones, unless the members' distributions hardly overlap.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo._base.parallel import parallel_map
from latentzoo.inference.filters.base import Filter, StateDistribution
from latentzoo.inference.filters.deterministic import DeterministicFilter
from latentzoo.inference.filters.fallback import list_fallback_filters, run_with_fallback
from latentzoo.inference.filters.particle.filter import ParticleFilter
from latentzoo.inference.likelihood import (
    Likelihood,
    build_sampling_evaluator,
)
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.runtime.weights import compute_log_mean_exp

from . import summaries
from .forecasting import Predictions, predict_rows, run_from_last_state, simulate_future_paths
from .future import build_future_rows
from .members import MemberSelector
from .state_posterior import StatePosterior
from .state_sampling import SINGLE_SHARD, Shard

# The members are at least as accurate as this many random draws, with which the Monte Carlo error of a mean
# is 9% of the standard deviation that the parameters cause, or 18% for filters that are slow to run.
_MAX_MEMBER_COUNT = 128
_SLOW_FILTER_MAX_MEMBER_COUNT = 32
_MIN_MEMBER_COUNT = 8
# This many members give accurate quantiles if the variance between them is at most the variance within them.
# The allowed ratio is proportional to the count.
_EQUAL_VARIANCE_MEMBER_COUNT = 16
_INTERVAL_Z_SCORE = 2.0  # standard deviations from a member's mean to the end of a typical interval
_OVERLAP_ROW_SHARE = 0.99  # of the rows; on the first few the prior, which varies most, sets the state
_OVERLAP_ROW_COUNT = 512  # evenly spaced rows, enough to estimate that share
_MIN_PARTICLE_FACTOR = 8  # times the filter's minimum: states need more particles than a likelihood does
_POOLED_POINT_COUNT = 4096  # on each row: about 100 lie beyond each end of a 95% interval
_MAX_POOLED_VALUE_COUNT = 12_000_000  # about 100 MB for each kind of state
# Each member's minimum, however long the data are.
_MIN_STATE_DRAW_COUNT = 4
_MIN_PREDICTION_DRAW_COUNT = 2


class SimulatedPaths(NamedTuple):
    """`values` has shape (rows, draws, values). `row_labels` labels its first axis, `names` its last."""

    values: np.ndarray
    row_labels: pd.Index
    names: list[Hashable]


class _Member(NamedTuple):
    posterior: StatePosterior
    shard: Shard


class Ensemble:
    """One filter's run for each of some posterior draws, or the one run at a point estimate.

    Of each run only the last state is cached, from which every forecast starts: whole runs would not fit in
    memory. Every method raises `InferenceError` if a member's filter and its fallback both fail.

    Args:
        likelihood: The model bound to the rows to filter.
        central_posterior: The states at the estimate, with the first filter to try and the seed.
        posterior_draws: Unconstrained, of shape (chains, draws, dimension); None for a point estimate.
    """

    def __init__(
        self, likelihood: Likelihood, central_posterior: StatePosterior, posterior_draws: np.ndarray | None
    ) -> None:
        state_filter = central_posterior.state_filter
        theta = central_posterior.theta
        seed = central_posterior.seed
        if posterior_draws is not None and not isinstance(state_filter, DeterministicFilter | ParticleFilter):
            # It takes seconds for each draw, so the members use the sampler's filter, which it checks.
            state_filter = build_sampling_evaluator(likelihood, theta, seed).filter
        self._bound_model = likelihood.bound_model
        self._central_posterior = central_posterior
        self._posterior_draws = posterior_draws
        self._filters = [state_filter, *list_fallback_filters(likelihood.filters, state_filter)[:1]]
        self._particle_count = state_filter.particle_count
        # On the last row the two kinds agree, and for particles the smoother is the cheaper.
        self._last_state_kind = "smoothed" if state_filter.is_stochastic else "filtered"
        self._last_states: dict[Shard, StateDistribution] = {}
        self._member_filters: dict[tuple[str, Shard], Filter] = {}
        self._state_names = central_posterior.state_names
        self._path_names = [*central_posterior.observed_columns, *self._state_names]
        derived_count = len(self._state_names) - len(central_posterior.discrete_mask)
        self._discrete_mask = central_posterior.discrete_mask + [False] * derived_count
        if (
            posterior_draws is not None
            and isinstance(state_filter, ParticleFilter)
            and not self._particle_count
        ):
            tuned_count = state_filter.build_evaluator(theta, seed).particle_count
            self._particle_count = max(_MIN_PARTICLE_FACTOR * state_filter.min_particle_count, tuned_count)

    def summarize_states(self, kinds: Sequence[str], level: float) -> list[pd.DataFrame]:
        """Return `Fit.states` for each of `kinds`. Predicted and filtered states come from the same pass."""
        summaries.get_interval_probabilities(level)  # validates it before the filters run
        index = self._bound_model.data.index
        names = self._state_names
        pooled_count = min(_POOLED_POINT_COUNT, _MAX_POOLED_VALUE_COUNT // (len(index) * len(names)))
        is_continuous = ~np.array(self._discrete_mask)
        row_step = math.ceil(len(index) / _OVERLAP_ROW_COUNT)

        def sample_member(member: _Member) -> list[np.ndarray]:
            draw_count = max(_MIN_STATE_DRAW_COUNT, pooled_count // member.shard.shard_count)
            if self._last_state_kind in kinds:
                self._get_last_state(member)
            return [
                member.posterior.sample_states_with_derived(kind, draw_count, member.shard) for kind in kinds
            ]

        def summarize_samples(samples: Sequence[np.ndarray]) -> pd.DataFrame:
            return summaries.summarize_pooled_paths(samples, index, names, level, self._discrete_mask)

        member_samples = self._map_members(
            sample_member, "Averaging states", lambda samples: samples[0][::row_step, :, is_continuous]
        )
        return parallel_map(summarize_samples, list(zip(*member_samples, strict=True)))

    def simulate_paths(self, horizon: int, future: pd.DataFrame | None, path_count: int) -> SimulatedPaths:
        """Simulate the observations and states of the next rows. Arguments are those of `Fit.paths`."""
        member_paths, index = self._simulate_members(
            simulate_future_paths, horizon, future, path_count, lambda paths: paths
        )
        return SimulatedPaths(np.concatenate(member_paths, axis=1)[:, :path_count], index, self._path_names)

    def run_forecast_kernel(
        self, kernel: Callable[..., Any], horizon: int, future: pd.DataFrame | None, path_count: int
    ) -> tuple[list[np.ndarray], pd.Index]:
        """Run a custom simulation of the next rows for each member.

        Args:
            kernel: Called as `kernel(theta, future inputs, last states, seed)`. It returns several arrays,
                each of shape (rows, paths, ...). The first holds the simulated values.
            horizon: The number of rows.
            future: As for `Fit.forecast`.
            path_count: The total number of paths, which is rounded up to a multiple of the member count.

        Returns:
            Each output pooled along its second axis, and the rows' labels.

        Raises:
            DataError: `horizon` or `future` is invalid.
        """
        outputs, index = self._simulate_members(
            partial(run_from_last_state, kernel=kernel), horizon, future, path_count, lambda arrays: arrays[0]
        )
        return [np.concatenate(arrays, axis=1) for arrays in zip(*outputs, strict=True)], index

    def predict_rows(
        self, first_origin: int, horizon: int, draw_count: int, series: Sequence[Hashable]
    ) -> Predictions:
        """Return the mixture of the members' `forecasting.predict_rows`, with about `draw_count` draws."""

        def predict_member(member: _Member) -> Predictions:
            member_draw_count = max(_MIN_PREDICTION_DRAW_COUNT, draw_count // member.shard.shard_count)
            return predict_rows(
                member.posterior, first_origin, horizon, member_draw_count, series, member.shard
            )

        # An outlier's score depends on the few draws under which it is likely, so all members run.
        members = self._run_members(predict_member, self._full_thetas, "Forecasting")
        return Predictions(
            draws=np.concatenate([member.draws for member in members], axis=1),
            scores=compute_log_mean_exp([member.scores for member in members]),
            marginals=np.concatenate([member.marginals for member in members], axis=1),
        )

    @cached_property
    def _full_thetas(self) -> np.ndarray:
        """The parameters of the maximum number of members, of shape (members, parameters)."""
        if self._posterior_draws is None:
            return self._central_posterior.theta[None]
        selector = MemberSelector(self._posterior_draws, matches_quantiles=True)
        return self._constrain_points(
            selector.select_members(_select_max_member_count(self._filters[0])).points
        )

    @cached_property
    def _reduced_thetas(self) -> np.ndarray | None:
        """Those of fewer members that are as accurate as the maximum number of random draws, if any are."""
        state_filter = self._filters[0]
        # Members also average a particle filter's noise, which no selection reduces.
        if self._posterior_draws is None or state_filter.is_stochastic:
            return None
        selector = MemberSelector(self._posterior_draws)
        max_count = _select_max_member_count(state_filter)
        count = _MIN_MEMBER_COUNT
        while count < max_count:
            selection = selector.select_members(count)
            if selection.equivalent_count >= max_count:
                return self._constrain_points(selection.points)
            count *= 2
        return None

    def _constrain_points(self, points: np.ndarray) -> np.ndarray:
        return get_parameter_space(self._bound_model.traced_model).constrain_points(points).theta

    def _get_member_filter(self, state_filter: Filter, shard: Shard) -> Filter:
        """A few deterministic filters are cached, so that each selects its grid once."""
        member_filter = type(state_filter)(self._bound_model, self._particle_count)
        if state_filter.is_stochastic or shard.shard_count > _SLOW_FILTER_MAX_MEMBER_COUNT:
            return member_filter
        return self._member_filters.setdefault((state_filter.name, shard), member_filter)

    def _get_last_state(self, member: _Member) -> StateDistribution:
        if member.shard not in self._last_states:
            self._last_states[member.shard] = member.posterior.extract_last_state(self._last_state_kind)
        return self._last_states[member.shard]

    def _simulate_members[T](
        self,
        simulate: Callable[[StatePosterior, StateDistribution, ModelInputs, int, Shard], T],
        horizon: int,
        future: pd.DataFrame | None,
        path_count: int,
        get_draws: Callable[[T], np.ndarray],
    ) -> tuple[list[T], pd.Index]:
        inputs, index = build_future_rows(
            self._bound_model, horizon, future, path_count * len(self._path_names)
        )

        def simulate_member(member: _Member) -> T:
            member_path_count = math.ceil(path_count / member.shard.shard_count)
            return simulate(
                member.posterior, self._get_last_state(member), inputs, member_path_count, member.shard
            )

        return self._map_members(simulate_member, "Forecasting", get_draws), index

    def _map_members[T](
        self, function: Callable[[_Member], T], description: str, get_draws: Callable[[T], np.ndarray]
    ) -> list[T]:
        """Run the fewest members whose draws, of shape (rows, draws, ...), overlap enough."""

        def run_with_moments(member: _Member) -> tuple[T, np.ndarray, np.ndarray]:
            result = function(member)
            draws = np.asarray(get_draws(result))
            return result, draws.mean(axis=1), draws.std(axis=1)

        if (thetas := self._reduced_thetas) is not None:
            results, means, sds = zip(*self._run_members(run_with_moments, thetas, description), strict=True)
            if _has_sufficient_overlap(np.array(means), np.array(sds)):
                return list(results)
            del results  # frees the draws before the next are made
        return self._run_members(function, self._full_thetas, description)

    def _run_members[T](
        self, function: Callable[[_Member], T], thetas: np.ndarray, description: str
    ) -> list[T]:
        central_posterior = self._central_posterior

        def run_member(index: int) -> T:
            def run_with_filter(state_filter: Filter) -> T:
                if self._posterior_draws is None and state_filter is central_posterior.state_filter:
                    return function(_Member(central_posterior, SINGLE_SHARD))
                shard = Shard(index, len(thetas))
                member_filter = self._get_member_filter(state_filter, shard)
                posterior = StatePosterior(member_filter, thetas[index], central_posterior.seed + index)
                return function(_Member(posterior, shard))

            return run_with_fallback(self._filters, run_with_filter)[1]

        return parallel_map(run_member, range(len(thetas)), description)


def _select_max_member_count(state_filter: Filter) -> int:
    has_transient_state = state_filter.traced_model.structure.is_transient.any()
    is_slow = state_filter.is_stochastic or state_filter.is_expensive or has_transient_state
    return _SLOW_FILTER_MAX_MEMBER_COUNT if is_slow else _MAX_MEMBER_COUNT


def _has_sufficient_overlap(means: np.ndarray, sds: np.ndarray) -> bool:
    """Whether the ends of the members' intervals vary little. Both have the shape (members, rows, ...)."""
    between_variances = means.var(axis=0) + _INTERVAL_Z_SCORE**2 * sds.var(axis=0)
    max_variances = (sds**2).mean(axis=0) * len(means) / _EQUAL_VARIANCE_MEMBER_COUNT
    is_separated = between_variances > max_variances  # false for the NaN of an unidentified state
    return bool((1 - is_separated.mean(axis=0) >= _OVERLAP_ROW_SHARE).all())
