"""A table of text cells, with lookup of its columns by name."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from latentzoo._base.errors import format_choices

from .dates import is_date
from .errors import ReadError
from .formats import Row
from .names import has_date_name, normalize_name
from .options import SAMPLE_ROW_COUNT, TableOptions

type Source = str | PathLike[str]

_MIN_DATE_SHARE = 0.25  # of an unnamed key column; its other cells are then reported as bad dates
_UNIX_TIME = re.compile(r"1\d{8}0(000){1,2}")


class PivotColumns(NamedTuple):
    """The names of a long table's columns of labels and of values."""

    label: str
    value: str


@dataclass(frozen=True)
class Table:
    """A file's header and data, as text.

    Attributes:
        path: The file.
        header_rows: The cells of all rows above the data, including titles.
        names: The column names; empty for an unnamed column.
        lines: Each row's line number in the file.
        columns: Each column's cells.
        key_position: The index of the column that identified the rows. It has the dates, if any does.
        second_table_line: The line number of a second table's title, if there is one.
        format_description: A description of the file's format.
        skipped_rows: Titles, comments and footers.
        pivot_columns: Set if a long table was pivoted to a column for each label.
        notes: What was omitted or rearranged.
        selected_label: Set if a long table was reduced to the rows of one label.
        delimiter: That of delimited text; otherwise empty.
        options: The layout options with which the file was read.
    """

    path: Path
    header_rows: list[list[str]]
    names: list[str]
    lines: list[int]
    columns: list[Sequence[str]]
    key_position: int
    second_table_line: int | None = None
    format_description: str = ""
    skipped_rows: Sequence[Row] = ()
    pivot_columns: PivotColumns | None = None
    notes: tuple[str, ...] = ()
    selected_label: str | None = None
    delimiter: str = ""
    options: TableOptions = field(default_factory=TableOptions)

    @cached_property
    def has_dates(self) -> bool:
        """Whether a column is named as dates, or the key column has them."""
        if self.options.date_column or has_date_name(self.names) or self.has_unix_times:
            return True
        sample = self.columns[self.key_position][:SAMPLE_ROW_COUNT]
        return sum(map(is_date, sample)) >= _MIN_DATE_SHARE * len(sample)

    @property
    def has_unix_times(self) -> bool:
        """Whether the key column has Unix milli- or microseconds, as exchanges' bars do."""
        sample = list(self.columns[self.key_position][:SAMPLE_ROW_COUNT])
        ascending = sorted(set(sample))
        return sample in (ascending, ascending[::-1]) and all(map(_UNIX_TIME.fullmatch, sample))

    @cached_property
    def normalized_names(self) -> list[str]:
        """`names`, in the form in which they are compared."""
        return list(map(normalize_name, self.names))

    def get_column_name(self, position: int) -> str:
        """Return the header's name, or `value3` for an unnamed column at index 3."""
        return self.names[position] or f"value{position}"

    def find_column(self, names: Iterable[str]) -> int | None:
        """Return the position of the first of `names` that the header has, or None.

        Raises:
            DataError: If two columns have that name.
        """
        for name in map(normalize_name, names):
            if self.normalized_names.count(name) > 1:
                raise self.build_error(f"two columns are named {name!r}")
            if name in self.normalized_names:
                return self.normalized_names.index(name)
        return None

    def require_column(self, name: str) -> int:
        """Return the position of a column, by its name or by a title above it that no other column has.

        Raises:
            DataError: If there is no such column.
        """
        if (position := self.find_column([name])) is not None:
            return position
        names = list(map(self.get_column_name, range(len(self.names))))
        title_rows = [] if self.pivot_columns else self.header_rows
        for cells in [names, *title_rows]:
            titles = list(map(normalize_name, cells[: len(names)]))
            if len(titles) == len(names) and titles.count(normalize_name(name)) == 1:
                return titles.index(normalize_name(name))
        raise self.build_error(f"there is no column {name!r}; {format_choices(name, names)}")

    def find_requested_column(self, column: str | None) -> int | None:
        """Return the position of the column that a reader's `column`, or `value_column`, selects."""
        if self.pivot_columns:
            if column is None:
                return None
            is_value_column = normalize_name(column) == normalize_name(self.pivot_columns.value)
            if is_value_column and self.find_column([column]) is None:
                return None
            return self.require_column(column)
        if column and self.selected_label and normalize_name(column) == normalize_name(self.selected_label):
            column = None
        name = column or self.options.value_column
        return self.require_column(name) if name else None

    def list_selected_columns(self) -> list[int]:
        """Return the positions of `use_columns` or `value_column`, or else of every column."""
        names = self.options.use_columns
        if not names and not self.pivot_columns and self.options.value_column:
            names = (self.options.value_column,)
        if not names:
            return list(range(len(self.names)))
        return list(dict.fromkeys(map(self.require_column, names)))

    def select_rows(self, mask: Sequence[bool]) -> Table:
        """Return the rows for which `mask` is true."""
        columns: list[Sequence[str]] = [list(compress(cells, mask)) for cells in self.columns]
        return replace(self, lines=list(compress(self.lines, mask)), columns=columns)

    def select_first_section(self) -> Table:
        """Return the rows before a second table, which starts with a title above a repeated header."""
        if self.second_table_line is None:
            return self
        row_count = bisect_left(self.lines, self.second_table_line)
        return replace(
            self,
            lines=self.lines[:row_count],
            columns=[cells[:row_count] for cells in self.columns],
            second_table_line=None,
            notes=(*self.notes, "only the first table is read"),
        )

    def build_error(self, cause: str, row: int | None = None, column: int | None = None) -> ReadError:
        """Return an error that names the file, and the line and column at indices `row` and `column`."""
        line = None if row is None else self.lines[row]
        column_name = None if column is None else self.names[column]
        return ReadError(self.path, cause, line, column_name)
