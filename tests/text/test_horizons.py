"""Near and distant future, on a simulated survey and on the Economy Watchers."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttest_ind
from text_support import simulate_answers

import latentzoo as lz
from latentzoo.text.horizons import adjust_holm

# Kato's Table 1, a year to a line, with its two swapped columns put back.
PAPER_CURRENT = """
    1.864 1.780 1.800 1.719 1.683 1.632 1.804 1.815 1.781 1.852 1.960 2.095
    1.959 1.969 2.040 2.039 2.013 2.022 2.055 1.975 2.005 1.998 2.125 2.171
    1.957 1.936 2.073 2.069 1.900 1.910 1.874 1.913 1.882 1.916 1.980 1.951
    1.800 1.863 1.879 1.916 1.766 1.719
"""
PAPER_FUTURE = """
    1.996 1.949 1.870 1.822 1.896 1.656 1.887 1.904 1.961 1.985 1.978 1.974
    1.997 2.091 1.967 2.034 2.080 2.084 2.034 2.011 2.032 2.175 2.076 2.067
    2.124 2.125 2.005 2.071 2.039 2.034 1.965 2.034 2.041 2.006 2.033 1.881
    2.016 2.014 1.943 1.972 1.863 1.868
"""


@pytest.fixture(scope="module")
def answers():
    return simulate_answers()


@pytest.fixture(scope="module")
def split(answers):
    return lz.text.Survey(answers).split(lz.text.PUClassifier(0.2))


def test_survey_split_with_planted_horizons_recovers_them(split):
    assert split["horizon"][split["kind"] == "current"].isna().all()
    assert (split.groupby(["month", "horizon"]).size() == 60).all()
    shares = split.groupby("horizon")["truly_near"].mean()
    assert shares["near"] > 0.95
    assert shares["distant"] < 0.05


def test_monthly_means_of_split_match_statsmodels(split):
    for month, row in lz.text.monthly_means(split).iterrows():
        near, distant = (
            split["rank"][(split["month"] == month) & (split["horizon"] == horizon)]
            for horizon in ("near", "distant")
        )
        expected = (near.mean(), stats.sem(distant), *ttest_ind(near, distant, usevar="unequal")[:2])
        np.testing.assert_allclose(row[["near", "distant_se", "t", "p_value"]], expected, rtol=1e-9)


def test_monthly_means_with_constant_ranks_has_no_p_value(split):
    means = lz.text.monthly_means(split.assign(rank=split["rank"].where(split["month"] != "2020-01", 2)))
    assert means["p_holm"].isna().tolist() == [True, False, False]


@settings(max_examples=8)  # statsmodels collects garbage on every call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=42).map(np.array))
def test_adjust_holm_with_any_p_values_matches_statsmodels(p_values):
    np.testing.assert_allclose(adjust_holm(p_values), multipletests(p_values, method="holm")[1])


def test_survey_split_with_tied_scores_has_no_gap(answers):
    tied = lz.text.Survey(answers.assign(text="shop")).split(lz.text.PUClassifier(0.2, epochs=1))
    assert lz.text.monthly_means(tied)["p_holm"].min() > 0.001


def test_horizon_sentiment_with_later_months_or_shuffled_rows_is_unchanged(answers):
    # A word that is too rare in the first month becomes common in the last.
    has_rare_word = (answers.index < 4) | (answers["month"] == "2020-03")
    answers = answers.assign(text=answers["text"] + np.where(has_rare_word, " aardvark", ""))
    full_sample = lz.text.horizon_sentiment(answers.sample(frac=1, random_state=0))
    early = lz.text.horizon_sentiment(answers[answers["month"] < "2020-03"])
    pd.testing.assert_frame_equal(early, full_sample[:2], check_exact=True)
    with pytest.raises(lz.DataError, match="must not use later months"):
        lz.text.horizon_sentiment(answers, real_time=False)


def test_horizon_sentiment_with_delayed_month_delays_later_months(answers):
    delayed_dates = answers["date"].mask(answers["month"] == "2020-01", pd.Timestamp("2020-03-20"))
    dates = lz.text.horizon_sentiment(answers.assign(date=delayed_dates), epochs=1).index
    assert dates.astype(str).tolist() == ["2020-03-20", "2020-03-20", "2020-04-10"]


def test_horizon_sentiment_in_model_matches_dense_likelihood(answers):
    @lz.model
    def constant():
        return lz.StateSpace(
            initial=dist.Normal(0, 1),
            transition=lambda x, step: dist.Normal(x, 0.1),
            observe=lambda x, step: {"y": dist.Normal(x, 1)},
        )

    series = lz.text.horizon_sentiment(answers, epochs=1)
    data = lz.join(pd.DataFrame({"y": 0.0}, pd.bdate_range("2020-02-03", "2020-04-30")), series)
    rows = np.flatnonzero(data["near"].notna())
    assert data.index[rows].astype(str).tolist() == ["2020-02-11", "2020-03-11", "2020-04-13"]
    params = {"near.intercept": 2.0, "near.loading": np.array([0.5]), "near.noise": 0.2}
    days = np.arange(len(data))
    design = np.vstack([np.eye(len(data)), 0.5 * np.eye(len(data))[rows]])
    noise = np.append(np.ones(len(data)), 0.04 + series["near_se"] ** 2)
    covariance = design @ (1 + 0.01 * np.minimum.outer(days, days)) @ design.T + np.diag(noise)
    dense = stats.multivariate_normal.logpdf(np.append(data["y"], series["near"] - 2), cov=covariance)
    assert lz.loglik(
        constant.observe("near", lz.models.measured_link("near")), data, params
    ) == pytest.approx(dense)


@pytest.fixture(scope="module")
def watchers(real_data_directory):
    return lz.datasets.read_watchers(real_data_directory / "text/economy_watchers_2016_2019.csv.gz")


@pytest.mark.real_data
def test_survey_split_of_economy_watchers_matches_published_means_and_words(watchers):
    survey = lz.text.Survey(watchers[watchers["month"] <= "2019-06"])
    split = survey.split(lz.text.PUClassifier(0.2, real_time=False))
    assert len(split) == 111_501
    published_means = np.array([PAPER_CURRENT.split(), PAPER_FUTURE.split()], float).T
    np.testing.assert_allclose(
        lz.text.monthly_means(split)[["current", "future"]], published_means, rtol=0, atol=5e-4
    )
    words = (
        lz.text.tf_idf_keywords(survey.bag, split[["month", "horizon"]])
        .groupby(["month", "horizon"])["word"]
        .agg(set)
    )
    assert {"英国", "離脱"} <= words[pd.Period("2016-06"), "distant"]
    assert {"米国", "大統領"} <= words[pd.Period("2017-02"), "distant"]


@pytest.mark.real_data
def test_horizon_sentiment_with_2016_referendum_keeps_earlier_rows(watchers):
    before, after = (
        lz.text.horizon_sentiment(watchers[watchers["month"] <= last]) for last in ("2016-05", "2016-08")
    )
    pd.testing.assert_frame_equal(before, after[:5], check_exact=True)


@pytest.mark.real_data
def test_read_watchers_with_official_files_matches_tidy_file(real_data_directory, watchers):
    official = lz.datasets.read_watchers(real_data_directory / "text/economy_watchers_original")
    assert len(official) == 5411
    tidy = watchers[watchers["month"].isin(official["month"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(official, tidy)
