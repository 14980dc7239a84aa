"""Mistakes in a declaration are reported in the user's terms."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from declaration_support import DATA, STANDARD_NORMAL, observe_with_noise, step_random_walk
from support import build_model

import latentzoo as lz


def assert_declaration_error(
    message, initial=STANDARD_NORMAL, transition=step_random_walk, observe=observe_with_noise
):
    with pytest.raises(lz.LatentzooError, match=message) as error_info:
        lz.loglik(build_model(initial, transition, observe), DATA, {})
    assert "Tracer" not in str(error_info.value)


@pytest.mark.parametrize(
    ("observe", "message"),
    [
        (lambda x, step: {"yy": dist.Normal(x, 1)}, "observes 'yy', which the data lack; did you mean 'y'"),
        (lambda x, step: dist.Normal(x, 1), "must return a dict"),
        (lambda x, step: {"y": x}, "must give 'y' a distribution, not an array"),
        (lambda x, step: {"y": dist.Normal(x * jnp.ones(2), 1)}, r"names 1 column\(s\).*shape \(2,\)"),
        (
            lambda x, step: {"y": dist.Normal(0, x)},
            "Normal's scale is invalid in the distribution of 'y' at 2024-01-03",
        ),
        (lambda x, step: {"y": dist.Poisson(jnp.exp(x))}, "'y' is 0.5 at 2024-01-03"),
    ],
)
def test_loglik_invalid_observe_names_cause(observe, message):
    assert_declaration_error(message, observe=observe)


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        (lambda x, step: dist.Normal(jnp.ones(2) * x, 1), r"shape \(\) in `initial` but \(2,\)"),
        (lambda x, step: x + 1, "must give 'state' a distribution"),
        (lambda x, step: dist.Normal(x if x > 0 else 0, 1), r"test_tracing.py:\d+.*use jnp.where"),
        (lambda x, step: dist.Normal(np.exp(x), 1), "use jax.numpy"),
        (lambda x, step: dist.Normal(jnp.ones((2, 3)) @ jnp.full(2, x), 1), "`transition` failed at"),
        (lambda x, step: dist.Normal(step.data["w"], 1), r"step.data\['w'\]: no such column"),
        (lambda x, step: dist.Normal(step.data["y"], 1), r"use step.previous\['y'\]"),
        (lambda x, step: dist.Normal(step.data["u"], 1), "covariate 'u' is missing at 2024-01-05"),
        (lambda x, step: dist.Normal(numpyro.sample("e", STANDARD_NORMAL), 1), "samples 'e'"),
        (lambda x, step: dist.Normal(np.ones(1, np.float32)[0] * x.astype("float32"), 1), "float32"),
    ],
)
def test_loglik_invalid_transition_names_cause(transition, message):
    assert_declaration_error(message, transition=transition)


@pytest.mark.parametrize(
    ("initial", "transition", "message"),
    [
        (
            {"a": STANDARD_NORMAL},
            lambda x, step: {"b": STANDARD_NORMAL},
            r"keys \['a'\], not the keys \['b'\]",
        ),
        (0.0, step_random_walk, "`initial` must give 'state' a distribution"),
        (lz.Stationary(), step_random_walk, "no stationary distribution"),
        (lz.Stationary(), lambda x, step: dist.Normal(jnp.sin(x), 1), "Stationary needs"),
        (lz.Diffuse(), lambda x, step: dist.Normal(jnp.sin(x), 1), "Diffuse needs a linear Gaussian"),
        (
            dist.Bernoulli(0.5),
            lambda x, step: dist.Bernoulli(1.3 + 0 * x),
            "probs is invalid in the transition",
        ),
    ],
)
def test_loglik_invalid_initial_and_transition_names_cause(initial, transition, message):
    assert_declaration_error(message, initial, transition)


def test_loglik_value_outside_state_dependent_support_names_row():
    assert_declaration_error(
        "'y' is 1.1 at 2024-01-05",
        dist.Bernoulli(0.5),
        lambda x, step: dist.Bernoulli(0.3 + 0.4 * x),
        lambda x, step: {"y": dist.Uniform(-1.0, 0.7 + 0.3 * x)},
    )


def test_loglik_unresolvable_annotations_are_ignored():
    def transition(x: Unimported, step):  # noqa: F821
        return dist.Normal(x, 1.0)

    @lz.model
    def annotated() -> Unimported:  # noqa: F821
        return lz.StateSpace(initial=STANDARD_NORMAL, transition=transition, observe=observe_with_noise)

    expected = lz.loglik(build_model(STANDARD_NORMAL, step_random_walk, observe_with_noise), DATA, {})
    assert lz.loglik(annotated, DATA, {}) == expected
