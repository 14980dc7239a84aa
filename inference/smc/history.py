"""The posterior and the predictive score at each row, for samplers that read the rows in time order."""

import numpy as np
import pandas as pd

from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import SequentialHistory
from latentzoo.inference.filters.base import WeightedSamples
from latentzoo.inference.prediction import summaries

_INTERVAL_PROBABILITY = 0.95
_STATISTIC_COUNT = 4  # the mean, the standard deviation and the interval's two limits


def create_empty_summaries(context: EstimationContext) -> np.ndarray:
    """Return the result of `summarize_rows` for no rows."""
    return np.empty((0, len(context.space.reported_labels), _STATISTIC_COUNT))


def summarize_rows(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Summarize a weighted sample for each row.

    Args:
        values: Reported parameters, of shape (points, parameters) or (rows, points, parameters).
        weights: Normalized weights, of shape (rows, points).

    Returns:
        Statistics of shape (rows, parameters, statistics).
    """
    values_by_row = np.broadcast_to(values, (*weights.shape, values.shape[-1]))
    return summaries.summarize_weighted_samples(
        WeightedSamples(values_by_row, weights), _INTERVAL_PROBABILITY
    )


def build_history(
    context: EstimationContext, row_summaries: np.ndarray, log_evidence: np.ndarray
) -> SequentialHistory:
    """Label the statistics of all rows.

    Args:
        context: The model and data.
        row_summaries: The result of `summarize_rows`.
        log_evidence: The log-evidence of the rows up to each one, of shape (rows,).

    Returns:
        The history, whose scores are the increments of `log_evidence`; NaN where nothing is observed.
    """
    bound_model = context.likelihood.bound_model
    index = bound_model.data.index
    is_observed = ~np.isnan(bound_model.host_inputs.observed[: len(index)]).all(axis=1)
    scores = np.where(is_observed, np.diff(log_evidence, prepend=0.0), np.nan)
    posteriors = summaries.build_summary_table(row_summaries, index, context.space.reported_labels)
    return SequentialHistory(posteriors, pd.DataFrame({"score": scores}, index))
