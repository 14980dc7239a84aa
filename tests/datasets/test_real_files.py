"""The readers, on publishers' real files."""

import numpy as np
import pandas as pd
import pytest
from datasets_support import WRITERS

import latentzoo as lz
from latentzoo.datasets import (
    describe,
    read_documents,
    read_factors,
    read_returns,
    read_yields,
)
from latentzoo.text import split_sentences, tokenize

pytestmark = pytest.mark.real_data


@pytest.mark.parametrize(
    ("name", "read_as", "row_count"),
    [
        ("markets/french/F-F_Research_Data_Factors.CSV", "factors", 1118),
        ("markets/reference/nile.csv", "series", 100),
        ("markets/reference/sv.dat", "series", 945),
        ("markets/stocks/GSPC_yfinance.csv", "returns", 2736),
        ("markets/uk/boe_mpc_dates.csv", "cells", 295),
        ("markets/uk/gilt_spot_month_end.csv", "yields", 580),
        ("markets/us_rates/feds200628_excerpt.csv", "yields", 4),
        ("markets/us_rates/fred", "yields", 5287),
        ("text/economy_watchers_original/201606_watcher4.csv", "watchers", 1276),
        ("text/fomc_statements.jsonl.gz", "documents", 228),
        ("text/us_epu_daily.csv", "series", 14925),
    ],
)
def test_describe_real_file_selects_expected_reader(real_data_directory, name, read_as, row_count):
    description = describe(real_data_directory / name)
    assert (description.read_as, len(description.data)) == (read_as, row_count)


@pytest.mark.parametrize("name", WRITERS)
def test_read_yields_near_zero_round_trip_in_each_format(real_data_directory, tmp_path, name):
    yields = read_yields(real_data_directory / "markets/japan/jgbcme_all.csv").loc[
        "2020", [1.0, 2.0, 5.0, 10.0]
    ]
    WRITERS[name](yields.rename(columns="{:g}yr".format), tmp_path / name)
    pd.testing.assert_frame_equal(read_yields(tmp_path / name), yields)


def test_read_documents_pdf_matches_independent_conversion(real_data_directory):
    converted = read_documents(real_data_directory / "text/boe_mpc_minutes.jsonl.gz").set_index("date")[
        "text"
    ]
    originals = read_documents(real_data_directory / "text/boe_original")
    assert originals["date"].dt.strftime("%F").tolist() == ["2008-11-19", "2014-03-19"]
    for date, text in originals.to_numpy():
        sentences = split_sentences(text)
        expected_sentences = split_sentences(converted[date])
        assert sentences[0].startswith("Before turning to its immediate policy decision")
        assert list(map(tokenize, sentences)) == list(map(tokenize, expected_sentences))
        assert not np.any([sentence.split()[0].isdigit() for sentence in sentences])


@pytest.mark.parametrize(
    ("file", "shape", "kind"),
    [
        ("japan/jgbcm_all.csv", (13248, 15), "par"),
        ("japan/jgbcme_all.csv", (13208, 15), "par"),
        ("us_rates/FED-SVENY.csv", (14540, 30), "zero"),
        ("us_rates/feds200628_excerpt.csv", (4, 7), "zero"),
        ("us_rates/yield-curve-rates-1990-2021.csv", (8007, 12), "par"),
        ("us_rates/fred", (5515 - 228, 9), "par"),
        ("us_rates/FBFitted.txt", (372, 18), None),
        ("uk/ukblc05_mdaily_fwdcurve_shortend.csv", (2455 - 79, 60), "forward"),
        ("uk/ukblc05_mdaily_fwdcurve_longend.csv", (2455 - 79, 50), "forward"),
        ("uk/ukois09_mdaily_spotcurve.csv", (1412 - 47, 60), "zero"),
        ("uk/gilt_spot_1995_2004_derived.csv", (2527, 16), None),
        ("uk/gilt_spot_month_end.csv", (580, 50), None),
    ],
)
def test_read_yields_real_file_has_expected_shape_and_kind(real_data_directory, file, shape, kind):
    yields = read_yields(real_data_directory / "markets" / file)
    assert (yields.shape, yields.attrs["kind"]) == (shape, kind)


def test_read_yields_two_sources_of_one_curve_agree(real_data_directory):
    jgb = read_yields(real_data_directory / "markets/japan/jgbcm_all.csv")
    english = read_yields(real_data_directory / "markets/japan/jgbcme_all.csv")
    pd.testing.assert_frame_equal(jgb.loc[english.index], english)
    fred, treasury = (
        read_yields(real_data_directory / "markets/us_rates" / name)[2.0]
        for name in ("fred", "yield-curve-rates-1990-2021.csv")
    )
    assert (fred - treasury).abs().max() == 0


@pytest.mark.parametrize(
    ("file", "row_count", "first_date"),
    [
        ("reuters_article_words_2008_2011.csv.gz", 58_737, "2008-01-01 03:48:00-05:00"),
        ("reuters_headlines_2008_2011.csv.gz", 229_431, "2008-01-01 06:09:00-05:00"),
        ("boe_mpc_minutes.jsonl.gz", 297, "1997-07-16 00:00:00"),
        ("fomc_minutes.jsonl.gz", 230, "1996-03-29 00:00:00"),
        ("fomc_statements.jsonl.gz", 228, "1994-02-04 00:00:00"),
        ("economy_watchers_2008_2011.csv.gz", 113_030, "2008-02-29 00:00:00"),
    ],
)
def test_read_documents_real_file_has_expected_rows(real_data_directory, file, row_count, first_date):
    documents = read_documents(real_data_directory / "text" / file)
    assert (len(documents), str(documents["date"][0])) == (row_count, first_date)


def test_read_returns_stock_files_give_expected_rows(real_data_directory):
    directory = real_data_directory / "markets/stocks"
    row_counts = {path.name: len(read_returns(path)) for path in directory.glob("*.csv")}
    assert (row_counts["AIG.csv"], row_counts["GSPC_yfinance.csv"], row_counts["spx_d.csv"]) == (
        6083,
        2736,
        6579,
    )
    aig = read_returns(directory / "AIG.csv", "simple")["returns"]
    assert aig["2008-09-15"] == pytest.approx(-60.8, abs=0.05)


def test_read_returns_wide_file_requires_column(real_data_directory):
    path = real_data_directory / "markets/stocks/us_large_caps_returns_derived.csv.gz"
    with pytest.raises(lz.DataError, match="choose one with column="):
        read_returns(path)
    expected = pd.read_csv(path, index_col=0).iloc[:, 0].dropna()
    assert len(read_returns(path, column=expected.name)) == len(expected)


def test_read_factors_french_files_give_expected_rows(real_data_directory):
    tables = {path.name: read_factors(path) for path in (real_data_directory / "markets/french").iterdir()}
    assert tables["F-F_Research_Data_Factors.CSV"].shape == (1118, 4)
    assert tables["5_Industry_Portfolios_Daily.csv"].iloc[0].tolist() == [-0.08, 0.22, -0.11, 0.97, 0.20]
    last_date = tables["F-F_Research_Data_Factors_daily_2025_no_preamble.csv"].index[-1]
    assert last_date == pd.Timestamp("2025-12-31")
