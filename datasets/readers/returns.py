"""The reader of returns, from a file of prices or of returns."""

from typing import Unpack

import numpy as np
import pandas as pd

from latentzoo._base.errors import get_choice
from latentzoo._base.magnitudes import describe_magnitude
from latentzoo._base.markets import parse_market
from latentzoo._base.periods import describe_rows, parse_stamp
from latentzoo.datasets.parsing.loading import read_table
from latentzoo.datasets.parsing.options import LayoutOptions
from latentzoo.datasets.parsing.stacked import unstack_table
from latentzoo.datasets.parsing.table import Source
from latentzoo.datasets.parsing.timestamps import UNDATED_NOTE, parse_optional_dates

from .return_values import VALUE_NAMES, parse_log_returns
from .row_dates import find_period_ends, identify_market, read_row_labels

_KINDS = dict.fromkeys(("log", "simple"))


def read_returns(
    path: Source,
    kind: str = "log",
    *,
    column: str | None = None,
    values: str | None = None,
    unit: str | None = None,
    close: str | None = None,
    stamp: str | None = None,
    zone: str | None = None,
    date_column: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **layout: Unpack[LayoutOptions],
) -> pd.DataFrame:
    """Read one asset's returns, in percent, from a file of prices or of returns.

    Args:
        path: The file. A sheet, or a file in an archive, is named as in `book.xlsx#Sheet2`.
        kind: `"log"` or `"simple"`, for the result.
        column: The column to read; by default the adjusted close, a column of returns, the close, or the
            only one. In a file with a row for each date and ticker, it is the ticker.
        values: What the column contains: `"prices"`, or `"simple"` or `"log"` returns; None to infer it.
        unit: `"percent"`, `"decimal"` or `"bp"`, for a file of returns; None to infer it.
        close: When the market closes, as in `"15:00 Asia/Tokyo"`; None to infer it from the ticker, the time
            zone, the holidays or the publisher.
        stamp: Whether the file dates a week, a month or an intraday bar by its `"start"` or its `"end"`.
            The result is dated by the end.
        zone: The time zone of times that do not state theirs, as in `"America/New_York"`.
        date_column: The name of the column of dates; None to detect it.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it.
        decimal: The decimal mark, `"."` or `","`; None to infer it.
        encoding: The codec of a text file; None to detect it.
        layout: `header_row`, `label_column`, `value_column`, `use_columns` and `missing_codes`.

    Returns:
        One column, `returns`, oldest row first, without days on which the asset did not trade. `attrs` has
        `kind`, `unit`, `close`, `notes` on what was assumed and, for a dated file, `period` and `stamp`.

    Raises:
        DataError: If an option is invalid, or the file is unreadable or ambiguous.
    """
    get_choice("kind", kind, _KINDS)
    provided_stamp = parse_stamp(stamp)
    market = parse_market(close) if close else None
    table = read_table(path, encoding, date_column, **layout).select_first_section()
    table = unstack_table(table, VALUE_NAMES, column)
    table_dates = parse_optional_dates(table, date_column, dayfirst)
    labels = read_row_labels(table_dates, zone) if table_dates else None
    index = labels.index if labels else pd.RangeIndex(len(table.lines))
    date_positions = table_dates.positions if table_dates else set()
    log_returns, notes = parse_log_returns(table, index, date_positions, column, values, unit, decimal)
    notes = [*notes, *table.notes, *(table_dates.notes if table_dates else [UNDATED_NOTE])]
    row_attrs = {}
    if labels:
        if market is None and (market := identify_market(table, column, labels)):
            notes.append(f"the market is taken to close at {market.close}; close= sets that")
        period_ends = find_period_ends(table, labels.index, provided_stamp, market)
        log_returns = period_ends.relabel(log_returns).groupby(level=0).sum(min_count=1)
        row_attrs = describe_rows(period_ends.period, period_ends.stamp)
        notes += period_ends.notes
    decimal_returns = log_returns if kind == "log" else np.expm1(log_returns)
    returns = (100 * decimal_returns).to_frame("returns")
    returns.attrs = {
        "kind": kind,
        "unit": "percent",
        **describe_magnitude(returns["returns"]),
        "close": market and market.close,
        **row_attrs,
        "notes": notes,
    }
    return returns
