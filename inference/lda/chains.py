"""Warmup and sampling for several Gibbs states, shared by the Gibbs sampler and the particle filter.

Warmup runs in rounds of sweeps, until the mean log-density stops increasing.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentzoo._base import limits, progress
from latentzoo._base.parallel import parallel_map

from .context import TopicContext
from .label_switching import align_runs
from .pooling import RunDraws, draw_word_probabilities
from .simd import VECTOR_WIDTH
from .state import GibbsState, MapFunction, TokenLayout

type ChainFunction = Callable[[int, MapFunction], Any]

SWEEPS_PER_ROUND = 10  # amortizes the log-density, the parameter update and the checkpoint of a round
_MAX_WARMUP_SWEEPS = 3000  # ends an adaptive warmup that does not converge
_MAX_LOG_DENSITY_GAIN = 0.005  # nats per token over the last third of a converged warmup
_MIN_WINDOW_ROUNDS = 3  # the fewest from which the noise of the log-density is estimated
_RANKING_ROUNDS = 3  # last rounds whose mean log-density ranks the chains; one alone is noisy
_TOKENS_BETWEEN_DRAWS = 1_000_000  # the default thinning gives each draw about this cost
_MAX_DEFAULT_THINNING = 15  # sweeps; bounds the run time on a small corpus
_MIN_DRAW_COUNT = 4  # per chain, even after a timeout: split R-hat needs two draws in each half
_MIN_TOKENS_FOR_THREADS = 20_000  # below this, dispatching to a thread costs more than it saves


class Snapshot(NamedTuple):
    """Gibbs states as a checkpoint stores them.

    Attributes:
        assignments: Shape (states, tokens).
        alpha: Shape (states, ...).
        beta: Shape (states,).
        document_count: Number of documents that each state includes.
        history: A row for each completed warmup round or filter stage.
    """

    assignments: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    document_count: int
    history: np.ndarray

    @classmethod
    def from_states(cls, states: list[GibbsState], history: Sequence[Any] = ()) -> Snapshot:
        return cls(
            assignments=np.array([state.assignments for state in states]),
            alpha=np.array([state.alpha for state in states]),
            beta=np.array([state.beta for state in states]),
            document_count=states[0].document_count,
            history=np.array(history),
        )

    def restore_states(self, layout: TokenLayout) -> list[GibbsState]:
        return [
            GibbsState(layout, assignments, self.document_count, alpha, beta)
            for assignments, alpha, beta in zip(self.assignments, self.alpha, self.beta, strict=True)
        ]


class WarmupResult(NamedTuple):
    """The result of `run_warmup`.

    Attributes:
        states: The states, by decreasing log-density. In an update, those of run 0 come first.
        run_indices: The run of each state, of shape (states,).
        log_densities: Shape (rounds, states), in the same order.
        sweep_count: Sweeps that each state completed.
        failures: A message if the log-density was still increasing; otherwise empty.
    """

    states: list[GibbsState]
    run_indices: np.ndarray
    log_densities: np.ndarray
    sweep_count: int
    failures: list[str]


class _Draw(NamedTuple):
    """One row of the fields of `RunDraws` that have a draw axis."""

    alpha: np.ndarray
    beta: np.ndarray
    token_shares: np.ndarray
    word_probabilities: np.ndarray
    log_density: float


def build_layout(context: TopicContext, state_count: int) -> TokenLayout:
    """Return the corpus's layout, or raise `DataError` if `state_count` states exceed the size limit."""
    # In 32-bit values: two padded word-topic tables, and a 16-bit assignment for each token.
    table_size = len(context.corpus.words) * (context.priors.topic_count + VECTOR_WIDTH)
    state_size = 2 * table_size + context.corpus.token_count // 2
    limits.require_within(
        state_count * state_size, limits.MAX_STORED_VALUES * 2, "counts in all chains or particles"
    )
    return TokenLayout(context.corpus, context.priors)


@contextmanager
def open_chain_pool(states: list[GibbsState]) -> Iterator[Callable[[ChainFunction], list[Any]]]:
    """Yield a function that calls its argument with each chain's index and a `MapFunction`.

    Chains run in parallel on a large corpus. If cores remain, so do the two halves of each sweep.
    """
    is_parallel = len(states[0].assignments) >= _MIN_TOKENS_FOR_THREADS
    chain_indices = range(len(states))
    with ThreadPoolExecutor(limits.CORES) as pool:
        map_function = pool.map if is_parallel and len(states) < limits.CORES else map

        def map_chains(function: ChainFunction) -> list[Any]:
            if is_parallel:
                return parallel_map(lambda chain: function(chain, map_function), chain_indices)
            return [function(chain, map_function) for chain in chain_indices]

        yield map_chains


