"""Pairs an asset's returns with factor returns, each compounded over the same spans of time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, get_choice
from latentzoo._base.market_inference import convert_to_local_days, resolve_market
from latentzoo._base.markets import CRYPTO, Market
from latentzoo._base.periods import (
    DAY,
    FRIDAY,
    Period,
    Stamp,
    compute_interval,
    compute_period_ends,
    describe_rows,
    find_usual_weekday,
    get_period,
    get_recorded_stamp,
    infer_stamp,
    parse_stamp,
)
from latentzoo._base.tables import normalize_table

_EARLIEST_MONTH_END_DAY = 24  # the last trading day, before the longest holidays at the end of February
_PERIOD_ORDER = list(Period)


@dataclass(frozen=True)
class _ReturnTable:
    """One of the two tables, as decimal log returns."""

    name: str
    log_returns: pd.DataFrame
    period: Period
    stamp: Stamp
    market: Market | None


def with_factors(
    returns: pd.DataFrame, factors: pd.DataFrame, *, stamp: str | None = None, match: str | None = None
) -> pd.DataFrame:
    """Join an asset's simple returns to the factors' returns over the same time spans.

    Between dates that both have, each table is compounded. So a holiday in one market, or daily prices
    beside monthly factors, lose nothing and shift nothing.

    Args:
        returns: A column `returns`, or a Series, in percent.
        factors: Simple returns in percent.
        stamp: `"start"` or `"end"` of each row's period, for a table that does not show which it is dated by.
        match: For factors whose market closes after the asset's. `"close"` gives each row the factors that
            were public by its close, and `"date"` those of the same date.

    Returns:
        A row for each shared span, dated by its end, with the `attrs` of `returns`.

    Raises:
        DataError: If the tables share too few spans, or the spans depend on `stamp`, `match` or a close.
    """
    if match is not None:
        get_choice("match", match, dict.fromkeys(("close", "date")))
    returns = normalize_table(returns.rename("returns") if isinstance(returns, pd.Series) else returns)
    factors = normalize_table(factors)
    is_dated = all(isinstance(table.index, pd.DatetimeIndex) for table in (returns, factors))
    if "returns" not in returns.columns or not is_dated:
        raise DataError("with_factors needs two dated tables, the first with a column 'returns'")
    if "returns" in factors.columns:
        raise DataError("the factors have a column 'returns' too; rename it, as to 'market'")
    factor_returns = _convert_to_simple(factors)
    if {"Mkt-RF", "RF"} <= set(factors):  # an excess return compounds as the difference of two portfolios
        factor_returns["Mkt-RF"] += factor_returns["RF"]
    asset_returns = _convert_to_simple(returns[["returns"]])
    asset = _build_return_table("returns", np.log1p(asset_returns), returns, parse_stamp(stamp))
    factor = _build_return_table("factors", np.log1p(factor_returns), factors, parse_stamp(stamp))
    asset, factor = _align_tables(asset, factor, match)
    if asset.period is factor.period:
        joined, merged_count = _compound_shared_dates(asset, factor)
    else:
        joined = _compound_into_longer_rows(asset, factor)
        merged_count = 0
    if len(joined) < 2:
        raise _build_overlap_error(returns, factors)
    joined = np.expm1(joined[["returns", *factors.columns]]).rename_axis("date")
    if {"Mkt-RF", "RF"} <= set(joined):
        joined["Mkt-RF"] -= joined["RF"]
    longer = max(asset, factor, key=_rank_period)
    notes = [*returns.attrs.get("notes", ()), *factors.attrs.get("notes", ())]
    row_name = f"{longer.period}s" if longer.period.spans_days else "dates"
    notes.append(f"{len(joined):,} {row_name} are shared, {_format_span(joined)}; returns are simple")
    if merged_count:
        notes.append(f"{merged_count} date(s) of one file alone are compounded into the next shared one")
    notes.append(
        "the risk-free rate RF is subtracted by the model"
        if "RF" in joined
        else "there is no RF, so the returns are taken as excess returns"
    )
    joined *= 100
    joined.attrs = {
        **returns.attrs,
        **describe_rows(longer.period, longer.stamp),
        "kind": "simple",
        "notes": notes,
    }
    if asset.market:
        joined.attrs["close"] = asset.market.close
    return joined


def _convert_to_simple(table: pd.DataFrame) -> pd.DataFrame:
    """Return the complete rows of a table in percent as decimal simple returns."""
    if len(names := table.select_dtypes(exclude="number").columns):
        raise DataError(f"the column {names[0]!r} must hold returns, got dtype {table[names[0]].dtype}")
    is_complete = table.notna().to_numpy().all(axis=1)
    decimals = (table if is_complete.all() else table[is_complete]) / 100
    decimals.attrs = {}  # pandas would deep-copy them in every operation
    return np.expm1(decimals) if table.attrs.get("kind") == "log" else decimals


def _rank_period(source: _ReturnTable) -> int:
    return _PERIOD_ORDER.index(source.period)


def _build_return_table(
    name: str, log_returns: pd.DataFrame, table: pd.DataFrame, provided_stamp: Stamp | None
) -> _ReturnTable:
    if log_returns.empty:
        raise DataError(f"the {name} have no row without a missing value")
    market = resolve_market(table)
    period = get_period(table)
    index = log_returns.index
    if period is not Period.INTRADAY:
        index = convert_to_local_days(index, True)
        if market and index.tz is not None and not index.is_normalized:
            index = index.tz_convert(market.zone)
        if index.tz is not None or not index.is_normalized:
            index = index.tz_localize(None).normalize()
    stamp = get_recorded_stamp(table, period)
    if period is Period.IRREGULAR:  # such as a thinly traded stock's days
        period = Period.DAY
    if period is Period.DAY:
        stamp = Stamp.END
    elif stamp is not Stamp.END:
        if stamp is not Stamp.UNKNOWN:
            stamp = infer_stamp(table.index if table.index.freq else index, period)
        is_midweek = period is Period.WEEK and find_usual_weekday(index) != FRIDAY
        if provided_stamp and (stamp is not Stamp.END or is_midweek):
            stamp = provided_stamp
    if stamp is Stamp.START:
        index = pd.DatetimeIndex(compute_period_ends(index, period, market == CRYPTO).to_series().bfill())
        stamp = Stamp.END
    return _ReturnTable(name, _sum_by_label(log_returns, index), period, stamp, market)


def _align_tables(
    asset: _ReturnTable, factor: _ReturnTable, match: str | None
) -> tuple[_ReturnTable, _ReturnTable]:
    """Relabel both tables, so that equal labels mark the same moment."""
    if asset.period is factor.period is Period.INTRADAY:
        if compute_interval(asset.log_returns.index) != compute_interval(factor.log_returns.index):
            _require_stamps(asset, factor)
        if asset.log_returns.index.tz is not None or factor.log_returns.index.tz is not None:
            index = _get_zoned_index(asset)
            factor = replace(
                factor, log_returns=factor.log_returns.set_axis(_get_zoned_index(factor).tz_convert(index.tz))
            )
            asset = replace(asset, log_returns=asset.log_returns.set_axis(index))
        return asset, factor
    if asset.period is Period.INTRADAY:
        return _align_tables(
            _sum_by_close(asset, factor.market or asset.market), replace(factor, market=None), None
        )
    if factor.period is Period.INTRADAY:
        return _align_tables(asset, _sum_by_close(factor, asset.market or factor.market), "date")
    # Two tables that are dated alike cover the same spans, whatever their dates mark.
    if not (asset.period is factor.period and asset.stamp is factor.stamp):
        _require_stamps(asset, factor)
    if asset.period is factor.period is Period.DAY:
        return asset, _match_closes(asset, factor, match)
    periods = {asset.period, factor.period}
    if Period.WEEK in periods and any(period.month_count for period in periods):
        raise DataError(
            f"the returns cover a {asset.period} and the factors a {factor.period}, but weeks do not add up "
            "to months; give daily data for one of them"
        )
    return _label_by_calendar(asset, factor), _label_by_calendar(factor, asset)


def _require_stamps(*sources: _ReturnTable) -> None:
    for source in sources:
        if source.stamp is Stamp.UNKNOWN:
            first_date = source.log_returns.index[0]
            raise DataError(
                f"the dates of the {source.name}, such as {first_date:%A %Y-%m-%d}, may mark the "
                f"start or the end of each {source.period} row; give stamp='start' or stamp='end'"
            )


def _get_zoned_index(source: _ReturnTable) -> pd.DatetimeIndex:
    index = source.log_returns.index
    if index.tz is not None:
        return index
    if source.market is None:
        raise DataError(f"the intraday {source.name} have no time zone; give their reader zone= or close=")
    return index.tz_localize(source.market.zone, ambiguous=False, nonexistent="shift_forward")


def _sum_by_close(source: _ReturnTable, market: Market | None) -> _ReturnTable:
    """Sum intraday rows from one close of `market` to the next, leaving out incomplete days at both ends."""
    if market is None:
        raise DataError(
            f"the {source.name} are intraday, and the close that ends each day is not known; "
            "give the returns' reader one, as in close='16:00 America/New_York'"
        )
    times = _get_zoned_index(source)
    interval = compute_interval(times)
    local_days = times.tz_convert(market.zone).tz_localize(None).normalize()
    days = pd.date_range(local_days[0] - DAY, local_days[-1] + DAY)
    closes = market.compute_closes(days).tz_convert(times.tz).as_unit(times.unit)
    positions = closes.searchsorted(times)
    if (times.isin(closes) & (times + interval).isin(times)).any():
        _require_stamps(source)
    is_complete = (positions > positions[0]) & (closes[positions] <= times[-1] + interval)
    if source.stamp is Stamp.END:
        is_complete &= closes[positions] <= times[-1]
    log_returns = source.log_returns[is_complete].groupby(days[positions[is_complete]]).sum()
    if log_returns.empty:
        raise DataError(f"the intraday {source.name} ({_format_span(source.log_returns)}) cover no whole day")
    return replace(source, log_returns=log_returns, period=Period.DAY, stamp=Stamp.END, market=market)


def _match_closes(asset: _ReturnTable, factor: _ReturnTable, match: str | None) -> _ReturnTable:
    """Keep factors that close later than the asset out of its row of the same date."""
    if match == "date" or (match is None and (asset.market is None or factor.market is None)):
        return factor
    if asset.market is None or factor.market is None:
        raise DataError("match='close' needs the close of both markets; give each reader close=")
    if asset.market.zone == factor.market.zone:
        return factor
    days = factor.log_returns.index
    # Early closes, and the weeks in which only one zone has changed its clocks, do not reorder two markets.
    is_later = factor.market.compute_closes(days) > asset.market.compute_closes(days)
    if 2 * is_later.sum() <= len(days):
        return factor
    if match is None:
        raise DataError(
            f"the factors close at {factor.market.close}, after the returns of the same date at "
            f"{asset.market.close}; give match='close' for the factors known by then, or match='date'"
        )
    asset_days = asset.log_returns.index
    positions = asset_days.searchsorted(days, side="right")
    is_within = (positions > 0) & (positions < len(asset_days))
    return replace(
        factor, log_returns=factor.log_returns[is_within].groupby(asset_days[positions[is_within]]).sum()
    )


def _label_by_calendar(source: _ReturnTable, other: _ReturnTable) -> _ReturnTable:
    """Publishers date a week or a month by its last trading day, or by its last day on the calendar."""
    index = source.log_returns.index
    if source.period.month_count:
        index = index.where(index.day < _EARLIEST_MONTH_END_DAY, index + pd.offsets.MonthEnd(0))
    elif source.period is other.period is Period.WEEK and source.stamp is Stamp.END:
        weekday = min(find_usual_weekday(index), FRIDAY)
        shift = weekday - index.day_of_week
        index += pd.to_timedelta(np.where((shift <= 2) & (weekday == FRIDAY), shift, 0), unit="D")
    return replace(source, log_returns=_sum_by_label(source.log_returns, index))


def _sum_by_label(log_returns: pd.DataFrame, labels: pd.DatetimeIndex) -> pd.DataFrame:
    if labels.is_monotonic_increasing and labels.is_unique:  # the usual case, for speed
        return log_returns.set_axis(labels)
    return log_returns.groupby(labels).sum()


def _sum_between(log_returns: pd.DataFrame, boundaries: pd.DatetimeIndex) -> pd.DataFrame:
    """Sum the rows after each edge up to the next. A span without rows is left out."""
    positions = boundaries.as_unit("us").searchsorted(log_returns.index.as_unit("us"))
    is_within = (positions > 0) & (positions < len(boundaries))
    return _sum_by_label(log_returns[is_within], boundaries[positions[is_within]])


def _compound_shared_dates(asset: _ReturnTable, factor: _ReturnTable) -> tuple[pd.DataFrame, int]:
    tables = (asset.log_returns, factor.log_returns)
    shared_dates = asset.log_returns.index.intersection(factor.log_returns.index)
    joined = pd.concat([_sum_between(log_returns, shared_dates) for log_returns in tables], axis=1)
    if len(shared_dates) < 2:
        return joined, 0
    # If both have earlier rows, the first shared one starts from two different dates.
    if any(log_returns.index[0] == shared_dates[0] for log_returns in tables):
        joined = pd.concat(
            [
                pd.concat(
                    [log_returns.loc[shared_dates[0] : shared_dates[0]] for log_returns in tables], axis=1
                ),
                joined,
            ]
        )
    return joined, sum(
        len(log_returns.loc[shared_dates[0] : shared_dates[-1]]) - len(shared_dates) for log_returns in tables
    )


def _compound_into_longer_rows(asset: _ReturnTable, factor: _ReturnTable) -> pd.DataFrame:
    shorter, longer = sorted((asset, factor), key=_rank_period)
    boundaries = longer.log_returns.index.insert(0, _find_previous_end(longer))
    first_day = shorter.log_returns.index[0] if shorter.period is Period.DAY else _find_previous_end(shorter)
    last_day = shorter.log_returns.index[-1]
    if shorter.period is Period.DAY:  # no return is missing until the next trading day
        holidays = shorter.market.list_holidays(last_day, last_day + 7 * DAY) if shorter.market else []
        last_day += pd.offsets.CustomBusinessDay(holidays=list(holidays)) if shorter.market != CRYPTO else DAY
        last_day -= DAY
    elif not boundaries[1:-1][
        (boundaries[1:-1] >= first_day) & (boundaries[1:-1] <= last_day)
    ].is_month_end.all():
        raise DataError(f"the rows of the {longer.name} do not end with those of the {shorter.name}")
    boundaries = boundaries[(boundaries >= first_day) & (boundaries <= last_day)]
    return pd.concat(
        [_sum_between(source.log_returns, boundaries) for source in (asset, factor)], axis=1, join="inner"
    )


def _find_previous_end(source: _ReturnTable) -> pd.Timestamp:
    first = source.log_returns.index[0]
    if source.period is Period.WEEK:
        return first - DAY * ((first.day_of_week - find_usual_weekday(source.log_returns.index) + 3) % 7 + 4)
    months = source.period.month_count
    return first - (pd.offsets.MonthEnd(months) if first.is_month_end else pd.DateOffset(months=months))


def _build_overlap_error(returns: pd.DataFrame, factors: pd.DataFrame) -> DataError:
    return DataError(
        f"the returns ({_format_span(returns)}) and the factors ({_format_span(factors)}) "
        "have too few dates in common"
    )


def _format_span(table: pd.DataFrame) -> str:
    return f"{table.index[0]:%Y-%m-%d} to {table.index[-1]:%Y-%m-%d}"
