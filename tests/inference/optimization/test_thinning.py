"""Thinned data, and the models for which they are valid."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.inference.model.binding import bind_data
from latentzoo.inference.optimization.thinning import THINNED_ROW_COUNT, thin_rows

STRIDE = 5
DATA = pd.DataFrame({"y": np.random.default_rng(0).normal(size=(THINNED_ROW_COUNT - 1) * STRIDE + 1)})


def build_random_walk(transition_power, observation_power=None):
    @lz.model
    def random_walk():
        scale = numpyro.sample("scale", dist.HalfNormal(1))

        def compute_factor(step, power):
            return 1.0 if power is None else jnp.power(step.dt, power)

        return lz.StateSpace(
            initial=dist.Normal(0, 1),
            transition=lambda x, step: dist.Normal(x, scale * compute_factor(step, transition_power)),
            observe=lambda x, step: {"y": dist.Normal(x, compute_factor(step, observation_power))},
        )

    return random_walk


def test_thin_rows_with_continuous_time_model_lengthens_the_step():
    thinned = thin_rows(bind_data(build_random_walk(0.5), DATA))
    np.testing.assert_array_equal(thinned.host_inputs.observed, DATA[::STRIDE])
    np.testing.assert_allclose(thinned.host_inputs.dt, STRIDE)


@pytest.mark.parametrize(
    ("powers", "data"),
    [((None,), DATA), ((0.5, 0.5), DATA), ((0.5,), DATA[:100]), ((0.5,), DATA.where(DATA["y"] > 1.5))],
    ids=["discrete time", "observation reads dt", "short", "sparse"],
)
def test_thin_rows_where_invalid_or_useless_returns_none(powers, data):
    assert thin_rows(bind_data(build_random_walk(*powers), data)) is None
