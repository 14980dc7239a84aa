"""Converts an optimum to estimates of the reported values.

Standard errors come from the delta method. Where a parameter depends on one coordinate, its interval is
computed on the unconstrained scale, so that it stays inside the support.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from latentzoo.inference.model.parameters import ParameterSpace

from .coordinates import shift_coordinate
from .optimum import Optimum

_Z_95 = 1.959963984540054  # the 97.5% quantile of the standard normal


class OptimumTables(NamedTuple):
    estimates: pd.DataFrame
    covariance: pd.DataFrame
    active_bounds: np.ndarray  # for each row: -1 at its lower bound, 1 at its upper bound, else 0
    is_unidentified: np.ndarray


def tabulate_optimum(space: ParameterSpace, optimum: Optimum) -> OptimumTables:
    """Tabulate the reported values with their standard errors and 95% intervals.

    Args:
        space: The model's parameters.
        optimum: The maximum, in unconstrained coordinates.

    Returns:
        Tables with a row for each reported value. One that is on a bound or unidentified has NaN errors.
    """
    u_covariance = optimum.covariance
    values, jacobian = space.linearize_at(optimum.u)[:2]
    covariance = jacobian @ u_covariance @ jacobian.T
    errors = np.sqrt(np.diag(covariance))
    limits = values[:, None] + _Z_95 * errors[:, None] * [-1, 1]
    active_bounds = np.zeros(len(values))
    for row, coordinates in enumerate(space.coordinate_indices):
        if len(coordinates) == 1 and np.count_nonzero(jacobian[row]) == 1:
            (coordinate,) = coordinates
            half_width = _Z_95 * u_covariance[coordinate, coordinate] ** 0.5
            limits[row] = sorted(
                space.linearize_at(shift_coordinate(optimum.u, coordinate, offset)).reported[row]
                for offset in (-half_width, half_width)
            )
        for coordinate in coordinates:
            if optimum.active_bounds[coordinate]:
                active_bounds[row] = optimum.active_bounds[coordinate] * np.sign(
                    jacobian[row, coordinate] or 1
                )
                break
    is_on_boundary = active_bounds != 0
    is_unidentified = (jacobian[:, optimum.unidentified_mask] != 0).any(axis=1) & ~is_on_boundary
    has_no_error = is_on_boundary | is_unidentified | (not optimum.is_curvature_measured)
    errors[has_no_error] = np.nan
    limits[has_no_error] = np.nan
    covariance[has_no_error] = np.nan
    covariance[:, has_no_error] = np.nan
    notes = np.select(
        [active_bounds < 0, is_on_boundary, is_unidentified, has_no_error],
        ["at lower bound", "at upper bound", "not identified", "not converged"],
        "",
    )
    index = pd.Index(space.reported_labels, name="parameter")
    columns = {"estimate": values, "se": errors, "lower": limits[:, 0], "upper": limits[:, 1], "note": notes}
    return OptimumTables(
        pd.DataFrame(columns, index), pd.DataFrame(covariance, index, index), active_bounds, is_unidentified
    )
