"""Detection of the header and the data among a file's rows.

The key column is the one with the most dates, or else the most numbers. The data span the rows that have
such a cell in it. The header is one of the rows above them; titles, comments and footers are skipped.
"""

import re
from collections import Counter
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from .dates import is_date
from .errors import ReadError
from .formats import Row, require_cell_count
from .header import (
    build_column_names,
    count_filled,
    find_header,
    is_annotation,
    is_number,
    locate_requested_header,
)
from .names import has_date_name
from .options import SAMPLE_ROW_COUNT, TableOptions

_KEY_SEARCH_COLUMNS = 40  # publishers put their dates near the left edge
_MIN_KEY_VOTE_SHARE = 0.8  # of the best column's cells; the leftmost column that reaches it is the key
_MAX_NUMBERS_PER_DATE = 4  # above this ratio, the dates belong to titles and not to the rows
_SHORT_FILE_ROWS = 20  # titles and footers may be most of a file of up to this many rows
_MAX_ROWS_PER_KEY = 4  # sample rows for each key cell, in a longer file
_HEADER_SEARCH_ROWS = 12  # below a dated title
_MAX_DATED_TITLES = 2  # more dated rows are data
_DATE_ROW_SEARCH_ROWS = 20  # from the top, for a header of dates
_MIN_DATE_ROW_COUNT = 3  # distinct dates; a title may state a range of two
_MIN_DATE_ROW_SHARE = 0.6  # of the filled cells; the others head columns of labels
_MIN_CELLS_PER_DATE = 20  # below a header of dates, where a few values may resemble dates
_MAX_NAME_LENGTH = 100  # characters; a longer cell is a sentence
_SPLIT_NUMBER = re.compile(r",[-+$]?[1-9]\d{0,2},\d{3}(\.\d+)?,")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|\d+$)")  # or a row number; neither starts a comment
_TOTAL_LABEL = re.compile(
    r"(grand )?totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|合計|平均", re.IGNORECASE
)

type _CellPredicate = Callable[[str], bool]
type _RowPredicate = Callable[[int], bool]


class Layout(NamedTuple):
    """The role of each row of a file.

    Attributes:
        header_rows: The cells of all rows above the data, including titles.
        names: The column names.
        data_rows: The data, with one cell for each name.
        key_position: The index of the key column.
        second_table_line: The line number of a second table's title, if there is one.
        skipped_rows: Titles, comments and footers.
    """

    header_rows: list[list[str]]
    names: list[str]
    data_rows: list[Row]
    key_position: int
    second_table_line: int | None
    skipped_rows: list[Row]


def detect_layout(path: Path, rows: list[Row], delimiter: str, options: TableOptions) -> Layout:
    """Split a file's rows into header, data and skipped rows.

    Args:
        path: The file, for error messages.
        rows: Its rows that are not blank.
        delimiter: That of delimited text; otherwise empty.
        options: `header_row` and `date_column` locate the header.

    Raises:
        DataError: If there is no data, or a row does not fit the header.
    """
    if not rows:
        raise ReadError(path, "the file is empty")
    header_index = locate_requested_header(path, rows, options)
    start = header_index or 0
    date_row_offset = _find_date_row(rows[start:])
    if date_row_offset is not None and (header_index is None or date_row_offset == 0):
        start += date_row_offset
        transposed_rows = rows[:start] + _transpose_rows(path, rows[start:])
        return detect_layout(path, transposed_rows, delimiter, TableOptions())
    key_position, is_key = _find_key_column([cells for _, cells in rows[start : start + SAMPLE_ROW_COUNT]])
    if is_key is None:
        return _detect_text_layout(path, rows, header_index)

    def has_key(index: int) -> bool:
        if index >= len(rows):
            return False
        cells = rows[index][1]
        return key_position < len(cells) and is_key(cells[key_position])

    if header_index is None:
        first_index = _find_first_data_row(rows, has_key)
    else:
        first_index = next(filter(has_key, range(header_index + 1, len(rows))), header_index + 1)
    end_index = next(filter(has_key, reversed(range(len(rows))))) + 1
    header_rows = [cells for _, cells in rows[:first_index]]
    sample = [cells for _, cells in rows[first_index : min(first_index + SAMPLE_ROW_COUNT, end_index)]]
    if not sample:
        raise ReadError(path, "no row of data was found below the header")
    if header_index is None and options.header_row != 0:
        header_index = find_header(header_rows, key_position, max(map(count_filled, sample)))

    if header_index is None:
        header = [""] * max(map(len, sample))
        names = header
        leading_rows = []
    else:
        header = header_rows[header_index]
        names = build_column_names(header_rows[header_index:], key_position, sample, delimiter)
        leading_rows = rows[header_index + 1 : first_index]
    second_table_line, page_title_indices = _find_sections(rows, first_index, header, key_position, has_key)
    # Values beside an unreadable date are kept, so that the date is reported as an error.
    data_rows = [row for row in leading_rows if _is_leading_data(row[1], key_position)]
    data_rows += [
        row
        for index, row in enumerate(rows[first_index:end_index], first_index)
        if index not in page_title_indices and row[1] != header and _is_record(row[1])
    ]
    data_rows += [row for row in rows[end_index:] if _is_trailing_data(row[1], key_position)]
    _validate_widths(path, data_rows, names, delimiter, has_header=header_index is not None)

    # The rows of a transposed table share a line number, so they are compared by identity.
    used_ids = {id(header), *(id(cells) for _, cells in data_rows)}
    skipped_rows = [row for row in rows if id(row[1]) not in used_ids]
    data_rows = _pad_rows(path, data_rows, len(names))
    return Layout(header_rows, names, data_rows, key_position, second_table_line, skipped_rows)


