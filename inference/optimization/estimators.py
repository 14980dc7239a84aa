"""Maximum likelihood and maximum a posteriori: several searches, then a verified optimum.

For maximum likelihood, a prior gives only its parameter's support and starting points, unless the
parameter is declared as penalized. For maximum a posteriori, every prior's log-density is added.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import Optimization, StateSpaceResult
from latentzoo.inference.estimation.summary import format_status
from latentzoo.inference.filters.base import Filter
from latentzoo.inference.filters.particle.filter import ParticleFilter
from latentzoo.inference.likelihood import select_optimization_filter
from latentzoo.inference.model.parameters import PriorDensity
from latentzoo.inference.runtime.deadline import TimeLimitError
from latentzoo.inference.runtime.linalg import factor_covariance

from .bfgs import SearchPoint
from .correction import correct_with_particles
from .multistart import GlobalSearch, SearchResult
from .objective import Objective
from .optimum import Optimum
from .ranking import RankedMode, rank_modes
from .refinement import refine_optimum
from .stopping import MAX_UNSEEN_PROBABILITY
from .tables import tabulate_optimum
from .unboundedness import describe_unboundedness

_FINAL_TOLERANCE = 1e-4  # nats; the drop at 0.014 standard errors from the maximum
_MAX_SECONDARY_MODE_DROP = 30.0  # nats; a mode this near to the best may overtake it when rows are added
_MAX_SECONDARY_MODE_COUNT = 5  # each costs a search in every update
_DRAWS_SHAPE = (4, 500)  # chains and draws from the normal approximation, shaped like a sampler's


class _Outcome(NamedTuple):
    result: SearchResult
    ranked_modes: list[RankedMode]
    optimum: Optimum
    failure: str | None = None  # why `optimum` was not verified


def maximize_likelihood(
    context: EstimationContext, starts: int | None = None, start: Mapping[str, Any] | None = None
) -> StateSpaceResult:
    """Find the maximum likelihood estimate.

    Args:
        context: The model, data and seed. With a previous result, the searches start from its modes.
        starts: The number of searches. By default, searches are added until an unseen mode is improbable.
        start: Parameter values for the first search; the others start at their prior medians.

    Returns:
        The estimate with its standard errors, whether or not it has converged.

    Raises:
        DataError: `starts` is out of range.
        ModelError: The priors or `start` are invalid.
        InferenceError: No start has a finite likelihood, or the time limit passed before any search ended.
    """
    return _maximize_objective(Objective(context, PriorDensity.PENALIZED), starts, start)


def maximize_posterior(
    context: EstimationContext, starts: int | None = None, start: Mapping[str, Any] | None = None
) -> StateSpaceResult:
    """Find the posterior mode of the declared parameters. Otherwise as `maximize_likelihood`."""
    return _maximize_objective(Objective(context, PriorDensity.DECLARED), starts, start)


def _maximize_objective(
    objective: Objective, start_count: int | None, user_start: Mapping[str, Any] | None
) -> StateSpaceResult:
    context = objective.context
    search = GlobalSearch(objective)
    outcome = None
    try:
        outcome = context.guard_timeout(_search_and_rank)(search, start_count, user_start)
        outcome = context.guard_timeout(_verify_best_mode)(outcome)
    except TimeLimitError:
        outcome = _summarize_timeout(outcome, search)
    result, ranked_modes, optimum, failure = outcome

    tables = tabulate_optimum(objective.space, optimum)
    optimization = Optimization(
        starts=_tabulate_searches(result, ranked_modes),
        boundary_labels=list(tables.estimates.index[tables.active_bounds != 0]),
        unidentified_labels=list(tables.estimates.index[tables.is_unidentified]),
        is_penalized=bool(context.traced_model.layout.penalized_names),
        agreeing_start_count=len(ranked_modes[0].mode.search_indices),
        unseen_mode_probability=result.unseen_probability,
    )
    summary = _summarize_search(context, optimization)
    failure = failure or _describe_failure(optimum, optimization, is_default_search=start_count is None)
    boundary_labels = ", ".join(optimization.boundary_labels)
    boundary_note = f", with {boundary_labels} on a boundary" if boundary_labels else ""
    return StateSpaceResult(
        converged=not failure,
        status=format_status(
            [f"{failure} ({summary})"] if failure else [], f"converged{boundary_note} ({summary})"
        ),
        params=context.traced_model.unpack_params(objective.compute_theta(optimum.u)),
        estimates=tables.estimates,
        covariance=tables.covariance,
        data_length=objective.row_count,
        central_point=optimum.u,
        mode_points=np.array([optimum.u, *_list_secondary_modes(ranked_modes)]),
        draws=_sample_normal_approximation(context, optimum),
        optimization=optimization,
    )


def _search_and_rank(
    search: GlobalSearch, start_count: int | None, user_start: Mapping[str, Any] | None
) -> _Outcome:
    result = search.find_modes(start_count, user_start)
    ranked_modes = rank_modes(result)
    return _Outcome(result, ranked_modes, Optimum.from_search_point(ranked_modes[0].mode.point))


def _verify_best_mode(outcome: _Outcome) -> _Outcome:
    """Continue from the best mode with the filter that defines the likelihood."""
    objective = outcome.result.objective
    context = objective.context
    best = outcome.ranked_modes[0]
    point = best.mode.point
    if failure := describe_unboundedness(objective, point.u):
        return outcome._replace(failure=failure)
    state_filter, estimate = select_optimization_filter(
        context.likelihood, objective.compute_theta(point.u), context.seed
    )
    if isinstance(state_filter, ParticleFilter):
        optimum = correct_with_particles(objective, state_filter, point)
    else:
        optimum = _refine_exactly(objective, state_filter, point)
    if failure := describe_unboundedness(objective, optimum.u):
        return outcome._replace(failure=failure)
    # The ranking's biases are rough, or were not needed.
    offset = estimate.value + objective.compute_log_prior(point.u) - best.value
    ranked_modes = [RankedMode(mode, bias + offset) for mode, bias in outcome.ranked_modes]
    return _Outcome(outcome.result, ranked_modes, optimum)


def _refine_exactly(objective: Objective, state_filter: Filter, point: SearchPoint) -> Optimum:
    build_function = partial(objective.require_surrogate, state_filter=state_filter)
    function = build_function()
    value, gradient = function(point.u, 0.0)  # the search may have used an approximation
    point = point._replace(value=value, gradient=gradient)
    return refine_optimum(function, build_function, point, objective.bound_mask, _FINAL_TOLERANCE)


def _summarize_timeout(outcome: _Outcome | None, search: GlobalSearch) -> _Outcome:
    """Return the best point so far. `outcome` is None if the search had not finished."""
    if outcome is None:
        result = search.get_partial_result()
        if not result.modes:
            raise TimeLimitError
        ranked_modes = [RankedMode(mode, 0.0) for mode in result.modes]
        outcome = _Outcome(result, ranked_modes, Optimum.from_search_point(result.modes[0].point))
    return outcome._replace(failure="the time limit ran out before the maximum was verified; raise seconds=")


def _tabulate_searches(result: SearchResult, ranked_modes: list[RankedMode]) -> pd.DataFrame:
    objective = result.objective
    biases = np.full(len(result.end_points), min(bias for _, bias in ranked_modes))
    for mode, bias in ranked_modes:
        biases[mode.search_indices] = bias
    table = pd.DataFrame(
        [objective.compute_theta(point.u) for point in result.end_points], columns=objective.space.labels
    )
    values = biases + [point.value for point in result.end_points]
    table.insert(0, "loglik", values, allow_duplicates=True)
    return table.iloc[np.argsort(-values, kind="stable")].reset_index(drop=True)


def _list_secondary_modes(ranked_modes: list[RankedMode]) -> list[np.ndarray]:
    best, *others = ranked_modes
    return [
        other.mode.point.u
        for other in others[:_MAX_SECONDARY_MODE_COUNT]
        if other.value > best.value - _MAX_SECONDARY_MODE_DROP
    ]


def _sample_normal_approximation(context: EstimationContext, optimum: Optimum) -> np.ndarray:
    """Return draws of the reported values, shape (chains, draws, reported)."""
    space = context.space
    noise = context.create_rng("normal").standard_normal((*_DRAWS_SHAPE, space.dimension))
    points = optimum.u + noise @ factor_covariance(optimum.covariance).T
    return space.constrain_points(points.reshape(-1, space.dimension)).reported.reshape(*_DRAWS_SHAPE, -1)


def _summarize_search(context: EstimationContext, optimization: Optimization) -> str:
    if context.previous and optimization.unseen_mode_probability is None:
        return f"continued from {len(optimization.starts)} earlier mode(s)"
    return f"{optimization.agreeing_start_count} of {len(optimization.starts)} starts reached this mode"


def _describe_failure(optimum: Optimum, optimization: Optimization, is_default_search: bool) -> str | None:
    if not optimum.is_converged:
        return "the likelihood may still rise; try more starts"
    if optimization.unidentified_labels:
        return f"the likelihood is flat along {', '.join(optimization.unidentified_labels)}; fix one of them"
    probability = optimization.unseen_mode_probability or 0.0
    if is_default_search and optimization.agreeing_start_count == 1 and probability > MAX_UNSEEN_PROBABILITY:
        return f"another start has a {probability:.0%} chance of reaching an unseen mode; raise starts="
    return None
