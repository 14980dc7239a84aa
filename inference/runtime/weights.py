"""Arithmetic on importance weights that are stored as logarithms."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def compute_log_mean_exp(log_weights: ArrayLike, axis: int = 0) -> np.ndarray:
    """Compute the log of the mean weight without overflow.

    Args:
        log_weights: Logarithms of the weights, of any shape.
        axis: The axis to average over.

    Returns:
        `log(mean(exp(log_weights), axis))`, with `axis` removed.
    """
    return special.logsumexp(log_weights, axis) - np.log(np.shape(log_weights)[axis])
