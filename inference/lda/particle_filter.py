"""`method="smc"` for topic models: a resample-move particle filter (Canini, Shi and Griffiths 2009).

Documents enter in time order. Each stage adds a fixed fraction of the tokens so far, and at least one
document, so Gibbs moves over all earlier tokens at every stage cost a constant number of full sweeps.

Resampling collapses a population onto one mode, so the particles form islands that never exchange any.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from latentzoo._base import progress
from latentzoo._base.errors import require_count
from latentzoo._base.parallel import parallel_map
from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.estimation.statistics import EvidenceEstimate, TopicEstimatorStatistics
from latentzoo.inference.runtime.sampling import count_systematic_offspring
from latentzoo.inference.runtime.weights import compute_log_mean_exp

from .chains import Snapshot, build_layout, run_warmup
from .context import SEED_LIMIT, TopicContext
from .document_inference import MAX_PARTICLE_COUNT
from .sampling import sample_posterior
from .state import GibbsState, TokenLayout

_STAGE_GROWTH = 0.02  # new tokens per included token; all stages' moves then cost about 50 full sweeps each
_TOTAL_DRAW_COUNT = 200  # over all particles; as many as one Gibbs chain has by default
_THINNING_FACTORS = (1, 4, 8)  # of `moves`, tried in turn; the first can be too short for a low R-hat
_MIN_EVIDENCE_ESS = 50  # effective particles at every stage; with fewer, the evidence is unreliable
_MAX_ISLAND_COUNT = 4  # as many independent runs as the Gibbs sampler has by default
_MIN_ISLAND_SIZE = 2  # particles; resampling selects nothing from fewer


class _FilterResult(NamedTuple):
    states: list[GibbsState]
    document_counts: np.ndarray  # after each stage, of shape (stages,)
    log_increments: np.ndarray  # of each island's evidence, of shape (stages, islands)
    ess: np.ndarray  # of shape (stages, islands)


def _assign_islands(context: TopicContext, particle_count: int) -> np.ndarray:
    """Return each particle's island. In an update, each island continues one of the previous fit."""
    max_island_count = len(context.previous_run_topics) if context.previous else _MAX_ISLAND_COUNT
    return np.arange(particle_count) % min(max_island_count, particle_count // _MIN_ISLAND_SIZE)


def _initialize_particles(
    context: TopicContext, layout: TokenLayout, island_indices: np.ndarray
) -> list[GibbsState]:
    particle_count = len(island_indices)
    rng = context.create_rng("starts")
    assignments = np.zeros(len(layout.words), np.uint16)
    if context.previous is None:
        alphas = context.priors.document_topic.draw_parameters(rng, particle_count)
        betas = context.priors.topic_word.draw_parameters(rng, particle_count)
        return [
            GibbsState(layout, assignments, 0, alpha, beta) for alpha, beta in zip(alphas, betas, strict=True)
        ]
    old_corpus = context.corpus[: context.previous.data_length]
    alpha, beta = context.compute_initial_parameters()
    states = []
    seeds = rng.integers(SEED_LIMIT, size=particle_count).tolist()
    for island, seed in zip(island_indices, seeds, strict=True):
        old_assignments = context.draw_assignments(old_corpus, context.previous_run_topics[island], seed)
        assignments[: old_corpus.token_count] = old_assignments
        states.append(GibbsState(layout, assignments, len(old_corpus), alpha, beta))
    return states


def _resample_states(states: list[GibbsState], weights: np.ndarray, rng: np.random.Generator) -> None:
    """Resample systematically in place, overwriting only the states that have no offspring."""
    offspring_counts = count_systematic_offspring(weights, len(states), rng.random())
    parents = np.repeat(np.arange(len(states)), np.maximum(offspring_counts - 1, 0))
    for target, parent in zip(np.flatnonzero(offspring_counts == 0), parents, strict=False):
        states[target].copy_from(states[parent])


def _filter_documents(
    context: TopicContext, layout: TokenLayout, island_indices: np.ndarray, move_count: int
) -> _FilterResult:
    snapshot = context.checkpoint.load_or_compute(
        "filter",
        Snapshot,
        lambda: Snapshot.from_states(_initialize_particles(context, layout, island_indices)),
    )
    islands = [np.flatnonzero(island_indices == island) for island in np.unique(island_indices)]
    states = snapshot.restore_states(layout)
    stages = list(snapshot.history)
    document_count = len(context.corpus)
    has_parameters = context.priors.document_topic.is_learned or context.priors.topic_word.is_learned

    def advance_particle(end: int, particle: int) -> float:
        rng = context.create_rng("stage", end, particle)
        state = states[particle]
        if state.token_count:
            state.run_sweeps(rng, move_count)
            if has_parameters:
                state.update_parameters(rng)
        return state.include_documents(end, rng)

    with progress.track_progress("Filtering documents", document_count) as advance:
        while (start := states[0].document_count) < document_count:
            context.check_timeout()
            max_token_count = states[0].token_count * (1 + _STAGE_GROWTH)
            target_end = np.searchsorted(layout.offsets, max_token_count, "right") - 1
            end = int(np.clip(target_end, start + 1, document_count))
            log_weights = np.array(parallel_map(partial(advance_particle, end), range(len(states))))
            rng = context.create_rng("resample", end)
            stage = []
            for members in islands:
                weights = special.softmax(log_weights[members])
                stage.append([end, compute_log_mean_exp(log_weights[members]), 1 / (weights**2).sum()])
                _resample_states([states[particle] for particle in members], weights, rng)
            stages.append(np.array(stage))
            context.checkpoint.save_stage("filter", Snapshot.from_states(states, stages))
            advance(end - start)
    document_counts, log_increments, ess = np.moveaxis(np.array(stages), -1, 0)
    return _FilterResult(states, document_counts[:, 0].astype(int), log_increments, ess)


def _tabulate_stages(result: _FilterResult) -> pd.DataFrame:
    """Return each stage's increment of the log of the islands' mean evidence, and their total ESS."""
    log_evidences = [compute_log_mean_exp(row) for row in result.log_increments.cumsum(axis=0)]
    columns = {"score": np.diff(log_evidences, prepend=0.0), "ess": result.ess.sum(axis=1)}
    return pd.DataFrame(columns, pd.Index(result.document_counts, name="documents"))


def _estimate_evidence(result: _FilterResult, island_sizes: np.ndarray) -> EvidenceEstimate:
    """Average the islands' estimates, which are independent and unbiased."""
    log_evidences = result.log_increments.sum(axis=0)
    variances = (1 / result.ess - 1 / island_sizes).sum(axis=0).clip(0)
    variance = special.softmax(log_evidences) ** 2 @ variances
    return EvidenceEstimate(float(compute_log_mean_exp(log_evidences)), float(np.sqrt(variance)))


def run_particle_filter(context: TopicContext, population: int = 8, moves: int = 2) -> TopicResult:
    """Filter through the documents, then continue each particle as a Gibbs chain.

    Args:
        context: The corpus and the priors.
        population: Number of particles in all islands.
        moves: Gibbs sweeps over all included documents at each stage.

    Returns:
        The estimates and draws, with the evidence if the effective sample size (ESS) stayed high enough.

    Raises:
        DataError: If an option is out of range, or the particles would exceed the size limit.
        InferenceError: If the timeout expires before the last document.
    """
    require_count("population", population, 2, MAX_PARTICLE_COUNT)
    require_count("moves", moves)
    layout = build_layout(context, population)
    island_indices = _assign_islands(context, population)
    filter_result = _filter_documents(context, layout, island_indices, moves)
    stages = _tabulate_stages(filter_result)
    min_ess = float(stages["ess"].min())
    evidence = EvidenceEstimate()
    if min_ess >= _MIN_EVIDENCE_ESS and context.previous is None:
        evidence = _estimate_evidence(filter_result, np.bincount(island_indices))
    statistics = TopicEstimatorStatistics(
        run_unit="islands", sampler_name="particles", particle_count=population, min_ess=min_ess
    )
    warmup_result = run_warmup(context, layout, lambda: filter_result.states, island_indices)
    draws_per_particle = math.ceil(_TOTAL_DRAW_COUNT / population)
    thinning_intervals = [factor * moves for factor in _THINNING_FACTORS]
    result = sample_posterior(context, warmup_result, statistics, draws_per_particle, thinning_intervals)
    return replace(result, evidence=evidence, stages=stages)
