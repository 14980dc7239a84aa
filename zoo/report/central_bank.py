"""The sections of the central bank study's report."""

import textwrap
from collections.abc import Callable
from functools import partial

import pandas as pd

from latentzoo._base.tables import format_row_label
from latentzoo.central_bank.events import NEXT_DAY, RELEASE_DAY, UNITS, WINDOWS
from latentzoo.central_bank.forest import RateForest
from latentzoo.central_bank.scoring import NO_CHANGE, build_score_table
from latentzoo.text.keywords import KeywordGraph

from . import central_bank_plots
from .output import Report, format_table

_MAX_SENTENCES = 5  # printed for a prediction; the table `sentences` has all of them
_TITLES = {NEXT_DAY: "From the release day's close to the next", RELEASE_DAY: "On the release day itself"}


def build_sample_report(
    changes: pd.DataFrame, sentence_count: int, excluded_counts: dict[str, int]
) -> Report:
    """Describe the sample.

    Args:
        changes: A row of `rate_changes` for each release.
        sentence_count: The number of sentences in all releases.
        excluded_counts: The numbers of documents without `"rates"` and without `"words"`.

    Returns:
        The section, with the table `changes`.
    """
    first, last = (format_row_label(day) for day in changes["close"].iloc[[0, -1]])
    maturities = changes["maturity"].value_counts().sort_index()
    lines = [f"{len(changes):,} releases from {first} to {last}, with {sentence_count:,} sentences."]
    if len(maturities):
        usage = [f"{years:g}-year for {release_count:,}" for years, release_count in maturities.items()]
        lines.append(f"Rates: {', '.join(usage)}.")
    for missing_input, document_count in excluded_counts.items():
        if document_count:
            lines.append(f"Documents excluded for lack of {missing_input}: {document_count:,}.")
    record = {"releases": len(changes), "first": first, "last": last, "sentences": sentence_count}
    record |= {"maturities": maturities.to_dict(), "left_out": excluded_counts}
    return Report("\n".join(lines), record, {"changes": changes})


def build_evaluation_report(predictions: pd.DataFrame, change: str, folds: int | None, seed: int) -> Report:
    """Score the out-of-sample predictions.

    Args:
        predictions: The result of `evaluate`.
        change: The unit of the changes, a key of `UNITS`.
        folds: The number of folds, or None for walk-forward evaluation.
        seed: Seed of the bootstrap.

    Returns:
        The section, with the tables `scores` and `predictions`, and the figure `scores`.
    """
    tables = {
        name: build_score_table(predictions[predictions["window"] == name], bool(folds), seed)
        for name in WINDOWS
    }
    test_rows = predictions[predictions["window"] == NEXT_DAY].dropna()
    block_count = test_rows["block"].nunique()
    first_date = format_row_label(test_rows.index[0])
    design = (
        f"Means of {folds} shuffled folds, in which later documents help to predict earlier ones"
        if folds
        else f"Walk-forward from {first_date}, in {block_count} fits to the past alone"
    )
    sections = [
        f"{design}: {len(test_rows):,} predictions.\nErrors are in {UNITS[change]}, with 95% intervals; "
        "p tests the squared error against no change.",
        *(
            f"{_TITLES[name]}: {_format_summary(table)}\n{_format_score_table(table)}"
            for name, table in tables.items()
        ),
    ]
    record = {"change": change, "folds": folds, "tested": len(test_rows)}
    return Report(
        "\n\n".join(sections),
        record | {"scores": {name: table.to_dict("index") for name, table in tables.items()}},
        {"scores": pd.concat(tables, names=["window"]), "predictions": predictions},
        {"scores": partial(central_bank_plots.plot_scores, tables, UNITS[change])},
    )


def _format_summary(table: pd.DataFrame) -> str:
    significant_models = table.index[(table["rmse"] < table.loc[NO_CHANGE, "rmse"]) & (table["p"] < 0.05)]
    return f"{', '.join(significant_models) or 'no model'} beat no change at the 5% level."


