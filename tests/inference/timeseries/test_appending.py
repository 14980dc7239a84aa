"""Later rows continue a table."""

import pandas as pd
import pytest

from latentzoo._base.errors import DataError
from latentzoo.inference.timeseries.appending import append_rows


def build_table(index):
    return pd.DataFrame({"y": 1.0}, index)


def test_append_rows_with_the_same_zone_from_another_library_accepts_it():
    days = pd.bdate_range("2024-03-04", periods=10, tz="America/New_York")
    new_rows = build_table(days[3:].tz_convert("dateutil/America/New_York")).reset_index().iloc[::-1]
    assert append_rows(build_table(days[:3]), new_rows).index.tolist() == days.tolist()


def test_append_rows_with_intraday_rows_in_utc_converts_them():
    hours = pd.date_range("2024-03-04 09:00", periods=6, freq="h", tz="Asia/Tokyo")
    combined = append_rows(build_table(hours[:3]), build_table(hours[3:].tz_convert("UTC")))
    pd.testing.assert_index_equal(combined.index, hours, check_freq=False)


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_append_rows_with_midnights_of_another_zone_raises(zone):
    source = build_table(pd.bdate_range("2024-03-04", periods=3, tz="America/New_York"))
    with pytest.raises(DataError, match="time zone"):
        append_rows(source, build_table(pd.bdate_range("2024-03-08", periods=3, tz=zone)))


@pytest.mark.parametrize(("labels", "expected"), [([2020], [2010, 2015, 2020]), ([0], [0, 1, 2])])
def test_append_rows_with_numbered_rows_keeps_labels_that_continue(labels, expected):
    assert append_rows(build_table([2010, 2015]), build_table(labels)).index.tolist() == expected
