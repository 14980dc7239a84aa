"""Changes in rates around each document's release."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, get_choice
from latentzoo._base.tables import format_row_label, normalize_table
from latentzoo.inference.timeseries.closes import RowCloses

type Rates = pd.DataFrame | pd.Series

NEXT_DAY = "next day"
RELEASE_DAY = "release day"
WINDOWS = (NEXT_DAY, RELEASE_DAY)
UNITS = {"bp": "basis points", "percent": "percent of the rate"}
_MAX_CLOSE_GAP = np.timedelta64(6, "D")  # allows a long holiday, and excludes weekly data


def rate_changes(
    documents: pd.DataFrame,
    rates: Rates | Sequence[Rates],
    *,
    maturity: float = 1.0,
    change: str = "bp",
    close: str | None = None,
) -> pd.DataFrame:
    """Find the first close at which each document is public, and the changes in rates into and out of it.

    A document dated without a time is assumed to precede that day's close. Among several tables and
    maturities, each document uses the maturity nearest to `maturity` that is quoted on all three closes,
    so a change never spans two series.

    Args:
        documents: A table with the time of release in the column `date`.
        rates: Daily, in percent: yields by maturity, one series, or a sequence of those.
        maturity: The preferred maturity, in years.
        change: `"bp"` for basis points, or the paper's `"percent"` of the earlier rate.
        close: The market's closing time, such as `"16:15 Europe/London"`; by default, that of `rates`.

    Returns:
        A row for each document, with the columns `close`, `next_close`, `maturity`, `release day` and
        `next day`, which are missing where the rates do not cover it.

    Raises:
        DataError: An option is invalid, a date is missing, or a percentage change has a base of 0 or less.
    """
    get_choice("change", change, UNITS)
    if not 0 < maturity < np.inf:
        raise DataError(f"maturity must be a positive number of years, not {maturity!r}")
    if "date" not in documents.columns or documents["date"].isna().any() or documents.attrs.get("aligned"):
        raise DataError("every document needs its date of release, in a column named 'date'")
    tables = [rates] if isinstance(rates, pd.DataFrame | pd.Series) else rates
    release_times = pd.DatetimeIndex(documents["date"])
    quote_tables = []
    for table in tables:
        quote_tables += _list_quotes(release_times, normalize_table(table), close)
    quotes = pd.concat(quote_tables)
    nearest = quotes.sort_values("maturity", key=lambda years: abs(years - maturity), kind="stable")
    quotes = nearest[~nearest.index.duplicated()].reindex(range(len(documents))).set_axis(documents.index)
    levels = quotes[["before", "at", "after"]].to_numpy()
    changes = 100 * np.diff(levels)
    if change == "percent":
        base_levels = levels[:, :2]
        is_invalid = (base_levels <= 0).any(axis=1)
        if is_invalid.any():
            date = format_row_label(quotes["close"].iloc[is_invalid.argmax()])
            raise DataError(
                f"change='percent': the rate is not positive around {date}, so it has no percentage change; "
                "use basis points"
            )
        changes = changes / base_levels
    changes = changes.round(10)  # equal changes must tie when they are ranked
    columns = {RELEASE_DAY: changes[:, 0], NEXT_DAY: changes[:, 1]}
    return quotes[["close", "next_close", "maturity"]].assign(**columns)


def _list_quotes(
    release_times: pd.DatetimeIndex, table: pd.DataFrame, close: str | None
) -> list[pd.DataFrame]:
    """List, for each maturity, its rates on the three closes around each document that it covers."""
    has_maturities = all(isinstance(name, Real) for name in table.columns)
    if not has_maturities and len(table.columns) > 1:
        raise DataError("rates must be one series, or have maturities in years as their columns")
    table = table.dropna(how="all")
    local_times = release_times.tz_localize(None)
    # A date alone stands for the end of its day, so the day before it stands for its start.
    has_time = local_times != local_times.normalize()
    starts = release_times.where(has_time, release_times - pd.DateOffset(days=1))
    rows = RowCloses(table, close).find_rows_after(starts)
    covered_documents = np.flatnonzero((rows > 0) & (rows < len(table) - 1))
    close_rows = rows[covered_documents, None] + [-1, 0, 1]
    days = table.index.tz_localize(None).normalize().to_numpy()[close_rows]
    is_daily = (np.diff(days) <= _MAX_CLOSE_GAP).all(axis=1)
    return [
        pd.DataFrame(values.to_numpy(float)[close_rows], covered_documents, ["before", "at", "after"])
        .assign(close=days[:, 1], next_close=days[:, 2])[is_daily]
        .dropna()
        .assign(maturity=float(name) if has_maturities and name else np.nan)
        for name, values in table.items()
    ]
