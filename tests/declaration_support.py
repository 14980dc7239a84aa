"""A three-row table and a random walk, from which the tests of declarations build their models."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd

DATA = pd.DataFrame({"y": [0.5, -0.2, 1.1], "u": [1.0, 2.0, np.nan]}, pd.bdate_range("2024-01-03", periods=3))
STANDARD_NORMAL = dist.Normal(0, 1)
FORECAST_DRAW_COUNT = 8192  # the default of `forecast`


def step_random_walk(x, step):
    return dist.Normal(x, 1.0)


def observe_with_noise(x, step):
    return {"y": dist.Normal(x, 1.0)}
