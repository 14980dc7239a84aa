"""Dates, zones and frequencies survive encoding."""

import json
from datetime import timedelta, timezone
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from dateutil import tz

from latentzoo._base.tables import normalize_table
from latentzoo.inference.runtime.serialization import decode_arrays, encode_arrays, restore_types

INSTANTS = pd.date_range("2024-01-01", periods=30, freq="10D", tz="UTC")


def decode_header(header, **arrays):
    return decode_arrays({"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays})


@pytest.mark.parametrize(
    "zone",
    [
        "UTC",
        ZoneInfo("America/New_York"),
        timezone(timedelta(hours=-3, minutes=-30)),
        timezone(timedelta(hours=9), "JST"),
        tz.gettz("Europe/London"),
        tz.tzutc(),
        tz.tzoffset("IST", 19800),
        tz.tzlocal(),
    ],
    ids=lambda zone: type(zone).__name__,
)
def test_encoded_with_any_time_zone_keeps_instants_and_local_times(zone):
    dates = INSTANTS.tz_convert(zone)
    arrays = encode_arrays(dates)
    assert decode_arrays(arrays).map(pd.Timestamp.isoformat).equals(dates.map(pd.Timestamp.isoformat))
    assert b"zoneinfo" not in arrays["header"].tobytes()


def test_encoded_with_unnamed_time_zone_finds_one_with_its_offsets(tmp_path):
    path = tmp_path / "zone"
    path.write_bytes((files("tzdata.zoneinfo") / "Africa" / "Cairo").read_bytes())
    dates = INSTANTS.tz_convert(tz.tzfile(str(path)))
    assert (
        decode_arrays(encode_arrays(dates))
        .map(pd.Timestamp.isoformat)
        .equals(dates.map(pd.Timestamp.isoformat))
    )


@pytest.mark.parametrize(
    "frequency",
    [
        "6MS",
        "W-FRI",
        "15min",
        pd.DateOffset(months=2),
        pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu", holidays=["2024-03-10"]),
        pd.offsets.BusinessHour(start=["09:00", "12:30"], end=["11:30", "15:00"]),
        pd.offsets.CustomBusinessMonthEnd(holidays=["2024-05-31"]),
    ],
    ids=str,
)
def test_encoded_with_frequency_keeps_it(frequency):
    dates = pd.date_range("2024-01-01", periods=4, freq=frequency)
    assert decode_arrays(encode_arrays(dates)).shift(60).equals(dates.shift(60))


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2024-01-01", periods=2, freq="h"),
        pd.period_range("2024Q1", periods=2, freq="Q-MAR"),
        pd.to_timedelta([1, 2], "min"),
        pd.MultiIndex.from_arrays([INSTANTS[[0, 5]].tolist(), ["a", "b"]]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_encoded_with_temporal_labels_and_columns_keeps_them(index):
    table = pd.DataFrame({"y": [1.0, 2.0], "released": [INSTANTS[0], pd.NaT]}, index)
    pd.testing.assert_frame_equal(decode_arrays(encode_arrays(table)), table)


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("tzfile('/usr/share/zoneinfo/Asia/Tokyo')", "1970-01-01T09:00:00+09:00"),
        ("tzoffset(None, -3600)", "1969-12-31T23:00:00-01:00"),
        ("tzutc()", "1970-01-01T00:00:00+00:00"),
        ("UTC+05:30", "1970-01-01T05:30:00+05:30"),
    ],
)
def test_decoded_with_format_1_time_zone_reads_it(zone, expected):
    dates = decode_header({"dates": [{"array": "a0"}, "us", zone, None]}, a0=np.zeros(1, np.int64))
    assert dates[0].isoformat() == expected


def test_decoded_with_format_1_text_dates_keeps_the_order_that_was_fitted():
    index = {"index": [["2024-01-03", "2024-01-02"], [None]]}
    table = decode_header({"table": [index, {"index": [["y"], [None]]}, [[2.0, 1.0]], {"dict": []}]})
    assert normalize_table(table)["y"].tolist() == [2.0, 1.0]


class ChainState(NamedTuple):
    leaves: list[np.ndarray]
    scale: np.ndarray


class Stage[S](NamedTuple):
    state: S
    trace: dict[str, np.ndarray]
    step_count: int


def test_restore_types_rebuilds_generic_named_tuple():
    stage = Stage(ChainState([jnp.arange(3, dtype="uint32")], np.float64(0.5)), {"u": np.eye(2)}, np.array(7))
    restored = restore_types(decode_arrays(encode_arrays(stage)), Stage[ChainState])
    np.testing.assert_equal(restored, (([[0, 1, 2]], 0.5), {"u": np.eye(2)}, 7))
    assert restored.state.leaves[0].dtype == np.uint32
    assert restored.state.scale.shape == ()
    assert type(restored.step_count) is int
