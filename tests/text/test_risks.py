"""The PU risk, against full labels and quadrature. All data are simulated."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from text_support import LOSSES

from latentzoo.text.risks import compute_class_weights, compute_objective, pu_risk


@pytest.mark.parametrize("loss", LOSSES)
@given(st.lists(st.floats(-20, 20), min_size=21, max_size=21).map(np.array), st.integers(1, 10))
def test_pu_risk_on_whole_population_equals_supervised_risk(loss, scores, positive_count):
    """Repeated to one length, so that nothing is compiled twice; 2,520 is a multiple of 1 to 10."""
    supervised_risk = LOSSES[loss](np.append(scores[:positive_count], -scores[positive_count:])).mean()
    risk = pu_risk(np.resize(scores[:positive_count], 2520), scores, positive_count / 21, loss=loss)
    assert risk == pytest.approx(supervised_risk, abs=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_pu_risk_on_independent_samples_is_unbiased(loss):
    rng = np.random.default_rng(0)
    sample_size = 200_000
    prior = 0.2
    loss_function = LOSSES[loss]
    positive = rng.normal(1, 1, sample_size)
    unlabelled = rng.normal(np.where(rng.random(sample_size) < prior, 1, -2))
    exact = integrate.quad(
        lambda f: (
            prior * stats.norm.pdf(f, 1) * loss_function(f)
            + (1 - prior) * stats.norm.pdf(f, -2) * loss_function(-f)
        ),
        -12,
        12,
    )[0]
    standard_error = np.sqrt(
        (
            np.var(prior * (loss_function(positive) - loss_function(-positive)))
            + np.var(loss_function(-unlabelled))
        )
        / sample_size
    )
    assert (
        abs(pu_risk(positive, unlabelled, prior, loss=loss) - exact) < 4 * standard_error
    )  # false alarms: 6e-5
    misprinted_risk = (
        prior * loss_function(positive).mean()
        - (1 - prior) * loss_function(-positive).mean()
        + loss_function(-unlabelled).mean()
    )
    assert abs(misprinted_risk - exact) > 100 * standard_error


def test_compute_objective_below_floor_increases_negative_risk():
    scores = np.array([3.0, -4.0])
    prior = 0.4
    weights = compute_class_weights(np.array([True, False]))
    assert pu_risk(scores[:1], scores[1:], prior) < 0
    assert pu_risk(scores[:1], scores[1:], prior, risk="non-negative") == pytest.approx(
        prior * np.log1p(np.exp(-3))
    )
    slopes = special.expit(scores)
    np.testing.assert_allclose(
        jax.grad(compute_objective)(scores, weights, prior, "logistic", 0.0), slopes * [prior, -1]
    )
    np.testing.assert_allclose(
        jax.grad(compute_objective)(scores, weights, prior, "logistic", -np.inf), [-prior, slopes[1]]
    )
