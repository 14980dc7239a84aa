"""The summary of draws and the status line, for every model family."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

_INTERVAL_QUANTILES = (0.025, 0.975)


def summarize_draws(
    draws: np.ndarray,
    labels: Sequence[str],
    *,
    converged: bool,
    ddof: int,
    extra_columns: Mapping[str, np.ndarray] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compute the means, standard deviations, 95% intervals and covariance of draws.

    Args:
        draws: Shape (draws, parameters).
        labels: Name of each parameter.
        converged: Whether the run converged. If not, every row's note says so.
        ddof: Subtracted from the number of draws in the variance's divisor.
        extra_columns: Further statistics of shape (parameters,), to insert before the note.

    Returns:
        The table of estimates, and the covariance matrix.
    """
    index = pd.Index(labels, name="parameter")
    lower, upper = np.quantile(draws, _INTERVAL_QUANTILES, axis=0)
    columns = {
        "estimate": draws.mean(axis=0),
        "sd": draws.std(axis=0, ddof=ddof),
        "lower": lower,
        "upper": upper,
        **(extra_columns or {}),
        "note": "" if converged else "not converged",
    }
    covariance = np.atleast_2d(np.cov(draws.T, ddof=ddof))
    return pd.DataFrame(columns, index), pd.DataFrame(covariance, index, index)


def format_status(failures: Sequence[str], success_status: str) -> str:
    """Return the status line that lists the failed convergence criteria, or `success_status` if none."""
    return f"NOT CONVERGED: {'; '.join(failures)}" if failures else success_status
