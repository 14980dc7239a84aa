"""Scores topic models on the latest documents, after a fit to the earlier ones."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError
from latentzoo.inference.fitting.api import fit_model
from latentzoo.inference.fitting.family import FitSettings
from latentzoo.inference.lda.corpus import Corpus, build_corpus
from latentzoo.inference.lda.label_switching import (
    MIN_RECURRENCE_SIMILARITY,
    compute_cosine_similarities,
    match_topics,
)
from latentzoo.inference.model.model import Model
from latentzoo.inference.timeseries.scoring import compare_scores

from .backtesting import DEFAULT_HOLDOUT
from .method_scores import MethodScores

if TYPE_CHECKING:
    from latentzoo.inference.fitting.topic_fit import TopicFit  # imports Numba, which is slow

_MIN_HELDOUT_DOCUMENTS = 2  # for a standard error


def split_documents(
    model: Model | None, documents: Any, holdout: float = DEFAULT_HOLDOUT
) -> tuple[Corpus, Corpus]:
    """Split documents in time order.

    Args:
        model: Counts the words, unless `documents` are counts already.
        documents: As `fit` takes them.
        holdout: Fraction of the documents to hold out.

    Returns:
        The training documents and the held-out ones.

    Raises:
        DataError: If either subset would be too small.
    """
    corpus = build_corpus(model, documents).select_for_fitting()
    training_count = round(len(corpus) * (1 - holdout))
    if not 0 < training_count <= len(corpus) - _MIN_HELDOUT_DOCUMENTS:
        raise DataError(
            f"holdout={holdout} of {len(corpus):,} documents leaves too few to fit or to score; "
            f"expected at least 1 for training and {_MIN_HELDOUT_DOCUMENTS} held out"
        )
    return corpus[:training_count], corpus[training_count:]


def score_topic_models(
    fits: Mapping[str, TopicFit], holdout: float, seed: int
) -> tuple[pd.DataFrame, list[str]]:
    """Refit each model to the earlier documents by its own method, and score the later ones.

    Args:
        fits: Fits to the same documents, by name.
        holdout: Fraction of the documents to hold out.
        seed: Seed of the refits.

    Returns:
        The log-likelihoods, of shape (held-out documents, fits), and the names whose refit did not converge.

    Raises:
        DataError: If the fits' documents differ, or are too few.
    """
    if len({fit.fingerprint for fit in fits.values()}) > 1:
        raise DataError("topic models can be compared only on the same documents, with the same vocabulary")
    training, heldout = split_documents(None, next(iter(fits.values())).corpus, holdout)
    refits: dict[str, Any] = {}
    for name, fit in fits.items():
        settings = FitSettings(method=fit.method, seed=seed, options=fit.options)
        refits[name] = fit_model(fit.declared(), training, settings)
    scores = pd.DataFrame({name: fit.heldout(heldout)["loglik"].to_numpy() for name, fit in refits.items()})
    return scores, [name for name, fit in refits.items() if not fit.converged]


def score_topic_methods(fits: Mapping[str, TopicFit], heldout: Corpus) -> MethodScores:
    """Compare fits of one topic model by their held-out likelihood.

    Args:
        fits: Fits to the same training documents, by method name.
        heldout: The documents to score.

    Returns:
        A row for each fit, relative to the fit with the highest likelihood, and that fit's name.
    """
    scores = {name: fit.heldout(heldout).reset_index(drop=True) for name, fit in fits.items()}
    if not scores:
        return MethodScores(pd.DataFrame(), None)
    reference = max(scores, key=lambda name: scores[name]["loglik"].sum())
    reference_topics = fits[reference].params["topics"]
    rows = {}
    for name, fit in fits.items():
        token_count = max(scores[name]["tokens"].sum(), 1)
        gap = compare_scores(scores[name]["loglik"], scores[reference]["loglik"])
        topics = fit.params["topics"]
        permutation = match_topics(topics, reference_topics, classes=np.zeros(len(topics)))
        similarities = compute_cosine_similarities(topics[permutation], reference_topics)
        rows[name] = {
            "heldout_per_token": scores[name]["loglik"].sum() / token_count,
            "gap": gap.total / token_count,
            "gap_se": gap.error / token_count,
            "coherence": fit.coherence().mean(),
            "same_topics": int((similarities >= MIN_RECURRENCE_SIMILARITY).sum()),
        }
    return MethodScores(pd.DataFrame.from_dict(rows, "index"), reference)
