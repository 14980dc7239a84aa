"""Simulated data and models that the tests of fits and of their comparisons share."""

import pandas as pd
from support import AR, noisy_ar, skewed

import latentzoo as lz

TRUE_MODEL = noisy_ar.fix(noise=0.5)
WHITE_NOISE_MODEL = noisy_ar.fix(phi=0.0, noise=0.5)


def simulate_autoregression(row_count):
    return lz.simulate(noisy_ar, AR, pd.bdate_range("2020-01-01", periods=row_count)).data


def simulate_short_series():
    """Twelve rows of `skewed`, with a time zone and a column of text."""
    dates = pd.bdate_range("2024-01-01", periods=12, tz="Asia/Tokyo", name="date")
    return lz.simulate(skewed, {"shock": 0.6, "noise": 0.5}, dates).data.assign(private="a secret")
