"""Whether a central bank's documents predict the change in rates after their release."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo._base import progress
from latentzoo._base.errors import DataError
from latentzoo.central_bank.direction import DirectionalTopics
from latentzoo.central_bank.evaluation import MIN_HISTORY, evaluate, find_documents_known_before
from latentzoo.central_bank.events import NEXT_DAY, Rates, rate_changes
from latentzoo.central_bank.features import DocumentFeatures
from latentzoo.central_bank.forest import RateForest
from latentzoo.central_bank.stances import require_both_stances, stance_agreement
from latentzoo.report.central_bank import (
    build_evaluation_report,
    build_forest_report,
    build_prediction_report,
    build_sample_report,
    build_stance_report,
)
from latentzoo.report.output import Report
from latentzoo.text.aspects import AspectClassifier
from latentzoo.text.keywords import KeywordGraph
from latentzoo.text.sentences import Sentences, split_sentences
from latentzoo.text.tone import Lexicon, ToneCounter


class Releases(NamedTuple):
    """Documents merged by the close at which they are public, since those share one change in rates."""

    sentences: Sentences
    changes: pd.DataFrame


def central_bank(
    documents: pd.DataFrame,
    rates: Rates | Sequence[Rates],
    *,
    maturity: float = 1.0,
    change: str = "bp",
    close: str | None = None,
    lexicon: Lexicon | None = None,
    background: Sequence[str] = (),
    direction: DirectionalTopics | None = None,
    history: int = 40,
    refit: int | None = None,
    folds: int | None = None,
    labelled: pd.DataFrame | None = None,
    new: str | None = None,
    new_date: object = None,
    seed: int = 0,
) -> Report:
    """Test the four models of Moniz and de Jong (2014) against no change, and describe the full fit.

    Args:
        documents: The result of `read_documents`.
        rates: Daily rates in percent, as for `rate_changes`.
        maturity: The preferred maturity, in years.
        change: `"bp"` or `"percent"`.
        close: The market's closing time, as for `rate_changes`.
        lexicon: The words for `ToneCounter`.
        background: Texts whose communities of keywords replace the paper's aspects.
        direction: The directional topic model; by default, `DirectionalTopics()`.
        history: Number of documents before the first prediction.
        refit: Documents between fits, as for `evaluate`.
        folds: Use this many shuffled folds instead of walk-forward evaluation.
        labelled: Hawkish and dovish sentences from `read_stances`, to evaluate the direction score.
        new: A document whose effect to predict and explain.
        new_date: The release date of `new`. Only earlier documents are then used for its prediction.
        seed: Seed of the topic model, the forests and the bootstrap.

    Returns:
        The scores, predictions, features and plots.

    Raises:
        DataError: Too few documents have both words and rates, or an option is invalid.
    """
    if labelled is not None:
        require_both_stances(labelled)
    if new is not None and not split_sentences(new):
        raise DataError("the document to predict has no words")
    with progress.track_progress("Splitting sentences"):
        changes = rate_changes(documents, rates, maturity=maturity, change=change, close=close)
        releases, excluded_counts = _merge_releases(documents, changes)
    training_rows = _find_training_releases(releases, new, new_date) if new else np.arange(0)
    keywords = KeywordGraph().fit(background) if len(background) else None
    features = DocumentFeatures(
        AspectClassifier(keywords.aspects_ if keywords else None),
        ToneCounter(lexicon),
        clone(direction or DirectionalTopics()).set_params(random_state=seed),
    )
    predictions = evaluate(*releases, features, history=history, refit=refit, folds=folds, seed=seed)
    unfitted = RateForest(features, random_state=seed)
    with progress.track_progress("Fitting all documents"):
        forest = clone(unfitted).fit(releases.sentences, releases.changes[NEXT_DAY])

    @cache
    def get_keyword_graph() -> KeywordGraph:
        return KeywordGraph().fit(releases.sentences) if keywords is None else keywords

    report = (
        build_sample_report(releases.changes, len(releases.sentences.text), excluded_counts)
        + build_evaluation_report(predictions, change, folds, seed)
        + build_forest_report(forest, releases.changes, change, get_keyword_graph, keywords is not None)
    )
    if labelled is not None:
        report += build_stance_report(stance_agreement(forest.features_, labelled), labelled)
    if new is not None:
        if len(training_rows) < len(releases.changes):
            forest = unfitted.fit(
                releases.sentences.take(training_rows), releases.changes[NEXT_DAY].iloc[training_rows]
            )
        report += build_prediction_report(forest, new, change)
    return report


def _merge_releases(documents: pd.DataFrame, changes: pd.DataFrame) -> tuple[Releases, dict[str, int]]:
    """Merge the documents that have both words and rates, and count those that lack each."""
    is_covered = changes["close"].notna().to_numpy()
    if not is_covered.any():
        raise DataError("no document was released within the dates of the rates, which must be daily")
    sentences = Sentences.split_documents(documents[is_covered])
    changes = changes[is_covered]
    nonempty_documents = np.unique(sentences.document[sentences.counts.sum(axis=1) > 0])
    if not len(nonempty_documents):
        raise DataError("the vocabulary is empty: the documents have no words")
    sentences = sentences.take(nonempty_documents)
    changes = changes.iloc[nonempty_documents]
    _, first_rows, release_indices = np.unique(changes["close"], return_index=True, return_inverse=True)
    merged = replace(sentences, document=release_indices[sentences.document], documents=len(first_rows))
    excluded_counts = {
        "rates": int((~is_covered).sum()),
        "words": int(is_covered.sum()) - len(nonempty_documents),
    }
    return Releases(merged, changes.iloc[first_rows].reset_index(drop=True)), excluded_counts


def _find_training_releases(releases: Releases, new: str, date: object) -> np.ndarray:
    """Return the indices of the releases that precede the document `new`, which may be one of them."""
    sentences, changes = releases
    new_sentences = set(split_sentences(new))
    is_same_document = pd.Series(sentences.text).isin(new_sentences).groupby(sentences.document).all()
    dates = list(changes["close"][is_same_document])
    if date is not None:
        dates.append(pd.Timestamp(date).tz_localize(None))
    if not dates:
        return np.arange(len(changes))
    training_rows = find_documents_known_before(changes, min(dates).normalize())
    if len(training_rows) < MIN_HISTORY:
        raise DataError(
            f"the document to predict was released on {min(dates):%Y-%m-%d}, "
            f"after only {len(training_rows)} others; it needs {MIN_HISTORY}"
        )
    return training_rows
