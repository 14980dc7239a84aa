"""Three textbook linear models in the public language. `peer_statsmodels.py` has their twins."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import latentzoo as lz

SEASON_COUNT = 12
FACTOR_SERIES = ("a", "b", "c", "d", "e", "f")


@lz.model
def local_level():
    """A random walk observed with noise."""
    shock = numpyro.sample("shock", dist.HalfNormal(100))
    noise = numpyro.sample("noise", dist.HalfNormal(100))
    return lz.StateSpace(
        initial=lz.Diffuse(),
        transition=lambda level, step: dist.Normal(level, shock),
        observe=lambda level, step: {"y": dist.Normal(level, noise)},
    )


@lz.model
def trend_and_season():
    """A level, a slope and eleven seasonal effects."""
    shock = numpyro.sample("shock", dist.HalfNormal(np.array([1.0, 0.1, 0.3])))
    noise = numpyro.sample("noise", dist.HalfNormal(1))

    def transition(x, step):
        mean = jnp.concatenate([jnp.array([x[0] + x[1], x[1], -x[2:].sum()]), x[2:-1]])
        return dist.Normal(mean, jnp.pad(shock, (0, SEASON_COUNT - 2)))

    return lz.StateSpace(
        initial=lz.Diffuse(SEASON_COUNT + 1),
        transition=transition,
        observe=lambda x, step: {"y": dist.Normal(x[0] + x[2], noise)},
    )


@lz.model
def dynamic_factor():
    """One autoregressive factor behind several standardized series."""
    persistence = numpyro.sample("persistence", dist.Uniform(-1, 1))
    loadings = numpyro.sample("loadings", dist.Normal(0, 1).expand([len(FACTOR_SERIES)]))
    noise = numpyro.sample("noise", dist.HalfNormal(1).expand([len(FACTOR_SERIES)]))
    return lz.StateSpace(
        initial=dist.Normal(0, 1 / jnp.sqrt(1 - persistence**2)),
        transition=lambda factor, step: dist.Normal(persistence * factor, 1),
        observe=lambda factor, step: {FACTOR_SERIES: dist.Normal(loadings * factor, noise)},
    )
