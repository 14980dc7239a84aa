"""Operations on a subset of the coordinates of a point."""

import numpy as np

from .bfgs import SmoothFunction


def shift_coordinate(u: np.ndarray, coordinate: int, offset: float) -> np.ndarray:
    """Return a copy of `u`, of shape (dimension,), with `offset` added to one coordinate."""
    return u + offset * (np.arange(len(u)) == coordinate)


def replace_masked(array: np.ndarray, mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a copy of `array` with `values` at the positions where `mask` is true."""
    result = array.copy()
    result[mask] = values
    return result


def restrict_function(function: SmoothFunction, u: np.ndarray, free_mask: np.ndarray) -> SmoothFunction:
    """Return `function` of the coordinates in `free_mask`, with the others fixed at their values in `u`."""

    def evaluate_restricted(free_u: np.ndarray, accuracy: float) -> tuple[float, np.ndarray]:
        value, gradient = function(replace_masked(u, free_mask, free_u), accuracy)
        return value, gradient[free_mask]

    return evaluate_restricted
