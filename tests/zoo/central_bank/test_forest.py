"""The forest and its features, which share one fit to simulated minutes."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from text_support import simulate_minutes

import latentzoo as lz
from latentzoo.central_bank import DirectionalTopics, DocumentFeatures, RateForest, rate_changes


@pytest.fixture(scope="module")
def minutes():
    documents, rates = simulate_minutes(70)
    return documents, rates, rate_changes(documents, rates)


@pytest.fixture(scope="module")
def forest(minutes):
    return RateForest().fit(minutes[0], minutes[2]["next day"])


def test_document_features_on_small_example_match_manual_result(forest):
    sentences = ["Wages rose, solid and solid.", "Oil prices fell, weak.", "Mortgages sank, weak."]
    features = forest.features_.transform([" ".join(sentences), "", "Nothing familiar here."])
    assert features.shape == (3, 13)
    assert features.loc[0, ["tone", "tone_prices", "tone_bank_lending", "tone_growth"]].tolist() == [
        0,
        1 / 3,
        -1,
        0,
    ]
    shares = forest.features_.direction_.transform(sentences)
    assert features.loc[0, "up_prices"] == pytest.approx(shares["up"][:2].mean())
    assert np.isnan(features.loc[0, "up_growth"])
    assert features.iloc[1:].isna().all(axis=None)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["", "The and of."], "the vocabulary is empty"),
        ([], "the vocabulary is empty"),
        (["Cats purr."] * 3, "no sentence has the keywords"),
        (["Prices rose."] * 3, "none of the seed words for 'down'"),
        ("One string.", "must be a list of texts"),
    ],
)
def test_document_features_with_unusable_text_raises(texts, message):
    with pytest.raises(lz.DataError, match=message):
        DocumentFeatures().fit(texts)


def test_explain_with_few_sentences_matches_exact_banzhaf_values(forest):
    sentences = np.array(["Oil prices rose higher.", "Wages fell, weak.", "Banks sank.", "Nothing familiar."])
    subsets = np.array(list(itertools.product([False, True], repeat=4)))
    predicted = np.nan_to_num(forest.predict([" ".join(sentences[subset]) for subset in subsets]))
    contributions = np.array([predicted[subset] - predicted[~subset] for subset in subsets.T])
    effects = forest.explain(" ".join(sentences))["effect"].sort_index()
    # Four standard errors of a mean over 12,500 selections.
    assert (abs(effects - contributions.mean(axis=1)) <= 4 * contributions.std(axis=1) / 12_500**0.5).all()
    assert effects[0] > 0 == effects[3] > effects[1]
    assert forest.explain(sentences[0])["effect"].item() == pytest.approx(forest.predict(sentences[:1])[0])


def test_explain_with_planted_effect_ranks_its_aspect_first(forest):
    explained = forest.explain(simulate_minutes(1, seed=1)[0]["text"][0])
    assert set(explained["aspect"].head()) == {"prices"}


def test_rate_forest_with_empty_or_unknown_text_predicts_nan(forest):
    predictions = forest.predict(["", None, "Nothing familiar here.", "Prices rose."])
    assert np.isnan(predictions).tolist() == [True, True, True, False]
    with pytest.raises(lz.DataError, match="no word that the fitted documents have"):
        forest.explain("")


def test_rate_forest_after_clone_and_set_params_supports_cross_validation(minutes, forest):
    tuned = clone(forest).set_params(
        features=DocumentFeatures(direction=DirectionalTopics()), model="directional LDA"
    )
    tuned.set_params(features__direction__topics=8)
    assert not hasattr(tuned, "forest_")
    assert cross_val_score(tuned, minutes[0]["text"].tolist(), minutes[2]["next day"], cv=2).min() > 0


@pytest.mark.real_data
def test_example_with_real_minutes_explains_the_latest(real_data_directory, tmp_path):
    minutes = lz.datasets.read_documents(real_data_directory / "text/boe_mpc_minutes.jsonl.gz")
    minutes[minutes["date"].between("2005-01-01", "2008-11-30")].to_csv(tmp_path / "m.csv", index=False)
    script = Path(__file__).parents[3] / "examples/explain_minutes.py"
    rates = real_data_directory / "markets/uk/ukblc05_mdaily_fwdcurve_shortend.csv"
    output = subprocess.check_output([sys.executable, "-X", "utf8", script, tmp_path / "m.csv", rates])
    headline, *sentences = output.decode().splitlines()
    assert headline.startswith("2008-11-19: predicted")
    expected_sentences = lz.text.split_sentences(
        lz.datasets.read_documents(tmp_path / "m.csv")["text"].iloc[-1]
    )
    assert [line.split(": ", 1)[1] in expected_sentences for line in sentences] == [True] * 5