def _is_increasing(log_densities: list[np.ndarray], token_count: int) -> bool:
    """Test whether the chains' mean log-density rose in the last third of the rounds, beyond its noise."""
    window = max(_MIN_WINDOW_ROUNDS, len(log_densities) // 3)
    if len(log_densities) <= window:
        return True
    means = np.mean(log_densities[-window - 1 :], axis=1)
    gain = float(means[-1] - means[0] - 2 * np.diff(means).std())
    return gain / token_count > _MAX_LOG_DENSITY_GAIN


def run_warmup(
    context: TopicContext,
    layout: TokenLayout,
    initialize_states: Callable[[], list[GibbsState]],
    run_indices: np.ndarray,
    sweep_count: int | None = None,
    frozen_round_count: int = 0,
) -> WarmupResult:
    """Run the warmup, or resume it from the checkpoint.

    Args:
        context: The task.
        layout: The corpus and the priors.
        initialize_states: Called only if there is no checkpoint.
        run_indices: The chain or island that each state belongs to, of shape (states,).
        sweep_count: Number of sweeps; None runs until the log-density stops increasing.
        frozen_round_count: Initial rounds in which `alpha` and `beta` are not updated.

    Returns:
        The states and their history. A timeout ends the warmup after the current round.
    """
    snapshot = context.checkpoint.load_or_compute(
        "warmup", Snapshot, lambda: Snapshot.from_states(initialize_states())
    )
    states = snapshot.restore_states(layout)
    history = list(snapshot.history)
    max_sweeps = _MAX_WARMUP_SWEEPS if sweep_count is None else sweep_count

    def has_converged() -> bool:
        return not _is_increasing(history[frozen_round_count:], len(layout.words))

    def run_round(round_index: int, chain: int, map_function: MapFunction) -> float:
        rng = context.create_rng("warmup", chain, round_index)
        remaining_sweeps = max_sweeps - round_index * SWEEPS_PER_ROUND
        states[chain].run_sweeps(rng, min(SWEEPS_PER_ROUND, remaining_sweeps), map_function)
        return states[chain].update_parameters(rng, is_frozen=round_index < frozen_round_count)

    with open_chain_pool(states) as map_chains, progress.track_progress("Warming up") as advance:
        while len(history) * SWEEPS_PER_ROUND < max_sweeps:
            if sweep_count is None and has_converged():
                break
            history.append(np.array(map_chains(partial(run_round, len(history)))))
            context.checkpoint.save_stage("warmup", Snapshot.from_states(states, history))
            advance(SWEEPS_PER_ROUND)
            if context.is_timed_out:
                break
    completed_sweeps = min(len(history) * SWEEPS_PER_ROUND, max_sweeps)
    failures = []
    if not has_converged():
        option = "seconds" if context.is_timed_out else "warmup"
        failures.append(f"the log-density had not settled after {completed_sweeps:,} sweeps; raise {option}=")
    order = np.argsort(-np.mean(history[-_RANKING_ROUNDS:], axis=0), kind="stable")
    if context.previous:  # an update reports the same mode, so that its topics continue the previous ones
        order = order[np.argsort(run_indices[order] > 0, kind="stable")]
    ranked_states = [states[chain] for chain in order]
    return WarmupResult(
        ranked_states, run_indices[order], np.array(history)[:, order], completed_sweeps, failures
    )


def _compute_topics(state: GibbsState) -> np.ndarray:
    sums = state.layout.allocate_word_topic_table(np.float32)
    state.accumulate_topics(sums)
    return sums[:, : state.layout.topic_count].T


def _record_draw(
    state: GibbsState, permutation: np.ndarray, monitored_words: np.ndarray, rng: np.random.Generator
) -> _Draw:
    """Read the state with its topics permuted, then update its parameters."""
    priors = state.layout.priors
    topics = permutation[:, None]
    word_groups = priors.topic_word.word_groups[monitored_words]
    counts = state.word_topic_counts[monitored_words, topics]
    concentrations = counts + state.topic_word_prior[word_groups, topics]
    token_counts = state.count_topic_tokens()[permutation]
    alpha = priors.permute_alpha(state.alpha, permutation)
    beta = state.beta
    probabilities = draw_word_probabilities(concentrations, state.compute_topic_totals()[permutation], rng)
    log_density = state.update_parameters(rng)
    return _Draw(alpha, beta, token_counts / token_counts.sum(), probabilities, log_density)


def compute_default_thinning(token_count: int) -> int:
    """Return the number of sweeps between draws."""
    return int(np.clip(_TOKENS_BETWEEN_DRAWS // max(token_count, 1), 1, _MAX_DEFAULT_THINNING))


def sample_chains(
    context: TopicContext,
    states: list[GibbsState],
    rngs: list[np.random.Generator],
    draw_count: int,
    sweeps_per_draw: int,
) -> tuple[list[RunDraws], np.ndarray]:
    """Draw from each state, with its topics matched to those of the first.

    Args:
        context: The task.
        states: The states after warmup.
        rngs: A random generator for each state.
        draw_count: Draws per state. After a timeout, all are truncated to the shortest chain.
        sweeps_per_draw: The thinning interval.

    Returns:
        Each state's draws, and the indices of the monitored words, of shape (topics, ranks).
    """
    layout = states[0].layout
    permutations, monitored_words = align_runs(
        [_compute_topics(state) for state in states],
        states[0].count_topic_tokens(),
        context.priors.exchangeability_classes,
    )

    def sample_chain(chain: int, map_function: MapFunction) -> tuple[np.ndarray, list[_Draw]]:
        state = states[chain]
        rng = rngs[chain]
        topic_sums = layout.allocate_word_topic_table(np.float32)
        draws: list[_Draw] = []
        while len(draws) < draw_count and not (len(draws) >= _MIN_DRAW_COUNT and context.is_timed_out):
            state.run_sweeps(rng, sweeps_per_draw, map_function)
            state.accumulate_topics(topic_sums)
            draws.append(_record_draw(state, permutations[chain], monitored_words, rng))
            advance()
        return topic_sums[:, permutations[chain]].T / len(draws), draws

    with (
        open_chain_pool(states) as map_chains,
        progress.track_progress("Sampling", draw_count * len(states)) as advance,
    ):
        outputs = map_chains(sample_chain)
    common_length = min(len(draws) for _, draws in outputs)
    runs = [
        RunDraws(topics, *map(np.array, zip(*draws[:common_length], strict=True)))
        for topics, draws in outputs
    ]
    return runs, monitored_words
