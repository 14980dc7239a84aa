import numpy as np
import pytest
from topic_support import assert_means_match

import latentzoo as lz


def test_gibbs_sampler_with_several_simd_vectors_matches_exact_shares():
    alpha = np.linspace(0.1, 2, 37)
    model = lz.models.lda(37, alpha=alpha, beta=0.2)
    bag = lz.text.Bag(np.eye(2, dtype=int), ["ant", "bee"])
    fit = lz.fit(model, bag, "mcmc", chains=2, warmup=200, draws=1000, thin=1)
    # Two one-token documents with different words: sharing a topic has the likelihood ratio 0.4 / 1.4.
    pair_weights = np.outer(alpha, alpha) * np.where(np.eye(37), 0.4 / 1.4, 1)
    assert_means_match(fit.idata.posterior["share"].values, pair_weights.sum(axis=0) / pair_weights.sum())


def test_gibbs_sampler_on_long_documents_starts_near_true_topics():
    rng = np.random.default_rng(0)
    true_topics = rng.dirichlet(np.full(200, 0.1), 4)
    counts = rng.multinomial(400, rng.dirichlet(np.full(4, 0.3), 100) @ true_topics)
    bag = lz.text.Bag(counts, [f"w{index}" for index in range(200)])
    model = lz.models.lda(4, alpha=0.3, beta=0.1)
    with pytest.warns(lz.ConvergenceWarning, match="not settled"):
        fit = lz.fit(model, bag, "mcmc", warmup=1, draws=1, thin=1)
    topics = fit.topics.reindex(columns=bag.words, fill_value=0.0).to_numpy()
    assert np.corrcoef(true_topics, topics)[:4, 4:].max(axis=1).min() > 0.95


@pytest.mark.real_data
@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
def test_annealing_on_headlines_lowers_perplexity_at_equal_sweep_count(real_data_directory, monkeypatch):
    documents = lz.datasets.read_documents(real_data_directory / "text/reuters_headlines_2008_2011.csv.gz")
    bag = lz.text.bag_of_words(documents["text"][::4].tolist(), min_documents=5)
    model = lz.models.lda(10, alpha=0.1, beta=0.01)
    is_heldout = np.arange(len(bag)) % 20 == 0

    def compute_perplexity(warmup):
        fit = lz.fit(model, bag[~is_heldout], "mcmc", chains=1, warmup=warmup, draws=5, thin=1)
        return fit.perplexity(bag[is_heldout])

    annealed_perplexity = compute_perplexity(10)
    monkeypatch.setattr("latentzoo.inference.lda.state._ANNEALING_SWEEP_COUNT", 0)
    assert annealed_perplexity < 0.98 * compute_perplexity(40)
