"""Splits a survey's answers about the future into near and distant, after Kato (2020).

A PU classifier takes the answers about the present as positives, and those about the future as unlabeled.
In each month, the top quintile of the future answers by score is near, and the bottom quintile distant.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from latentzoo._base.errors import DataError

from .bag import Bag, bag_of_words
from .inputs import convert_to_texts
from .periods import encode_periods
from .pu import PUClassifier

KINDS = ("current", "future")
HORIZONS = ("near", "distant")
DEFAULT_CLASS_PRIOR = 0.2  # the paper's value is unknown; this one makes the near quintile the positives
_COLUMNS = ["month", "kind", "text", "rank"]
_MIN_WORD_ANSWERS = 5  # answers in which a word must have occurred; rarer words are only memorized
_MIN_FUTURE_ANSWERS = 10  # per month, so that a quintile has a variance


class Survey:
    """A survey's answers and their word counts.

    Args:
        answers: A table with the columns `month`, `kind` ("current" or "future"), `rank` and `text`.
        language: As for `tokenize`; by default it is detected from the script.

    Attributes:
        answers: Sorted by content, so that results do not depend on the order of the input rows.
        bag: The word counts. A word counts from the month in which it reaches five answers.

    Raises:
        DataError: A column is missing or invalid, or a month has too few answers of either kind.
    """

    def __init__(self, answers: pd.DataFrame, language: str | None = None) -> None:
        _validate_answers(answers)
        self.answers = answers.sort_values(_COLUMNS, ignore_index=True)
        self.bag: Bag = bag_of_words(
            self.answers["text"],
            language=language,
            min_documents=_MIN_WORD_ANSWERS,
            periods=self.answers["month"],
        )
        if self.bag.words.empty:
            raise DataError(f"no word occurs in {_MIN_WORD_ANSWERS} answers")

    def split(self, classifier: PUClassifier) -> pd.DataFrame:
        """Assign the top and bottom quintiles of each month's future answers to a horizon.

        Args:
            classifier: A clone of it is trained with the current answers as the positives.

        Returns:
            The answers, with the classifier's `score` and a `horizon` of "near", "distant" or missing.
        """
        months = self.answers["month"]
        is_current = self.answers["kind"] == "current"
        incidence = self.bag.holds
        scores = clone(classifier).fit(incidence, is_current, months).decision_function(incidence, months)
        horizons = np.full(len(scores), None)
        for month_index, (_, answers) in enumerate(self.answers[~is_current].groupby("month")):
            # Equal texts tie and are sorted by rank, so without a shuffle the lowest ranks would be distant.
            rows = np.random.default_rng([classifier.random_state, month_index]).permutation(answers.index)
            rows = rows[np.argsort(-scores[rows], kind="stable")]
            quintile_size = len(rows) // 5
            horizons[rows[:quintile_size]] = "near"
            horizons[rows[-quintile_size:]] = "distant"
        return self.answers.assign(score=scores, horizon=pd.array(horizons, "str"))


def _validate_answers(answers: pd.DataFrame) -> None:
    if not isinstance(answers, pd.DataFrame):
        raise DataError(f"answers must be a DataFrame, as from read_watchers, got {type(answers).__name__}")
    if missing_columns := [name for name in _COLUMNS if name not in answers.columns]:
        raise DataError(f"the answers have no column {missing_columns[0]!r}; they need {', '.join(_COLUMNS)}")
    if answers.empty or not answers["kind"].isin(KINDS).all():
        raise DataError("there must be answers, and the kind of each must be 'current' or 'future'")
    if (
        not pd.api.types.is_numeric_dtype(answers["rank"])
        or not np.isfinite(answers["rank"].astype(float)).all()
    ):
        raise DataError("every answer needs a number as its rank")
    convert_to_texts(answers["text"])
    encode_periods(answers["month"], len(answers))
    answer_counts = pd.crosstab(answers["month"].array, answers["kind"].array).reindex(
        columns=KINDS, fill_value=0
    )
    for month, current_count, future_count in answer_counts.itertuples():
        if not current_count:
            raise DataError(f"{month} has no current answers, which are the classifier's positives")
        if future_count < _MIN_FUTURE_ANSWERS:
            raise DataError(
                f"{month} has {future_count} future answers, but a split needs {_MIN_FUTURE_ANSWERS}"
            )


def adjust_holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values of shape (tests,) for the family-wise error rate (Holm 1979); NaN is no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def monthly_means(split: pd.DataFrame) -> pd.DataFrame:
    """Compute each month's mean ranks, and test whether near and distant differ.

    Args:
        split: The result of `Survey.split`.

    Returns:
        A row for each month. Each of `current`, `future`, `near` and `distant` has its mean rank, `_se` and
        `_count`. `gap` is near minus distant, with Welch's `t`, its `p_value`, and Holm's `p_holm`.
    """
    columns: dict[str, pd.Series] = {}
    for column, names in (("kind", KINDS), ("horizon", HORIZONS)):
        for name in names:
            ranks = split[split[column] == name].groupby("month")["rank"]
            columns |= {name: ranks.mean(), f"{name}_se": ranks.sem(), f"{name}_count": ranks.size()}
    table = pd.DataFrame(columns)
    moments = []
    for name in HORIZONS:
        answer_counts = table[f"{name}_count"]
        standard_deviation = table[f"{name}_se"] * answer_counts**0.5
        moments += [series.to_numpy(float) for series in (table[name], standard_deviation, answer_counts)]
    t, p = stats.ttest_ind_from_stats(*moments, equal_var=False)
    is_testable = table["near_se"] + table["distant_se"] > 0
    t = np.where(is_testable, t, np.nan)
    p = np.where(is_testable, p, np.nan)
    return table.assign(gap=table["near"] - table["distant"], t=t, p_value=p, p_holm=adjust_holm(p))


def build_sentiment_series(split: pd.DataFrame) -> pd.DataFrame:
    """Date the monthly means of a split by when that month and all earlier ones were public.

    Args:
        split: The result of `Survey.split`, with the column `date`.

    Returns:
        The columns `near`, `near_se`, `distant` and `distant_se`, indexed by date.

    Raises:
        DataError: An answer has no date.
    """
    if "date" not in split.columns or split["date"].isna().any():
        raise DataError("every answer needs its date of publication, in a column named 'date'")
    publication_dates = split.groupby("month")["date"].max().cummax()
    series = monthly_means(split)[[f"{name}{suffix}" for name in HORIZONS for suffix in ("", "_se")]]
    series = series.set_axis(pd.DatetimeIndex(publication_dates, name="date"))
    series.attrs = {"how": "last", "zero_when_absent": [f"{name}_se" for name in HORIZONS]}
    return series


def horizon_sentiment(
    answers: pd.DataFrame, prior: float = DEFAULT_CLASS_PRIOR, *, language: str | None = None, **options: Any
) -> pd.DataFrame:
    """Compute near and distant sentiment in real time: each row uses its month and earlier ones only.

    Args:
        answers: As for `Survey`, with the date of publication in the column `date`.
        prior: The share of the future answers that concern the near future.
        language: As for `tokenize`; by default it is detected from the script.
        **options: Passed to `PUClassifier`.

    Returns:
        The columns `near`, `near_se`, `distant` and `distant_se`, indexed by date of publication.

    Raises:
        DataError: The answers or an option are invalid, or `real_time` is False.
    """
    if not options.pop("real_time", True):
        raise DataError("real_time=False: a dated series must not use later months; use Survey.split")
    classifier = PUClassifier(prior, real_time=True, **options)
    classifier.check_options()
    return build_sentiment_series(Survey(answers, language).split(classifier))
