"""R-hat and the bulk effective sample size (ESS) of draws that belong to no `ParameterSpace`."""

from collections.abc import Iterable

import numpy as np

from .arviz import load_array_stats

_MIN_DRAWS_PER_CHAIN = 4  # ArviZ splits each chain in two and needs a variance of each half


def concatenate_elements(variables: Iterable[np.ndarray]) -> np.ndarray:
    """Join variables of shape (chains, draws, ...) into one array of shape (chains, draws, elements)."""
    return np.concatenate([values.reshape(*values.shape[:2], -1) for values in variables], axis=2)


def compute_r_hat(variables: Iterable[np.ndarray]) -> np.ndarray:
    """Compute the rank-normalized R-hat of variables of shape (chains, draws, ...).

    Returns:
        Shape (elements,); NaN for a constant, or with too few chains or draws.
    """
    draws = concatenate_elements(variables)
    chain_count, draw_count, element_count = draws.shape
    if chain_count < 2 or draw_count < _MIN_DRAWS_PER_CHAIN:
        return np.full(element_count, np.nan)
    with np.errstate(all="ignore"):
        return load_array_stats().rhat(np.moveaxis(draws, -1, 0))


def compute_bulk_ess(variables: Iterable[np.ndarray]) -> np.ndarray:
    """Compute the bulk ESS of variables of shape (chains, draws, ...).

    Returns:
        Shape (elements,); NaN with too few draws.
    """
    draws = concatenate_elements(variables)
    _, draw_count, element_count = draws.shape
    if draw_count < _MIN_DRAWS_PER_CHAIN:
        return np.full(element_count, np.nan)
    with np.errstate(all="ignore"):
        return load_array_stats().ess(np.moveaxis(draws, -1, 0))
