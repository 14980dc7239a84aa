"""Scores of predicted changes in rates, with circular block bootstrap intervals."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from latentzoo._base.errors import DataError
from latentzoo.inference.timeseries.scoring import compare_scores

from .forest import MODELS

NO_CHANGE = "no change"
OBSERVED = "observed"
MIN_TEST_SIZE = 10  # predictions; fewer give the bootstrap too few blocks
_RESAMPLE_COUNT = 2000  # 50 resamples lie beyond each end of a 95% interval


def scores(observed: ArrayLike, predicted: ArrayLike) -> dict[str, np.ndarray]:
    """Compute the mean absolute error, the root mean squared error and Spearman's ρ.

    Args:
        observed: Shape (..., predictions).
        predicted: The same shape.

    Returns:
        `"mae"`, `"rmse"` and `"rho"`, each of shape (...). ρ is NaN where either argument is constant.
    """
    errors = np.subtract(observed, predicted)
    mean_rank = (errors.shape[-1] + 1) / 2
    observed_ranks = stats.rankdata(observed, axis=-1) - mean_rank
    predicted_ranks = stats.rankdata(predicted, axis=-1) - mean_rank
    scale = np.sqrt((observed_ranks**2).sum(axis=-1) * (predicted_ranks**2).sum(axis=-1))
    return {
        "mae": np.abs(errors).mean(axis=-1),
        "rmse": np.sqrt((errors**2).mean(axis=-1)),
        "rho": (observed_ranks * predicted_ranks).sum(axis=-1) / np.where(scale > 0, scale, np.nan),
    }


def _draw_resample_indices(row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the original indices, then resamples in blocks, which preserve volatility clusters."""
    from arch.bootstrap import CircularBlockBootstrap  # slow to import

    indices = np.arange(row_count)
    bootstrap = CircularBlockBootstrap(int(np.ceil(row_count ** (1 / 3))), indices, seed=rng)
    return np.vstack([indices, *(resample for (resample,), _ in bootstrap.bootstrap(_RESAMPLE_COUNT))])


def build_score_table(predictions: pd.DataFrame, by_block: bool = False, seed: int = 0) -> pd.DataFrame:
    """Score each model in one window, and test its squared error against that of no change.

    Args:
        predictions: The rows of one window, from `evaluate`.
        by_block: Average the blocks' scores, as the paper does with its folds.
        seed: Seed of the bootstrap.

    Returns:
        A row for each model: every score with the `_lower` and `_upper` ends of its 95% interval, and `p`.

    Raises:
        DataError: Fewer than `MIN_TEST_SIZE` documents have a prediction.
    """
    predictions = predictions.dropna()
    if len(predictions) < MIN_TEST_SIZE:
        raise DataError(
            f"only {len(predictions)} of the documents to predict have a word that earlier ones have, "
            f"expected at least {MIN_TEST_SIZE}"
        )
    rng = np.random.default_rng(seed)
    blocks = [block for _, block in predictions.groupby("block")] if by_block else [predictions]
    resamples = [_draw_resample_indices(len(block), rng) for block in blocks]
    squared_errors = predictions[[NO_CHANGE, *MODELS]].sub(predictions[OBSERVED], axis=0) ** 2
    table: dict[str, dict[str, float]] = {model: {} for model in squared_errors}
    for model, row in table.items():
        block_scores = [
            scores(block[OBSERVED].to_numpy()[indices], block[model].to_numpy()[indices])
            for block, indices in zip(blocks, resamples, strict=True)
        ]
        for name in block_scores[0]:
            values = pd.Series(np.mean([block_score[name] for block_score in block_scores], axis=0))
            lower, upper = values[1:].quantile([0.025, 0.975])
            row |= {name: values[0], f"{name}_lower": lower, f"{name}_upper": upper}
        if model == NO_CHANGE:
            row["p"] = np.nan
        else:
            row["p"] = compare_scores(squared_errors[model], squared_errors[NO_CHANGE]).p_value
    return pd.DataFrame(table).T.rename_axis("model")
