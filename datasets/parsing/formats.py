"""Workbooks, Parquet, Stata and JSON as cells of text, so that one set of rules reads every format."""

import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from latentzoo._base import limits
from latentzoo._base.errors import DataError

from .errors import ReadError
from .unpacking import require_unpacked_size

type Row = tuple[int, list[str]]  # the line on which it starts, and its cells
type _Sheet = Iterable[Iterable[tuple[Any, str]]]  # each cell's value and number format

_MAX_JSON_FIELDS = 10_000  # distinct keys; more means that the keys are data
_MAX_ERROR_CHARACTERS = 200  # of a library's message, which may quote the file
_STATA_CHUNK_ROWS = 100_000  # so that a file above the limit on cells is refused before all of it is read


class ColumnData(NamedTuple):
    """A file that names its columns: the names, each row's line or record number, and each column's cells."""

    names: list[str]
    lines: list[int]
    columns: list[list[str]]


class FileFormat(Enum):
    """The parser that a file needs. JSON is `TEXT`."""

    TEXT = auto()
    XLS = auto()
    XLSX = auto()
    PARQUET = auto()
    STATA = auto()


_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": FileFormat.XLS,
    b"PK\x03\x04": FileFormat.XLSX,
    b"PAR1": FileFormat.PARQUET,
    b"<stata_dta>": FileFormat.STATA,
}
# Stata's files before version 13, and Excel's before version 5, have no signature.
_BINARY_SUFFIXES = {".dta": FileFormat.STATA, ".xls": FileFormat.XLS}
_UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "R"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "SAS"),
    **dict.fromkeys((".pkl", ".pickle"), "pickle"),
    **dict.fromkeys((".h5", ".hdf5"), "HDF5"),
    **dict.fromkeys((".feather", ".arrow"), "Arrow"),
    **dict.fromkeys((".npy", ".npz"), "NumPy"),
    **{".sav": "SPSS", ".mat": "MATLAB", ".wf1": "EViews", ".nc": "NetCDF", ".sqlite": "SQLite"},
    **{".ods": "OpenDocument", ".xlsb": "Excel binary", ".numbers": "Apple Numbers"},
}


def detect_format(path: Path, data: bytes, suffix: str) -> FileFormat:
    """Identify a file by its first bytes, since exports often have the wrong suffix.

    Raises:
        DataError: If the suffix is that of a format that is not read.
    """
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise ReadError(
            path, f"{_UNSUPPORTED_SUFFIXES[suffix]} files are not read; save it as CSV or Parquet"
        )
    for signature, file_format in _SIGNATURES.items():
        if data.startswith(signature):
            return file_format
    is_binary = data[:1] < b"\t" or data[1:2] < b"\t"
    return _BINARY_SUFFIXES.get(suffix, FileFormat.TEXT) if is_binary else FileFormat.TEXT


def require_cell_count(path: Path, cell_count: int) -> None:
    """Raise DataError if `cell_count` is above the limit for one table."""
    limits.require_within(cell_count, limits.MAX_TABLE_CELLS, f"{path}: cells")


@contextmanager
def _convert_errors(path: Path, format_name: str) -> Iterator[None]:
    """The libraries report a damaged file by exceptions of every type."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise ReadError(
            path, f"this cannot be read as {format_name} ({str(error)[:_MAX_ERROR_CHARACTERS]})"
        ) from None


def read_workbook(path: Path, data: bytes, file_format: FileFormat) -> dict[str, list[Row]]:
    """Return the rows that are not blank of each sheet, by the sheet's name."""
    rows_by_sheet: dict[str, list[Row]] = {}
    cell_count = 0
    sheets = _iterate_xls_sheets(data) if file_format is FileFormat.XLS else _iterate_xlsx_sheets(path, data)
    with _convert_errors(path, "an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of styles and extensions that hold no data
        for name, sheet in sheets:
            rows_by_sheet[name] = []
            for line, row in enumerate(sheet, 1):
                cells = [_format_cell(*cell) for cell in row]
                cell_count += len(cells) + 1  # an empty row takes time too
                require_cell_count(path, cell_count)
                if any(cells):
                    rows_by_sheet[name].append((line, cells))
    return rows_by_sheet


def _iterate_xlsx_sheets(path: Path, data: bytes) -> Iterator[tuple[str, _Sheet]]:
    import openpyxl

    unpacked_bytes = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    limits.require_within(unpacked_bytes, limits.MAX_WORKBOOK_BYTES, f"{path}: bytes unpacked")
    require_unpacked_size(path, unpacked_bytes, len(data))
    with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record too few rows
            yield sheet.title, ([(cell.value, cell.number_format) for cell in row] for row in sheet.rows)


def _iterate_xls_sheets(data: bytes) -> Iterator[tuple[str, _Sheet]]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
    )

    def read_cell(cell: Any) -> tuple[Any, str]:
        if cell.ctype == xlrd.XL_CELL_DATE:
            timestamp = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return timestamp.time() if cell.value < 1 else timestamp, ""
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value], ""
        return cell.value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str

    for sheet in book:
        yield sheet.name, (map(read_cell, row) for row in sheet.get_rows())


