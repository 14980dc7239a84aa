"""Two-sided p-values for the checks of every fit. Importing `scipy.stats` takes longer than a small fit."""

import numpy as np
from scipy import special

_MAX_DOUBLED_TAIL = 0.05  # one-sided p-value; below it both sides are exceeded with a probability under 2e-5
_LOG_TIE_TOLERANCE = 1e-7  # between log-probabilities that differ only by rounding


def compute_uniform_p_value(values: np.ndarray) -> float:
    """Return the p-value of the Kolmogorov-Smirnov test that `values` are uniform on [0, 1].

    A large p-value comes from Kolmogorov's limit, with the correction for the sample size of Vrbik (2018).
    """
    count = len(values)
    excesses = np.sort(values) - np.arange(count) / count
    distance = max(excesses.max(), 1 / count - excesses.min())
    one_sided = float(special.smirnov(count, distance))
    if one_sided < _MAX_DOUBLED_TAIL:
        return 2 * one_sided
    scaled = distance * count**0.5
    return float(special.kolmogorov(scaled + 1 / (6 * count**0.5) + (scaled - 1) / (4 * count)))


def compute_binomial_p_value(success_count: int, trial_count: int, probability: float) -> float:
    """Return the total binomial probability of the counts that are no more likely than `success_count`."""
    counts = np.arange(trial_count + 1)
    log_masses = (
        special.xlogy(counts, probability)
        + special.xlog1py(trial_count - counts, -probability)
        - special.betaln(counts + 1, trial_count - counts + 1)
        - np.log1p(trial_count)
    )
    is_extreme = log_masses <= log_masses[success_count] + _LOG_TIE_TOLERANCE
    return min(float(np.exp(log_masses[is_extreme]).sum()), 1.0)
