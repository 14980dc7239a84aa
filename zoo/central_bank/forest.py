"""The random forest from a document's features to the change in rates."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.utils.validation import check_is_fitted

from latentzoo._base.errors import DataError, get_choice
from latentzoo.text.aspects import NO_ASPECT
from latentzoo.text.sentences import Sentences, Texts

from .features import OVERALL_TONE, DocumentFeatures, compute_subset_features

# The paper's four models, and a pattern for the names of each one's features.
MODELS: Mapping[str, str] = {
    "naive tone": "^tone$",
    "aspects": "^tone_",
    "directional LDA": "^(up|down)_",
    "joint": ".",
}
# The paper gives no settings; these are customary for regression forests.
_TREE_COUNT = 100
_MIN_LEAF_SIZE = 5  # documents
_FEATURE_SHARE = 1 / 3  # of the features, tried at each split
_EXPLANATION_ROW_COUNT = 50_000  # predictions in one explanation; fixes its cost for any document length


def fit_forest(features: pd.DataFrame, changes: np.ndarray, model: str, seed: int) -> RandomForestRegressor:
    """Fit a forest with the features of `model` to the documents that have both features and a change."""
    is_usable = features[OVERALL_TONE].notna().to_numpy() & ~np.isnan(changes)
    if is_usable.sum() < 2 * _MIN_LEAF_SIZE:
        raise DataError(
            f"a forest needs {2 * _MIN_LEAF_SIZE} documents with words and a change in rates, "
            f"got {is_usable.sum()}"
        )
    forest = RandomForestRegressor(
        _TREE_COUNT, min_samples_leaf=_MIN_LEAF_SIZE, max_features=_FEATURE_SHARE, random_state=seed
    )
    return forest.fit(features.filter(regex=MODELS[model])[is_usable], changes[is_usable])


def predict_changes(forest: RandomForestRegressor, features: pd.DataFrame) -> np.ndarray:
    """Predict the change after each document; NaN for one that has no vocabulary word."""
    return np.where(
        features[OVERALL_TONE].notna(), forest.predict(features[forest.feature_names_in_]), np.nan
    )


class RateForest(RegressorMixin, BaseEstimator):
    """Predicts changes in rates from documents: all four phases of Moniz and de Jong (2014).

    Args:
        features: The feature extractor; by default, `DocumentFeatures()`.
        model: The features to use: `"joint"`, `"naive tone"`, `"aspects"` or `"directional LDA"`.
        random_state: Seed of the forest and of `explain`.

    Attributes:
        features_: The fitted extractor.
        table_: The features of the training documents.
        forest_: The fitted random forest.
    """

    def __init__(
        self, features: DocumentFeatures | None = None, model: str = "joint", random_state: int = 0
    ) -> None:
        self.features = features
        self.model = model
        self.random_state = random_state

    def fit(self, documents: Texts, y: ArrayLike) -> Self:
        """Fit the feature extractor and then the forest.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`.
            y: The changes in rates, of shape (documents,). A document with NaN trains only the extractor.

        Returns:
            The fitted regressor.

        Raises:
            DataError: `y` has the wrong shape or is infinite, or too few documents have words and a change.
        """
        get_choice("model", self.model, MODELS)
        sentences = Sentences.split_documents(documents)
        changes = np.asarray(y, float)
        if changes.shape != (sentences.documents,) or np.isinf(changes).any():
            raise DataError(
                f"y must have one finite or missing change for each of {sentences.documents} documents, "
                f"got shape {changes.shape} with {np.isinf(changes).sum()} infinite values"
            )
        self.features_ = clone(self.features or DocumentFeatures())
        self.table_ = self.features_.fit_transform(sentences)
        self.forest_ = fit_forest(self.table_, changes, self.model, self.random_state)
        return self

    def predict(self, documents: Texts) -> np.ndarray:
        """Predict the change in rates after each document.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`.

        Returns:
            Shape (documents,), with NaN for a document that has no vocabulary word.
        """
        check_is_fitted(self)
        return predict_changes(self.forest_, self.features_.transform(documents))

    def explain(self, document: str) -> pd.DataFrame:
        """Attribute a document's prediction to its sentences.

        A sentence's effect is its Banzhaf value: what it adds to the prediction, on average over random
        subsets of the other sentences. Removing it from the whole document only would mostly show which
        of the trees' thresholds happen to be near.

        Args:
            document: One text.

        Returns:
            The rows of `DocumentFeatures.annotate` with each sentence's `effect`, indexed by position in
            the document, in decreasing order of absolute effect.

        Raises:
            DataError: The document has no vocabulary word.
        """
        check_is_fitted(self)
        sentences = self.features_.annotate([document])
        if (sentences["aspect"] == NO_ASPECT).all():
            raise DataError("the document has no word that the fitted documents have")
        subset_count = -(-_EXPLANATION_ROW_COUNT // len(sentences))
        subsets = np.random.default_rng(self.random_state).random((subset_count, len(sentences))) < 0.5
        predicted = predict_changes(self.forest_, compute_subset_features(self.features_, sentences, subsets))
        predicted = np.nan_to_num(predicted).reshape(subset_count, -1)  # no words means no change
        contributions = np.where(subsets, -1, 1) * (predicted[:, 1:] - predicted[:, :1])
        sentences.insert(0, "effect", contributions.mean(axis=0))
        ranked = sentences.sort_values("effect", key=abs, ascending=False, kind="stable")
        return ranked.rename_axis("position")
