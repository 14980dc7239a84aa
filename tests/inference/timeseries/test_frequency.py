"""The values of `step.dt`."""

import json

import numpy as np
import pandas as pd
import pytest
from support import noisy_ar

from latentzoo.inference.model.binding import bind_data
from latentzoo.inference.runtime.serialization import decode_arrays
from latentzoo.inference.timeseries.frequency import compute_row_lengths


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        ("B", 1 / 250),
        (pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"), 1 / 250),
        ("D", 1 / 365),
        ("W-FRI", 1 / 52),
        ("BME", 1 / 12),
        ("QS", 1 / 4),
        ("YE", 1.0),
    ],
)
def test_compute_row_lengths_with_standard_frequency_is_one_number(frequency, expected):
    dates = pd.date_range("2020-01-01", periods=90, freq=frequency, tz="Europe/London")
    assert compute_row_lengths(dates, "rows") == expected


def test_compute_row_lengths_with_half_years_is_elapsed_time():
    lengths = compute_row_lengths(pd.date_range("2021-01-01", periods=3, freq="6MS"), "rows")
    np.testing.assert_allclose(lengths[1:] * 365.25, [181, 184])


@pytest.mark.parametrize("start", ["2024-03-09", "2024-11-02"])
def test_compute_row_lengths_across_clock_change_keeps_each_hour(start):
    hours = pd.date_range(start, periods=72, freq="h", tz="America/New_York")
    np.testing.assert_allclose(compute_row_lengths(hours, "rows"), 1 / (24 * 365.25))


def test_bind_with_format_1_hours_across_clock_change_keeps_the_fitted_row_lengths():
    hours = pd.date_range("2024-03-10", periods=4, freq="h", tz="America/New_York")
    index = {"dates": [{"array": "a0"}, hours.unit, "America/New_York", None]}
    header = {"table": [index, {"index": [["y"], [None]]}, [[0.0] * 4], {"dict": []}]}
    table = decode_arrays({"header": np.frombuffer(json.dumps(header).encode(), np.uint8), "a0": hours.asi8})
    lengths = bind_data(noisy_ar, table).host_inputs.dt[:4]
    np.testing.assert_allclose(lengths * 365.25 * 24, [1, 1, 2, 1])
