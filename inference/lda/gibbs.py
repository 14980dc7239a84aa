"""`method="mcmc"` for topic models: collapsed Gibbs sampling (Griffiths and Steyvers 2004).

Chains are initialized, warmed up until their log-density stops increasing, sampled, and then pooled.
"""

from functools import partial

import numpy as np

from latentzoo._base import limits
from latentzoo._base.errors import require_count
from latentzoo._base.parallel import parallel_map
from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.estimation.statistics import TopicEstimatorStatistics

from .chains import build_layout, compute_default_thinning, open_chain_pool, run_warmup
from .context import SEED_LIMIT, TopicContext
from .label_switching import MONITORED_WORD_COUNT
from .sampling import sample_posterior
from .state import GibbsState, MapFunction, TokenLayout
from .variational import approximate_topics

_MAX_CHAIN_COUNT = 1000  # a larger value is taken for a mistake
_FROZEN_ROUND_COUNT = 3  # rounds; before topics form, learned priors would grow until none could
_MIN_VARIATIONAL_LENGTH = 200  # mean tokens per document from which a variational start beats annealing


def _initialize_chains(context: TopicContext, layout: TokenLayout, chain_count: int) -> list[GibbsState]:
    """Start from a previous chain, a variational fit or annealing; each saves about a hundred sweeps."""
    corpus = context.corpus
    rngs = context.create_rng("starts").spawn(chain_count)
    previous_topics = context.previous_run_topics
    has_short_documents = corpus.token_count < _MIN_VARIATIONAL_LENGTH * len(corpus)

    def is_random_start(chain: int) -> bool:
        return has_short_documents and chain >= len(previous_topics)

    def initialize_chain(chain: int) -> GibbsState:
        if is_random_start(chain):
            assignments = rngs[chain].integers(layout.topic_count, size=corpus.token_count, dtype=np.uint16)
        else:
            is_continued = chain < len(previous_topics)
            topics = previous_topics[chain] if is_continued else approximate_topics(context, chain)
            assignments = context.draw_assignments(corpus, topics, int(rngs[chain].integers(SEED_LIMIT)))
        return GibbsState(layout, assignments, len(corpus), *context.compute_initial_parameters())

    def anneal_chain(chain: int, map_function: MapFunction) -> None:
        if is_random_start(chain):
            states[chain].run_annealing(rngs[chain], map_function)

    states = parallel_map(initialize_chain, range(chain_count))
    with open_chain_pool(states) as map_chains:
        map_chains(anneal_chain)
    return states


def run_gibbs_sampler(
    context: TopicContext,
    chains: int = 4,
    warmup: int | None = None,
    draws: int = 200,
    thin: int | None = None,
) -> TopicResult:
    """Sample the posterior of a topic model.

    Args:
        context: The corpus and the priors.
        chains: Number of chains.
        warmup: Sweeps before the first draw; by default, until the log-density stops increasing.
        draws: Draws per chain.
        thin: Sweeps between draws; by default from 15 for a small corpus to 1 for a million tokens.

    Returns:
        The estimates at the best chain's mode, with intervals across the modes of all chains.

    Raises:
        DataError: If an option is out of range, or the chains would exceed the size limit.
    """
    require_count("chains", chains, 1, _MAX_CHAIN_COUNT)
    if warmup is not None:
        require_count("warmup", warmup)
    if thin is not None:
        require_count("thin", thin)
    values_per_topic = MONITORED_WORD_COUNT + 2  # with its share and its alpha
    values_per_draw = chains * context.priors.topic_count * values_per_topic
    require_count("draws", draws, 1, limits.MAX_STORED_VALUES // values_per_draw)
    layout = build_layout(context, chains)
    warmup_result = run_warmup(
        context,
        layout,
        partial(_initialize_chains, context, layout, chains),
        run_indices=np.arange(chains),
        sweep_count=warmup,
        frozen_round_count=0 if len(context.previous_run_topics) >= chains else _FROZEN_ROUND_COUNT,
    )
    statistics = TopicEstimatorStatistics(
        run_unit="chains", sampler_name="gibbs", warmup_sweep_count=warmup_result.sweep_count
    )
    sweeps_per_draw = thin or compute_default_thinning(context.corpus.token_count)
    return sample_posterior(context, warmup_result, statistics, draws, [sweeps_per_draw])
