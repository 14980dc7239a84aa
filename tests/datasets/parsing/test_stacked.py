import pytest

import latentzoo as lz
from latentzoo.datasets import describe, read_documents, read_returns, read_series, read_yields


def format_panel(label_name, first="A", second="B"):
    prices = {first: (100, 102, 96.9), second: (5, 6, 7)}
    rows = [
        f"2024-01-{29 + k},{price},{price + 1},{label}"
        for label in prices
        for k, price in enumerate(prices[label])
    ]
    return "\n".join([f"Date,Close,High,{label_name}", *rows])


@pytest.mark.parametrize(
    ("label_name", "labels", "options"),
    [
        ("Stock_Code", ("VZ", "DIS"), {}),
        ("currency", ("EUR", "JPY"), {}),
        ("Stkcd", ("000001", "600519"), {}),
        ("firm", ("1", "2"), {"label_column": "firm"}),
    ],
)
def test_read_returns_long_table_selects_label(write_file, label_name, labels, options):
    path = write_file(format_panel(label_name, *labels))
    assert read_returns(path, "simple", column=labels[0], **options)["returns"].tolist() == pytest.approx(
        [2, -5]
    )
    with pytest.raises(lz.DataError, match="choose one with column="):
        read_returns(path, **options)


def test_read_series_long_table_needs_value_column_or_one_label(write_file):
    path = write_file(format_panel("ticker"))
    with pytest.raises(lz.DataError, match="give value_column="):
        read_series(path)
    assert read_series(path, value_column="High").iloc[0].to_dict() == {"A": 101, "B": 6}
    assert read_series(path, "High").iloc[0].to_dict() == {"A": 101, "B": 6}
    assert read_series(path, use_columns=["B"]).iloc[0].to_dict() == {"Close": 5, "High": 6}
    with pytest.raises(lz.DataError, match="no column or label 'C'"):
        read_series(path, "C")


def test_read_series_long_table_keeps_time_column(write_file):
    rows = [f"2024-01-02,{hour}:00,{label},{hour + k}" for hour in (10, 11) for k, label in enumerate("AB")]
    series = read_series(write_file("\n".join(["date,time,ticker,value", *rows])))
    assert series.to_dict("list") == {"A": [10, 11], "B": [11, 12]}
    assert series.index.hour.tolist() == [10, 11]


def test_read_yields_curves_of_several_countries_selects_one(write_file):
    path = write_file("date,country,2Y,10Y\n2024-01-02,US,4.3,3.9\n2024-01-02,DE,2.4,2.1\n")
    assert read_yields(path, use_columns=["DE"]).iloc[0].tolist() == [2.4, 2.1]


def test_describe_numeric_labels_are_not_maturities(write_file):
    assert (
        describe(write_file(format_panel("Stkcd", "000001", "600519")), column="600519").read_as == "returns"
    )


def test_read_documents_series_option_raises(write_file):
    with pytest.raises(lz.DataError, match="does not apply to documents"):
        read_documents(write_file("date,text\n2024-01-02,a\n"), use_columns=["text"])


@pytest.mark.parametrize("label", ["10107", "msft"])
def test_read_series_label_is_found_in_any_identifier_column(write_file, label):
    path = write_file("date,PERMNO,TICKER,PRC,VOL\n20240102,10107,MSFT,370,5\n20240103,14593,AAPL,185,6\n")
    assert read_series(path, use_columns=[label])["PRC"].tolist() == [370]
