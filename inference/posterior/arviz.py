"""ArviZ's statistics of arrays, imported at first use: with SciPy's, that takes longer than a small MLE."""

from typing import Any


def load_array_stats() -> Any:
    """Return `arviz_stats.base.array_stats`."""
    from arviz_stats.base import array_stats

    return array_stats
