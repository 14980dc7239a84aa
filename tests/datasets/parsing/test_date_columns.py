import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets import read_series

FIRST_DAYS = st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2024").date())


def write_dates(directory, cells):
    path = directory / "a.csv"
    path.write_text("date,x\n" + "".join(f"{cell},{index}\n" for index, cell in enumerate(cells)))
    return path


@given(FIRST_DAYS, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d"]), st.booleans())
def test_read_series_half_swapped_dates_raise(tmp_path_factory, first_day, spelling, is_newest_first):
    days = pd.bdate_range(first_day, periods=45)[:: -1 if is_newest_first else 1]
    cells = [f"{day:{spelling}}" if day.day > 12 else f"{day:%Y-%d-%m}" for day in days]
    with pytest.raises(lz.DataError, match="day and month are swapped"):
        read_series(write_dates(tmp_path_factory.mktemp("swapped"), cells))


def test_read_series_sorted_half_swapped_dates_raise(tmp_path):
    cells = sorted(
        f"{day:%F}" if day.day > 12 else f"{day:%Y-%d-%m}" for day in pd.bdate_range("2020", "2021")
    )
    with pytest.raises(lz.DataError, match="day and month are swapped"):
        read_series(write_dates(tmp_path, cells))


@given(FIRST_DAYS, st.sampled_from(["B", "D", "W-SAT", "ME"]), st.permutations(range(40)))
def test_read_series_shuffled_dates_are_sorted(tmp_path_factory, first_day, frequency, order):
    days = pd.date_range(first_day, periods=40, freq=frequency)
    series = read_series(
        write_dates(tmp_path_factory.mktemp("shuffled"), days[order].strftime("%F")), lag="0D"
    )
    assert series["x"].tolist() == [order.index(index) for index in range(40)]


@pytest.mark.parametrize(
    "cell",
    [
        "2020-09-19 07-PM",
        "9/19/2020 7 PM",
        "2020-09-19 19",
        "20200919 190000",
        "20200919T1900Z",
        "202009191900",
        "19SEP2020:19:00:00",
        "19.09.2020 21:00:00.000 GMT+0200",
        "2020-09-20 04:00:00+09",
        "1600542000.0",
        "1600542000000",
        "1600542000000000000",
    ],
)
def test_read_series_time_spellings_give_one_instant(tmp_path, cell):
    assert read_series(write_dates(tmp_path, [cell]), zone="UTC").index[0] == pd.Timestamp(
        "2020-09-19 19:00Z"
    )


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d/%m/%Y", "%m.%d.%Y"])
def test_read_series_first_days_of_months_show_their_order(tmp_path, spelling):
    days = pd.date_range("2018", periods=30, freq="MS")
    expected = read_series(write_dates(tmp_path, days.strftime("%F")))
    pd.testing.assert_frame_equal(read_series(write_dates(tmp_path, days.strftime(spelling))), expected)
    with pytest.raises(lz.DataError, match="day and month are swapped"):
        read_series(write_dates(tmp_path, days.strftime("%Y-%d-%m")))


def test_read_series_headerless_unix_milliseconds_are_dates(write_file):
    series = read_series(write_file("1600545600000,2.5\n1600542000000,1.5\n"))
    assert series["value"].to_dict() == {
        pd.Timestamp("2020-09-19 19:00Z"): 1.5,
        pd.Timestamp("2020-09-19 20:00Z"): 2.5,
    }
