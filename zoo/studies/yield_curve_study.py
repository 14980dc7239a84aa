"""The study of Nishimura, Sato and Takahashi (2019): does news text improve a yield-curve model?

Two-factor fits give a first pessimism and optimism series. The word pair that best follows each is
then observed beside the yields in the three-factor model. To judge that out of sample, the whole
procedure, vocabulary included, is run again on the earlier rows alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentzoo._base import progress
from latentzoo._base.errors import DataError, format_choices, get_choice
from latentzoo._base.tables import normalize_table
from latentzoo.analysis.curves import Curves
from latentzoo.inference.fitting.api import fit
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.model.model import Model
from latentzoo.inference.prediction.filter_run import FilterRun, run_filter
from latentzoo.inference.runtime.compilation import release_kernels
from latentzoo.inference.timeseries.alignment import at_close, join
from latentzoo.models import yield_curve_model
from latentzoo.models.conventions import convert_to_zero_rates, select_maturities
from latentzoo.report.output import Report
from latentzoo.text.counts import PAIR_SEPARATOR, VOLUME_COLUMN, count_words
from latentzoo.text.screen import screen_pairs

from .yield_curve_report import WITH_TEXT, WITHOUT_TEXT, CurveReportBuilder, Stage

_DEFAULT_MATURITIES = (2, 5, 7, 10, 20, 30)  # years
_TWO_FACTOR_VARIANTS = {"pessimism": "minus", "optimism": "plus"}
_SCREENS = dict.fromkeys(("two-factor", "three-factor"))
_MIN_MATURITY_COUNT = 4  # one more than the factors, which identifies the noise
_MIN_TRAINING_ROW_COUNT = 60  # a quarter of daily rows
_MIN_TEST_ROW_COUNT = 20  # fewer rows give no usable standard error of the scores
_MIN_DOCUMENT_DATE_COUNT = 20  # dates with documents, for a correlation with the factors
_TEXT_START_COUNT = 3  # the fit without text supplies good starting values, so few starts suffice


@dataclass
class _Procedure:
    """The fits and the screen of word pairs, with their options."""

    maturities: Sequence[float]
    documents: pd.DataFrame | None
    text_likelihood: str
    screen: str
    language: str | None
    seed: int

    @cached_property
    def models(self) -> dict[str, Model]:
        """The models without text, by `factors`. Both stages share them, and so their compiled code."""
        return {
            name: yield_curve_model.yield_curve(name, maturities=self.maturities)
            for name in yield_curve_model.SENTIMENTS
        }

    def count_pairs(self, pairs: Sequence[str], text_likelihood: str) -> pd.DataFrame:
        """Return the pairs' counts or log-frequencies, by date."""
        words = [word for pair in pairs for word in pair.split(PAIR_SEPARATOR)]
        counts = count_words(self.documents, language=self.language, vocabulary=words)
        return counts.counts(pairs) if text_likelihood == "counts" else counts.log_frequencies(pairs)

    def join_pairs(self, yields: pd.DataFrame, pairs: Sequence[str]) -> pd.DataFrame:
        """Return `yields` with the columns that the model with text observes."""
        return join(yields, self.count_pairs(pairs, self.text_likelihood))

    def run_stage(self, yields: pd.DataFrame, last_date: pd.Timestamp) -> Stage:
        """Fit the models and select the word pairs, using nothing after `last_date`."""
        yields = _mask_later_rows(yields, last_date)
        plain_fit = self._fit_model("three factors", self.models["three"], yields)
        if self.documents is None:
            return Stage({WITHOUT_TEXT: plain_fit}, pd.DataFrame(), pd.DataFrame())
        fits = {}
        sentiments = {}
        for sentiment, variant in _TWO_FACTOR_VARIANTS.items():
            source_fit = plain_fit
            if self.screen == "two-factor":
                name = f"two factors, {variant}"
                source_fit = self._fit_model(name, self.models[variant], yields)
                fits[name] = source_fit
            sentiments[sentiment] = Curves(source_fit).factors[sentiment][:last_date]
        if last_date < yields.index[-1]:
            release_kernels()  # the second text model's kernels, on top of all the others, would pass 2 GB
        documents = self.documents[self.documents["date"] <= last_date]
        counts = count_words(documents, language=self.language)
        screen = screen_pairs(counts, pd.DataFrame(sentiments), seed=self.seed)
        selected_pairs = _select_pairs(screen)
        text_fit = self._fit_text_model(yields, list(selected_pairs["pair"]), plain_fit, last_date)
        return Stage(fits | {WITHOUT_TEXT: plain_fit, WITH_TEXT: text_fit}, screen, selected_pairs)

    def run_filters(self, stage: Stage, yields: pd.DataFrame) -> dict[str, FilterRun]:
        """Filter all rows of `yields` with the stage's parameters and word pairs."""
        runs = {}
        for name, result in stage.three_factor_fits.items():
            data = (
                self.join_pairs(yields, list(stage.selected_pairs["pair"])) if name == WITH_TEXT else yields
            )
            runs[name] = run_filter(result.declared(), data, result.params, seed=self.seed)
        return runs

    def _fit_text_model(
        self, yields: pd.DataFrame, pairs: list[str], plain_fit: Fit, last_date: pd.Timestamp
    ) -> Fit:
        model = yield_curve_model.yield_curve(
            maturities=self.maturities, text=pairs, text_likelihood=self.text_likelihood
        )
        data = _mask_later_rows(self.join_pairs(yields, pairs), last_date)
        # Values exactly on a bound cannot start a search, so those come from the priors.
        start = {name: value for name, value in plain_fit.params.items() if name not in plain_fit.boundary}
        return self._fit_model("three factors with text", model, data, start=start, starts=_TEXT_START_COUNT)

    def _fit_model(self, description: str, model: Model, data: pd.DataFrame, **options: Any) -> Fit:
        with progress.track_progress(f"Fitting {description}"):
            return fit(model, data, seed=self.seed, **options)


