"""`TopicFit` by each method, on simulated documents with known topics."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from support import noisy_ar
from topic_support import simulate_corpus

import latentzoo as lz

pytestmark = pytest.mark.thorough  # the tests share costly compiled code

METHODS = ("mle", "mcmc", "smc")
TRAINING_COUNT = 300  # of 400 documents


@pytest.fixture(scope="module")
def training_bag():
    return simulate_corpus().bag[:TRAINING_COUNT]


@pytest.fixture(scope="module")
def heldout_bag():
    return simulate_corpus().bag[TRAINING_COUNT:]


@pytest.fixture(scope="module")
def fits(training_bag):
    model = lz.models.lda(4)
    return {method: lz.fit(model, training_bag, method) for method in METHODS}


@pytest.mark.parametrize("method", METHODS)
def test_fit_on_simulated_documents_recovers_true_parameters(heldout_bag, fits, method):
    bag, true_topics, true_shares = simulate_corpus()
    fit = fits[method]
    topics = fit.topics.reindex(columns=bag.words, fill_value=0.0).to_numpy()
    distances = np.abs(true_topics[:, None] - topics).sum(axis=2) / 2
    _, permutation = optimize.linear_sum_assignment(distances)
    shares = fit.shares(heldout_bag).to_numpy()[:, permutation]
    assert fit.converged
    assert distances[range(4), permutation].max() < 0.05
    assert np.abs(shares - true_shares[TRAINING_COUNT:]).mean() < 0.04
    assert np.abs(np.log(fit.params["alpha"] / 0.25)).max() < 0.4
    if method != "mle":
        assert (fit.summary()["sd"] > 0).all()


def test_idata_with_several_chains_has_matched_topics(fits):
    fit = fits["mcmc"]
    assert "4 of 4 topics recur" in fit.status
    assert az.rhat(fit.idata, var_names="share")["share"].max() < 1.2
    assert fit.idata.posterior["word"].values[:, 0].tolist() == fit.top_words(1)[1].tolist()


def test_coherence_of_two_words_equals_normalized_mutual_information(training_bag, fits):
    fit = fits["mcmc"]
    columns = training_bag.words.get_indexer(fit.top_words(2).iloc[0])
    has_first, has_second = training_bag.counts.toarray()[:, columns].T > 0
    joint_probability = (has_first & has_second).mean()
    mutual_information = np.log(joint_probability / has_first.mean() / has_second.mean())
    assert fit.coherence(2).iloc[0] == pytest.approx(mutual_information / -np.log(joint_probability))


@pytest.mark.parametrize("method", METHODS)
def test_load_after_save_restores_fit_that_updates(training_bag, heldout_bag, fits, tmp_path, method):
    fit = fits[method]
    fit.save(tmp_path / "fit.nc")
    loaded = lz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.shares(heldout_bag), fit.shares(heldout_bag), check_freq=False)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())

    counts = sparse.hstack([heldout_bag.counts, np.ones((len(heldout_bag), 1), int)])
    updated = loaded.update(lz.text.Bag(counts, [*heldout_bag.words, "new"], heldout_bag.index))
    assert len(updated.corpus) == 400
    assert updated.topics["new"].max() > 0.002
    assert sorted(updated.top_words(1)[1]) == sorted(fit.top_words(1)[1])
    with pytest.raises(lz.DataError, match="must not come before"):
        updated.update(training_bag[:5])
    with pytest.raises(lz.ModelError, match="not the model that was fitted"):
        lz.load(tmp_path / "fit.nc", model=lz.models.lda(4, beta=0.5))


def test_shares_of_dated_documents_join_state_space_data(heldout_bag, fits):
    market = pd.DataFrame({"y": np.sin(np.arange(100.0))}, heldout_bag.index)
    data = lz.join(market, fits["mcmc"].shares(heldout_bag)[["topic1"]])
    assert data["topic1"].notna().sum() >= 99
    assert "topic1.loading" in noisy_ar.observe("topic1", lz.models.linear_link("topic1")).explain(data)


def test_shares_and_heldout_with_unseen_words_ignore_them(fits):
    fit = fits["mcmc"]
    known_word = fit.top_words(1)[1].iloc[0]
    texts = ["", "never seen", f"{known_word} unknown"]
    shares = fit.shares(texts)
    scores = fit.heldout(texts)
    assert np.allclose(shares[:2], fit.params["alpha"] / fit.params["alpha"].sum())
    assert shares.iloc[2].idxmax() == fit.topics[known_word].idxmax()
    assert scores["unseen"].tolist()[::2] == [0, 1]
    assert scores["loglik"][:2].tolist() == [0, 0]


def test_perplexity_without_known_words_raises_data_error(fits):
    with pytest.raises(lz.DataError, match="must contain a word of the fit's vocabulary"):
        fits["mcmc"].perplexity(["", "never seen"])


def test_fit_with_only_stop_words_raises_data_error():
    with pytest.raises(lz.DataError, match="contain no word"):
        lz.fit(lz.models.lda(2), ["", "the 12 of"])


@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
@pytest.mark.parametrize(("method", "options"), [("mle", {}), ("mcmc", {"thin": 1}), ("smc", {})])
@pytest.mark.parametrize("texts", [["", "rates rise", "", "rates fall", ""], ["rates"]])
def test_fit_on_minimal_corpus_returns_normalized_distributions(method, options, texts):
    fit = lz.fit(lz.models.lda(3), texts, method, **options)
    assert np.allclose(fit.topics.sum(axis=1), 1)
    assert np.allclose(fit.shares().sum(axis=1), 1)
