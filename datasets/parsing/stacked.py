"""Long tables, and series with a date column each, as one wide table."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from latentzoo._base.errors import format_choices

from .dates import is_date, parse_time
from .formats import require_cell_count
from .names import DATE_NAMES, normalize_name
from .options import SAMPLE_ROW_COUNT
from .table import PivotColumns, Table
from .values import is_numeric

_LABEL_NAMES = (
    *("maturity", "tenor", "term", "maturity_years", "maturity_months", "data_type_fm", "年限"),
    *("ticker", "symbol", "permno", "series", "series_id", "variable", "factor", "name"),
)
_IDENTIFIER_NAME = re.compile(r"(code|id|cd|no|key|number|コード|代码)$")  # of labels that are numbers
_TIME_NAMES = ("day", "hour", "minute", "時刻", "tz", "timezone", "time_zone")
_REPEATED_DATE_NAME = re.compile(r"(dates?|日付)?([._]+\d+)?|unnamed.*")
_MIN_ROWS_PER_DATE = 1.2  # below this, repeated dates are errors and not a sign of a long table


def unstack_table(table: Table, value_names: tuple[str, ...], column: str | None = None) -> Table:
    """Give a long table a column for each label, or keep the rows of the one selected label.

    Args:
        table: Any table. One that is not long is returned as it is.
        value_names: The names that the value column may have, most likely first.
        column: The label or the value column to read.

    Returns:
        A table in which no date repeats under several labels.

    Raises:
        DataError: If the value column is ambiguous, or a label has two values for a date.
    """
    options = table.options
    if not options.date_column and not options.label_column:
        table = merge_date_columns(table)
    time_positions = _list_time_positions(table)
    label_position = _find_label_column(
        table, time_positions, column or next(iter(options.use_columns), None)
    )
    if label_position is None:
        return table
    labels = {normalize_name(name): name for name in dict.fromkeys(table.columns[label_position])}
    requested = [column] if column and normalize_name(column) in labels else options.use_columns
    selected_labels = {labels[normalize_name(name)] for name in requested if normalize_name(name) in labels}
    is_label_requested = bool(column) and normalize_name(column or "") in labels
    if selected_labels:
        table = table.select_rows([cell in selected_labels for cell in table.columns[label_position]])
    if column and not is_label_requested and table.find_column([column]) is None:
        raise table.build_error(
            f"there is no column or label {column!r}; {format_choices(column, labels.values())}"
        )
    other_positions = [
        index
        for index, name in enumerate(table.names)
        if name and index not in (label_position, *time_positions)
    ]
    if len(selected_labels or labels) == 1 and len(other_positions) > 1:
        return _drop_label_column(table, label_position) if selected_labels else table
    if not selected_labels and not options.label_column and not _has_repeated_dates(table, time_positions):
        return table
    value_position = _find_value_column(
        table, label_position, other_positions, value_names, None if is_label_requested else column
    )
    return _pivot_table(table, time_positions, label_position, value_position)


def _list_time_positions(table: Table) -> list[int]:
    """The columns that say when a row is, the date column first."""
    name = table.options.date_column
    date = table.require_column(name) if name else table.find_column(DATE_NAMES)
    other_positions = [
        index
        for index, cells in enumerate(table.columns)
        if normalize_name(table.names[index]) in (*DATE_NAMES, *_TIME_NAMES) or parse_time(cells[0])
    ]
    date = table.key_position if date is None else date
    label_position = table.require_column(table.options.label_column) if table.options.label_column else None
    return [date, *(index for index in other_positions if index not in (date, label_position))]


def _encode_rows(table: Table, positions: list[int]) -> np.ndarray:
    """A code for each row's cells in these columns, numbered in order of first appearance."""
    codes = np.zeros(len(table.lines), int)
    for position in positions:
        column_codes, distinct = pd.factorize(np.array(table.columns[position], object))
        codes = pd.factorize(codes * len(distinct) + column_codes)[0]
    return codes


def _has_repeated_dates(table: Table, time_positions: list[int]) -> bool:
    return bool(_encode_rows(table, time_positions).max() + 1 < len(table.lines))


def _find_label_column(table: Table, time_positions: list[int], requested: str | None) -> int | None:
    """The column that is named as labels or holds the `requested` one.

    Failing that, it is the column with the fewest values that makes each date's rows distinct.
    """
    if name := table.options.label_column:
        if (label_position := table.require_column(name)) == time_positions[0]:
            raise table.build_error(
                f"label_column={name!r} is the column of dates; expected the series' names"
            )
        return label_position
    if not table.has_dates:
        return None
    if requested and table.find_column([requested]) is None:
        for index in _list_label_candidates(table, time_positions):
            if normalize_name(requested) in map(normalize_name, set(table.columns[index])):
                return index
    if (position := table.find_column(_LABEL_NAMES)) not in (None, *time_positions):
        return position
    if len(table.lines) < _MIN_ROWS_PER_DATE * (_encode_rows(table, time_positions).max() + 1):
        return None
    candidates = _list_label_candidates(table, time_positions)
    keys = [
        index
        for index in candidates
        if all(table.columns[index]) and not _has_repeated_dates(table, [*time_positions, index])
    ]
    return min(keys, key=lambda index: len(set(table.columns[index])), default=None)


