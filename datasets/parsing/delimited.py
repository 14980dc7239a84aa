"""Delimited text as rows of cells.

Quotes follow RFC 4180. A quote that breaks those rules, or that would join several dated records into one
cell, is a literal character, as in text that was written without quoting.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, dropwhile, islice

from latentzoo._base import limits

from .dates import has_leading_date, is_date
from .formats import Row
from .options import SAMPLE_ROW_COUNT

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_LINE = re.compile(r"(?!\Z)([^\r\n]*)(?:\r\n?|\n)?")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_SAMPLE_CHARACTERS = 1_000_000  # from which the delimiter is detected
_SAMPLE_LINE_COUNT = 10  # of a multi-line record, in which to look for other records
# Text is full of spaces and decimal commas look like delimiters, so those lose a tie.
_DELIMITER_WEIGHTS = {" ": 0.6, ",": 0.99}
_SINGLE_COLUMN_SCORE = 0.5  # of the comma if it splits no row: the default, but below any delimiter that does
_CHUNK_CHARACTERS = 1 << 14  # split into lines at a time; each stray quote starts a new chunk


def iterate_lines(text: str, offset: int = 0) -> Iterator[str]:
    """Iterate over the lines from `offset`, with every line break converted to a line feed."""
    return chain.from_iterable(_iterate_chunks(text, offset))


def _iterate_chunks(text: str, offset: int) -> Iterator[io.StringIO]:
    """One StringIO would copy the whole text, at four bytes a character."""
    while offset < len(text):
        line_break = _LINE_BREAK.search(text, offset + _CHUNK_CHARACTERS)
        end = line_break.end() if line_break else len(text)
        yield io.StringIO(text[offset:end], newline=None)
        offset = end


def detect_delimiter(text: str, first_line: int = 1) -> str:
    """Return the delimiter that splits the rows from `first_line` most regularly."""
    sample = text[:_SAMPLE_CHARACTERS]
    return max(DELIMITERS, key=lambda delimiter: _score_delimiter(sample, delimiter, first_line))


def _score_delimiter(text: str, delimiter: str, first_line: int) -> float:
    """The number of rows that have the most common width, plus the number that have a date."""
    rows = iterate_rows(text, delimiter, strict=False) if delimiter in text else iter(())
    rows = dropwhile(lambda row: row[0] < first_line, rows)
    split_rows = [cells for _, cells in islice(rows, SAMPLE_ROW_COUNT) if len(cells) > 1]
    if not split_rows:
        return _SINGLE_COLUMN_SCORE if delimiter == "," else 0.0
    dated_count = sum(has_leading_date(cells) for cells in split_rows)
    regular_count = Counter(map(len, split_rows)).most_common(1)[0][1]
    return _DELIMITER_WEIGHTS.get(delimiter, 1.0) * (regular_count + dated_count)


def iterate_rows(text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    """Yield the rows that are not blank, with stripped cells.

    Raises:
        csv.Error: If `strict`, and a quote is never closed on a line that no dated record follows.
    """
    csv.field_size_limit(limits.MAX_FILE_BYTES)
    offset = 0
    line = 1
    while True:
        first_line = line
        reader = csv.reader(
            iterate_lines(text, offset), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                next_line = first_line + reader.line_num
                if next_line > line + 1 and _has_merged_records(cells, delimiter):
                    break
                if any(cells := list(map(str.strip, cells))):
                    yield line, cells
                line = next_line
            else:
                return
        except csv.Error:
            pass  # the record at `line` has a stray quote
        start = next(islice(_LINE.finditer(text, offset), line - first_line, None)).start()
        cells, offset = _split_record(text, start, len(text), delimiter)
        if _has_merged_records(cells, delimiter):
            cells, offset = _split_record(text, start, _find_line_end(text, start), delimiter)
        if strict and _is_truncated(cells, text, offset, delimiter):
            raise csv.Error(f"a quote opened on line {line} is never closed")
        if any(cells):
            yield line, cells
        line += len(_LINE_BREAK.findall(text, start, offset))


def _find_line_end(text: str, offset: int) -> int:
    match = _LINE_BREAK.search(text, offset)
    return match.start() if match else len(text)


def _split_record(text: str, offset: int, end: int, delimiter: str) -> tuple[list[str], int]:
    """One record's cells, and the next one's offset. A cell is unquoted only if it is well formed."""
    escaped_delimiter = re.escape(delimiter)
    quoted_cell = rf'"((?:[^"]++|"")*+)" *(?={escaped_delimiter}|[\r\n]|\Z)'
    literal_cell = rf"([^{escaped_delimiter}\r\n]*)"
    field_pattern = re.compile(rf" *(?:{quoted_cell}|{literal_cell})({escaped_delimiter})?")
    cells = []
    while match := field_pattern.match(text, offset, end):
        cell = match[2] if match[1] is None else _LINE_BREAK.sub("\n", match[1]).replace('""', '"')
        cells.append(cell.strip())
        offset = match.end()
        if not match[3]:
            break
    line_break = _LINE_BREAK.match(text, offset)
    return cells, line_break.end() if line_break else offset


def _count_dated_lines(lines: list[str], cells: list[str], delimiter: str) -> int:
    """How many of the lines have a date in the column where the record `cells` has its first."""
    position = next((index for index, cell in enumerate(cells) if is_date(cell.strip())), None)
    if position is None:
        return 0
    indices = (position, position - len(cells))  # an unquoted delimiter shifts one of the two
    rows = (next(csv.reader([line.replace('"', "")], delimiter=delimiter), []) for line in lines)
    return sum(
        len(row) >= len(cells) and any(is_date(row[index].strip()) for index in indices) for row in rows
    )


def _has_merged_records(cells: list[str], delimiter: str) -> bool:
    """Whether most lines of a multi-line record are dated records themselves."""
    lines = [
        line
        for line in delimiter.join(cells).split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
        if line.strip()
    ]
    return len(lines) > 1 and 2 * _count_dated_lines(lines, cells, delimiter) > len(lines)


def _is_truncated(cells: list[str], text: str, next_offset: int, delimiter: str) -> bool:
    """Whether a cell's opening quote may start text that runs past the record or the file's end."""
    if not any(cell.startswith('"') and cell.count('"') % 2 for cell in cells):
        return False
    next_line = next((line for line in iterate_lines(text, next_offset) if line.strip()), None)
    return next_line is None or not _count_dated_lines([next_line], cells, delimiter)
