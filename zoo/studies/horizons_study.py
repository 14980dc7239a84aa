"""The study of Kato (2020): do people who speak of the near future rank it otherwise than the distant?

The paper's three models are fitted to all months at once, to describe them. The dated series, and
all that is done with it, comes from a fourth fit that learns the months in order.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo._base import progress
from latentzoo._base.errors import DataError, require_count
from latentzoo.report import horizon_plots
from latentzoo.report.output import Report, format_table
from latentzoo.text.bag import Bag
from latentzoo.text.cooccurrence import cooccurrence_network, tf_idf_keywords
from latentzoo.text.horizons import (
    DEFAULT_CLASS_PRIOR,
    HORIZONS,
    KINDS,
    Survey,
    build_sentiment_series,
    monthly_means,
)
from latentzoo.text.pu import ARCHITECTURES, PUClassifier

from .horizons_curve import build_curve_report

_MAIN_FIT = "multi-task"
_REAL_TIME_FIT = "real time"
_ALTERNATIVE_PRIORS = (0.1, 0.3, 0.5)  # class priors of the sensitivity check, on both sides of the default
_TYPICAL_WORD_COUNT = 12  # for each horizon; about one printed line


def horizons(
    answers: pd.DataFrame,
    yields: pd.DataFrame | None = None,
    *,
    prior: float = DEFAULT_CLASS_PRIOR,
    seeds: int = 3,
    networks: Sequence[str] | None = None,
    maturities: Sequence[float] | None = None,
    language: str | None = None,
    seed: int = 0,
    **options: Any,
) -> Report:
    """Split a survey's answers about the future into near and distant, and compare their ranks by month.

    Args:
        answers: The result of `read_watchers`.
        yields: Also fit the yield curve with the survey's sentiments, and with its word pairs.
        prior: The share of the future answers that concern the near future.
        seeds: Number of additional seeds with which the split is repeated.
        networks: The months whose keywords to draw. By default, the month in which the future's mean
            rank changed most, and the one with the largest gap between near and distant.
        maturities: The maturities of `yields` to fit, in years.
        language: As for `tokenize`; by default it is detected from the script.
        seed: Seed of the main classifier.
        **options: Passed to `PUClassifier`, such as `loss`, `risk` and `epochs`.

    Returns:
        The monthly means and tests, their stability, the real-time series, and the keywords.

    Raises:
        DataError: The answers or an option are invalid, or a month of `networks` has no answers.
    """
    require_count("seeds", seeds, 0, 100)
    classifier = PUClassifier(prior, architecture=_MAIN_FIT, real_time=False, random_state=seed, **options)
    classifier.check_options()
    survey = Survey(answers, language)
    months = {str(month): month for month in survey.answers["month"].unique()}
    if unknown_months := [month for month in networks or () if month not in months]:
        raise DataError(
            f"networks: there is no month {unknown_months[0]!r}; expected {min(months)} to {max(months)}"
        )

    variants: dict[str, dict[str, Any]] = {name: {"architecture": name} for name in ARCHITECTURES}
    variants[_REAL_TIME_FIT] = {"real_time": True}
    variants |= {f"seed {seed + k}": {"random_state": seed + k} for k in range(1, seeds + 1)}
    variants |= {f"prior {other}": {"prior": other} for other in _ALTERNATIVE_PRIORS if other != prior}
    splits = {}
    with progress.track_progress("Training classifiers", len(variants)) as advance:
        for name, overrides in variants.items():
            splits[name] = survey.split(clone(classifier).set_params(**overrides))
            advance()
    means = {name: monthly_means(split) for name, split in splits.items()}
    sentiment = build_sentiment_series(splits[_REAL_TIME_FIT])

    network_months = (
        [months[month] for month in networks] if networks else _select_notable_months(means[_MAIN_FIT])
    )
    title_suffix = " (simulated data)" if answers.attrs.get("simulated") else ""
    report = _build_means_report(splits, means, sentiment, prior, title_suffix)
    report += _build_keyword_report(survey.bag, splits[_MAIN_FIT], network_months, title_suffix)
    if yields is None:
        return report
    return report + build_curve_report(
        yields, survey.answers, sentiment, list(maturities or ()), language, seed
    )


def _select_notable_months(means: pd.DataFrame) -> list[Any]:
    return sorted({means["future"].diff().fillna(0).abs().idxmax(), means["gap"].abs().idxmax()})


def _compare_fits(splits: dict[str, pd.DataFrame], means: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Tabulate each fit's results, and its agreement with the main fit."""
    main_horizons = splits[_MAIN_FIT]["horizon"]
    has_horizon = main_horizons.notna()
    rows = {}
    for name, table in means.items():
        fit_horizons = splits[name]["horizon"]
        rows[name] = {
            "gap": table["gap"].mean(),
            "months_5%": (table["p_value"] < 0.05).sum(),
            "months_1%": (table["p_value"] < 0.01).sum(),
            "months_holm": (table["p_holm"] < 0.05).sum(),
            "same_fifth": (fit_horizons == main_horizons)[has_horizon].mean(),
            "opposite_fifth": (fit_horizons.notna() & (fit_horizons != main_horizons))[has_horizon].mean(),
            "gap_moves_by": np.sqrt(((table["gap"] - means[_MAIN_FIT]["gap"]) ** 2).mean()),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("fit")


def _build_means_report(
    splits: dict[str, pd.DataFrame],
    means: dict[str, pd.DataFrame],
    sentiment: pd.DataFrame,
    prior: float,
    title_suffix: str,
) -> Report:
    answers = splits[_MAIN_FIT]
    main_means = means[_MAIN_FIT]
    fits = _compare_fits(splits, means)
    fit_records = fits.to_dict("index")
    main_record = fit_records[_MAIN_FIT]
    standard_error = np.sqrt((main_means["near_se"] ** 2 + main_means["distant_se"] ** 2).mean())
    significant_gaps = main_means["gap"][main_means["p_holm"] < 0.05]
    holm_ending = "."
    if len(significant_gaps):
        holm_ending = f"; near is the higher in {(significant_gaps > 0).sum()} of them."
    summary = [
        f"With the multi-task model and a class prior of {prior:g}, near less distant averages "
        f"{main_means['gap'].mean():+.3f} of a rank. "
        f"A month's gap has a standard error of {standard_error:.3f}.",
        f"Welch's test finds a difference in {main_record['months_5%']} of {len(main_means)} months at 5%, "
        f"and {main_record['months_1%']} at 1%. "
        f"After Holm's correction {len(significant_gaps)} remain at 5%{holm_ending}",
    ]
    for varied in ("seed", "prior"):
        if len(varied_fits := fits[fits.index.str.startswith(varied)]):
            min_agreement = np.floor(100 * varied_fits["same_fifth"].min())
            summary.append(
                f"With another {varied}, at least {min_agreement:.0f}% of the near "
                f"and distant answers keep their fifth, and the monthly gaps move by at most "
                f"{varied_fits['gap_moves_by'].max():.3f} (root mean square)."
            )
    mean_ranks = main_means[[*KINDS, *HORIZONS, "p_value", "p_holm"]]
    span = f"{main_means.index[0]} to {main_means.index[-1]}"
    sections = [
        f"Near and distant future{title_suffix.upper()}, {len(answers):,} answers, {span}",
        "\n".join(summary),
        f"Each fit's findings, and its agreement with the multi-task split\n{format_table(fits, 3)}",
        f"Mean ranks, with the multi-task split\n{format_table(mean_ranks, 3)}",
    ]
    record = {
        "answers": len(answers),
        "months": len(main_means),
        "simulated": bool(title_suffix),
        "prior": prior,
        "verdicts": summary,
        "fits": fit_records,
        "means": main_means.to_dict("index"),
    }
    models = {name: means[name] for name in (*ARCHITECTURES, _REAL_TIME_FIT)}
    tables = {
        "means": pd.concat(models, names=["model"]),
        "stability": fits,
        "sentiment": sentiment,
        "answers": answers[answers["kind"] == "future"].drop(columns="kind"),
    }
    title = f"Mean assessments by month{title_suffix}"
    figure = partial(horizon_plots.plot_assessments, title, models, _get_neutral_rank(answers))
    return Report("\n\n".join(sections), record, tables, {"assessments": figure})


def _get_neutral_rank(answers: pd.DataFrame) -> float:
    return (answers["rank"].min() + answers["rank"].max()) / 2


def _build_keyword_report(bag: Bag, split: pd.DataFrame, months: Sequence[Any], title_suffix: str) -> Report:
    table = tf_idf_keywords(bag, split[["month", "horizon"]])
    figures: dict[str, Any] = {}
    edges = []
    for month in months:
        graphs = {}
        for horizon in HORIZONS:
            rows = np.flatnonzero((split["month"] == month) & (split["horizon"] == horizon))
            words = table["word"][(table["month"] == month) & (table["horizon"] == horizon)].tolist()
            graph = cooccurrence_network(bag[rows], words, split["rank"].iloc[rows])
            graphs[f"{horizon} future"] = graph
            edges += [(month, horizon, *edge) for edge in graph.edges(data="jaccard")]
        figures[f"network_{pd.Period(month, 'M')}"] = partial(
            horizon_plots.plot_networks,
            f"Keywords that occur together, {month}{title_suffix}",
            graphs,
            (split["rank"].min(), split["rank"].max()),
        )
    near, distant = (bag.holds[np.flatnonzero(split["horizon"] == name)].mean(axis=0) for name in HORIZONS)
    share_difference = pd.Series(near - distant, bag.words)
    typical_words = {
        name: list(excess[excess > 0].nlargest(_TYPICAL_WORD_COUNT).index)
        for name, excess in zip(HORIZONS, (share_difference, -share_difference), strict=True)
    }
    lines = [
        f"Words more often in {name} answers: {', '.join(words)}" for name, words in typical_words.items()
    ]
    pairs = pd.DataFrame(edges, columns=["month", "horizon", "word", "other", "jaccard"])
    return Report(
        "\n".join(lines), {"typical_words": typical_words}, {"keywords": table, "jaccard": pairs}, figures
    )
