"""Checks that the one-step forecasts are calibrated, and leave nothing that could have been predicted.

Under the right model, each observation's probability integral transform (PIT) is independent and uniform
(Diebold, Gunther and Tay 1998). Uniformity is tested by Kolmogorov-Smirnov and by an interval's coverage,
and independence by Ljung-Box on the normal scores and on their absolute values.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from latentzoo.inference.prediction.forecasting import predict_rows
from latentzoo.inference.prediction.state_posterior import StatePosterior
from latentzoo.inference.timeseries.p_values import compute_binomial_p_value, compute_uniform_p_value
from latentzoo.inference.timeseries.scoring import compute_pit

from .diagnosis import CheckResult

_FALSE_ALARM_RATE = 0.01  # of each check, over all series and tests together
_TESTS_PER_SERIES = 2
_FORECAST_DRAWS = 256  # for each row; the PIT is randomized, so it is uniform for any number
_LAG_COUNT = 10
_MIN_OBSERVATIONS = 3 * _LAG_COUNT  # for Ljung-Box's chi-squared approximation
_INTERVAL_LEVEL = 0.95


class _UniformityTest(NamedTuple):
    series_name: Hashable
    p_value: float
    coverage: float


class _AutocorrelationTest(NamedTuple):
    series_name: Hashable
    is_of_magnitudes: bool
    p_value: float
    first_autocorrelation: float


def check_forecasts(state_posterior: StatePosterior, seed: int) -> Iterator[CheckResult]:
    """Check the calibration and the autocorrelation of the one-step forecasts.

    Args:
        state_posterior: The states at the estimates.
        seed: For the randomization of the PIT.

    Yields:
        Two checks, each about the series that fails it most; none if every series is too short.
    """
    names = state_posterior.observed_columns
    predictions = predict_rows(
        state_posterior, first_origin=0, horizon=1, draw_count=_FORECAST_DRAWS, series=names
    )
    observed = state_posterior.bound_model.host_inputs.observed[: state_posterior.row_count]
    all_pits = compute_pit(predictions.draws, observed, np.random.default_rng(seed))
    pits = {name: values[~np.isnan(values)] for name, values in zip(names, all_pits.T, strict=True)}
    pits = {name: values for name, values in pits.items() if len(values) >= _MIN_OBSERVATIONS}
    if pits:
        significance_level = _FALSE_ALARM_RATE / (_TESTS_PER_SERIES * len(pits))
        yield _check_calibration(pits, significance_level)
        yield _check_autocorrelation(pits, significance_level)


def _check_calibration(pits: Mapping[Hashable, np.ndarray], significance_level: float) -> CheckResult:
    tests = [_test_uniformity(name, values) for name, values in pits.items()]
    worst = min(tests, key=lambda test: (test.p_value, test.coverage))
    return CheckResult(
        "calibration",
        worst.p_value > significance_level,
        f"One-step {_INTERVAL_LEVEL:.0%} intervals for {worst.series_name} cover {worst.coverage:.1%} "
        f"of its values (p = {worst.p_value:.2g} for a uniform PIT).",
        "The forecasts have the wrong spread or shape. "
        "Try another observation distribution, such as Student's t.",
    )


def _test_uniformity(series_name: Hashable, pits: np.ndarray) -> _UniformityTest:
    covered_count = int((np.abs(pits - 0.5) < _INTERVAL_LEVEL / 2).sum())
    p_value = min(
        compute_uniform_p_value(pits), compute_binomial_p_value(covered_count, len(pits), _INTERVAL_LEVEL)
    )
    return _UniformityTest(series_name, p_value, covered_count / len(pits))


def _check_autocorrelation(pits: Mapping[Hashable, np.ndarray], significance_level: float) -> CheckResult:
    tests = []
    for name, values in pits.items():
        residuals = special.ndtri(values)
        tests.append(_AutocorrelationTest(name, False, *_compute_ljung_box(residuals)))
        tests.append(_AutocorrelationTest(name, True, *_compute_ljung_box(np.abs(residuals))))
    worst = min(tests, key=lambda test: (test.p_value, -abs(test.first_autocorrelation)))
    if worst.is_of_magnitudes:
        subject = "errors' sizes"
        remedy = "Add or change a state for the volatility."
    else:
        subject = "errors"
        remedy = "Add a state or a lag."
    return CheckResult(
        "autocorrelation",
        worst.p_value > significance_level,
        f"The forecast {subject} for {worst.series_name} have an autocorrelation of "
        f"{worst.first_autocorrelation:.2f} (p = {worst.p_value:.2g} over {_LAG_COUNT} lags).",
        f"The model misses a pattern in time, so its intervals for parameters may be too narrow. {remedy}",
    )


def _compute_ljung_box(values: np.ndarray) -> tuple[float, float]:
    """Return the p-value, and the autocorrelation at lag one."""
    centered = values - values.mean()
    lags = np.arange(1, _LAG_COUNT + 1)
    autocorrelations = np.array([centered[lag:] @ centered[:-lag] for lag in lags]) / (centered @ centered)
    row_count = len(values)
    statistic = row_count * (row_count + 2) * (autocorrelations**2 / (row_count - lags)).sum()
    return float(special.chdtrc(_LAG_COUNT, statistic)), autocorrelations[0]
