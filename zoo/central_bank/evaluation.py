"""Out-of-sample predictions of the changes in rates, by walk-forward or k-fold evaluation."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold

from latentzoo._base.errors import DataError, require_count
from latentzoo._base.parallel import parallel_map
from latentzoo.text.sentences import Sentences, Texts

from .events import WINDOWS
from .features import DocumentFeatures
from .forest import MODELS, fit_forest, predict_changes
from .scoring import MIN_TEST_SIZE, NO_CHANGE, OBSERVED

type Split = tuple[np.ndarray, np.ndarray]

MIN_HISTORY = 12  # training documents; a forest needs 10, and the latest changes may not be known yet
_REFIT_GROWTH_FACTOR = 1.15  # of the training set; all refits together then cost about seven full fits


def find_documents_known_before(changes: pd.DataFrame, day: object) -> np.ndarray:
    """Return the indices of the rows of `changes` whose `next_close` is before `day`."""
    return np.flatnonzero(changes["next_close"] < pd.Timestamp(day))


def iterate_walk_forward_splits(changes: pd.DataFrame, history: int, refit: int | None) -> Iterator[Split]:
    """Yield the training and test indices of each block. No boundary depends on later documents."""
    closes = changes["close"]
    start = history
    while start < len(closes):
        stop = start + refit if refit else int(np.ceil(start * _REFIT_GROWTH_FACTOR))
        train = find_documents_known_before(changes, closes.iloc[start])
        yield train, np.arange(start, min(stop, len(closes)))
        start = stop


def evaluate(
    documents: Texts,
    changes: pd.DataFrame,
    features: DocumentFeatures | None = None,
    *,
    history: int = 40,
    refit: int | None = None,
    folds: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Predict out of sample with the four models, in both windows. Each block refits every component.

    Args:
        documents: Texts, a table with the column `text`, or `Sentences`.
        changes: The result of `rate_changes`, oldest first, without the documents that it does not cover.
        features: The feature extractor; by default, `DocumentFeatures()`.
        history: Number of documents before the first prediction.
        refit: Documents between fits; by default, a refit follows each 15% growth of the training set.
        folds: Shuffle the documents into this many folds, as the paper does with 5. Later documents
            then help to predict earlier ones.
        seed: Seed of the forests and of the folds.

    Returns:
        A row for each window and predicted document, indexed by its close, with the columns `window`,
        `block`, `observed`, `no change`, and each model's prediction.

    Raises:
        DataError: `changes` does not match `documents`, an option is out of range, or there are too few
            documents.
    """
    sentences = Sentences.split_documents(documents)
    closes = changes["close"]
    if len(changes) != sentences.documents or not closes.is_monotonic_increasing:
        raise DataError("each document needs a row of changes, oldest first and with none missing")
    splits = _build_splits(changes, history, refit, folds, seed)

    def predict_block(block: int) -> pd.DataFrame:
        train, test = splits[block]
        extractor = clone(features or DocumentFeatures())
        train_features = extractor.fit_transform(sentences.take(train))
        test_features = extractor.transform(sentences.take(test))
        tables = []
        for window in WINDOWS:
            targets = changes[window].to_numpy()
            columns = {"window": window, "block": block, OBSERVED: targets[test], NO_CHANGE: 0.0}
            for model in MODELS:
                forest = fit_forest(train_features, targets[train], model, seed)
                columns[model] = predict_changes(forest, test_features)
            tables.append(pd.DataFrame(columns, pd.Index(closes.iloc[test], name="date")))
        return pd.concat(tables)

    blocks = parallel_map(predict_block, range(len(splits)), "Fitting and predicting")
    return pd.concat(blocks).sort_values(["window", "date"], kind="stable")


def _build_splits(
    changes: pd.DataFrame, history: int, refit: int | None, folds: int | None, seed: int
) -> list[Split]:
    require_count("history", history, MIN_HISTORY)
    if refit is not None:
        require_count("refit", refit)
    if folds is not None:
        require_count("folds", folds, 2, 20)
    min_release_count = max(folds * MIN_TEST_SIZE, 2 * MIN_HISTORY) if folds else history + MIN_TEST_SIZE
    if len(changes) < min_release_count:
        raise DataError(
            f"{len(changes)} releases have words and a change in rates, "
            f"but this test needs {min_release_count}"
            + ("" if folds else f": history={history} to learn from, and {MIN_TEST_SIZE} to predict")
        )
    if folds:
        return list(KFold(folds, shuffle=True, random_state=seed).split(changes))
    return list(iterate_walk_forward_splits(changes, history, refit))
