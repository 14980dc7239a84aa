import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentzoo.datasets.readers.halts import find_halted_rows


@given(st.integers(0, 10**6), st.sampled_from(["B", "D"]), st.booleans())
def test_find_halted_rows_appended_rows_do_not_change_earlier_rows(seed, frequency, has_volume):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2020-01-01", periods=90, freq=frequency)
    is_unchanged = pd.Series(rng.random(len(dates)) < 0.02, dates)
    is_unchanged.iloc[50:70] = True
    is_unchanged |= (dates.day_of_week >= 5) & (dates < dates[80])
    volumes = pd.Series(np.where(is_unchanged, 0.0, 1.0), dates) if has_volume else None
    expected = find_halted_rows(is_unchanged, volumes)
    assert expected[69]
    for row_count in range(1, len(dates)):
        prefix_volumes = volumes.iloc[:row_count] if has_volume else None
        actual = find_halted_rows(is_unchanged.iloc[:row_count], prefix_volumes)
        np.testing.assert_array_equal(actual, expected[:row_count])


@pytest.mark.parametrize("probability", [0.05, 0.3, 0.7])
def test_find_halted_rows_independent_unchanged_prices_rarely_alarm(probability):
    samples = np.random.default_rng(0).random((200, 500)) < probability
    alarm_count = sum(find_halted_rows(pd.Series(sample)).any() for sample in samples)
    assert alarm_count <= 4


def test_find_halted_rows_weekly_rows_dated_sunday_are_not_filled_weekends():
    is_unchanged = pd.Series([False, True, False], pd.date_range("2024-01-07", periods=3, freq="W"))
    assert not find_halted_rows(is_unchanged).any()
