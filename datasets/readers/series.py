"""The reader of dated numeric series, such as a news index."""

from typing import Unpack

import pandas as pd

from latentzoo._base.markets import parse_known_at
from latentzoo.datasets.parsing.loading import read_table
from latentzoo.datasets.parsing.options import LayoutOptions
from latentzoo.datasets.parsing.stacked import unstack_table
from latentzoo.datasets.parsing.table import Source
from latentzoo.datasets.parsing.timestamps import UNDATED_NOTE, parse_optional_dates

from .publication import index_by_publication
from .series_values import parse_series


def read_series(
    path: Source,
    column: str | None = None,
    *,
    date_column: str | None = None,
    zone: str | None = None,
    lag: str | None = None,
    known_at: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **layout: Unpack[LayoutOptions],
) -> pd.DataFrame:
    """Read a file's numeric columns, indexed by when each row became public.

    Args:
        path: The file. A sheet, or a file in an archive, is named as in `book.xlsx#Sheet2`.
        column: The only column, or label of a long table, to read.
        date_column: The name of the column of dates; by default a release date, or else the date.
        zone: The time zone of times that do not state theirs, as in `"America/New_York"`.
        lag: Days from a row's date, or the end of its period, to its publication, as in `"10D"`.
        known_at: `"close"` if each value is known at the close of its date, such as the day's range;
            or the time on that date, as in `"16:15 America/New_York"`.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it.
        decimal: The decimal mark, `"."` or `","`; None to infer it.
        encoding: The codec of a text file; None to detect it.
        layout: `header_row`, `label_column`, `value_column`, `use_columns` and `missing_codes`.

    Returns:
        A float column for each series, oldest row first. A file without dates gives numbered rows.
        `attrs["notes"]` lists what was assumed.

    Raises:
        DataError: If an option is invalid, or the file is unreadable or ambiguous.
    """
    parse_known_at(known_at)
    table = read_table(path, encoding, date_column, **layout).select_first_section()
    table = unstack_table(table, (), column)
    table_dates = parse_optional_dates(table, date_column, dayfirst)
    if table_dates is None:
        series, value_notes = parse_series(table, pd.RangeIndex(len(table.lines)), set(), column, decimal)
        date_notes = [UNDATED_NOTE]
    else:
        timestamps = table_dates.read_timestamps(zone)
        series, value_notes = parse_series(table, timestamps, table_dates.positions, column, decimal)
        series = index_by_publication(series, table_dates, lag, has_known_time=known_at is not None)
        date_notes = table_dates.notes
    series.attrs["notes"] = [*table.notes, *date_notes, *value_notes]
    if known_at:
        series.attrs["known_at"] = known_at
    return series