def _format_score_table(table: pd.DataFrame) -> str:
    cells = {
        score: [
            "-" if pd.isna(value) else f"{value:.2f} ({lower:.2f} to {upper:.2f})"
            for value, lower, upper in table.filter(regex=f"^{score}").to_numpy()
        ]
        for score in ("mae", "rmse", "rho")
    }
    return format_table(pd.DataFrame(cells, table.index).assign(p=table["p"]).rename_axis(None), 3)


def build_forest_report(
    forest: RateForest,
    changes: pd.DataFrame,
    change: str,
    get_keyword_graph: Callable[[], KeywordGraph],
    uses_background: bool,
) -> Report:
    """Describe the fit to all releases.

    Args:
        forest: The fitted model.
        changes: A row of `rate_changes` for each release.
        change: The unit of the changes, a key of `UNITS`.
        get_keyword_graph: Called only if the figure `keywords` is drawn.
        uses_background: Whether that graph is of the background texts, and not of the releases.

    Returns:
        The section, with the tables `features` and `topics`, and four figures.
    """
    direction = forest.features_.direction_
    aspects = forest.features_.aspects_
    features = forest.table_.set_axis(pd.Index(changes["close"], name="date"))
    words = direction.top_words()
    word_lists = {**aspects.keywords_, **{f"topic of {name}": word_list for name, word_list in words.items()}}
    text = "Aspects' keywords, and the directional topics of the fit to all releases\n" + "\n".join(
        f"  {name}: {' '.join(word_list)}" for name, word_list in word_lists.items()
    )
    topics = direction.lda_.topics.apply(lambda topic: " ".join(topic.nlargest(10).index), axis=1)
    return Report(
        text,
        {"aspects": aspects.keywords_, "directions": words},
        {"features": features, "topics": pd.DataFrame({"position": range(len(topics)), "words": topics})},
        {
            "keywords": lambda: central_bank_plots.plot_keywords(
                get_keyword_graph(), "the background" if uses_background else "the documents"
            ),
            "tone": partial(central_bank_plots.plot_tone, features, list(aspects.classes_)),
            "direction": partial(central_bank_plots.plot_direction, features, list(aspects.classes_)),
            "tree": partial(central_bank_plots.plot_first_tree, forest.forest_, UNITS[change]),
        },
    )


def build_stance_report(table: pd.DataFrame, labelled: pd.DataFrame) -> Report:
    """Return the section for `table`, the result of `stance_agreement` on the sentences `labelled`."""
    hawkish, dovish = (int(labelled["stance"].eq(stance).sum()) for stance in (1, -1))
    text = (
        f"AUC of {hawkish:,} hawkish over {dovish:,} dovish sentences; "
        f"a random score has 0.5\n{format_table(table.rename_axis(None))}"
    )
    return Report(text, {"stances": table.to_dict("index")}, {"stances": table})


def build_prediction_report(forest: RateForest, document: str, change: str) -> Report:
    """Return the section that predicts and explains `document`. `change` is a key of `UNITS`."""
    sentences = forest.explain(document)
    predicted = float(forest.predict([document])[0])
    top_sentences = sentences.head(_MAX_SENTENCES)
    lines = [
        f"For the new document, the joint model fitted on {len(forest.table_):,} earlier releases predicts "
        f"{predicted:+.2f} {UNITS[change]} on the next day.",
        "The sentences that change that prediction most:",
        *(
            textwrap.fill(
                f"{row.effect:+6.2f}  [{row.aspect}] {row.sentence}", 110, subsequent_indent=8 * " "
            )
            for row in top_sentences.itertuples()
        ),
    ]
    record = {
        "change": predicted,
        "releases": len(forest.table_),
        "sentences": top_sentences.to_dict("records"),
    }
    return Report("\n".join(lines), {"prediction": record}, {"sentences": sentences})
