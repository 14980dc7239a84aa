"""Tables in the forms that users hold them in."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentzoo._base.errors import DataError
from latentzoo._base.tables import normalize_table

DAYS = pd.bdate_range("2023-12-20", periods=20)
TABLE = pd.DataFrame({"y": np.arange(20.0)}, DAYS)
TEXT_FORMATS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%b %d, %Y",
    "%d-%b-%Y",
    "%d%b%Y",
    "%A, %d %B %Y",
    " %Y-%m-%d 00:00:00 ",
    "%m/%d/%Y 12:00:00 AM",
]
DATE_FORMS = {
    **{date_format: DAYS.strftime(date_format) for date_format in TEXT_FORMATS},
    "object text": DAYS.strftime("%Y-%m-%d").astype(object),
    "Arrow text": DAYS.strftime("%Y-%m-%d").astype("string[pyarrow]"),
    "categorical text": DAYS.strftime("%Y-%m-%d").astype("category"),
    "timestamps": DAYS,
    "Arrow timestamps": DAYS.astype("timestamp[us][pyarrow]"),
    "Arrow dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "date objects": pd.Index(DAYS.date),
    "datetime objects": pd.Index(DAYS.to_pydatetime(), dtype=object),
    "mixed objects": pd.Index([*DAYS.date[:5], *DAYS[5:10], *DAYS[10:].strftime("%Y-%m-%d")], dtype=object),
    "periods": DAYS.to_period("D"),
    "floats": DAYS.strftime("%Y%m%d").astype(float),
    "integers with a time": DAYS.strftime("%Y%m%d%H%M").astype(int),
    "bytes": DAYS.strftime("%Y-%m-%d").map(str.encode),
    "integers": DAYS.strftime("%Y%m%d").astype(int),
}


def assert_same_rows(actual, expected=TABLE):
    assert actual.index.tolist() == expected.index.tolist()
    assert actual.to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("form", DATE_FORMS)
@pytest.mark.parametrize("location", ["index", "column", "level"])
def test_normalize_table_with_newest_first_dates_sorts_them(form, location):
    data = TABLE.set_axis(DATE_FORMS[form].rename("Date")).iloc[::-1]
    data.attrs["close"] = "15:00 Asia/Tokyo"
    if location == "column":
        data = data.reset_index()
    if location == "level":
        data = data.assign(ticker="AAA").set_index("ticker", append=True).swaplevel()
    before = data.copy()
    normalized = normalize_table(data)
    assert_same_rows(normalized)
    assert normalized.attrs == data.attrs
    pd.testing.assert_frame_equal(data, before)


@given(st.permutations(range(20)), st.sampled_from(TEXT_FORMATS))
def test_normalize_table_with_shuffled_text_column_gives_the_clean_table(order, date_format):
    data = TABLE.assign(as_of=DAYS.strftime(date_format)).iloc[order].reset_index(drop=True)
    assert_same_rows(normalize_table(data))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["2024", "2023"], ["2023-12-31", "2024-12-31"]),
        (["2024Q1", "2023Q4"], ["2023-12-31", "2024-03-31"]),
        (["2024-02", "2024-01"], ["2024-01-31", "2024-02-29"]),
        (["2024M02", "2024M01"], ["2024-01-31", "2024-02-29"]),
        ([202401, 202312], ["2023-12-31", "2024-01-31"]),
        (["Feb 2024", "Jan 2024"], ["2024-01-01", "2024-02-01"]),
        (["2024-03-11 00:00:00-04:00", "2024-03-08 00:00:00-05:00"], ["2024-03-08", "2024-03-11"]),
        (["2024-03-11 09:30-04:00", "2024-03-08 09:30-05:00"], ["2024-03-08 14:30Z", "2024-03-11 13:30Z"]),
        (["2024-03-11T00:00+09:00", "2024-03-08T00:00+09:00"], ["2024-03-07 15:00Z", "2024-03-10 15:00Z"]),
        (
            pd.period_range("2024-03-08 09:00", periods=2, freq="h")[::-1],
            ["2024-03-08 09:00", "2024-03-08 10:00"],
        ),
    ],
)
def test_normalize_table_with_periods_or_offsets_gives_their_dates(labels, expected):
    normalized = normalize_table(pd.Series([2.0, 1.0], labels, name="y"))
    assert normalized["y"].to_dict() == {pd.Timestamp(expected[0]): 1.0, pd.Timestamp(expected[1]): 2.0}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["01/03/2024", "01/02/2024"], "day first or month first"),
        (["13/01/24", "12/01/24"], "four-digit year"),
        (["Feb-24", "Jan-24"], "four-digit year"),
        (["13/01/2024", "01/14/2024"], "not all dates"),
        (["2024-01-03", "2024-01-02", "Total"], "not all dates"),
        (["2024年1月3日", "2024年1月2日"], "to_datetime"),
        (["2024-W02", "2024-W01"], "to_datetime"),
        (["2024-01-03", None, "2024-01-01"], "no date"),
        (["2024-01-03", "2024-01-03"], "two rows for 2024-01-03"),
        (["31 Okt 2024", "30 Okt 2024"], "to_datetime"),
        (["2024. 1. 5.", "2024. 1. 4."], "to_datetime"),
        (["2024-01-03", ""], "to_datetime"),
        (["10:00", "09:30"], "index falls"),
        ([1704153600, 1704067200], "index falls"),
        ([2024, 2023, 2022], "if these are years"),
        (pd.MultiIndex.from_product([DAYS[:2], ["AAA", "BBB"]]), "select one series"),
        (
            pd.MultiIndex.from_product([[2024, 2023], [2, 1]], names=["year", "half"]),
            "order of 'year'",
        ),
    ],
)
def test_normalize_table_with_ambiguous_labels_raises(labels, message):
    with pytest.raises(DataError, match=message):
        normalize_table(pd.DataFrame({"y": 1.0}, labels))


def test_normalize_table_with_several_date_columns_takes_the_named_one_or_raises():
    data = TABLE.reset_index(names="trade").assign(settlement=DAYS.shift(2), expiry=DAYS[-1]).iloc[::-1]
    with pytest.raises(DataError, match=r"\['trade', 'settlement'\] all hold dates"):
        normalize_table(data)
    assert_same_rows(normalize_table(data.rename(columns={"trade": "date"}))[["y"]])


@pytest.mark.parametrize(
    "columns",
    [
        {"timestamp": [45294, 45293]},
        {"Open time": [1704153600000, 1704067200000]},
        {"year": 2024, "month": [2, 1]},
    ],
)
def test_normalize_table_with_falling_time_columns_raises(columns):
    data = pd.DataFrame(columns).assign(time_to_maturity=[2.0, 1.0])
    with pytest.raises(DataError, match="not in order of"):
        normalize_table(data)
    oldest_first = data.iloc[::-1].assign(time_to_maturity=[2.0, 1.0])
    pd.testing.assert_frame_equal(normalize_table(oldest_first), oldest_first)


@pytest.mark.parametrize(
    "labels", [[2, 1, 0], ["c", "b", "a"], ["market 12", "mayor 11", "decade 10"], ["1.5", "1.25", "1.0"]]
)
def test_normalize_table_without_dates_keeps_the_order(labels):
    data = pd.DataFrame({"y": [1.0, 2.0, 3.0], "volume": [20240103, 20240102, 20240101]}, labels)
    pd.testing.assert_frame_equal(normalize_table(data), data)


def test_normalize_table_with_index_named_year_sorts_it():
    assert normalize_table(pd.Series([2.0, 1.0], pd.Index([2024, 2023], name="Year")))[0].tolist() == [1, 2]


def test_normalize_table_with_infer_dates_off_keeps_the_table():
    data = TABLE.reset_index().iloc[::-1]
    data.attrs["infer_dates"] = False
    pd.testing.assert_frame_equal(normalize_table(data), data)


@pytest.mark.parametrize(
    "dtype", ["Float64", "Int32", "double[pyarrow]", "int64[pyarrow]", "category", object]
)
def test_normalize_table_with_extension_numbers_gives_floats(dtype):
    data = pd.DataFrame({"y": pd.Series([1, None, 3], dtype=dtype), "z": [Decimal("1.5"), pd.NA, None]})
    expected = pd.DataFrame({"y": [1, np.nan, 3], "z": [1.5, np.nan, np.nan]})
    pd.testing.assert_frame_equal(normalize_table(data), expected)


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        ([("returns", "AAA")], None, ["returns"]),
        ([("AAA", "returns")], ["Ticker", "Price"], ["returns"]),
        ([("AAA", "returns"), ("AAA", "volume"), ("news", "")], None, ["returns", "volume", "news"]),
        ([("returns", "AAA"), ("returns", "BBB")], None, ["AAA", "BBB"]),
    ],
)
def test_normalize_table_with_multiindex_columns_keeps_the_varying_level(labels, names, expected):
    data = pd.DataFrame(1.0, DAYS, pd.MultiIndex.from_tuples(labels, names=names))
    assert normalize_table(data).columns.tolist() == expected


def test_normalize_table_with_two_varying_column_levels_raises():
    columns = pd.MultiIndex.from_product([["returns", "volume"], ["AAA", "BBB"]])
    with pytest.raises(DataError, match="select one series"):
        normalize_table(pd.DataFrame(1.0, DAYS, columns))
