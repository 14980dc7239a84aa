"""Simulated returns whose beta jumps twice and reverts."""

import numpy as np
import pandas as pd

JUMP_ROWS = [100, 260]
JUMP_SIZES = [1.8, -1.5]


def simulate_jumping_beta(row_count=400):
    """Return the table of returns, and the true beta on each row."""
    rng = np.random.default_rng(0)
    dates = pd.bdate_range("2020-01-01", periods=row_count, name="date")
    rows = np.arange(row_count)
    market = rng.normal(0, 1.5, row_count)
    jumps = zip(JUMP_ROWS, JUMP_SIZES, strict=True)
    beta = 1 + sum(jump_size * 0.97 ** (rows - start) * (rows >= start) for start, jump_size in jumps)
    returns = beta * market + 0.5 * rng.standard_t(5, row_count)
    return pd.DataFrame({"returns": returns, "Mkt-RF": market}, dates), beta
