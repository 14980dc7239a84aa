"""The likelihood of a model's parameters, with the states integrated out.

This module holds the policy for accuracy and fallback. A filter either reaches its stated accuracy or
raises `InferenceError`, and the next filter that supports the model then runs instead. Deterministic filters
come first. Among particle filters a pilot chooses, in which each can refute the others.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from latentzoo._base.errors import InferenceError, ModelError
from latentzoo._base.parallel import parallel_map

from .filters.base import Estimate, Filter, LoglikEvaluator
from .filters.deterministic import DeterministicFilter
from .filters.fallback import FallbackEvaluator, run_with_fallback
from .filters.particle.feynman_kac import RUN_COUNT
from .filters.particle.filter import ParticleFilter
from .filters.particle.pilot import PilotEntry, run_pilot
from .filters.selection import select_filter_classes
from .model.binding import bind_data
from .model.model import Model
from .model.validation import validate_model


@dataclass(frozen=True)
class LikelihoodOptions:
    """The keywords of `Likelihood` that determine its values."""

    filter: str = "auto"
    particles: int | None = None
    unit: float | None = None

    def build_likelihood(self, model: Model, data: pd.DataFrame, padded_length: int = 0) -> Likelihood:
        """Return `Likelihood(model, data, length=padded_length)` with these options."""
        return Likelihood(
            model, data, filter=self.filter, particles=self.particles, length=padded_length, unit=self.unit
        )


class Likelihood:
    """A model bound to data, to be evaluated many times: `Likelihood(model, data)(params)`.

    Args:
        model: A state-space model.
        data: One row per time step, with the columns that the model reads.
        filter: `"auto"`, `"kalman"`, `"grid"`, `"initial-state"`, `"product-grid"`, `"guided"`, `"adapted"`,
            `"rao-blackwell"`, `"bootstrap"`, or the approximate `"collapsed"` and `"extended"`.
        particles: Run one particle filter of this size. By default, particles are added until the
            Monte Carlo error is small.
        length: Pad the data to this many rows, so that tables of several lengths share compiled code.
        unit: The program's argument `unit`; by default it is the model's `unit(data)`.

    Raises:
        ModelError: `filter` is unknown or does not support the model.
        DataError: `data` or `particles` is invalid.
    """

    def __init__(
        self,
        model: Model,
        data: pd.DataFrame,
        *,
        filter: str = "auto",
        particles: int | None = None,
        length: int = 0,
        unit: float | None = None,
    ) -> None:
        self.bound_model = bind_data(model, data, length, unit)
        self.traced_model = self.bound_model.traced_model
        # An update or a loaded fit must use the unit, and so the priors, that were fitted.
        self.options = LikelihoodOptions(filter, particles, self.traced_model.unit if model.unit else None)
        filter_classes = select_filter_classes(self.traced_model, filter)
        self.filters = [filter_class(self.bound_model, particles) for filter_class in filter_classes]

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> float:
        """Return the log-likelihood. Arguments and errors are those of `estimate`."""
        return resolve_filter(self, self.traced_model.pack_params(params), seed)[1].value

    def estimate(self, params: Mapping[str, Any], seed: int = 0) -> Estimate:
        """The log-likelihood and its Monte Carlo standard error.

        Args:
            params: A value for each free parameter, by name.
            seed: Determines a particle filter's random numbers.

        Returns:
            The named tuple `(value, error)`. The error is zero for a deterministic filter.

        Raises:
            ModelError: `params` is incomplete or invalid.
            InferenceError: No filter gives a finite value of the stated accuracy.
        """
        return resolve_filter(self, self.traced_model.pack_params(params), seed, with_error=True)[1]

    def batch(self, centre: Mapping[str, Any]) -> Callable[[Sequence[Mapping[str, Any]], int], np.ndarray]:
        """A function of a list of parameters near `centre` and a seed, which a GPU runs in parallel.

        Args:
            centre: The parameters at which the grid or the particle count is tuned.

        Returns:
            A function that gives one log-likelihood per list item. Its values are those that samplers
            use: exact, or noisy but unbiased for the likelihood.

        Raises:
            InferenceError: The filter is too inaccurate at `centre` to sample with.
        """
        theta = self.traced_model.pack_params(centre)
        evaluator = build_sampling_evaluator(self, theta, 0, prefer_deterministic=True)

        def compute_logliks(params: Sequence[Mapping[str, Any]], seed: int) -> np.ndarray:
            thetas = np.array(list(map(self.traced_model.pack_params, params)))
            seeds = np.random.default_rng(seed).integers(2**62, size=len(params))
            return evaluator(thetas, seeds)

        return compute_logliks

    def gradient(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The log-likelihood's derivative in each free parameter.

        Args:
            params: A value for each free parameter, by name.

        Returns:
            The derivatives by name, each with its parameter's shape.

        Raises:
            ModelError: The filter is a particle filter, or `params` is incomplete or invalid.
            InferenceError: The filter gives no finite value of the stated accuracy.
        """
        theta = self.traced_model.pack_params(params)
        state_filter = self.filters[0]
        if not isinstance(state_filter, DeterministicFilter):
            raise ModelError(
                f"gradient requires a differentiable filter, got filter={state_filter.name!r}, which is not"
            )
        value, gradient = state_filter.compute_value_and_gradient(theta)
        if not math.isfinite(value):
            resolve_filter(self, theta, 0)  # raises the error that names the cause
        return self.traced_model.unpack_params(gradient)


