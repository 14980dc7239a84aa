"""The family of state-space models."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentzoo._base.errors import DataError, InferenceError, ModelError
from latentzoo.inference.diagnostics.zeros import describe_unbounded_zeros
from latentzoo.inference.estimation.context import EstimationContext, Task
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.estimation.schema import build_schema
from latentzoo.inference.estimation.statistics import LikelihoodStatistics
from latentzoo.inference.filters.explanation import explain_state_space_model
from latentzoo.inference.likelihood import Likelihood, resolve_filter
from latentzoo.inference.mcmc.estimator import MCMC_SAMPLERS, run_mcmc
from latentzoo.inference.model.binding import bind_data
from latentzoo.inference.model.identity import get_program_digest
from latentzoo.inference.model.model import Model
from latentzoo.inference.optimization.estimators import maximize_likelihood, maximize_posterior
from latentzoo.inference.runtime.checkpoint import CheckpointKey
from latentzoo.inference.runtime.deadline import TimeLimitError, run_with_deadline
from latentzoo.inference.smc.estimator import SMC_SAMPLERS, run_smc

from .family import FamilyKind, FitSettings, ModelFamily
from .file_format import STATE_SPACE_FIT_LAYOUT

_ESTIMATORS: dict[str, Callable[..., StateSpaceResult]] = {
    "mle": maximize_likelihood,
    "map": maximize_posterior,
    "mcmc": run_mcmc,
    "smc": run_smc,
}
_METHOD_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "mle": ("mle", {}),
    **{name: ("mcmc", {"sampler": name}) for name in MCMC_SAMPLERS},
    **{name: ("smc", {"sampler": name}) for name in SMC_SAMPLERS},
}


class StateSpaceFamily(ModelFamily[Likelihood, StateSpaceResult]):
    """Every estimator works on any such model, through whichever filter its structure allows."""

    kind = FamilyKind.STATE_SPACE
    estimators = _ESTIMATORS
    method_variants = _METHOD_VARIANTS
    file_layout = STATE_SPACE_FIT_LAYOUT

    def bind_problem(
        self, model: Model, data: Any, settings: FitSettings, padded_length: int = 0
    ) -> Likelihood:
        return Likelihood(
            model, data, filter=settings.filter, particles=settings.particles, length=padded_length
        )

    def get_model(self, problem: Likelihood) -> Model:
        return problem.traced_model.model

    def explain_model(self, model: Model, data: Any) -> str:
        return explain_state_space_model(model, data)

    def describe_inputs(self, model: Model, data: Any) -> CheckpointKey:
        bound_model = data.bound_model if isinstance(data, Likelihood) else bind_data(model, data)
        likelihood_options = data.options if isinstance(data, Likelihood) else None
        inputs = (bound_model.source, bound_model.data, bound_model.host_inputs.dt, likelihood_options)
        return CheckpointKey(inputs, partial(get_program_digest, bound_model.traced_model))

    def run_estimator(
        self,
        problem: Likelihood,
        estimator: Callable[..., StateSpaceResult],
        task: Task[StateSpaceResult],
        options: Mapping[str, Any],
    ) -> dict[str, Any]:
        bound_model = problem.bound_model
        if np.isnan(bound_model.host_inputs.observed).all():
            raise DataError("every observation is missing, so there is nothing to fit")
        if not bound_model.traced_model.layout.parameters:
            raise ModelError("the model has no free parameter; use run_filter for its states and likelihood")
        zeros_warning = describe_unbounded_zeros(bound_model)
        if zeros_warning:
            warnings.warn(f"{bound_model.traced_model.model.name}: {zeros_warning}", stacklevel=2)

        context = EstimationContext(**vars(task), likelihood=problem)
        try:
            result = estimator(context, **options)
        except InferenceError as error:
            if zeros_warning:
                raise InferenceError(f"{error}; {zeros_warning}") from None
            raise
        if zeros_warning:
            result = replace(result, status=f"{result.status}; but {zeros_warning}")

        theta = context.space.constrain_point(result.central_point)
        try:
            resolved_filter, (loglik, loglik_error) = run_with_deadline(
                partial(resolve_filter, problem, theta, task.seed, with_error=True), task.result_deadline
            )
        except TimeLimitError:
            resolved_filter = problem.filters[0]
            loglik = loglik_error = math.nan
            result = replace(result, status=f"{result.status}; seconds= left no time for the log-likelihood")
        likelihood_statistics = LikelihoodStatistics(
            filter_name=resolved_filter.name,
            loglik=loglik,
            loglik_error=loglik_error,
            zeros_warning=zeros_warning,
        )
        return {
            "estimation": result,
            "likelihood_statistics": likelihood_statistics,
            "likelihood_options": problem.options,
            "schema": build_schema(bound_model),
            "source": bound_model.source,
            "data": bound_model.data,
        }
