"""Observation distributions that add a series to any model: `model.observe(name, link)`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from latentzoo.inference.model.declaration import Link, Step
from latentzoo.inference.model.layout import flatten_arrays
from latentzoo.inference.model.specification import register_model

__all__ = ["count_link", "linear_link"]

# Below this dispersion the distribution is Poisson to working precision, and its log-gammas cancel to noise.
_MIN_DISPERSION = 1e-6
_MIN_VOLUME = 1e-12  # documents; a row without any has a zero or missing count, whatever the rate
_PRIOR_LOG_RATE = -3.0  # a word is in about one document of twenty


def _flatten_state(state: Any) -> Array:
    return flatten_arrays(jax.tree.leaves(state))


def _sample_linear_predictor(name: str, inputs: Array, prior_intercept: float) -> Array:
    inputs = jnp.ravel(inputs)
    intercept = numpyro.sample(f"{name}.intercept", dist.Normal(prior_intercept, 5))
    loading = numpyro.sample(f"{name}.loading", dist.Normal(0, 1).expand(inputs.shape))
    return intercept + loading @ inputs


@register_model
def linear_link(name: str, on: Callable[[Any], Array] = _flatten_state) -> Link:
    """A real series that is linear in `on(state)`, with normal noise: a log-frequency or an index.

    Args:
        name: The prefix of the parameters `<name>.intercept`, `<name>.loading` and `<name>.noise`.
        on: Maps the state to the regressors; by default, to all of its coordinates.

    Returns:
        A link for `Model.observe`.
    """

    def build_distribution(state: Any, step: Step) -> dist.Normal:
        mean = _sample_linear_predictor(name, on(state), 0.0)
        noise = numpyro.sample(f"{name}.noise", dist.LogNormal(0, 1.5))
        return dist.Normal(mean, noise)

    return build_distribution


@register_model
def count_link(name: str, on: Callable[[Any], Array] = _flatten_state, volume: str | None = "volume") -> Link:
    """A negative binomial count whose log-rate for each document is linear in `on(state)`.

    Zero counts are ordinary values.

    Args:
        name: The prefix of the parameters `<name>.intercept`, `<name>.loading` and `<name>.dispersion`.
            The last is the rate's squared coefficient of variation beyond Poisson noise.
        on: Maps the state to the regressors; by default, to all of its coordinates.
        volume: The column with each row's number of documents, or None for a rate per row.

    Returns:
        A link for `Model.observe`.
    """

    def build_distribution(state: Any, step: Step) -> dist.Distribution:
        dispersion = numpyro.sample(f"{name}.dispersion", dist.TruncatedNormal(0.2, 0.5, low=_MIN_DISPERSION))
        log_exposure = jnp.log(jnp.maximum(step.data[volume], _MIN_VOLUME)) if volume else 0.0
        log_rate = _sample_linear_predictor(name, on(state), _PRIOR_LOG_RATE if volume else 0.0)
        return dist.NegativeBinomialLogits(1 / dispersion, log_exposure + log_rate + jnp.log(dispersion))

    return build_distribution