def loglik(
    model: Model,
    data: pd.DataFrame,
    params: Mapping[str, Any],
    *,
    filter: str = "auto",
    particles: int | None = None,
    seed: int = 0,
) -> float:
    """The log-likelihood at `params`. `Likelihood` describes the options, and is faster in a loop."""
    return Likelihood(model, data, filter=filter, particles=particles)(params, seed)


def resolve_filter(
    likelihood: Likelihood, theta: np.ndarray, seed: int, with_error: bool = False
) -> tuple[Filter, Estimate]:
    """Find a filter that gives a finite log-likelihood of its stated accuracy.

    Args:
        likelihood: Holds the data and the filters.
        theta: Parameters, shape (parameters,).
        seed: Determines a particle filter's random numbers.
        with_error: Whether to measure the Monte Carlo error even where that takes more runs.

    Returns:
        The filter and its estimate.

    Raises:
        ModelError: `theta` gives a distribution an invalid argument.
        InferenceError: Every filter failed.
    """
    particle_filters = list_particle_filters(likelihood)
    # The first particle filter stands for all of them.
    filters = [candidate for candidate in likelihood.filters if candidate not in particle_filters[1:]]
    if not filters[0].is_stochastic and not filters[0].allows_fallback:
        filters = filters[:1]  # an exact filter's failure is the model's, so any other result would be wrong

    def estimate_finite_loglik(state_filter: Filter) -> tuple[Filter, Estimate]:
        if isinstance(state_filter, ParticleFilter) and not state_filter.particle_count:
            state_filter, estimate = _estimate_by_pilot(particle_filters, theta, seed)
        else:
            if state_filter in particle_filters and len(particle_filters) > 1:
                state_filter = rank_particle_filters(likelihood, theta, seed)[0]
            if with_error:
                estimate = state_filter.estimate_loglik_with_error(theta, seed)
            else:
                estimate = state_filter.estimate_loglik(theta, seed)
        if not math.isfinite(estimate.value):
            validate_model(likelihood.bound_model, theta)
            raise InferenceError(
                f"filter={state_filter.name!r}: the log-likelihood is {estimate.value}, expected finite"
            )
        return state_filter, estimate

    try:
        return run_with_fallback(filters, estimate_finite_loglik)[1]
    except InferenceError as error:
        traced_model = likelihood.traced_model
        hint = (
            "; the data may not determine every Diffuse coordinate"
            if traced_model.structure.is_diffuse.any()
            else ""
        )
        raise InferenceError(f"{error}{hint} (at {traced_model.unpack_params(theta)})") from None


def find_filter(likelihood: Likelihood, name: str) -> Filter:
    """Return the filter called `name`, which a fit recorded, whether or not `likelihood` would select it."""
    for state_filter in likelihood.filters:
        if state_filter.name == name:
            return state_filter
    filter_class = select_filter_classes(likelihood.traced_model, name)[0]
    return filter_class(likelihood.bound_model, likelihood.options.particles)


def select_optimization_filter(
    likelihood: Likelihood, theta: np.ndarray, seed: int
) -> tuple[Filter, Estimate]:
    """As `resolve_filter`, but a particle filter replaces, and is checked by, one without a gradient."""
    state_filter, estimate = resolve_filter(likelihood, theta, seed, with_error=True)
    if isinstance(state_filter, DeterministicFilter | ParticleFilter):
        return state_filter, estimate
    if not list_particle_filters(likelihood):
        raise ModelError(f"filter={state_filter.name!r} has no gradient to optimize with; use filter='auto'")
    return rank_particle_filters(likelihood, theta, seed)[0], estimate


def estimate_rough_loglik(likelihood: Likelihood, theta: np.ndarray, seed: int) -> float:
    """As `resolve_filter`, but particle filters run only their pilot: enough to rank distant points."""
    if not likelihood.filters[0].is_stochastic:
        return resolve_filter(likelihood, theta, seed, with_error=True)[1].value
    value = _run_pilot(list_particle_filters(likelihood), theta, seed, math.inf)[0].estimate.value
    if not math.isfinite(value):
        raise InferenceError(f"the log-likelihood is {value}, expected finite")
    return value


