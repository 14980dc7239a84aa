"""Tests against published and independently computed values, on publishers' files."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz


@pytest.fixture(scope="session")
def jgb_yields(real_data_directory):
    return lz.datasets.read_yields(real_data_directory / "markets/japan/jgbcm_all.csv")


@pytest.fixture(scope="session")
def pound_dollar_returns(real_data_directory):
    """The 945 daily returns of Kim, Shephard and Chib (1998)."""
    return pd.DataFrame({"returns": np.loadtxt(real_data_directory / "markets/reference/sv.dat")})