def _is_leading_data(cells: list[str], key_position: int) -> bool:
    return any(map(is_number, cells)) and not is_annotation(cells, key_position)


def _is_trailing_data(cells: list[str], key_position: int) -> bool:
    key_cell = cells[key_position] if key_position < len(cells) else ""
    return count_filled(cells) > 1 and bool(re.match(r"\W*(\d|$)", key_cell)) and _is_record(cells)


def _is_record(cells: list[str]) -> bool:
    """Return whether a row is neither a comment nor a row of totals."""
    first_cell = cells[0]
    if first_cell[:1].isdigit():
        return True
    if first_cell.startswith("#"):
        return _SPREADSHEET_ERROR.match(first_cell) is not None
    return not _TOTAL_LABEL.fullmatch(first_cell) or any(map(is_date, cells))


def _validate_widths(path: Path, rows: list[Row], names: list[str], delimiter: str, has_header: bool) -> None:
    width = len(names)
    usual_width = max(width, min((len(cells) for _, cells in rows), default=0))
    for line, cells in rows:
        if len(cells) > width:
            # An unquoted 1,002.5 shifts the later cells to the right, even if the last of them are empty.
            is_shifted = (
                len(cells) > usual_width and delimiter == "," and _SPLIT_NUMBER.search(",".join(cells))
            )
            if is_shifted or any(cells[width:]):
                hint = f"; is a {delimiter!r} unquoted?" if delimiter else ""
                raise ReadError(path, f"{len(cells)} cells, but the header has {width}{hint}", line)
        if delimiter == " " and has_header and count_filled(names) > count_filled(cells) > 1:
            raise ReadError(path, "a value is absent, and spaces do not show which; write NA for it", line)


def _pad_rows(path: Path, rows: list[Row], width: int) -> list[Row]:
    require_cell_count(path, len(rows) * width)
    return [row if len(row[1]) == width else (row[0], (row[1] + [""] * width)[:width]) for row in rows]


def _find_key_column(sample: list[list[str]]) -> tuple[int, _CellPredicate | None]:
    """Return the key column's index and the test that its cells pass, which is None if there is no key."""
    date_counts = _count_by_column(sample, is_date)
    number_counts = _count_by_column(sample, is_number)
    candidates: list[tuple[_CellPredicate, Counter[int]]] = [(is_number, number_counts)]
    if max(number_counts.values(), default=0) <= _MAX_NUMBERS_PER_DATE * max(date_counts.values(), default=0):
        candidates.insert(0, (is_date, date_counts))
    max_rows_per_key = _MAX_ROWS_PER_KEY if len(sample) > _SHORT_FILE_ROWS else _SHORT_FILE_ROWS
    for is_key, counts in candidates:
        max_count = max(counts.values(), default=0)
        if counts and max_count * max_rows_per_key >= len(sample):
            min_count = _MIN_KEY_VOTE_SHARE * max_count
            return min(position for position in counts if counts[position] >= min_count), is_key
    return 0, None


def _count_by_column(sample: list[list[str]], predicate: _CellPredicate) -> Counter[int]:
    return Counter(
        position
        for cells in sample
        for position, cell in enumerate(cells[:_KEY_SEARCH_COLUMNS])
        if predicate(cell)
    )


