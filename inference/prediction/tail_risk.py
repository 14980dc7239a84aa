"""Value at risk and expected shortfall of a simulated forecast, as losses: positive for a fall.

Given the state, most observations are normal or Student-t. The forecast is then a mixture over the
simulated states, whose tail is integrated in closed form, without the noise of an empirical quantile.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

# Newton's method stops after a step from this relative error in the tail probability. It converges
# quadratically, so the quantile is then within about 0.01% of a standard deviation.
_PROBABILITY_TOLERANCE = 0.02
_MAX_ITERATIONS = 60  # enough for bisection alone to reach the precision of a float
# The components that are most likely to breach are all integrated. Of the others, which vary smoothly
# with their rank, each stratum is represented by its middle one. Student's distribution function is slow.
_UNTHINNED_COUNT = 128
_STRATUM_SIZE = 8


class TailRisk(NamedTuple):
    """Value at risk and expected shortfall, each of shape (rows,)."""

    var: np.ndarray
    es: np.ndarray


def compute_tail_risk(draws: np.ndarray, components: np.ndarray, tail: float) -> TailRisk:
    """Integrate the lower tail of each row's equally weighted mixture.

    Args:
        draws: Draws from the mixture, shape (rows, draws).
        components: Location, scale and degrees of freedom (infinite for a normal), shape
            (rows, components, 3). A row without positive scales gets the empirical tail of its `draws`.
        tail: The probability of a loss beyond the value at risk.

    Returns:
        Value at risk and expected shortfall, each of shape (rows,).
    """
    quantiles = np.quantile(draws, tail, axis=1, method="median_unbiased")
    shortfalls = np.maximum(quantiles[:, None] - draws, 0.0).mean(axis=1) / tail - quantiles
    # One row at a time stays in the CPU's cache, and needs no temporary arrays of the full size.
    for row in np.flatnonzero((components[..., 1] > 0).all(axis=1) & np.isfinite(quantiles)):
        quantiles[row], shortfalls[row] = _integrate_mixture_tail(components[row], quantiles[row], tail)
    return TailRisk(-quantiles, shortfalls)


def compute_weighted_tail_risk(draws: np.ndarray, log_weights: np.ndarray, tail: float) -> TailRisk:
    """Estimate each row's lower tail from importance samples.

    Args:
        draws: Draws from the proposal, shape (rows, draws).
        log_weights: Log density ratios of the target to the proposal, of the same shape.
        tail: The probability of a loss beyond the value at risk.

    Returns:
        Value at risk and expected shortfall, each of shape (rows,).
    """
    # Normalizing the weights would add the noise of the upper tail, which the proposal rarely visits.
    weights = np.exp(log_weights) / draws.shape[1]
    quantiles = np.empty(len(draws))
    for row, order in enumerate(draws.argsort(axis=1)):
        midpoints = weights[row, order].cumsum() - weights[row, order] / 2
        quantiles[row] = np.interp(tail, midpoints, draws[row, order])
    mean_excess = (weights * np.maximum(quantiles[:, None] - draws, 0.0)).sum(axis=1)
    return TailRisk(-quantiles, mean_excess / tail - quantiles)


def _thin_components(components: np.ndarray, quantile: float) -> tuple[np.ndarray, np.ndarray]:
    """A stratified subsample of the components, and its weights."""
    component_count = len(components)
    order = np.argsort((components[:, 0] - quantile) / components[:, 1])
    edges = np.r_[
        : min(_UNTHINNED_COUNT, component_count),
        _UNTHINNED_COUNT:component_count:_STRATUM_SIZE,
        component_count,
    ]
    stratum_sizes = np.diff(edges)
    # Alternate between the two middle ranks, so that the subsample has no bias.
    ranks = edges[:-1] + (stratum_sizes - np.arange(len(stratum_sizes)) % 2) // 2
    return components[order[ranks]], stratum_sizes / component_count


def _integrate_mixture_tail(components: np.ndarray, quantile: float, tail: float) -> tuple[float, float]:
    """Refine `quantile` by Newton's method inside a bracket; return it and the expected shortfall."""
    components, weights = _thin_components(components, quantile)
    location, scale, degrees_of_freedom = components.T
    # Cauchy's quantile is beyond that of any component with a mean.
    lower = np.min(location + scale * np.tan(np.pi * (tail - 0.5)))
    upper = np.max(location)
    for _ in range(_MAX_ITERATIONS):
        standardized = (quantile - location) / scale
        cdf, pdf, partial_mean = _evaluate_standard_tail(standardized, degrees_of_freedom)
        probability = weights @ cdf
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # the bracket catches these
            log_error = np.log(probability / tail)
            step = -log_error * probability / (weights @ (pdf / scale))
        if probability < tail:
            lower = quantile
        else:
            upper = quantile
        is_bracketed = lower <= quantile + step <= upper
        if is_bracketed and abs(log_error) < _PROBABILITY_TOLERANCE:
            break
        step = step if is_bracketed else (lower + upper) / 2 - quantile
        quantile += step
    # The mean excess has the derivative `probability`, which the last step moves to `tail`.
    mean_excess = weights @ (scale * (standardized * cdf - partial_mean)) + step * (probability + tail) / 2
    return quantile + step, mean_excess / tail - quantile - step


def _evaluate_standard_tail(z: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distribution function, the density and E[Z; Z < z] of a standard normal or Student-t Z."""
    if np.isinf(df).all():
        pdf = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return special.ndtr(z), pdf, -pdf
    unique_df, inverse = np.unique(df, return_inverse=True)
    peak = 1 / (np.sqrt(unique_df) * special.beta(unique_df / 2, 0.5))
    pdf = peak[inverse] * np.exp(-(df + 1) / 2 * np.log1p(z**2 / df))
    partial_mean = np.divide(-pdf * (df + z**2), df - 1, out=np.full(len(z), -np.inf), where=df > 1)
    return special.stdtr(df, z), pdf, partial_mean
