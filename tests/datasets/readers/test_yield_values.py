import pytest

import latentzoo as lz
from latentzoo.datasets import describe, read_returns, read_yields

ROW = "2024-01-02,4.3,3.9\n"
QUOTES = "Date,Price,Open\n2024-01-02,1.9,1.8\n2024-01-03,1.878,1.9\n"


@pytest.mark.parametrize(
    ("name", "header", "kind"),
    [
        ("my_curve.csv", "Date,2 Yr,10 Yr", None),
        ("my_curve.csv", "基準日,2年,10年", None),
        ("daily-treasury-rates-zero.csv", "Date,2 Yr,10 Yr", None),
        ("daily-treasury-rates (1).csv", "Date,2 Yr,10 Yr", "par"),
        ("yield-curve-rates-1990-2021.csv", "Date,2 Yr,10 Yr", "par"),
        ("a.csv", "Daily Treasury Par Yield Curve Rates\nDate,2 Yr,10 Yr", "par"),
        ("a.csv", "Interest Rate,,(Unit : %)\nDate,2Y,10Y", "par"),
        ("a.csv", "国債金利情報,,\n基準日,2年,10年", "par"),
    ],
)
def test_read_yields_kind_needs_evidence_of_publisher(write_file, name, header, kind):
    assert read_yields(write_file(f"{header}\n{ROW}", name)).attrs["kind"] == kind


def test_read_yields_averages_over_maturities_are_skipped(write_file):
    path = write_file(
        "date,AVG.1YTO3Y,1 to 3 year,Over 10 years,BD.2YR.YLD,BD.10YR.YLD\n2024-01-02,1,1,1,4.3,3.9\n"
    )
    assert read_yields(path).iloc[0].to_dict() == {2: 4.3, 10: 3.9}


def test_read_yields_two_issuers_need_use_columns(write_file):
    titles = "Title,Federal 2 year bond,Federal 10 year bond,Federal indexed bond,State 10 year bond\n"
    path = write_file(f"{titles}Series ID,FA2D,FA10D,FAID,SB10D\n2024-01-02,4.3,3.9,1.5,4.6\n")
    with pytest.raises(lz.DataError, match=r"same maturity \(FA10D, SB10D\); select with use_columns="):
        read_yields(path)
    for names in (["FA2D", "FA10D"], ["Federal 2 year bond", "Federal 10 year bond"]):
        assert read_yields(path, use_columns=names).iloc[0].to_dict() == {2: 4.3, 10: 3.9}


@pytest.mark.parametrize(
    "name", ["Italy 2-Year Bond Yield Historical Data (1).csv", "germany2y.csv", "2Y - Copy.csv"]
)
def test_describe_file_named_by_maturity_is_yields(write_file, name):
    assert describe(write_file(QUOTES, name)).data[2.0].tolist() == [1.9, 1.878]
    with pytest.raises(lz.DataError, match="holds yields"):
        read_returns(write_file(QUOTES, name))


@pytest.mark.parametrize("name", ["AAPL_5y.csv", "EURUSD_1m.csv", "US 10 Year T-Note Futures.csv"])
def test_describe_prices_named_by_span_are_returns(write_file, name):
    assert describe(write_file(QUOTES, name)).read_as == "returns"