def _format_cell(value: Any, number_format: str) -> str:
    """Format a cell as its sheet shows it, but with all its digits."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        # A quoted or escaped percent sign is only a label.
        is_percentage = "%" in number_format and "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)
        return f"{100 * value:.15g}%" if is_percentage else repr(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def read_parquet(path: Path, data: bytes) -> ColumnData:
    """Read the columns of a Parquet file that are not nested."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    with _convert_errors(path, "Parquet"):
        metadata = pq.read_metadata(io.BytesIO(data))
        require_cell_count(path, metadata.num_rows * metadata.num_columns)
        unpacked_bytes = sum(
            metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)
        )
        require_unpacked_size(path, unpacked_bytes, len(data))
        flat_names = [
            field.name for field in metadata.schema.to_arrow_schema() if not pa.types.is_nested(field.type)
        ]
        # As a dictionary, a long text that is repeated on every row is stored once.
        table = (
            pq.ParquetFile(io.BytesIO(data), read_dictionary=flat_names).read(flat_names).unify_dictionaries()
        )
        columns = []
        for column in table.columns:
            encoded = pc.dictionary_encode(column).combine_chunks()
            texts = [text.strip() for text in encoded.dictionary.cast(pa.string()).to_pylist()]
            columns.append(["" if code is None else texts[code] for code in encoded.indices.to_pylist()])
    names = ["" if name.startswith("__index_level_") else name for name in flat_names]
    return ColumnData(names, list(range(1, metadata.num_rows + 1)), columns)


def read_stata(path: Path, data: bytes) -> ColumnData:
    """Read a Stata dataset, with value labels instead of their codes."""
    with _convert_errors(path, "a Stata dataset"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the text encodings and partial labels of old versions
        with pd.read_stata(io.BytesIO(data), chunksize=_STATA_CHUNK_ROWS) as reader:
            chunks = []
            for chunk in reader:
                chunks.append(chunk)
                require_cell_count(path, sum(frame.size for frame in chunks))
        frame = pd.concat(chunks)
        columns = [frame[name].astype("str").fillna("").str.strip().tolist() for name in frame]
    return ColumnData(list(frame.columns), list(range(1, len(frame) + 1)), columns)


def read_json(path: Path, lines: Iterable[str], is_list: bool) -> ColumnData:
    """Read JSON objects, one on each line or all in one list. In a list, an object's line is its position."""
    records: dict[int, dict[str, Any]] = {}
    documents = ["".join(lines)] if is_list else lines
    for line, document in enumerate(documents, 1):
        if not document.strip():
            continue
        try:
            value = json.loads(document)
            if is_list:
                records = dict(enumerate(map(dict, value), 1))
            else:
                records[line] = dict(value)
            if "\\ud" in document.lower():  # half of a surrogate pair is not text
                json.dumps(value, ensure_ascii=False).encode()
        except ValueError, TypeError, RecursionError:
            expected = "a JSON list of objects" if is_list else "one JSON object on one line"
            raise ReadError(path, f"this is not {expected}", line) from None
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    limits.require_within(len(names), _MAX_JSON_FIELDS, f"{path}: fields")
    require_cell_count(path, len(names) * len(records))
    columns = [
        ["" if record.get(name) is None else str(record[name]).strip() for record in records.values()]
        for name in names
    ]
    return ColumnData(names, list(records), columns)