def _find_first_data_row(rows: list[Row], has_key: _RowPredicate) -> int:
    """A title may have a date too, but then a wider header follows it."""
    first_index = next(filter(has_key, range(len(rows))))
    for index in range(first_index + 1, min(first_index + _HEADER_SEARCH_ROWS, len(rows) - 1)):
        if has_key(index):
            continue
        cells = rows[index][1]
        is_wider = count_filled(cells) > max(count_filled(row[1]) for row in rows[first_index:index])
        is_header = has_date_name(cells) or (is_wider and not any(map(is_number, cells)))
        is_repeated = any(row[1] == cells for row in rows[:first_index])
        if is_header and not is_repeated and sum(map(has_key, range(index))) <= _MAX_DATED_TITLES:
            return next(filter(has_key, range(index, len(rows))), first_index)
    return first_index


def _find_sections(
    rows: list[Row], first_index: int, header: list[str], key_position: int, has_key: _RowPredicate
) -> tuple[int | None, set[int]]:
    """Return the line of a second table's title, and the indices of titles that only start a new page."""
    second_table_line = None
    page_title_indices = set[int]()
    earlier_keys = set[str]()
    start = first_index
    for index in range(first_index, len(rows) - 1):
        if rows[index][1] != header:
            continue
        earlier_keys.update(
            cells[key_position] for _, cells in rows[start:index] if key_position < len(cells)
        )
        start = index + 1
        title_index = index
        while title_index > first_index and count_filled(rows[title_index - 1][1]) == 1:
            if has_key(title_index - 1):
                break
            title_index -= 1
        if has_key(index + 1) and rows[index + 1][1][key_position] not in earlier_keys:
            page_title_indices.update(range(title_index, index))
        elif title_index < index and second_table_line is None:
            second_table_line = rows[title_index][0]
    return second_table_line, page_title_indices


def _find_date_row(rows: list[Row]) -> int | None:
    """Return the index of the header of a table that has a column for each date."""
    for index, (_, cells) in enumerate(rows[:_DATE_ROW_SEARCH_ROWS]):
        sample = cells[:SAMPLE_ROW_COUNT]
        date_count = len(set(filter(is_date, sample)))
        min_date_count = max(_MIN_DATE_ROW_COUNT, _MIN_DATE_ROW_SHARE * count_filled(sample))
        if date_count < min_date_count or is_date(cells[0]):
            continue
        later_rows = [row[1] for row in rows[index + 1 : index + _DATE_ROW_SEARCH_ROWS]]
        later_cells = [cell for row in later_rows for cell in row[:SAMPLE_ROW_COUNT]]
        dated_row_count = sum(is_date(row[0]) for row in later_rows)
        has_few_dates = sum(map(is_date, later_cells)) * _MIN_CELLS_PER_DATE < len(later_cells)
        return index if has_few_dates and dated_row_count < 2 else None
    return None


def _transpose_rows(path: Path, rows: list[Row]) -> list[Row]:
    line, header = rows[0]
    series = [cells for _, cells in rows[1:] if count_filled(cells) > 1]
    require_cell_count(path, len(series) * max(map(len, [header, *series])))
    start = next(position for position, cell in enumerate(header) if is_date(cell))
    transposed = zip_longest(*(cells[start:] for cells in [header, *series]), fillvalue="")
    names = ["date", *(" ".join(filter(None, cells[:start])) for cells in series)]
    return [(line, names), *((line, list(cells)) for cells in transposed if any(cells))]


def _detect_text_layout(path: Path, rows: list[Row], header_index: int | None) -> Layout:
    """In a table without dates or numbers, the default header is the first row about as full as any."""
    width = max(len(cells) for _, cells in rows)
    max_filled = max(count_filled(cells) for _, cells in rows[:SAMPLE_ROW_COUNT])
    if header_index is None:
        min_filled = max(max_filled - 1, min(max_filled, 2))
        header_index = next(index for index, row in enumerate(rows) if count_filled(row[1]) >= min_filled)
    (_, names), *data_rows = _pad_rows(path, rows[header_index:], width)
    if max(map(len, names)) > _MAX_NAME_LENGTH:
        raise ReadError(path, "this is running text, not a table with a header")
    if not data_rows:
        raise ReadError(path, "no row of data was found; each needs a date")
    header_rows = [cells for _, cells in rows[: header_index + 1]]
    return Layout(header_rows, names, data_rows, 0, None, rows[:header_index])