def _list_label_candidates(table: Table, time_positions: list[int]) -> list[int]:
    """The columns of text, and those that are named as identifiers."""
    candidates = []
    for position, name in enumerate(map(normalize_name, table.names)):
        cells = table.columns[position][:SAMPLE_ROW_COUNT]
        is_identifier = name in _LABEL_NAMES or _IDENTIFIER_NAME.search(name)
        if position not in time_positions and (is_identifier or not (is_numeric(cells) or is_date(cells[0]))):
            candidates.append(position)
    return candidates


def _find_value_column(
    table: Table,
    label_position: int,
    other_positions: list[int],
    value_names: tuple[str, ...],
    column: str | None,
) -> int:
    if name := table.options.value_column or column:
        return table.require_column(name)
    numeric_positions = [index for index in other_positions if is_numeric(table.columns[index])]
    position = (
        numeric_positions[0]
        if len(numeric_positions) == 1
        else table.find_column((*value_names, "value", "obs_value"))
    )
    if position is None:
        raise table.build_error(
            f"dates repeat for each {table.names[label_position]!r}; give value_column= "
            f"({format_choices('', [table.names[index] for index in numeric_positions])}), "
            "or select one label with use_columns="
        )
    return position


def _drop_label_column(table: Table, position: int) -> Table:
    """The column is emptied, not removed, so that the others stay below their titles."""
    label = table.columns[position][0]
    names = list(table.names)
    names[position] = ""
    columns = list(table.columns)
    columns[position] = [""] * len(table.lines)
    use_columns = tuple(
        name for name in table.options.use_columns if normalize_name(name) != normalize_name(label)
    )
    return replace(
        table,
        names=names,
        columns=columns,
        selected_label=label,
        options=replace(table.options, use_columns=use_columns),
        notes=(*table.notes, f"only the rows whose {table.names[position]!r} is {label!r} are read"),
    )


def _pivot_table(table: Table, time_positions: list[int], label_position: int, value_position: int) -> Table:
    rows = _encode_rows(table, time_positions)
    first_rows = np.unique(rows, return_index=True)[1].tolist()
    columns, labels = pd.factorize(np.array(table.columns[label_position], object))
    require_cell_count(table.path, len(first_rows) * len(labels))
    cells = np.array(table.columns[value_position], object)
    wide_cells = np.full((len(labels), len(first_rows)), "", object)
    wide_cells[columns, rows] = cells
    if (conflicts := wide_cells[columns, rows] != cells).any():
        row = int(conflicts.argmax())
        day = table.columns[time_positions[0]][row]
        raise table.build_error(f"{labels[columns[row]]!r} has another value for {day} below", row)
    return replace(
        table,
        names=[*(table.names[index] for index in time_positions), *labels],
        lines=[table.lines[row] for row in first_rows],
        columns=[
            *([table.columns[index][row] for row in first_rows] for index in time_positions),
            *wide_cells.tolist(),
        ],
        key_position=0,
        pivot_columns=PivotColumns(table.names[label_position], table.names[value_position]),
        notes=(
            *table.notes,
            f"each {table.names[label_position]!r} is read as a series of {table.names[value_position]!r}",
        ),
    )


def merge_date_columns(table: Table) -> Table:
    """Outer-join series that each have a column of dates to their left, as terminals export them.

    Returns:
        A table with one date column. A table with another layout is returned as it is.

    Raises:
        DataError: If a series has two values for a date.
    """
    date_positions = [
        position
        for position, name in enumerate(table.normalized_names)
        if _REPEATED_DATE_NAME.fullmatch(name) and is_date(table.columns[position][0])
    ]
    spans = [range(start + 1, end) for start, end in pairwise([*date_positions, len(table.names)])]
    if len(spans) < 2 or not all(any(any(table.columns[position]) for position in span) for span in spans):
        return table
    line_by_date: dict[str, int] = {}
    series: dict[int, dict[str, str]] = {}
    for date_position, span in zip(date_positions, spans, strict=True):
        dates = table.columns[date_position]
        for position in span:
            series[position] = {}
            for row, cell in enumerate(table.columns[position]):
                if not cell:
                    continue
                if series[position].setdefault(dates[row], cell) != cell:
                    raise table.build_error(f"{dates[row]} appears again with other values", row, position)
                line_by_date.setdefault(dates[row], table.lines[row])
    require_cell_count(table.path, len(line_by_date) * len(series))
    value_columns = [[cells.get(date, "") for date in line_by_date] for cells in series.values()]
    return replace(
        table,
        names=["date", *(table.names[position] for position in series)],
        lines=list(line_by_date.values()),
        columns=[list(line_by_date), *value_columns],
        key_position=0,
        notes=(*table.notes, "each series is dated by the column of dates to its left"),
    )
