"""The reader of factor returns."""

from typing import Unpack

import pandas as pd

from latentzoo._base.magnitudes import describe_magnitude
from latentzoo._base.markets import parse_market
from latentzoo._base.periods import describe_rows, parse_stamp
from latentzoo.datasets.parsing.loading import read_table
from latentzoo.datasets.parsing.options import LayoutOptions
from latentzoo.datasets.parsing.stacked import unstack_table
from latentzoo.datasets.parsing.table import Source
from latentzoo.datasets.parsing.timestamps import TableDates

from .factor_values import parse_factors
from .row_dates import find_period_ends, read_row_labels


def read_factors(
    path: Source,
    *,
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
    """Read simple returns of factors, such as Kenneth French's, in percent.

    Of a file with several tables, the first is read. A month is dated by its last day.

    Args:
        path: The file. A sheet, or a file in an archive, is named as in `book.xlsx#Sheet2`.
        unit: `"percent"`, `"decimal"` or `"bp"`; None to infer it from the factors' volatility.
        close: When the market closes, as in `"15:00 Asia/Tokyo"`; None to infer it from the dates.
        stamp: Whether the file dates a week, a month or an intraday bar by its `"start"` or its `"end"`.
            The result is dated by the end.
        zone: The time zone of times that do not state theirs, as in `"America/New_York"`.
        date_column: The name of the column of dates; None to detect it.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it.
        decimal: The decimal mark, `"."` or `","`; None to infer it.
        encoding: The codec of a text file; None to detect it.
        layout: `header_row`, `label_column`, `value_column`, `use_columns` and `missing_codes`.

    Returns:
        A column for each factor, oldest row first. `attrs` has `unit`, `close`, `period`, `stamp`, and
        `notes` on what was assumed.

    Raises:
        DataError: If an option is invalid, or the file is unreadable or ambiguous.
    """
    table = read_table(path, encoding, date_column, **layout).select_first_section()
    table = unstack_table(table, ("return", "ret"))
    table_dates = TableDates(table, date_column, dayfirst)
    labels = read_row_labels(table_dates, zone)
    factors, notes = parse_factors(table, labels.index, table_dates.positions, unit, decimal)
    market = parse_market(close) if close else labels.market
    period_ends = find_period_ends(table, labels.index, parse_stamp(stamp), market)
    factors = period_ends.relabel(factors)
    if factors.index.has_duplicates:
        raise table.build_error("the last two rows are in one period; remove the incomplete one")
    notes = [*notes, *table.notes, *table_dates.notes, *period_ends.notes]
    factors.attrs = {
        "unit": "percent",
        **describe_magnitude(factors.iloc[:, 0]),
        "close": market and market.close,
        **describe_rows(period_ends.period, period_ends.stamp),
        "notes": notes,
    }
    return factors
