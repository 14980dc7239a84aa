"""Detects an objective that has no maximum, because it rises without limit towards a bound.

A search for such a maximum ends only where arithmetic fails. What gives it away is a gain at distances from
the bound that the data's own rounding cannot resolve; towards a bound with a finite limit there is none.
"""

import numpy as np

from .objective import Objective

_RELATIVE_RESOLUTION = 1e-13  # of the data's magnitude; some hundreds of rounding errors
_MAX_RESOLUTION = 1e-6  # however large the data are, since a parameter need not be in their units
_MIN_GAIN = 2.0  # nats; beyond the error of a cheap evaluation


def describe_unboundedness(objective: Objective, u: np.ndarray) -> str | None:
    """Return a message if the objective diverges at `u`, the end of a search, or else None."""
    coordinates = np.flatnonzero(_find_unbounded_coordinates(objective, u))
    if not len(coordinates):
        return None
    space = objective.space
    labels = [
        label
        for label, indices in zip(space.labels, space.coordinate_indices, strict=True)
        if np.isin(indices, coordinates).any()
    ]
    return (
        f"the likelihood is unbounded towards a bound of {', '.join(labels)}, where the model fits data "
        "exactly; fix the parameter or give it a support that excludes the bound"
    )


def _find_unbounded_coordinates(objective: Objective, u: np.ndarray) -> np.ndarray:
    observed = objective.context.likelihood.bound_model.host_inputs.observed
    magnitudes = np.nan_to_num(np.abs(observed)).max(axis=0)
    magnitude = magnitudes[magnitudes > 0].min() if magnitudes.any() else 1.0
    # A parameter may be a standard deviation or a variance.
    resolution = min(_RELATIVE_RESOLUTION * min(magnitude, magnitude**2), _MAX_RESOLUTION)
    max_position = -np.log(resolution)  # near a bound, u is the logarithm of the distance to it
    is_unresolved = np.abs(u) > max_position
    if not is_unresolved.any():
        return is_unresolved
    is_unresolved &= np.where(u < 0, *objective.space.bound_mask.T)
    resolved_u = np.where(is_unresolved, np.sign(u) * max_position, u)
    resolved_value = objective.approximate_value(resolved_u)
    has_gain = -np.inf < resolved_value < objective.approximate_value(u) - _MIN_GAIN
    return is_unresolved & has_gain
