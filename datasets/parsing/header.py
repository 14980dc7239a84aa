"""Selection of the header among the rows above the data, and the column names that it gives."""

import re
from collections import Counter
from pathlib import Path

from .dates import is_date
from .errors import ReadError
from .formats import Row
from .names import DATE_NAMES, has_date_name, normalize_name
from .options import SAMPLE_ROW_COUNT, TableOptions

_NUMBER = re.compile(r"[-+−(]?[\d.,]*\d([eE][-+]?\d+)?[)%]?")
_SMALL_INTEGER = re.compile(r"\d([.,]0+)?")
_MATURITY_LABEL = re.compile(r"maturit|tenor|year|month", re.IGNORECASE)
# A tab between two names of a space-delimited header, but not one inside a name such as "10 Yr".
_NAME_BOUNDARY = re.compile(r"(?<!\d)\t|\t(?!(?:mo|yr|month|year|week)s?\b)", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Return whether `cell` resembles a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def count_filled(cells: list[str]) -> int:
    """Count the cells that are not empty."""
    return len(cells) - cells.count("")


def is_annotation(cells: list[str], key_position: int) -> bool:
    """Return whether a row describes the columns, as FRED-MD's row of transformation codes does."""
    label = "".join(cells[: key_position + 1])
    if label.endswith(":"):
        return True
    codes = [cell for cell in cells[key_position + 1 :] if cell]
    is_word = bool(re.fullmatch(r"[^\W\d]{4,}[ \w]*", label)) and not re.search(r"\d", label)
    return is_word and len(codes) > 1 and all(map(_SMALL_INTEGER.fullmatch, codes))


def locate_requested_header(path: Path, rows: list[Row], options: TableOptions) -> int | None:
    """Return the index of the row at line `header_row`, or else of the one that contains `date_column`.

    Raises:
        DataError: If there is no row at line `header_row`.
    """
    if options.header_row:
        for index, (line, _) in enumerate(rows):
            if line == options.header_row:
                return index
        raise ReadError(path, f"header_row={options.header_row} is a blank line, or past the file's end")
    if not options.date_column or options.header_row == 0:
        return None
    name = normalize_name(options.date_column)
    if name in DATE_NAMES:
        return None
    sample = [cells for _, cells in rows[:SAMPLE_ROW_COUNT]]
    usual_width = Counter(map(count_filled, sample)).most_common(1)[0][0]
    for index, cells in enumerate(sample):
        if count_filled(cells) >= usual_width and name in map(normalize_name, cells):
            return index
    return None


def find_header(rows: list[list[str]], key_position: int, data_width: int) -> int | None:
    """Select the last wide row that names a date column, or else the last of the widest rows.

    Args:
        rows: The cells of the rows above the data.
        key_position: The index of the key column.
        data_width: The largest number of filled cells in a row of data.

    Returns:
        The header's index in `rows`; None if all are titles.
    """
    if not rows:
        return None
    max_width = max(map(count_filled, rows))
    is_single_cell = len(rows) == len(rows[0]) == 1
    has_unnamed_index = max_width == 1 and data_width == 2 and (not rows[-1][0] or is_single_cell)
    if max_width < min(2, data_width) and not has_unnamed_index:
        return None
    min_width = max(min(max_width - 1, data_width), min(2, max_width, data_width))
    candidates = [
        index
        for index, cells in enumerate(rows)
        if len(cells) > key_position and count_filled(cells) >= min_width
    ]
    # Below a row of names, a row of codes or of publication dates describes the columns.
    candidates[1:] = [index for index in candidates[1:] if not _is_metadata(rows[index], key_position)]
    with_date_name = [index for index in candidates if has_date_name(rows[index])]
    # yfinance puts a row of tickers below its header, and others a row of units.
    with_distinct_names = [
        index
        for index in candidates
        if count_filled(rows[index]) >= min(max_width, data_width - 1)
        and _has_distinct_names(rows[index], key_position)
    ]
    return max(with_date_name or with_distinct_names or candidates, default=None)


def _is_metadata(cells: list[str], key_position: int) -> bool:
    labels = [cell for cell in cells[key_position + 1 :] if cell]
    if not labels:
        return False
    if all(map(is_date, labels)):
        return True
    if _MATURITY_LABEL.search(cells[key_position]) or has_date_name(cells):
        return False
    return all(map(is_number, labels)) and is_annotation(cells, key_position)


def _has_distinct_names(cells: list[str], key_position: int) -> bool:
    if normalize_name(cells[key_position]) in ("ticker", "unit", "units"):
        return False
    labels = [cell for position, cell in enumerate(cells) if cell and position != key_position]
    return len(labels) < 2 or len(set(labels)) > 1


def build_column_names(
    rows: list[list[str]], key_position: int, sample: list[list[str]], delimiter: str
) -> list[str]:
    """Return the column names.

    Args:
        rows: The header, and the rows between it and the data. A row of tickers prefixes the names.
        key_position: The index of the key column.
        sample: The first rows of data.
        delimiter: That of delimited text; otherwise empty.
    """
    names = rows[0]
    if delimiter == " ":
        names = [name.replace("\t", " ") for name in _NAME_BOUNDARY.split("\t".join(names))]
    for tickers in rows[1:]:
        if (
            normalize_name(tickers[0]) == "ticker"
            and len(tickers) == len(names)
            and len(set(tickers[1:])) > 1
        ):
            names = [names[0], *map(" ".join, zip(tickers[1:], names[1:], strict=True))]
    if key_position == 0 and names[0] and _is_index_name_omitted(names, sample):
        return ["", *names]
    return names


def _is_index_name_omitted(names: list[str], sample: list[list[str]]) -> bool:
    """R writes no name above its row names."""
    return not has_date_name(names[:1]) and all(
        len(cells) == len(names) + 1 and cells[-1] for cells in sample
    )
