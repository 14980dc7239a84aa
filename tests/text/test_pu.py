"""PU classifiers and their network, which share compiled steps. All data are simulated."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from text_support import LOSSES, simulate_documents, stack_periods

import latentzoo as lz
from latentzoo.text import pu_network
from latentzoo.text.pu import PUClassifier


def test_update_states_on_sparse_rows_matches_dense_finite_differences():
    x, is_labeled, *_ = simulate_documents(0, 300)
    x = sparse.csr_array(x * np.linspace(0.5, 2, x.shape[1]))
    rng = np.random.default_rng(0)
    hyperparameters = pu_network.Hyperparameters(*np.float32([0.3, -np.inf, 1e-3, 0.0]))
    shared, head = pu_network.initialize_states(x.shape[1], (32, 32, 32), (32,), hyperparameters, rng)
    input_weights = rng.normal(0, 0.3, (x.shape[1], 32)).astype(np.float32)
    shared.layers[0] = (jax.numpy.asarray(input_weights), shared.layers[0][1])
    layers = jax.tree.map(np.array, shared.layers + head.layers)

    def compute_dense_risk(weights):
        hidden = x.toarray() @ weights + layers[0][1]
        for layer_weights, biases in layers[1:]:
            hidden = np.maximum(hidden, 0) @ layer_weights + biases
        loss_function = LOSSES["logistic"]
        return (
            0.3 * (loss_function(hidden) - loss_function(-hidden))[is_labeled].mean()
            + loss_function(-hidden)[~is_labeled].mean()
        )

    (batch,) = pu_network.build_batches(x, is_labeled, 512, rng)
    update = (
        pu_network.update_states(shared, head, batch, hyperparameters, "logistic")[0].layers[0][0]
        - input_weights
    )
    for index in zip(range(x.shape[1]), range(32), strict=False):
        perturbation = np.zeros(input_weights.shape)
        perturbation[index] = 1e-7
        gradient = (
            compute_dense_risk(input_weights + perturbation)
            - compute_dense_risk(input_weights - perturbation)
        ) / 2e-7
        assert update[index] == pytest.approx(
            -1e-3 * gradient / (abs(gradient) + pu_network.ADAM_EPSILON), abs=1e-7
        )


@given(st.integers(1, 70), st.integers(1, 70), st.integers(2, 20))
def test_build_batches_with_any_sizes_covers_all_rows_and_both_classes(
    positive_count, unlabeled_count, batch_size
):
    is_labeled = np.arange(positive_count + unlabeled_count) < positive_count
    x = sparse.eye_array(len(is_labeled), format="csr")
    seen_rows = set()
    for batch in jax.device_get(
        pu_network.build_batches(x, is_labeled, batch_size, np.random.default_rng(0))
    ):
        rows = batch.columns[batch.values > 0]
        seen_rows |= set(rows)
        np.testing.assert_allclose(batch.weights.sum(axis=1), 1, rtol=1e-5)
        np.testing.assert_array_equal(batch.weights[0, : len(rows)] > 0, is_labeled[rows])
    assert seen_rows == set(range(len(is_labeled)))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("risk", ["non-negative", "unbiased"])
def test_pu_classifier_with_any_risk_approaches_bayes_classifier(loss, risk):
    model = PUClassifier(0.3, loss=loss, risk=risk).fit(*simulate_documents(1, 20_000)[:2])
    x, is_labeled, positive, log_odds = simulate_documents(2, 20_000)
    x, positive, log_odds = (array[~is_labeled] for array in (x, positive, log_odds))
    assert roc_auc_score(positive, model.decision_function(x)) > roc_auc_score(positive, log_odds) - 0.02
    assert (model.predict(x) == positive).mean() > ((log_odds > 0) == positive).mean() - 0.02


def test_pu_classifier_with_flipped_classes_needs_a_head_per_period():
    x, is_labeled, positive, _, period = stack_periods(
        simulate_documents(3, 8000), simulate_documents(4, 8000, is_flipped=True)
    )

    def compute_min_auc(architecture):
        model = PUClassifier(0.3, architecture=architecture, real_time=False).fit(x, is_labeled, period)
        scores = model.decision_function(x, period)
        return min(
            roc_auc_score(positive[rows], scores[rows])
            for rows in (~is_labeled & (period == k) for k in (0, 1))
        )

    assert min(compute_min_auc("multi-task"), compute_min_auc("separate")) > 0.75
    assert compute_min_auc("pooled") < 0.6


@pytest.mark.parametrize("architecture", ["multi-task", "pooled", "separate"])
def test_pu_classifier_in_real_time_ignores_later_periods(architecture):
    x, is_labeled, _, _, period = stack_periods(*(simulate_documents(seed, 1000) for seed in range(3)))
    is_early = period < 2

    def compute_scores(rows, **options):
        model = PUClassifier(0.3, architecture=architecture, **options)
        return model.fit(x[rows], is_labeled[rows], period[rows]).decision_function(
            x[is_early], period[is_early]
        )

    np.testing.assert_array_equal(compute_scores(is_early), compute_scores(period < 3))
    unchanged = np.array_equal(
        compute_scores(is_early, real_time=False), compute_scores(period < 3, real_time=False)
    )
    assert unchanged == (architecture == "separate")


def test_decision_function_with_unseen_period_uses_latest_earlier_network():
    x, is_labeled, _, _, period = stack_periods(simulate_documents(0, 1000), simulate_documents(1, 1000))
    model = PUClassifier(0.3, epochs=1).fit(
        x, is_labeled, pd.period_range("2020-01", "2020-02", freq="M")[period]
    )

    def compute_scores(month):
        return model.decision_function(x[:5], [pd.Period(month)] * 5)

    np.testing.assert_array_equal(compute_scores("2020-07"), compute_scores("2020-02"))
    assert (compute_scores("2020-01") != compute_scores("2020-02")).all()
    with pytest.raises(lz.DataError, match="2019-12 is before the first"):
        compute_scores("2019-12")
    with pytest.raises(lz.DataError, match="give periods="):
        model.predict(x)


def test_pu_classifier_with_wide_sparse_rows_gives_same_scores():
    x, is_labeled, *_ = simulate_documents(0, 1000)
    wide = sparse.csr_array((x.data, x.indices * 10_000, x.indptr), (1000, 240_000))

    class SparseOnlyArray(sparse.csr_array):
        def toarray(self, *arguments):
            pytest.fail("the input was made dense")

    narrow_scores, wide_scores = (
        PUClassifier(0.3, epochs=2).fit(matrix, is_labeled).decision_function(matrix)
        for matrix in (x, SparseOnlyArray(wide))
    )
    np.testing.assert_allclose(wide_scores, narrow_scores, atol=1e-5)


def test_pu_classifier_in_pipeline_supports_cross_validation():
    x, is_labeled, *_ = simulate_documents(5, 4000)
    texts = [" ".join(f"w{k}" for k in np.flatnonzero(row)) for row in x.toarray()]
    aucs = cross_val_score(make_pipeline(CountVectorizer(), PUClassifier(0.3)), texts, is_labeled, cv=2)
    assert (aucs > 0.7).all()


@pytest.mark.parametrize("prior", [0, 1, -0.2, 20, float("nan"), "0.3", None])
def test_pu_classifier_with_invalid_prior_raises(prior):
    with pytest.raises(lz.DataError, match=r"class prior .* above 0 and below 1"):
        PUClassifier(prior).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize(
    ("options", "y", "periods", "message"),
    [
        ({}, [1, 0, 0, 0], ["2016-01", "2016-01", "2016-02", "2016-02"], "period 2016-02 has no positive"),
        ({}, [1, 1, 1, 1], None, "no unlabelled"),
        ({}, [1, -1, 0, 0], None, "1 for a known positive"),
        ({}, [1, 0, 1, 0], ["Jan", "Jan", "Feb", "Feb"], "so that their order is known"),
        ({}, [1, 0, 1, 0], [1, 1, 2], "each of the 4 rows needs a period"),
        ({"architecture": "multitask"}, [1, 0, 1, 0], None, "did you mean 'multi-task'"),
        ({"learning_rate": 0}, [1, 0, 1, 0], None, "learning_rate"),
        ({"shared": (10_000,) * 3}, [1, 0, 1, 0], None, "above the limit"),
    ],
)
def test_pu_classifier_with_invalid_input_raises(options, y, periods, message):
    with pytest.raises(lz.DataError, match=message):
        PUClassifier(0.3, **options).fit(np.eye(4), y, periods)
