"""Agreement between sentence scores and hawkish or dovish labels.

The measure is the AUC, with the standard error of DeLong, DeLong and Clarke-Pearson (1988).
"""

import numpy as np
import pandas as pd
from scipy import stats

from latentzoo._base.errors import DataError
from latentzoo.text.sentences import Sentences

from .features import DocumentFeatures


def compute_auc(positives: np.ndarray, negatives: np.ndarray) -> tuple[float, float]:
    """Return the probability that a positive exceeds a negative (ties count half), and its standard error."""
    positive_ranks, negative_ranks = np.split(stats.rankdata(np.r_[positives, negatives]), [len(positives)])
    positive_placements = (positive_ranks - stats.rankdata(positives)) / len(negatives)
    negative_placements = (negative_ranks - stats.rankdata(negatives)) / len(positives)
    variance = positive_placements.var(ddof=1) / len(positives)
    variance += negative_placements.var(ddof=1) / len(negatives)
    return float(positive_placements.mean()), float(np.sqrt(variance))


def require_both_stances(labelled: pd.DataFrame) -> None:
    """Raise DataError unless the table has texts, of which at least two are hawkish and two dovish."""
    if (
        not {"text", "stance"} <= set(labelled)
        or min(labelled["stance"].eq(stance).sum() for stance in (1, -1)) < 2
    ):
        raise DataError("the labelled sentences need two that are hawkish and two that are dovish")


def stance_agreement(features: DocumentFeatures, labelled: pd.DataFrame) -> pd.DataFrame:
    """Measure how well the direction score, and two simpler ones, rank hawkish above dovish sentences.

    Args:
        features: A fitted extractor. No score uses the labels; a sentence with no vocabulary word scores 0.
        labelled: The result of `read_stances`: the columns `text` and `stance`.

    Returns:
        The rows `direction`, `seed words` and `tone`, with the `auc` and the `lower` and `upper` ends of
        its 95% interval.

    Raises:
        DataError: There are fewer than two hawkish or two dovish sentences.
    """
    require_both_stances(labelled)
    sentences = Sentences.from_sentences(labelled)
    stance = labelled["stance"].to_numpy()
    annotations = features.annotate(sentences)
    direction = features.direction_
    scores = {
        "direction": (annotations["up"] - annotations["down"]).fillna(0.0).to_numpy(),
        "seed words": sentences.occurrences(direction.up) - sentences.occurrences(direction.down),
        "tone": annotations["tone"].to_numpy(),
    }
    rows = {name: compute_auc(score[stance > 0], score[stance < 0]) for name, score in scores.items()}
    table = pd.DataFrame(rows, ["auc", "error"]).T.rename_axis("score")
    margin = stats.norm.ppf(0.975) * table.pop("error")
    return table.assign(lower=(table["auc"] - margin).clip(0, 1), upper=(table["auc"] + margin).clip(0, 1))
