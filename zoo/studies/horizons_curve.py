"""Tests whether a survey's word pairs, and its near and distant sentiment, improve the yield curve model."""

from typing import Any

import pandas as pd

from latentzoo._base import progress
from latentzoo._base.tables import normalize_table
from latentzoo.inference.fitting.api import fit
from latentzoo.inference.prediction.filter_run import run_filter
from latentzoo.inference.runtime.compilation import release_kernels
from latentzoo.inference.timeseries.alignment import join
from latentzoo.models import yield_curve_model
from latentzoo.models.conventions import convert_to_zero_rates
from latentzoo.models.measured import measured_link
from latentzoo.report.output import Report
from latentzoo.text.horizons import HORIZONS

from .yield_curve_report import WITH_TEXT, WITHOUT_TEXT, CurveReportBuilder, Stage
from .yield_curve_study import select_default_maturities, yield_curve


def build_curve_report(
    yields: pd.DataFrame,
    answers: pd.DataFrame,
    sentiment: pd.DataFrame,
    maturities: list[float] | None,
    language: str | None,
    seed: int,
) -> Report:
    """Fit the yield curve with a survey's sentiment, and with its word pairs.

    Each month's values are observed once, at the first close after their publication.

    Args:
        yields: Daily yields by maturity.
        answers: The survey's answers, with the columns `month`, `date` and `text`.
        sentiment: The result of `build_sentiment_series`.
        maturities: In years; by default, as for the yield curve study.
        language: As for `tokenize`.
        seed: Seed of the screen and of the fits.

    Returns:
        Both comparisons, with the prefixes `curve_sentiment` and `curve_pairs`.
    """
    yields = convert_to_zero_rates(normalize_table(yields))
    years = sorted(maturities or select_default_maturities(yields))
    # The month's last date, as for the sentiments, so that its words are counted together.
    documents = answers[["text"]].assign(date=answers.groupby("month")["date"].transform("max"))
    pairs_report = yield_curve(
        yields, documents, maturities=years, screen="three-factor", language=language, seed=seed
    )
    release_kernels()  # with the next model's kernels as well, memory would exceed 2 GB
    data = join(yields[years], sentiment)
    sentiment_report = _evaluate_sentiment(data, years, pairs_report.record, seed)
    return (
        sentiment_report.add_prefix("curve_sentiment")
        + Report("The survey's word pairs as text", {})
        + pairs_report.add_prefix("curve_pairs")
    )


def _evaluate_sentiment(
    data: pd.DataFrame, years: list[float], pairs_record: dict[str, Any], seed: int
) -> Report:
    """Compare the model with sentiment to the baseline fits of `pairs_record`, on the same held-out rows."""
    baseline_model = yield_curve_model.yield_curve(maturities=years)
    model = baseline_model
    for name in HORIZONS:
        model = model.observe(name, measured_link(name, on=yield_curve_model.curve_factors))
    findings = CurveReportBuilder(data[years])
    test_start = len(data) - pairs_record["out_of_sample"]["rows"]
    for sample, prefix, row_count in (
        ("in sample", "", len(data)),
        ("out of sample", "training_", test_start),
    ):
        estimates = pairs_record[f"{prefix}fits"][WITHOUT_TEXT]["estimates"]
        params = {name: row["estimate"] for name, row in estimates.items()}
        # Values exactly on a bound cannot start a search, so those come from the priors.
        start = {name: value for name, value in params.items() if estimates[name]["se"] is not None}
        training_data = data.copy()
        training_data.loc[data.index[row_count:], [*years, *HORIZONS]] = float("nan")
        with progress.track_progress("Fitting three factors with near and distant sentiment"):
            fitted = fit(model, training_data, start=start, starts=3, seed=seed)
        stage = Stage({WITH_TEXT: fitted}, pd.DataFrame(), pd.DataFrame())
        findings.add_stage(f"rows to {data.index[row_count - 1]:%Y-%m-%d}", stage, prefix)
        runs = {
            WITHOUT_TEXT: run_filter(baseline_model, data[years], params, seed=seed),
            WITH_TEXT: run_filter(model, data, fitted.params, seed=seed),
        }
        if prefix:
            findings.add_comparison(sample, runs, test_start)
        else:
            findings.add_comparison(sample, runs)
    heading = (
        f"Near and distant sentiment as the yield curve's text, on {data['near'].count()} days of {len(data)}"
    )
    text = "\n\n".join([heading, "\n".join(findings.summary_lines), *findings.details])
    return Report(text, {"verdicts": findings.summary_lines} | findings.record, findings.tables)