def list_particle_filters(likelihood: Likelihood) -> list[ParticleFilter]:
    """List the particle filters among those of `likelihood`, in order of preference."""
    return [candidate for candidate in likelihood.filters if isinstance(candidate, ParticleFilter)]


def rank_particle_filters(likelihood: Likelihood, theta: np.ndarray, seed: int) -> list[ParticleFilter]:
    """Order the particle filters by their accuracy in a short pilot.

    Args:
        likelihood: Holds at least one particle filter.
        theta: The parameters of the pilot, shape (parameters,).
        seed: Determines its random numbers.

    Returns:
        Copies of the filters, whose evaluators at `theta` must agree with the best estimate there.

    Raises:
        InferenceError: No particle filter can run at `theta`.
    """
    filters = list_particle_filters(likelihood)
    first_filter = likelihood.filters[0]
    is_unimodal = likelihood.traced_model.structure.has_single_mode
    factories = [cache(partial(candidate.start_run_pool, theta, seed)) for candidate in filters]
    exact = None
    if not first_filter.is_stochastic and not is_unimodal:
        calls: list[Callable[[], Any]] = [partial(first_filter.estimate_loglik, theta, seed)]
        if len(filters) > 1:  # the pilot's first kernels compile on another core meanwhile
            calls.append(partial(factories[0], RUN_COUNT))
        exact = parallel_map(_call_or_get_none, calls)[0]
    if len(filters) == 1:
        return [filters[0].with_lower_bound(exact)] if exact else filters
    entries = run_pilot(factories, is_unimodal=is_unimodal, exact=exact)
    ranked = [filters[entry.position] for entry in entries]
    ranked += [candidate for candidate in filters if candidate not in ranked]
    return [candidate.with_lower_bound(exact or entries[0].estimate) for candidate in ranked]


def _call_or_get_none[T](call: Callable[[], T]) -> T | None:
    with suppress(InferenceError):
        return call()
    return None


def _estimate_by_pilot(
    filters: Sequence[ParticleFilter], theta: np.ndarray, seed: int
) -> tuple[ParticleFilter, Estimate]:
    best = _run_pilot(filters, theta, seed, filters[0].target_error)[0]
    filters[best.position].require_accuracy(best)
    return filters[best.position], best.estimate


def _run_pilot(
    filters: Sequence[ParticleFilter],
    theta: np.ndarray,
    seed: int,
    target_error: float,
) -> list[PilotEntry]:
    factories = [partial(candidate.start_run_pool, theta, seed) for candidate in filters]
    is_unimodal = filters[0].traced_model.structure.has_single_mode
    return run_pilot(factories, target_error, is_unimodal=is_unimodal)


def build_sampling_evaluator(
    likelihood: Likelihood,
    centre: np.ndarray,
    seed: int,
    *,
    cumulative: bool = False,
    prefer_deterministic: bool = False,
) -> FallbackEvaluator:
    """Build the evaluator of the quickest filter that is right at `centre`, for thousands of evaluations.

    Args:
        likelihood: Holds the data and the filters.
        centre: The parameters at which filters are chosen and tuned, shape (parameters,).
        seed: Of that tuning.
        cumulative: Whether to give the log-likelihood up to each row.
        prefer_deterministic: Whether to use a deterministic filter even where particles are quicker.

    Returns:
        The evaluator.

    Raises:
        InferenceError: No filter is accurate enough to sample with.
    """

    def build_evaluator(state_filter: Filter) -> LoglikEvaluator:
        if cumulative:
            return state_filter.build_cumulative_evaluator(centre, seed)
        return state_filter.build_evaluator(centre, seed)

    filters = likelihood.filters if prefer_deterministic else order_filters_by_speed(likelihood)
    if not filters[0].is_stochastic:
        evaluator = FallbackEvaluator(filters, build_evaluator)
        if not evaluator.filter.is_stochastic:
            return evaluator
    ranked: list[Filter] = []
    with suppress(InferenceError):  # building each evaluator then gives the reasons
        ranked += rank_particle_filters(likelihood, centre, seed)
    ranked_names = [candidate.name for candidate in ranked]
    others = [candidate for candidate in filters if candidate.name not in ranked_names]
    # An exact filter is slow, but quicker than a particle filter that lost the pilot.
    return FallbackEvaluator([*ranked[:1], *others, *ranked[1:]], build_evaluator)


def order_filters_by_speed(likelihood: Likelihood) -> list[Filter]:
    """Order the filters for optimizers and samplers, which need thousands of evaluations.

    Args:
        likelihood: Holds the filters, in order of accuracy.

    Returns:
        The filters, with the first two swapped if the first is expensive and that loses no objective.
    """
    first, *others = likelihood.filters
    if first.is_expensive and others and (others[0].build_objective() or not first.build_objective()):
        return [others[0], first, *others[1:]]
    return likelihood.filters
