"""The central bank study, on simulated minutes."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from text_support import DIRECTION_WORDS, simulate_minutes

import latentzoo as lz
from latentzoo.central_bank import rate_changes


@pytest.fixture(scope="module")
def minutes():
    documents, rates = simulate_minutes(70)
    return documents, rates, rate_changes(documents, rates)


def test_central_bank_with_known_document_trains_on_earlier_releases_only(minutes):
    documents, rates, _ = minutes
    with_duplicate_date = pd.concat([documents[:24], documents[:1].assign(text="Prices rose.")])
    report = lz.studies.central_bank(with_duplicate_date, rates, folds=2, new=documents["text"][15])
    assert (report.record["releases"], report.record["tested"]) == (24, 24)
    assert report.record["prediction"]["releases"] == 15
    with pytest.raises(lz.DataError, match="released on 2001-03-01, after only 2 others"):
        lz.studies.central_bank(documents, rates, new="Prices rose.", new_date="2001-03-01")


def test_central_bank_with_insufficient_data_raises(minutes):
    documents, rates, _ = minutes
    for texts, series, message in (
        (documents[:20], rates, "20 releases have words and a change in rates, but this test needs 50"),
        (documents, rates[::21], "must be daily"),
        (documents.assign(text=""), rates, "the vocabulary is empty"),
    ):
        with pytest.raises(lz.DataError, match=message):
            lz.studies.central_bank(texts, series)


@pytest.mark.thorough
def test_central_bank_command_with_all_inputs_writes_record_and_plots(minutes, tmp_path):
    documents, rates, _ = minutes
    documents.assign(text=documents["text"].mask(documents.index == 3, "")).to_csv(
        tmp_path / "m.csv", index=False
    )
    rates.set_axis(["1Y"], axis=1).rename_axis("date").to_csv(tmp_path / "r.csv")
    (tmp_path / "new.txt").write_text("Prices rose higher, to $5 or $6^. " * 10)
    (tmp_path / "l.csv").write_text(
        "text,stance\n"
        + "".join(
            f"{up} oil,hawkish\n{down} oil,dovish\n"
            for up, down in zip(*DIRECTION_WORDS.values(), strict=True)
        )
    )
    arguments = (
        "m.csv r.csv --end 2005 --refit 30 --up rose,higher --predict new.txt --labels l.csv --json --out out"
    )
    command = [sys.executable, "-m", "latentzoo", "study", "central-bank", *arguments.split()]
    record = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert record["left_out"]["words"] == 1
    assert record["releases"] == (documents["date"] < "2006").sum() - 1
    assert record["prediction"]["change"] > 0
    assert record["stances"]["direction"]["auc"] > record["stances"]["tone"]["auc"] == 0.5
    assert {path.stem for path in tmp_path.glob("out/*.png")} == {
        "scores",
        "keywords",
        "tone",
        "direction",
        "tree",
    }
