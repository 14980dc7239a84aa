"""Backtests of value at risk, expected shortfall and variance forecasts.

A 1% tail has only a few breaches a year, too few for the asymptotic tests of Kupiec (1995) and
Christoffersen (1998). Their hypotheses are tested here by exact null distributions.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from .p_values import compute_binomial_p_value

MIN_PROXY_SCALE_ROWS = 20  # a month of trading days; a variance from fewer has an error above a third


def run_tail_tests(forecasts: pd.DataFrame, tail: float, horizon: int = 1) -> dict[str, float]:
    """Test the number, independence and depth of the breaches of the value at risk.

    Args:
        forecasts: The columns `observed`, `var`, `es` and `pit`, by consecutive target row.
        tail: The nominal probability of a breach.
        horizon: The forecast horizon in rows.

    Returns:
        The observed and expected breach counts, the mean ratio of loss to expected shortfall on
        breaches, and the three p-values. Figures on depth are NaN without a breach.
    """
    rows = forecasts.assign(is_breach=-forecasts["observed"] > forecasts["var"])
    # Forecasts `horizon` rows apart do not overlap, so their breaches are independent under the null.
    subsamples = [rows.iloc[offset::horizon].dropna(subset=["observed", "var"]) for offset in range(horizon)]

    def apply_bonferroni(test: Callable[[pd.DataFrame], float]) -> float:
        p_values = pd.Series([test(sample) for sample in subsamples if len(sample)], dtype=float)
        return float(np.minimum(1.0, p_values.count() * p_values.min()))

    breaches = rows[rows["is_breach"]]
    return {
        "breaches": len(breaches),
        "expected": tail * sum(map(len, subsamples)),
        "p_number": apply_bonferroni(lambda sample: _test_breach_count(sample["is_breach"].to_numpy(), tail)),
        "p_independence": apply_bonferroni(lambda sample: _test_independence(sample["is_breach"].to_numpy())),
        "loss_over_es": (-breaches["observed"] / breaches["es"]).mean(),
        "p_es": apply_bonferroni(lambda sample: _test_depth(sample["pit"].to_numpy(), tail)),
    }


def _test_breach_count(is_breach: np.ndarray, tail: float) -> float:
    return compute_binomial_p_value(int(is_breach.sum()), len(is_breach), tail)


def _test_independence(is_breach: np.ndarray) -> float:
    """Given the number of independent breaches, the number of their runs is hypergeometric."""
    breach_count = int(is_breach.sum())
    if breach_count == 0:
        return 1.0
    repeat_count = int((is_breach[1:] & is_breach[:-1]).sum())
    run_count = breach_count - repeat_count
    gap_count = len(is_breach) - breach_count + 1  # the positions at which a run can start
    return scipy.stats.fisher_exact(
        [[run_count, gap_count - run_count], [repeat_count, run_count - 1]]
    ).pvalue


def _test_depth(pit: np.ndarray, tail: float) -> float:
    """Under a correct forecast of any shape, log(tail / PIT) on a breach is a unit exponential."""
    depths = np.log(tail / pit[pit < tail])
    if len(depths) == 0:
        return np.nan
    total = depths.sum()
    return 2 * min(scipy.stats.gamma.cdf(total, len(depths)), scipy.stats.gamma.sf(total, len(depths)))


def scale_variance_proxy(realized: pd.Series, returns: pd.Series) -> pd.Series:
    """Scale a realized variance to the variance of the returns (Hansen and Lunde 2005).

    A proxy from trading hours omits the overnight return, and QLIKE against it favors low forecasts.
    Each row's factor is estimated from earlier rows only.

    Args:
        realized: The realized variance by date. Values that are not positive count as missing.
        returns: The returns by date.

    Returns:
        The scaled proxy on the dates that both series have, without the first `MIN_PROXY_SCALE_ROWS`.
    """
    paired = pd.DataFrame({"returns": returns, "realized": realized[realized > 0].reindex(returns.index)})
    paired = paired.dropna()
    expanding = paired.expanding(MIN_PROXY_SCALE_ROWS)
    factors = (expanding["returns"].var() / expanding["realized"].mean()).shift()
    return (paired["realized"] * factors[factors > 0]).dropna()


def compute_qlike(variance: pd.Series, proxy: pd.Series) -> pd.Series:
    """Compute Patton's (2011) QLIKE loss, which is zero for a perfect forecast.

    Args:
        variance: The forecast variance by date.
        proxy: A positive, unbiased proxy of the true variance by date.

    Returns:
        The loss on the dates that both series have.
    """
    ratio = (proxy / variance).dropna()
    return ratio - np.log(ratio) - 1
