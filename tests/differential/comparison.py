"""Compares the default filter's results on a case with its reference."""

from typing import NamedTuple

import numpy as np

import latentzoo as lz

from .generator import build_model

MIN_LOGLIK_TOLERANCE = 0.05  # nats
ERROR_COUNT = 4  # stated standard errors
STATE_TOLERANCE = 0.5  # standard deviations of the state, on the worst row
MIN_STATE_SD = 0.05  # in standard units, since a nearly certain regime has none


class Comparison(NamedTuple):
    filter: str
    loglik_gap: float
    loglik_error: float
    filtered_gap: float
    smoothed_gap: float

    @property
    def is_loglik_right(self):
        return abs(self.loglik_gap) <= max(MIN_LOGLIK_TOLERANCE, ERROR_COUNT * self.loglik_error)

    @property
    def are_states_right(self):
        return self.filtered_gap <= STATE_TOLERANCE and self.smoothed_gap <= STATE_TOLERANCE


def measure_state_gap(case, states, points, masses):
    """Return the largest error of a mean, in the reference's standard deviations."""
    gaps = []
    for coordinate, values, mass in zip(case.form.coordinates, points, masses, strict=True):
        name = coordinate.name
        if name not in states:
            name = f"|{name}|"
            values = np.abs(values)
        mean = mass @ values
        sd = np.sqrt((mass * (values - mean[:, None]) ** 2).sum(axis=1))
        min_sd = MIN_STATE_SD * (1 if coordinate.is_discrete else case.scale)
        gaps.append(np.abs(states[name]["mean"].to_numpy() - mean) / np.maximum(sd, min_sd))
    return float(np.max(gaps))


def compare_with_reference(case, reference, **options):
    """Raises `InferenceError` if the product refuses the case."""
    run = lz.run_filter(build_model(case.form), case.data, case.params, **options)
    return Comparison(
        run.filter,
        run.loglik - reference.loglik,
        run.loglik_error,
        measure_state_gap(case, run.states("filtered"), reference.points, reference.filtered),
        measure_state_gap(case, run.states("smoothed"), reference.points, reference.smoothed),
    )
