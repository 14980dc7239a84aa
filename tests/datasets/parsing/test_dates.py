import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentzoo.datasets import read_series, read_yields


@pytest.mark.parametrize("date_format", ["%y/%m/%d", "%d/%m/%y", "%m/%d/%y"])
def test_read_series_two_digit_year_position_follows_row_order(write_file, date_format):
    series = pd.Series(1.0, pd.bdate_range("2019-02-01", periods=40, name="date"), name="x")
    assert read_series(write_file(series.to_csv(date_format=date_format))).index.equals(series.index)


@given(
    st.lists(
        st.tuples(
            st.dates(pd.Timestamp("1950-01-01").date(), pd.Timestamp("2026-01-01").date()), st.floats(-5, 20)
        ),
        min_size=1,
        max_size=20,
        unique_by=lambda row: row[0],
    ),
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%d %B %Y"]),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ".")]),
)
def test_read_yields_pandas_output_round_trips(tmp_path_factory, rows, date_format, marks):
    frame = pd.DataFrame(
        {"2Y": [round(value, 4) for _, value in rows]},
        pd.DatetimeIndex([day for day, _ in rows], name="Date"),
    )
    path = tmp_path_factory.mktemp("round") / "yields.csv.gz"
    delimiter, decimal = marks
    frame.to_csv(path, sep=delimiter, decimal=decimal, date_format=date_format, float_format="%.4f")
    assert read_yields(path)[2.0].to_dict() == frame["2Y"].to_dict()
