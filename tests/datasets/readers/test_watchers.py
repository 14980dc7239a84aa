"""The small files here are made up, in the publishers' layouts."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets.readers.watchers import read_watchers

REGION = """\
　１．北海道（地域別調査機関）,,,,,
,,,,,（－：回答が存在しない、＊：主だった回答等が存在しない）
分野,,景気の現状判断,業種・職種,判断の理由,追加説明及び具体的状況の説明
"家計
動向

(北海道)",,◎,＊,＊,＊
,東京都,○,商店街,それ以外,"・客が1,000人増えた。　"
,,×,百貨店,お客様の様子,・売上が落ちた。
,,▲,－,－,－
,,,,,
"""
OFFICIAL = f"Ⅰ．景気の現状に対する判断理由等,,,,,\n,,,,,\n{REGION * 2}"
HEADER = "month,kind,rank,text\n"


def write_survey(directory, text, name="survey.csv", encoding="utf-8"):
    path = directory / name
    path.write_text(text, encoding=encoding)
    return path


@pytest.mark.parametrize("encoding", ["cp932", "utf-8-sig"])
def test_read_watchers_official_layout_equals_tidy_file(tmp_path, encoding):
    rows = '2016-06,current,○,3,"客が1,000人増えた。"\n2016-06,current,×,0,売上が落ちた。\n' * 2
    expected = read_watchers(write_survey(tmp_path, "month,kind,assessment,rank,text\n" + rows))
    assert expected["rank"].tolist() == [3, 0, 3, 0]
    pd.testing.assert_frame_equal(
        read_watchers(write_survey(tmp_path, OFFICIAL, "201606_watcher4.csv", encoding)), expected
    )
    undated_path = write_survey(tmp_path, OFFICIAL, "watcher4.csv", encoding)
    pd.testing.assert_frame_equal(read_watchers(undated_path, month="2016-06"), expected)
    with pytest.raises(lz.DataError, match="do not state their month"):
        read_watchers(undated_path)


def test_read_watchers_default_dates_match_release_schedule(tmp_path):
    releases = [
        "2021-12-08",
        "2022-01-12",
        "2022-02-08",
        "2022-03-08",
        "2022-04-08",
        "2022-05-12",
        "2022-06-08",
    ]
    rows = "".join(f"{month},future,□,同じ\n" for month in pd.period_range("2021-11", "2022-05", freq="M"))
    answers = read_watchers(write_survey(tmp_path, "month,kind,assessment,text\n" + rows))
    assert answers["date"].astype(str).tolist() == releases


@pytest.mark.parametrize(
    ("periods", "lag", "expected_date"),
    [
        (["2020-01", "2020-02", "2020-03"], None, "2020-04-30"),
        (["2020-01", "2020-02", "2020-03"], "10D", "2020-04-10"),
        (["2020-01-01", "2020-02-01", "2020-03-01"], "0D", "2020-03-31"),
        (["2020-01-15", "2020-01-16"], None, "2020-02-29"),
        (["2020Q1", "2020Q2"], None, "2020-07-31"),
        (["2020-01-01", "2020-04-01", "2020-07-01"], None, "2020-10-31"),
    ],
)
def test_read_watchers_other_survey_is_dated_after_period_end(tmp_path, periods, lag, expected_date):
    path = write_survey(tmp_path, HEADER + "".join(f"{period},future,1,Slow\n" for period in periods))
    assert read_watchers(path, lag=lag)["date"].max() == pd.Timestamp(expected_date)


def test_read_watchers_custom_columns_and_kinds_are_mapped(tmp_path):
    text = (
        "Why;Topic;Score;Wave;Release date\n"
        "Orders will fall;Outlook;-1,5;Feb 2020;2020-03-05\n"
        ";Outlook;;Feb 2020;2020-03-05\n"
        "NA;now;2;Jan 2020;2020-02-06\n"
    )
    columns = {"text": "why", "kind": "topic", "rank": "score"}
    answers = read_watchers(write_survey(tmp_path, text), columns=columns, kinds=["Now", "outlook"])
    assert answers.astype(str).to_numpy().tolist() == [
        ["2020-01", "2020-02-06", "current", "2.0", "NA"],
        ["2020-02", "2020-03-05", "future", "-1.5", "Orders will fall"],
    ]


@given(st.lists(st.tuples(st.integers(0, 4), st.text('ab景気,;" \n$=1').map("x{}x".format)), min_size=1))
def test_read_watchers_random_text_round_trips(tmp_path_factory, rows):
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(("2016-01", "future", *row) for row in rows)
    answers = read_watchers(write_survey(tmp_path_factory.mktemp("survey"), HEADER + stream.getvalue()))
    assert list(zip(answers["rank"], answers["text"], strict=True)) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "2016-01,future,1,Fine\n2016-01,past,1,Fine\n", "line 3, column 'kind': 'past'"),
        (HEADER + "2016-01,future,,Fine\n", "line 2, column 'rank': .* no rank"),
        (HEADER + "2016-01,future,good,Fine\n", "'good' is not a number"),
        (HEADER + "2016-01,future,1,\n", "no answer has any text"),
        ("month,rank,text\n2016-01,1,Fine\n", "no column is named like kind"),
        (OFFICIAL.replace(",×,", ",△,"), "line 11, .* is not one of the assessments"),
        (OFFICIAL.replace('"・客が1,000人増えた。　"', "・客が1,000人増えた。"), "line 10: more cells"),
    ],
)
def test_read_watchers_invalid_file_error_names_location(tmp_path, text, message):
    with pytest.raises(lz.DataError, match=message):
        read_watchers(write_survey(tmp_path, text, "201601.csv"))


def test_read_watchers_month_in_two_files_raises(tmp_path):
    for name in ("201606_watcher4.csv", "201606_watcher4 (1).csv"):
        write_survey(tmp_path, OFFICIAL, name)
    with pytest.raises(lz.DataError, match="current answers of 2016-06 are also in"):
        read_watchers(tmp_path)
