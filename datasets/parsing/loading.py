"""Reads a file of any supported format as a `Table`, as rows or as text."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from latentzoo._base import limits
from latentzoo._base.errors import DataError, format_choices

from . import formats
from .dates import has_leading_date, is_date
from .decoding import decode_text
from .delimited import DELIMITERS, detect_delimiter, iterate_lines, iterate_rows
from .errors import ReadError
from .formats import ColumnData, FileFormat, Row
from .layout import detect_layout
from .names import has_date_name, normalize_name
from .options import SAMPLE_ROW_COUNT, LayoutOptions, TableOptions, parse_options
from .table import Source, Table
from .unpacking import unpack_file

_JSON_START = re.compile(r"\s*(\[)?\s*\{")
_KEY_SAMPLE_ROWS = 20  # of a typed column, which has no titles among its cells


def read_table(
    source: Source,
    encoding: str | None = None,
    date_column: str | None = None,
    **layout: Unpack[LayoutOptions],
) -> Table:
    """Read delimited text, JSON, a workbook, Parquet or Stata data, compressed or not.

    Args:
        source: The file. A sheet, or a file in an archive, is named as in `book.xlsx#Sheet2`.
        encoding: The codec of a text file; None to detect it.
        date_column: The name of the column of dates; None to detect it.
        layout: See `LayoutOptions`.

    Returns:
        The header and the cells, as text.

    Raises:
        DataError: If the file cannot be read as a table.
    """
    options = parse_options(date_column, layout)
    table = replace(_parse_file(Path(source), encoding, options), options=options)
    return _clear_missing_codes(table) if options.missing_codes else table


def read_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """Yield the rows of delimited text or of a workbook's first sheet, before any layout is detected.

    Other formats give no rows. Arguments and errors are those of `read_table`.
    """
    data, suffix, sheet_name = unpack_file(path)
    file_format = formats.detect_format(path, data, suffix)
    if file_format in (FileFormat.XLS, FileFormat.XLSX):
        sheets = formats.read_workbook(path, data, file_format)
        yield from sheets.get(sheet_name, []) if sheet_name else next(filter(None, sheets.values()), [])
    elif file_format is FileFormat.TEXT:
        text, _ = _decode_table(path, data, encoding)
        if not _JSON_START.match(text):
            yield from _split_text(path, text, detect_delimiter(text))


def read_file_text(path: Path, encoding: str | None) -> str:
    """Return the text of a file, compressed or not. Arguments and errors are those of `read_table`."""
    text, _ = decode_text(path, unpack_file(path).data, encoding)
    return text


def _parse_file(path: Path, encoding: str | None, options: TableOptions) -> Table:
    data, suffix, sheet_name = unpack_file(path)
    file_format = formats.detect_format(path, data, suffix)
    if file_format in (FileFormat.XLS, FileFormat.XLSX):
        sheets = formats.read_workbook(path, data, file_format)
        sheet_name = _select_sheet(path, sheets, sheet_name)
        return _build_from_rows(path, sheets[sheet_name], f"Excel workbook, sheet {sheet_name!r}", options)
    if sheet_name:
        raise ReadError(path, "only a workbook or an archive has parts to name with '#'")
    if file_format is FileFormat.PARQUET:
        return _build_from_columns(path, formats.read_parquet(path, data), "Parquet", options)
    if file_format is FileFormat.STATA:
        return _build_from_columns(path, formats.read_stata(path, data), "Stata", options)
    text, encoding = _decode_table(path, data, encoding)
    del data
    json_start = _JSON_START.match(text)
    if json_start or suffix in (".json", ".jsonl"):
        formats.require_cell_count(path, text.count(","))
        is_list = bool(json_start and json_start[1])
        return _build_from_columns(
            path, formats.read_json(path, iterate_lines(text), is_list), "JSON", options
        )
    delimiter = detect_delimiter(text, options.header_row or 1)
    rows = list(_split_text(path, text, delimiter))
    description = f"{encoding.replace('_', '-').upper()} text, separated by {DELIMITERS[delimiter]}"
    return _build_from_rows(path, rows, description, options, delimiter)


def _decode_table(path: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    text, encoding = decode_text(path, data, encoding)
    limits.require_within(max(map(text.count, "\r\n")), limits.MAX_TABLE_LINES, f"{path}: lines")
    # A byte order mark, which encoding="utf-8" keeps, and the end-of-file mark of DOS are not data.
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if re.match(r"\s*<(!doctype|html|table|\?xml)", text, re.IGNORECASE):
        raise ReadError(path, "this is a web page or XML, not a table; save it as CSV")
    return text, encoding


def _split_text(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    formats.require_cell_count(path, text.count(delimiter))
    try:
        yield from iterate_rows(text, delimiter)
    except csv.Error as error:
        raise ReadError(path, str(error)) from None


def _clear_missing_codes(table: Table) -> Table:
    codes = set(map(_normalize_code, table.options.missing_codes))
    columns = list(table.columns)
    for position, cells in enumerate(columns):
        if position != table.key_position or not table.has_dates:
            missing_cells = {cell for cell in set(cells) if _normalize_code(cell) in codes}
            columns[position] = ["" if cell in missing_cells else cell for cell in cells]
    return replace(table, columns=columns)


def _normalize_code(cell: str) -> str:
    """A number matches with either decimal mark and any trailing zeros."""
    match = re.fullmatch(r"(-?\d+)[.,](\d*?)0*", cell)
    return f"{match[1]}.{match[2]}".removesuffix(".") if match else cell.strip().casefold()


def _build_from_rows(
    path: Path, rows: list[Row], description: str, options: TableOptions, delimiter: str = ""
) -> Table:
    layout = detect_layout(path, rows, delimiter, options)
    if not layout.data_rows:
        raise ReadError(path, "no row of data was found; each needs a date")
    return Table(
        path,
        layout.header_rows,
        layout.names,
        [line for line, _ in layout.data_rows],
        list(zip(*[cells for _, cells in layout.data_rows], strict=True)),
        layout.key_position,
        layout.second_table_line,
        description,
        layout.skipped_rows,
        delimiter=delimiter,
    )


def _build_from_columns(path: Path, data: ColumnData, description: str, options: TableOptions) -> Table:
    if options.header_row is not None:
        raise ReadError(
            path, f"header_row={options.header_row} does not apply to {description}, which names its columns"
        )
    if not data.lines or not data.names:
        raise ReadError(path, "the file is empty")
    date_positions = (
        position for position, cells in enumerate(data.columns) if all(map(is_date, cells[:_KEY_SAMPLE_ROWS]))
    )
    key_position = next(date_positions, 0)
    return Table(
        path, [data.names], data.names, data.lines, list(data.columns), key_position, None, description
    )


def _select_sheet(path: Path, sheets: dict[str, list[Row]], requested_name: str | None) -> str:
    """Return the name of the requested sheet, or else of the only one that has dated rows."""
    if requested_name is not None:
        if requested_name in sheets:
            return requested_name
        for name in sheets:
            if normalize_name(name) == normalize_name(requested_name):
                return name
        raise ReadError(
            path, f"there is no sheet {requested_name!r}; {format_choices(requested_name, sheets)}"
        )
    nonempty_names = [name for name, rows in sheets.items() if rows]
    if not nonempty_names:
        raise ReadError(path, "the workbook is empty")
    candidates = [name for name in nonempty_names if _has_dated_rows(path, sheets[name])] or nonempty_names
    if len(candidates) > 1:
        raise ReadError(
            path,
            f"{len(candidates)} sheets hold tables; name one as in '{path.name}#{candidates[0]}', "
            f"for which {format_choices('', candidates)}",
        )
    return candidates[0]


def _has_dated_rows(path: Path, rows: list[Row]) -> bool:
    """A sheet of notes may have one date. A malformed table counts, so that its error is reported."""
    sample = rows[:SAMPLE_ROW_COUNT]
    if sum(has_leading_date(cells) for _, cells in sample) > 1:
        return True
    try:
        layout = detect_layout(path, sample, "", TableOptions())
    except DataError:
        return False
    return len(layout.data_rows) > 1 and has_date_name(layout.names)
