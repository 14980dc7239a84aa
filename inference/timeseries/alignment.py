"""Puts documents and series on the first row of a table that closes after their publication.

What `at_close` dates carries `attrs["aligned"]`, which names the market whose closes those dates are.
"""

import numpy as np
import pandas as pd

from latentzoo._base.dates import convert_to_dates
from latentzoo._base.errors import DataError, format_choices
from latentzoo._base.market_inference import convert_to_local_days, resolve_market
from latentzoo._base.markets import Alignment, get_market, parse_known_at
from latentzoo._base.periods import (
    MONDAY,
    SATURDAY,
    SUNDAY,
    Period,
    Stamp,
    add_lag,
    compute_period_ends,
    count_labelled_months,
    find_usual_weekday,
    get_period,
    get_recorded_stamp,
    has_times,
)
from latentzoo._base.tables import index_by_dates, normalize_table

from .closes import RowCloses

_COMBINATIONS = ("mean", "sum", "last")
_MAX_PERIOD_NAME_LENGTH = len("2024-01")  # a label that names a day is longer


def at_close(documents: pd.DataFrame, data: pd.DataFrame, *, close: str | None = None) -> pd.DataFrame:
    """The documents, each dated by the first row of `data` that closes after its publication.

    The result records that market, and so do counts made from it. `join` moves them again only to
    reach another market or longer rows.

    Args:
        documents: with a column `date` of publication times.
        data: a market's dated rows.
        close: the market's close, as in `"15:00 Asia/Tokyo"`, if `data` does not show it.

    Returns:
        The documents that reach a row.

    Raises:
        DataError: a date is missing, or the row depends on an unknown zone or close.
    """
    rows = RowCloses(normalize_table(data), close)
    dates = convert_to_dates(documents["date"], "the column 'date'") if "date" in documents else None
    if dates is None or dates.hasnans:
        raise DataError("every document needs a date, in a column named 'date'")
    if documents.attrs.get("aligned"):
        raise DataError("these documents are already dated by market closes; align the original ones")
    positions = rows.find_rows_after(convert_to_local_days(dates, False))
    aligned = documents[positions >= 0].assign(date=rows.data.index[positions[positions >= 0]])
    # A date without a zone reaches the next day's row in every market.
    market = rows.market if dates.tz is not None or rows.is_timed else None
    alignment = {
        "close": market and market.close,
        "is_close_provided": close is not None,
        "period": rows.period.value,
    }
    aligned.attrs = {**documents.attrs, "aligned": alignment}
    return aligned


def join(
    data: pd.DataFrame,
    *series: pd.DataFrame | pd.Series,
    how: str | None = None,
    close: str | None = None,
    lag: str | None = None,
    known_at: str | None = None,
) -> pd.DataFrame:
    """`data` with more columns, each value on the first row that closes after its publication.

    No row is added and nothing is filled forward.

    Args:
        data: a market's dated rows.
        series: indexed by the time of publication, with its zone where there is one.
        how: `"mean"`, `"sum"` or `"last"` of the values that reach the same row. By default
            word counts are summed, and anything else is averaged.
        close: the market's close, as in `"15:00 Asia/Tokyo"`, if `data` does not show it.
        lag: days from a series' date, or the end of its period, to its publication, as in `"5D"`.
        known_at: `"close"` for series that are known at the close of their own date, such as the day's
            range; or the time on that date, as in `"16:15 America/New_York"`.

    Returns:
        A copy of `data`, oldest row first, with its `attrs` and a column for each series.

    Raises:
        DataError: a column exists or reaches no row, or its row depends on an unknown zone, close or lag.
    """
    if how is not None and how not in _COMBINATIONS:
        raise DataError(f"unknown how={how!r}; {format_choices(how, _COMBINATIONS)}")
    parse_known_at(known_at)
    joined = normalize_table(data).copy()
    for added in series:
        rows = RowCloses(joined, close)
        table = _index_by_publication(added)
        shared_positions = None
        for name, column in table.items():
            if name in joined.columns:
                raise DataError(f"the data already have a column {name!r}")
            if not pd.api.types.is_numeric_dtype(column):
                raise DataError(f"the joined column {name!r} must hold numbers, got dtype {column.dtype}")
            # A table's columns may differ in frequency, so one with gaps is dated by its own rows.
            values = column.dropna() if column.hasnans else column
            if column.hasnans or values.empty:
                positions = _find_rows(values, rows, lag, known_at)
            else:
                if shared_positions is None:
                    shared_positions = _find_rows(values, rows, lag, known_at)
                positions = shared_positions
            if not (positions >= 0).any():
                raise DataError(f"no value of {name!r} was published within the data's dates")
            by_row = values[positions >= 0].groupby(positions[positions >= 0])
            combined = by_row.agg(how or table.attrs.get("how", "mean")).reindex(range(len(joined)))
            if name in table.attrs.get("zero_when_absent", ()):
                combined = combined.fillna(0.0)
            joined[name] = combined.to_numpy(float)
    return joined


