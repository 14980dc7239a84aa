"""The outcomes of probability zero, to which NumPyro gives a finite log-probability.

NumPyro clamps a success probability to [tiny, 1 - eps], so `Bernoulli(1.0).log_prob(0)` is -36. Enough
data outweigh that, and an absorbing state would be left again.
"""

from contextvars import ContextVar

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import Distribution
from numpyro.distributions.discrete import ZeroInflatedProbs

# True while a saved fit's signature is traced: the file format defines it by NumPyro's finite values.
KEEPS_CLAMPING: ContextVar[bool] = ContextVar("keeps_clamping", default=False)


def compute_unclamped_log_prob(distribution: Distribution, value: Array) -> Array:
    """Return `distribution.log_prob(value)`, with minus infinity wherever the probability is zero."""
    log_probability = distribution.log_prob(value)
    is_impossible = None if KEEPS_CLAMPING.get() else _find_impossible_values(distribution, value)
    return log_probability if is_impossible is None else jnp.where(is_impossible, -jnp.inf, log_probability)


def _find_impossible_values(distribution: Distribution, value: Array) -> Array | None:
    """Return a mask that broadcasts with `value`, or None if the distribution clamps nothing."""
    if isinstance(distribution, dist.BernoulliProbs | dist.BinomialProbs):
        trial_count = getattr(distribution, "total_count", 1)
        probability = distribution.probs
        return jnp.asarray(((probability == 0) & (value > 0)) | ((probability == 1) & (value < trial_count)))
    if isinstance(distribution, dist.ExpandedDistribution):
        return _find_impossible_values(distribution.base_dist, value)
    if isinstance(distribution, ZeroInflatedProbs):
        mask = _find_impossible_values(distribution.base_dist, value)
        return None if mask is None else mask & ((value != 0) | (distribution.gate == 0))
    if isinstance(distribution, dist.MixtureSameFamily):
        mask = _find_impossible_values(distribution.component_distribution, value[..., None])
    elif isinstance(distribution, dist.MixtureGeneral):
        masks = [_find_impossible_values(item, value) for item in distribution.component_distributions]
        if all(item is None for item in masks):
            return None
        mask = jnp.stack(jnp.broadcast_arrays(*(False if item is None else item for item in masks)), axis=-1)
    else:
        return None
    return None if mask is None else (mask | (distribution.mixing_distribution.probs == 0)).all(axis=-1)
