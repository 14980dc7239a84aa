"""Intervals that cover the estimates of a fit with another seed, which may reach another mode.

The estimate is a mean over the draws of one mode. Its variance is the sum of the variance of those draws
and the mean squared distance from it to each independent run's mean. The second term rests on few runs, so
the interval scales it by a quantile of Student's t. If the runs mix, that term is only Monte Carlo error,
and the interval tends to the posterior's quantiles.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from latentzoo.inference.estimation.summary import summarize_draws

_UPPER_PROBABILITY = 0.975  # of a central 95% interval
_SINGLE_RUN_NOTE = "no interval: one run cannot show other modes"


def summarize_across_modes(
    draws: np.ndarray,
    is_pooled: np.ndarray,
    labels: Sequence[str],
    upper_bounds: np.ndarray,
    *,
    converged: bool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compute estimates at one mode, with uncertainty across the modes of all runs.

    Args:
        draws: Non-negative values of independent runs, of shape (runs, draws, parameters).
        is_pooled: Whether each run is at the reported mode, of shape (runs,).
        labels: Name of each parameter.
        upper_bounds: Upper end of each parameter's support, of shape (parameters,).
        converged: Whether the fit converged. If not, every row's note says so.

    Returns:
        The table of estimates, and the covariance matrix. A single run gives NaN for all uncertainty.
    """
    pooled_draws = draws[is_pooled].reshape(-1, len(labels))
    table, covariance = summarize_draws(pooled_draws, labels, converged=converged, ddof=0)
    degrees_of_freedom = len(draws) - 1
    if not degrees_of_freedom:
        if converged:
            table["note"] = _SINGLE_RUN_NOTE
        return remove_uncertainty(table, covariance)
    estimate = table["estimate"].to_numpy()
    deviations = draws.mean(axis=1) - estimate
    between_covariance = deviations.T @ deviations / degrees_of_freedom
    between_sd = np.sqrt(np.diag(between_covariance))
    margin = special.stdtrit(degrees_of_freedom, _UPPER_PROBABILITY) * between_sd
    table["sd"] = np.hypot(table["sd"], between_sd)
    table["lower"] = np.maximum(estimate - np.hypot(estimate - table["lower"], margin), 0.0)
    table["upper"] = np.minimum(estimate + np.hypot(table["upper"] - estimate, margin), upper_bounds)
    return table, covariance + between_covariance


def remove_uncertainty(table: pd.DataFrame, covariance: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of estimates and the covariance, with NaN for everything but the estimates."""
    return table.assign(sd=np.nan, lower=np.nan, upper=np.nan), covariance * np.nan