def _select_pairs(screen: pd.DataFrame) -> pd.DataFrame:
    """Select the best pair for pessimism, and the best other pair for optimism."""
    other_pairs = screen[screen["pair"] != screen["pair"].iloc[0]]
    optimism_pairs = other_pairs[other_pairs["factor"] == "optimism"]
    return pd.concat([screen[:1], optimism_pairs[:1]]).set_index("factor")


def _mask_later_rows(data: pd.DataFrame, last_date: pd.Timestamp) -> pd.DataFrame:
    """Make the rows after `last_date` missing. Dropping them would compile the model again."""
    masked = data.copy()
    masked.loc[data.index > last_date] = [0.0 if name == VOLUME_COLUMN else np.nan for name in data.columns]
    return masked


def select_default_maturities(yields: pd.DataFrame) -> list[float]:
    """Select the maturities that the study observes by default.

    Args:
        yields: A table with columns named by maturity.

    Returns:
        Those of 2, 5, 7, 10, 20 and 30 years, if at most one lacks data; otherwise six across the curve.
    """
    maturities = select_maturities(list(yields.columns))
    available = np.array([years for years in maturities if yields[years].notna().any()])
    is_default = np.isin(available, _DEFAULT_MATURITIES)
    if is_default.sum() >= len(_DEFAULT_MATURITIES) - 1:
        return available[is_default].tolist()
    indices = np.linspace(0, len(available) - 1, len(_DEFAULT_MATURITIES)).round().astype(int)
    return np.unique(available[indices]).tolist()


