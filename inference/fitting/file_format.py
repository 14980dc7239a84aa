"""The keys under which the current format stores every field of a fit.

In each `Record`, a keyword is a field's name in the code and may be renamed. A string is a key in the
files and must never change without a new `FORMAT_VERSION` and a migration. The keys under `facts.` are
also those of `Result.facts` and of the command line's JSON.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from latentzoo.inference.estimation.results import (
    Optimization,
    PosteriorSample,
    SequentialHistory,
    StateSpaceResult,
    TopicResult,
)
from latentzoo.inference.estimation.schema import StateSpaceSchema, VariableSchema
from latentzoo.inference.estimation.statistics import (
    EvidenceEstimate,
    LikelihoodStatistics,
    PosteriorStatistics,
    RunStatistics,
    SamplerStatistics,
    TopicEstimatorStatistics,
)
from latentzoo.inference.lda.corpus import Corpus
from latentzoo.inference.likelihood import LikelihoodOptions
from latentzoo.inference.posterior.adaptation import ProposalFit
from latentzoo.inference.posterior.mixture import Mixture
from latentzoo.inference.runtime.file_layout import (
    Entries,
    Flag,
    Layout,
    ListOf,
    OneOf,
    Record,
    Unsaved,
    Value,
)
from latentzoo.inference.smc.online import OnlineState
from latentzoo.inference.smc.population import Population
from latentzoo.inference.smc.rapcf import OnlineParticles
from latentzoo.inference.smc.smc2 import Smc2State

FACTS_PREFIX = "facts."


@dataclass(frozen=True, kw_only=True)
class ModelIdentity:
    """What a file holds in place of the model's code.

    Attributes:
        signature: Densities that nearly any change to the model alters.
        specification: The calls that rebuild a zoo model; None for a user-defined model.
    """

    signature: np.ndarray
    specification: dict[str, Any] | None = None


class _LikelihoodOptionsLayout(Value):
    """One dict, which has the key `unit` only for a model with a unit."""

    def encode(self, value: LikelihoodOptions) -> dict[str, Any]:
        options: dict[str, Any] = {"filter": value.filter, "particles": value.particles}
        if value.unit is not None:
            options["unit"] = value.unit
        return {self.key: options}

    def decode(self, entries: Entries) -> LikelihoodOptions:
        options = entries[self.key]
        return LikelihoodOptions(options["filter"], options["particles"], options.get("unit"))


def _build_mixture_layout(prefix: str) -> Record:
    return Record(
        Mixture,
        weights=f"{prefix}.weights",
        center=f"{prefix}.centre",
        scale=f"{prefix}.scale",
        skew=f"{prefix}.skew",
        mean=f"{prefix}.mean",
        cholesky_factor=f"{prefix}.lower",
        degrees_of_freedom=f"{prefix}.freedom",
    )


def _build_count_matrix(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> scipy.sparse.csr_array:
    counts = scipy.sparse.csr_array((data, indices, indptr), shape=shape)
    counts.check_format()  # the kernels do not check bounds, and these indices come from a file
    return counts


_COMMON_FIT_FIELDS: dict[str, str | Layout] = dict(  # noqa: C408 (keywords are field names, as in a Record)
    name="name",
    method="method",
    seed="seed",
    options="options",
    versions="versions",
    cached_tables="cached_tables",
    model_identity=Record(ModelIdentity, signature="model.signature", specification="model.specification"),
    run_statistics=Record(
        RunStatistics,
        compile_seconds="facts.compile_seconds",
        run_seconds="facts.run_seconds",
        is_resumed="facts.resumed",
    ),
)

_COMMON_RESULT_FIELDS: dict[str, str | Layout] = dict(  # noqa: C408
    converged="converged",
    status="status",
    params="params",
    estimates="estimates",
    covariance="covariance",
    data_length="facts.length",
    sample_stats="sample_stats",
    evidence=Record(
        EvidenceEstimate, log_evidence="facts.log_evidence", standard_error="facts.log_evidence_error"
    ),
)

_SAMPLER_STATE = OneOf(
    Record(
        ProposalFit,
        modes=_build_mixture_layout("mcmc.modes"),
        proposal=_build_mixture_layout("mcmc.proposal"),
        log_weights="mcmc.log_weights",
        surrogate=Unsaved(),  # an update trains its own
    ),
    Record(
        Smc2State,
        population=Record(
            Population,
            points="smc2.population.u",
            log_densities="smc2.population.levels",
            path_position="smc2.population.position",
            log_evidence="smc2.population.log_evidence",
            log_evidence_variance="smc2.population.variance",
            stage_count="smc2.population.stages",
        ),
        tuning_point="smc2.centre",
        row_summaries="smc2.statistics",
        log_evidence="smc2.log_evidence",
    ),
    Record(
        OnlineState,
        particles=Record(
            OnlineParticles,
            points="online.swarm.u",
            states="online.swarm.states",
            log_weights="online.swarm.log_weights",
        ),
        log_evidence="online.log_evidence",
        row_summaries="online.statistics",
        unconstrained_draws="online.draws",
    ),
)

_POSTERIOR_SAMPLE = Record(
    PosteriorSample,
    sampler=Record(
        SamplerStatistics,
        name="facts.sampler",
        particle_count="facts.particles",
        likelihood_noise="facts.likelihood_noise",
        filter_name="facts.sampling_filter",
        acceptance_rate="facts.acceptance",
        divergence_count="facts.divergences",
        pareto_k="facts.pareto_k",
        has_heavy_weights="facts.heavy_weights",
        stage_count="facts.stages",
        origin="facts.origin",
        is_approximate=Flag("facts.approximate"),
    ),
    statistics=Record(
        PosteriorStatistics,
        draw_count="facts.draws",
        min_ess="facts.ess",
        max_r_hat="facts.r_hat",
        mean_loglik="facts.mean_loglik",
    ),
    unconstrained_draws="unconstrained_draws",
    modes="tables.modes",
)

# A fit's layout decodes to keywords, because its class also takes the model, which no file holds.
STATE_SPACE_FIT_LAYOUT = Record(
    dict,
    estimation=Record(
        StateSpaceResult,
        central_point="central_point",
        mode_points="mode_points",
        draws="draws",
        optimization=Record(
            Optimization,
            starts="tables.starts",
            boundary_labels="boundary_labels",
            unidentified_labels="unidentified_labels",
            is_penalized=Flag("facts.penalised"),
            agreeing_start_count="facts.agreeing_starts",
            unseen_mode_probability="facts.unseen_mode_probability",
        ),
        posterior=_POSTERIOR_SAMPLE,
        history=Record(SequentialHistory, posteriors="tables.history", scores="tables.sequential_scores"),
        sampler_state=_SAMPLER_STATE,
        **_COMMON_RESULT_FIELDS,
    ),
    likelihood_statistics=Record(
        LikelihoodStatistics,
        filter_name="facts.filter",
        loglik="facts.loglik",
        loglik_error="facts.loglik_error",
        zeros_warning="facts.zeros",
    ),
    likelihood_options=_LikelihoodOptionsLayout("schema.settings"),
    schema=Record(
        StateSpaceSchema,
        variables=ListOf(
            "schema.variables", Record(VariableSchema, name="name", shape="shape", dimension_names="dims")
        ),
        observed_columns="schema.observed",
        covariate_columns="schema.covariates",
        parameter_count="schema.dimension",
        observed_row_count="schema.rows",
        observed_value_count="schema.values",
        diffuse_count="schema.diffuse",
    ),
    source="source",
    data="data",
    **_COMMON_FIT_FIELDS,
)

TOPIC_FIT_LAYOUT = Record(
    dict,
    estimation=Record(
        TopicResult,
        draws="draws",
        monitored_words="monitored_words",
        topic_similarities="topic_similarities",
        document_topic_prior="document_topic_prior",
        pooled_run_count="facts.pooled",
        statistics=Record(
            TopicEstimatorStatistics,
            run_unit="facts.runs",
            sampler_name="facts.sampler",
            warmup_sweep_count="facts.warmup",
            pass_count="facts.passes",
            particle_count="facts.population",
            min_ess="facts.least_ess",
        ),
        run_topics="run_topics",
        warmup_log_densities="warmup_log_densities",
        stages="tables.stages",
        **_COMMON_RESULT_FIELDS,
    ),
    topic_names="schema.topics",
    corpus=Record(
        Corpus,
        counts=Record(
            _build_count_matrix,
            data="counts.data",
            indices="counts.indices",
            indptr="counts.indptr",
            shape="counts.shape",
        ),
        words="schema.words",
        index="schema.documents",
        aligned="schema.aligned",
    ),
    **_COMMON_FIT_FIELDS,
)
