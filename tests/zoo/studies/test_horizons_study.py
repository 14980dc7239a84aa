"""The horizons study, on a simulated survey."""

import json

import numpy as np
import pytest
from text_support import DISTANT_WORDS, simulate_answers

import latentzoo as lz


@pytest.fixture(scope="module")
def answers():
    return simulate_answers()


def test_horizons_command_with_english_survey_finds_planted_gap(answers, tmp_path, run_command):
    path = tmp_path / "survey.csv"
    answers.rename(columns={"text": "why"}).to_csv(path, index=False)
    options = ["--columns", "text=why", "--seeds", "1", "--network", "2020-02", "--json", "--out", tmp_path]
    exit_code, output, errors = run_command("study", "horizons", path, *options)
    assert not exit_code, errors
    record = json.loads(output)
    assert record["fits"]["multi-task"]["months_holm"] == 3
    assert record["fits"]["multi-task"]["gap"] == pytest.approx(1, abs=4 * np.sqrt(2 * 1.25 / 180))
    assert set(record["typical_words"]["distant"][:6]) == set(DISTANT_WORDS)
    assert {file.stem for file in tmp_path.glob("*.png")} == {"assessments", "network_2020-02"}
    saved_series = lz.datasets.read_series(tmp_path / "sentiment.csv")
    np.testing.assert_allclose(saved_series, lz.text.horizon_sentiment(answers))


@pytest.mark.parametrize(
    ("modify_answers", "options", "message"),
    [
        (
            lambda table: table[(table["month"] != "2020-02") | (table["kind"] == "future")],
            {},
            "2020-02 has no current answers",
        ),
        (lambda table: table[:8], {}, "2020-01 has 4 future answers"),
        (lambda table: table.assign(rank="good"), {}, "a number as its rank"),
        (lambda table: table.drop(columns="kind"), {}, "no column 'kind'"),
        (lambda table: table, {"prior": 1.5}, "class prior"),
        (lambda table: table, {"networks": ["2021-01"]}, "no month '2021-01'"),
    ],
)
def test_horizons_with_invalid_survey_or_option_raises(answers, modify_answers, options, message):
    with pytest.raises(lz.DataError, match=message):
        lz.studies.horizons(modify_answers(answers), **options)
