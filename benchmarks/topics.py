"""LDA: the time to reach a peer's held-out likelihood, with the same priors and one estimator for all.

Each `fit_*` function returns its milliseconds and its topics, of shape (topic, word).
"""

import json
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from processes import get_data_directory, run_isolated_peer
from scipy import sparse
from tables import PeerComparison
from timing import time_call

import latentzoo as lz
from latentzoo.inference.lda.corpus import build_corpus
from latentzoo.inference.lda.document_inference import DEFAULT_PARTICLE_COUNT, infer_documents

ALPHA = 0.1
BETA = 0.01
TOMOTOPY_SWEEP_COUNT = 100
SWEEP_COUNTS = (15, 30, 45, 70, 100, 150, 220, 330)  # tried in turn until the peer's score is reached
DRAW_COUNT = 5


def read_texts(name):
    return lz.datasets.read_documents(get_data_directory() / "text" / name)["text"]


def load_corpora():
    """Yield each corpus's name, training documents and test documents."""
    minutes = pd.concat([read_texts("boe_mpc_minutes.jsonl.gz"), read_texts("fomc_minutes.jsonl.gz")])
    for name, texts in (
        ("minutes", minutes),
        ("headlines", read_texts("reuters_headlines_2008_2011.csv.gz")),
    ):
        bag = lz.text.bag_of_words(texts.tolist(), min_documents=5)
        is_test = np.arange(len(bag)) % 20 == 0
        train = build_corpus(None, bag[~is_test]).select_for_fitting()
        yield name, train, build_corpus(None, bag[is_test]).map_to_vocabulary(train.words)


def score_run(run, test):
    """Return the run's milliseconds and its held-out log-likelihood per token."""
    ms, topics = run
    topics = topics / topics.sum(axis=1, keepdims=True)
    logliks = infer_documents(test, topics, np.full(len(topics), ALPHA), DEFAULT_PARTICLE_COUNT, 0).logliks
    return ms, logliks.sum() / test.counts.sum()


def shuffle_documents(train):
    """Online passes need documents in random order."""
    return train.counts[np.random.default_rng(0).permutation(len(train))]


def choose_pass_count(train):
    return 1 if len(train) > 10_000 else 10


def fit_tomotopy(train, topic_count, seed):
    import tomotopy

    model = tomotopy.LDAModel(k=topic_count, alpha=ALPHA, eta=BETA, seed=seed + 1)
    model.optim_interval = 0
    for words in np.split(train.words.to_numpy()[train.tokens.words], train.tokens.offsets[1:-1]):
        model.add_doc(words.tolist())
    with warnings.catch_warnings(action="ignore"):  # that two workers make it irreproducible
        model.train(0, workers=2)
        ms, _ = time_call(lambda: model.train(TOMOTOPY_SWEEP_COUNT, workers=2))
    topics = [model.get_topic_word_dist(topic) for topic in range(topic_count)]
    return ms, pd.DataFrame(topics, columns=list(model.used_vocabs))[train.words].to_numpy(float)


def fit_gensim(train, topic_count, seed):
    options = {
        "num_topics": topic_count,
        "alpha": ALPHA,
        "eta": BETA,
        "passes": choose_pass_count(train),
        "random_state": seed,
    }
    with tempfile.TemporaryDirectory() as directory:
        counts_path = Path(directory, "counts.npz")
        sparse.save_npz(counts_path, shuffle_documents(train))
        ms, topics = run_isolated_peer("peer_gensim.py", counts_path, json.dumps(options))
    return ms, np.array(topics)


def fit_scikit_learn(train, topic_count, seed):
    from sklearn.decomposition import LatentDirichletAllocation

    pass_count = choose_pass_count(train)
    model = LatentDirichletAllocation(
        topic_count, doc_topic_prior=ALPHA, topic_word_prior=BETA, max_iter=pass_count, random_state=seed
    )
    if pass_count == 1:
        model.set_params(learning_method="online", batch_size=2000)
    ms, _ = time_call(lambda: model.fit(shuffle_documents(train)))
    return ms, model.components_


def fit_latentzoo(model, train, sweep_count, seed):
    """As in any fit, the topics are averaged over the draws; a peer gives those of its last state."""
    thin = max(1, sweep_count // (3 * DRAW_COUNT))  # the draws span the last third of the sweeps
    options = {"chains": 1, "warmup": sweep_count - DRAW_COUNT * thin, "draws": DRAW_COUNT, "thin": thin}
    with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
        ms, fit = time_call(lambda: lz.fit(model, train, "mcmc", seed=seed, checkpoint=False, **options))
    return ms, fit.params["topics"]


def benchmark_lda():
    for name, train, test in load_corpora():
        for topic_count in (20, 100):
            yield from benchmark_corpus(f"LDA, {name}, K = {topic_count}", train, test, topic_count)


def benchmark_corpus(workload, train, test, topic_count):
    model = lz.models.lda(topic_count, alpha=ALPHA, beta=BETA)
    fit_latentzoo(model, train, DRAW_COUNT + 1, 0)  # warm-up

    @cache
    def score_latentzoo(sweep_count, seed):
        return score_run(fit_latentzoo(model, train, sweep_count, seed), test)

    peers = [("tomotopy, 2 workers", fit_tomotopy, 3)]
    if topic_count == 20:
        peers += [("gensim", fit_gensim, 1), ("scikit-learn", fit_scikit_learn, 1)]
    for peer, fit_peer, seed_count in peers:
        peer_runs = [score_run(fit_peer(train, topic_count, seed), test) for seed in range(seed_count)]
        peer_ms, peer_score = np.median(peer_runs, axis=0)
        for sweep_count in SWEEP_COUNTS:
            if score_latentzoo(sweep_count, 0)[1] >= peer_score or sweep_count == SWEEP_COUNTS[-1]:
                ms, score = np.median([score_latentzoo(sweep_count, seed) for seed in range(3)], axis=0)
                if score >= peer_score:
                    break
        note = f"{score:.3f} after {sweep_count} sweeps against {peer_score:.3f}".replace("-", "−")
        if score < peer_score:
            note += ", NOT REACHED"
        yield PeerComparison(workload, peer, ms, peer_ms, 2, note)