def _index_by_publication(added: pd.DataFrame | pd.Series) -> pd.DataFrame:
    table = index_by_dates(added)
    if not isinstance(table.index, pd.DatetimeIndex) or table.index.hasnans:
        raise DataError("a joined series needs a DatetimeIndex of the times at which it was published")
    table = table.sort_index(kind="stable")
    if _names_periods(added.index) and (period := get_period(table)) is not Period.DAY:
        table.attrs = {**table.attrs, "period": period.value, "stamp": Stamp.UNKNOWN.value}
    return table


def _names_periods(index: pd.Index) -> bool:
    if isinstance(index, pd.PeriodIndex):
        return not isinstance(index.freq, pd.offsets.Day | pd.offsets.BusinessDay)
    is_text = index.inferred_type == "string"
    return is_text and bool((index.str.len() <= _MAX_PERIOD_NAME_LENGTH).all())


def _find_rows(values: pd.Series, rows: RowCloses, lag: str | None, known_at: str | None) -> np.ndarray:
    if values.empty:
        return np.empty(0, int)
    if alignment := values.attrs.get("aligned"):
        if lag is not None or known_at is not None:
            raise DataError(f"{values.name!r} is dated by market closes, so it takes no lag= or known_at=")
        return _find_aligned_rows(values, alignment, rows)
    values = values.set_axis(convert_to_local_days(values.index, "close" in values.attrs))
    period = get_period(values)
    stamp = get_recorded_stamp(values, period)
    published = values.index
    known_at = known_at or values.attrs.get("known_at")
    if lag is not None:
        published = add_lag(
            published, lag, 0 if stamp is Stamp.PUBLICATION else count_labelled_months(published)
        )
    elif not (known_at == "close" and period is rows.period):  # which dates a series like the rows
        _require_publication_dates(values, period, stamp)
        if period is Period.INTRADAY and stamp is Stamp.UNKNOWN and known_at is None:
            # A bar's stamp may be its start, so it is certainly complete only one interval later.
            return rows.find_rows_from_close(compute_period_ends(published, period), get_market(values.attrs))
    if known_at is not None:
        market = parse_known_at(known_at)
        if market and has_times(published):
            raise DataError(f"{values.name!r} has times of day, so it takes no known_at={known_at!r}")
        return rows.find_rows_from_close(published, market or get_market(values.attrs))
    if rows.period is Period.INTRADAY and rows.is_timed and published.tz is None and "close" in values.attrs:
        # Another market's day may end hours after these rows' own.
        market = resolve_market(values)
        if market and rows.labels.tz is not None:
            published = published.tz_localize(market.zone, ambiguous=False, nonexistent="shift_forward")
    return rows.find_rows_after(published)


def _find_aligned_rows(values: pd.Series, alignment: Alignment, rows: RowCloses) -> np.ndarray:
    labels = values.index
    recorded = alignment if isinstance(alignment, dict) else {}
    if recorded.get("period") in (Period.INTRADAY, Period.DAY) and count_labelled_months(labels):
        raise DataError(
            f"{values.name!r} has been resampled to the first day of each period; label it by the last day"
        )
    market = get_market(recorded)
    # A table that needed close= for `at_close` need not be given it again.
    if recorded.get("is_close_provided") and rows.close is None and not rows.data.attrs.get("close"):
        index = rows.data.index
        if labels.tz == index.tz and labels[(labels >= index[0]) & (labels <= index[-1])].isin(index).all():
            market = None
    return rows.find_rows_from_close(labels, market)


def _require_publication_dates(values: pd.Series, period: Period, stamp: Stamp | None) -> None:
    """Refuse dates that name the period observed, since its value is published some unknown time later."""
    index = values.index
    if stamp in (Stamp.PUBLICATION, Stamp.END):
        return
    names_periods = stamp is Stamp.UNKNOWN and period not in (Period.INTRADAY, Period.DAY)
    if stamp is None and not has_times(index):
        names_periods = count_labelled_months(index) > 0
        if period is Period.WEEK:
            weekday = find_usual_weekday(index)
            is_resampled = index.freq is not None and weekday not in (MONDAY, SATURDAY)
            is_from_file = "stamp" in values.attrs
            names_periods = not is_resampled and (is_from_file or weekday in (SATURDAY, SUNDAY, MONDAY))
    if names_periods:
        raise DataError(
            f"the dates of {values.name!r}, such as {index[0]:%Y-%m-%d}, may name the period observed "
            "and not its publication; give the days from its end to publication, as in lag='5D', "
            "or lag='0D' if they are publication dates"
        )
