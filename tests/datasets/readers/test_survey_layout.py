"""The answers here are made up."""

import pandas as pd
import pytest

from latentzoo.datasets import describe, read_watchers

ANSWERS = ",,○,商店街,それ以外,・客が増えた。\n,,×,百貨店,お客様の様子,・売上が落ちた。\n,,▲,－,－,－\n"


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("分野,,景気の現状判断,業種・職種,景気の現状に対する判断理由,", "current"),
        ("分野,,景気の現状判断,業種・職種,景気の現状に対する判断理由", "current"),
        ('分野,,"景気の\n現状判断",業種・職種,判断の理由,追加説明および具体的状況の説明', "current"),
        ("分野,,景気の先行き判断　,業種・職種,,景気の先行きに対する判断の理由", "future"),
    ],
)
def test_read_watchers_finds_columns_under_any_heading(write_file, header, kind):
    path = write_file(
        f"判断理由等,,,,,\n{header}\n{ANSWERS}２．東北,,,,,\n{header}\n{ANSWERS}".encode("cp932"),
        "200101_watcher.csv",
    )
    answers = read_watchers(path)
    assert answers["text"].tolist() == ["客が増えた。", "売上が落ちた。"] * 2
    assert answers["rank"].tolist() == [3, 0] * 2
    assert set(answers["kind"]) == {kind}
    assert describe(path).read_as == "watchers"


def test_read_watchers_workbook_with_assessments_in_words_is_ranked(tmp_path):
    path = tmp_path / "201606.xlsx"
    answers = {
        "景気の先行き判断": ["やや良くなる", "悪くなる"],
        "景気の先行きに対する判断理由": ["増える。", "減る。"],
    }
    pd.DataFrame(answers).to_excel(path, index=False)
    assert read_watchers(path)["rank"].tolist() == [3, 0]


def test_read_watchers_early_layout_without_bullets_finds_comments(write_file):
    header = "分野,,景気の現状判断,業種・職種,景気の現状に対する判断理由,"
    path = write_file(f"{header}\n{ANSWERS.replace('・', '')}", "200001_watcher4.csv")
    assert read_watchers(path)["text"].tolist() == ["客が増えた。", "売上が落ちた。"]