def yield_curve(
    yields: pd.DataFrame,
    documents: pd.DataFrame | None = None,
    *,
    maturities: Sequence[float] | None = None,
    text_likelihood: str = "counts",
    screen: str = "two-factor",
    holdout: float = 0.25,
    language: str | None = None,
    seed: int = 0,
    truth: pd.DataFrame | None = None,
) -> Report:
    """Test whether word pairs from the news improve the three-factor yield curve, in and out of sample.

    Args:
        yields: as `read_yields` returns them.
        documents: dated by publication; without them, only the model without text is fitted.
        maturities: by default 2, 5, 7, 10, 20 and 30 years, or six across the curve.
        text_likelihood: `"counts"`, or the paper's `"log"` frequencies.
        screen: match words to the sentiments of the paper's `"two-factor"` fits, or of the
            `"three-factor"` fit without text.
        holdout: the last share of the rows on which to test; zero skips that.
        language: the documents' language, as for `count_words`.
        seed: the seed of every fit and of the screen.
        truth: the true factors of simulated data, to compare with.

    Returns:
        The fits, the selected word pairs, and the errors and scores with and without text.

    Raises:
        DataError: An option is invalid, or there are too few maturities, rows or documents.
    """
    yields = convert_to_zero_rates(normalize_table(yields))
    years = list(
        select_maturities([], select_default_maturities(yields) if maturities is None else maturities)
    )
    if absent_years := [maturity for maturity in years if maturity not in yields.columns]:
        raise DataError(
            f"the yields have no maturity of {absent_years[0]:g} years; {format_choices('', yields.columns)}"
        )
    get_choice("text_likelihood", text_likelihood, yield_curve_model.TEXT_LINKS)
    get_choice("screen", screen, _SCREENS)
    yields = yields[years]
    training_row_count = _count_training_rows(yields, holdout)
    last_training_date = yields.index[training_row_count - 1]
    if documents is not None:
        documents = at_close(documents, yields)
        _require_documents(documents, yields.index[0], last_training_date)
    procedure = _Procedure(years, documents, text_likelihood, screen, language, seed)

    full_stage = procedure.run_stage(yields, yields.index[-1])
    findings = CurveReportBuilder(yields)
    findings.add_stage("all rows", full_stage)
    runs = {name: result.run for name, result in full_stage.three_factor_fits.items()}
    findings.add_comparison("in sample", runs)
    if training_row_count < len(yields):
        training_stage = procedure.run_stage(yields, last_training_date)
        findings.add_stage(f"rows to {last_training_date:%Y-%m-%d}", training_stage, "training_")
        runs = procedure.run_filters(training_stage, yields)
        findings.add_comparison("out of sample", runs, training_row_count)
    frequencies = pd.DataFrame()
    if documents is not None:
        frequencies = procedure.count_pairs(list(full_stage.selected_pairs["pair"]), "log")
    return findings.build_report(full_stage, frequencies, truth)


def _count_training_rows(yields: pd.DataFrame, holdout: float) -> int:
    if not 0 <= holdout < 1:
        raise DataError(f"holdout must be at least 0 and below 1, got {holdout!r}")
    row_count, maturity_count = yields.shape
    training_row_count = round(row_count * (1 - holdout))
    test_row_count = row_count - training_row_count
    if (
        maturity_count < _MIN_MATURITY_COUNT
        or training_row_count < _MIN_TRAINING_ROW_COUNT
        or 0 < test_row_count < _MIN_TEST_ROW_COUNT
    ):
        raise DataError(
            f"the study needs {_MIN_MATURITY_COUNT} maturities, {_MIN_TRAINING_ROW_COUNT} rows to fit, "
            f"and none or {_MIN_TEST_ROW_COUNT} to hold out; "
            f"got {maturity_count}, {training_row_count} and {test_row_count} with holdout={holdout}"
        )
    return training_row_count


def _require_documents(documents: pd.DataFrame, first_date: pd.Timestamp, last_date: pd.Timestamp) -> None:
    dates = documents["date"]
    date_count = dates[dates <= last_date].nunique()
    if date_count < _MIN_DOCUMENT_DATE_COUNT:
        raise DataError(
            f"too few documents were published between {first_date:%Y-%m-%d} and {last_date:%Y-%m-%d}: "
            f"on {date_count} dates, expected at least {_MIN_DOCUMENT_DATE_COUNT}"
        )
