"""Encodes period labels as integers in time order."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from latentzoo._base.errors import DataError


def encode_periods(periods: ArrayLike | None, row_count: int) -> tuple[np.ndarray, pd.Index]:
    """Encode each row's period as its index among the distinct periods.

    Args:
        periods: Labels of shape (row_count,), or None for a single period.
        row_count: The expected number of labels.

    Returns:
        The indices, of shape (row_count,), and the distinct periods, earliest first.

    Raises:
        DataError: A label is missing, or is text that does not sort in time order.
    """
    labels = pd.Index(np.zeros(row_count, int) if periods is None else periods)
    if len(labels) != row_count or labels.hasnans:
        raise DataError(
            f"each of the {row_count:,} rows needs a period, but {labels.notna().sum():,} are given"
        )
    codes, distinct = pd.factorize(labels, sort=True)
    # Text such as "Feb 2016" would be sorted before "Jan 2016".
    if distinct.inferred_type == "string" and not distinct.str.fullmatch(r"\d{4}(Q\d|(-?\d\d)*)").all():
        raise DataError(
            "periods must be numbers, dates, or text like '2016-01', so that their order is known; "
            f"got {distinct[:3].tolist()}"
        )
    return codes, distinct
