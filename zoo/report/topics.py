"""The report of a topic model's fit."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .output import Report
from .style import BLACK, BLUE, COLORS, FONTS, GRAY, create_panel_grid, create_panels, label_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentzoo.inference.fitting.topic_fit import TopicFit

_MAX_PLOTTED_TOPICS = 24  # panels that fit on one page
_PLOTTED_WORD_COUNT = 8  # bars that fit in one panel
_TITLE_WORD_COUNT = 3  # words that fit in a panel's title
_TIME_BIN_COUNT = 120  # points per line; single documents' shares are too noisy to plot
_STABILITY_ROW_HEIGHT = 0.25  # inches, which fit one label
_STABILITY_MARGIN = 0.8  # inches for the panel's title and x-axis


def _describe_largest_topics(fit: TopicFit) -> pd.DataFrame:
    return fit.describe(_TITLE_WORD_COUNT).nlargest(_MAX_PLOTTED_TOPICS, "share")


def _get_topic_color(topic: pd.Series) -> str:
    return GRAY if topic["recurs"] < 1 else BLUE


def _format_topic_name(topic: pd.Series) -> str:
    if pd.isna(topic["stable"]):
        return str(topic.name)
    return f"{topic.name} ({'stable' if topic['stable'] else 'unstable'})"


def plot_top_words(fit: TopicFit) -> Figure:
    """Plot the most probable words of the largest topics."""
    table = _describe_largest_topics(fit)
    topics = fit.topics
    figure, axes = create_panel_grid(
        "Most probable words, and each topic's share of the tokens", len(table), height=2.1
    )
    for panel, (name, topic) in zip(axes, table.iterrows(), strict=True):
        percentages = 100 * topics.loc[name].nlargest(_PLOTTED_WORD_COUNT)[::-1]
        positions = range(len(percentages))
        panel.barh(positions, percentages, color=_get_topic_color(topic))
        panel.set_yticks(positions, percentages.index, fontsize=8, parse_math=False, fontfamily=FONTS)
        panel.set_xlabel("% of the topic", fontsize=8)
        label_panel(panel, f"{_format_topic_name(topic)}: {topic['share']:.0%}", is_dated=False)
    return figure


def _plot_shares(fit: TopicFit, shares: pd.DataFrame) -> Figure:
    table = _describe_largest_topics(fit)
    dates = shares.index.tz_localize(None).to_series()
    time_bins = pd.cut(dates, _TIME_BIN_COUNT, labels=False).to_numpy()
    mean_percentages = 100 * shares.groupby(time_bins).mean()
    mean_dates = dates.groupby(time_bins).mean()
    figure, axes = create_panel_grid("Documents' mean share of each topic, %", len(table), height=1.8)
    for panel, (name, topic) in zip(axes, table.iterrows(), strict=True):
        panel.plot(mean_dates, mean_percentages[name], color=_get_topic_color(topic), linewidth=1)
        panel.set_ylim(bottom=0)
        label_panel(panel, f"{_format_topic_name(topic)}\n{topic['words']}")
    return figure


def _plot_stability(fit: TopicFit) -> Figure:
    table = _describe_largest_topics(fit)
    run_percentages = pd.DataFrame(100 * fit.estimation.draws["share"].mean(axis=1), columns=fit.topic_names)
    height = _STABILITY_MARGIN + _STABILITY_ROW_HEIGHT * len(table)
    figure, (panel,) = create_panels("Each topic's share of the tokens across runs", 1, height=height)
    labels = []
    for position, (name, topic) in enumerate(table.iterrows()):
        color = _get_topic_color(topic)
        panel.plot([100 * topic["lower"], 100 * topic["upper"]], [position, position], color=color)
        panel.plot(100 * topic["share"], position, "o", color=color)
        panel.plot(run_percentages[name], np.full(len(run_percentages), position), "|", color=BLACK)
        labels.append(f"{topic['words']}: {_format_topic_name(topic)}")
    panel.set_yticks(range(len(table)), labels, fontsize=8, parse_math=False, fontfamily=FONTS)
    panel.set(xlabel="% of tokens", xlim=(0, None), ylim=(len(table) - 0.5, -0.5))
    title = (
        f"Dots are the estimates, and ticks the {len(run_percentages)} {fit.estimation.statistics.run_unit}"
    )
    if table["lower"].notna().any():
        title += "; lines are 95% intervals"
    label_panel(panel, title, is_dated=False)
    return figure


def _plot_warmup(fit: TopicFit, log_densities: np.ndarray) -> Figure:
    from latentzoo.inference.lda.chains import (
        SWEEPS_PER_ROUND,  # imports Numba, which other reports do not need
    )

    figure, (panel,) = create_panels("Log-density during warmup", 1, height=3.2)
    sweep_counts = SWEEPS_PER_ROUND * np.arange(1, len(log_densities) + 1)
    panel.set_prop_cycle(color=COLORS)
    panel.plot(sweep_counts, log_densities / fit.corpus.token_count, linewidth=1)
    panel.set_xlabel("sweeps")
    unit = "particle" if fit.method == "smc" else "chain"
    label_panel(panel, f"A line for each {unit}", "per token", is_dated=False)
    return figure


def plot_heldout_likelihood(methods: pd.DataFrame) -> Figure:
    """Plot held-out log-likelihood against run time, from the table of `compare_methods`."""
    figure, (panel,) = create_panels("Held-out log-likelihood against run time", 1, height=3.2)
    for (name, row), color in zip(methods.iterrows(), COLORS, strict=False):
        error = 2 * row["gap_se"]
        panel.errorbar(row["run_s"], row["heldout_per_token"], error, fmt="o", color=color, label=name)
    panel.set(xlabel="seconds", xlim=(0, None))
    label_panel(panel, "Bars are two standard errors of the gap from the best", "per token", is_dated=False)
    return figure


def build_topic_report(fit: TopicFit) -> Report:
    """Return the text, tables, figures and saved fit that `latentzoo fit lda` writes."""
    diagnosis = fit.diagnose()
    shares = fit.shares()
    tables = {"topics": fit.describe(10), "estimates": fit.summary(), "diagnosis": diagnosis.table}
    figures: dict[str, Any] = {"words": partial(plot_top_words, fit)}
    if fit.estimation.has_independent_runs:
        figures["stability"] = partial(_plot_stability, fit)
    if isinstance(shares.index, pd.DatetimeIndex) and shares.index.nunique() > 1:
        figures["shares"] = partial(_plot_shares, fit, shares)
    else:
        shares = shares.rename_axis("document")
    if fit.estimation.warmup_log_densities is not None:
        # The key is a documented file name.
        figures["climb"] = partial(_plot_warmup, fit, fit.estimation.warmup_log_densities)
    record = fit.record() | {"diagnosis": diagnosis.table.to_dict("index")}
    text = f"{fit!r}\n\n{diagnosis!r}"
    return Report(text, record, tables | {"shares": shares}, figures, {"fit.nc": fit.save})
