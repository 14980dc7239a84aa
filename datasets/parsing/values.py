"""Parsing of a table's cells as numbers, and assembly of a DataFrame."""

import re
import string
import unicodedata
from collections.abc import Collection, Hashable, Sequence

import numpy as np
import pandas as pd

from .errors import ReadError, quote_cell
from .names import normalize_name
from .table import Table

PERCENT_PER_UNIT = {"percent": 1.0, "decimal": 100.0, "bp": 0.01}
_MISSING_TEXTS = {
    *("", "-", "--", "---", "—", "–", ".", "..", "...", ":", "…", "***"),
    *("NA", "N/A", "N.A.", "#N/A", "#NA", "#N/A N/A", "<NA>", "ND", "NC", "NAN", "NULL", "NONE"),
    *(f".{letter}" for letter in string.ascii_uppercase),  # Stata's and SAS's
}
_MISSING_NUMBERS = (-99.99, -999, -999.99, -9999)  # Kenneth French's and the Federal Reserve's
# In CRSP's columns of returns, a letter or one of these numbers gives the reason why there is no value.
_CRSP_RETURN_NAME = re.compile(r"(dl)?retx?")
_CRSP_LETTERS = frozenset("ABCDEPST")
_CRSP_NUMBERS = (-44, -55, -66, -77, -88, -99)
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234: a thousand or a decimal
_NUMBER_PATTERNS = {
    ".": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?(E[-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?(E[-+]?\d+)?"),
}
_ANY_NUMBER = re.compile("|".join(pattern.pattern for pattern in _NUMBER_PATTERNS.values()))
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_SCIENTIFIC = re.compile(r"[-+]?\d[.,]\d+E[-+]?\d+")  # whose mark cannot be a thousands separator
_SAMPLE_CELLS = 2000  # of a column, to classify it
# A number such as 1,234 is in doubt if one reading puts it this many times out of its column's range.
_MAX_MAGNITUDE_RATIO = 30


def _normalize_number(cell: str) -> str:
    if _PLAIN_NUMBER.fullmatch(cell):
        return cell
    text = unicodedata.normalize("NFKC", cell).upper().replace("−", "-")
    text = re.sub(r"(?<=\d)[ '’](?=\d{3})|^'|\s*[$€£¥]\s*|\s*%(?=\)?$)", "", text.strip())
    return re.sub(r"^(?:\((.+)\)|[▲△–](\d.*)|(\d.*)-)$", r"-\1\2\3", text)


def has_percent_sign(table: Table, position: int) -> bool:
    """Return whether a column's name or cells have a percent sign."""
    name = table.pivot_columns.value if table.pivot_columns else table.names[position]
    has_percent_name = re.search(
        "[%％]|percent|pct(?!_?ch)", name, re.IGNORECASE
    )  # pandas' pct_change gives decimals
    return bool(has_percent_name) or any(sign in "".join(table.columns[position]) for sign in "%％")


def mask_missing_codes(numbers: np.ndarray) -> np.ndarray:
    """Replace publishers' codes for a missing value, such as -99.99, by NaN."""
    return np.where(np.isin(numbers, _MISSING_NUMBERS), np.nan, numbers)


def is_numeric(cells: Sequence[str]) -> bool:
    """Return whether most of a column's filled cells are numbers, so that any other cell is an error."""
    sample = map(_normalize_number, cells[:: len(cells) // _SAMPLE_CELLS + 1])
    texts = [text for text in sample if text not in _MISSING_TEXTS]
    number_count = sum(1 for text in texts if _ANY_NUMBER.fullmatch(text))
    return 2 * number_count >= len(texts)


def list_numeric_columns(table: Table, excluded: Collection[int]) -> list[int]:
    """Return the positions of the columns that `use_columns` selects, or else of those that hold numbers."""
    positions = [position for position in table.list_selected_columns() if position not in excluded]
    if table.options.use_columns:
        return positions
    return [
        position
        for position in positions
        if any(table.columns[position]) and is_numeric(_get_cells(table, position))
    ]


def require_numeric_columns(table: Table, excluded: Collection[int]) -> list[int]:
    """Return `list_numeric_columns(table, excluded)`, without unnamed columns if any has a name.

    Raises:
        DataError: If no column is numeric.
    """
    positions = list_numeric_columns(table, excluded)
    if not positions:
        raise table.build_error("no column holds numbers")
    if table.options.use_columns:
        return positions
    # An unnamed column beside named ones is a spreadsheet's row number.
    return [position for position in positions if table.names[position]] or positions


def _has_crsp_returns(table: Table, position: int) -> bool:
    name = table.pivot_columns.value if table.pivot_columns else table.names[position]
    return _CRSP_RETURN_NAME.fullmatch(normalize_name(name)) is not None


def _get_cells(table: Table, position: int) -> Sequence[str]:
    cells = table.columns[position]
    if not _has_crsp_returns(table, position):
        return cells
    return ["" if cell in _CRSP_LETTERS else cell for cell in cells]


def read_numbers(table: Table, positions: Sequence[int], decimal: str | None) -> np.ndarray:
    """Parse columns as floats. One decimal mark holds for the whole table.

    Args:
        table: The table.
        positions: The columns' indices.
        decimal: `"."` or `","`; None to infer it.

    Returns:
        The values, NaN where missing, shape (rows, columns).

    Raises:
        DataError: If a cell is not a number, or its decimal mark is ambiguous.
    """
    if decimal not in (None, *_NUMBER_PATTERNS):
        raise table.build_error(f"decimal must be '.' or ',', not {decimal!r}")
    codes, distinct_cells = pd.factorize(
        np.array([_get_cells(table, position) for position in positions], object).ravel()
    )
    codes = codes.reshape(len(positions), -1)
    texts = [_normalize_number(cell) for cell in distinct_cells]

    def build_error(index: int, cause: str) -> ReadError:
        column, row = np.argwhere(codes == index)[0].tolist()
        return table.build_error(f"{quote_cell(distinct_cells[index])} {cause}", row, positions[column])

    inferred_mark = decimal or _infer_decimal(texts)
    if inferred_mark is None and any(map(_AMBIGUOUS_NUMBER.fullmatch, texts)):
        inferred_mark = _infer_decimal(_sample_numbers(table))
    mark = inferred_mark or "."
    values = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        if mark == "." and _PLAIN_NUMBER.fullmatch(text):
            values[index] = float(text)
        elif _SCIENTIFIC.fullmatch(text):
            values[index] = float(text.replace(",", "."))
        elif text not in _MISSING_TEXTS:
            if not (_NUMBER_PATTERNS[mark].fullmatch(text) and re.match(r"\W*\d", text)):
                raise build_error(index, "is not a number; if it means missing, give missing_codes=")
            values[index] = float(
                text.replace(",", "") if mark == "." else text.replace(".", "").replace(",", ".")
            )
    if np.isinf(values).any():
        raise build_error(int(np.isinf(values).argmax()), "is too large")
    ambiguous = None if decimal else _find_ambiguous_number(table, texts, values, codes, inferred_mark)
    if ambiguous is not None:
        name = "comma" if "," in texts[ambiguous] else "point"
        raise build_error(ambiguous, f"could have a decimal {name} or a thousands separator; give decimal=")
    numbers = values[codes].T
    if any(normalize_name(cell) == "permno" for cells in table.header_rows for cell in cells):
        is_return = [_has_crsp_returns(table, position) for position in positions]
        numbers[np.isin(numbers, _CRSP_NUMBERS) & is_return] = np.nan
    return numbers


def _sample_numbers(table: Table) -> list[str]:
    columns = (
        cells
        for position, cells in enumerate(table.columns)
        if position != table.key_position or not table.has_dates
    )
    return [_normalize_number(cell) for cells in columns for cell in cells[:_SAMPLE_CELLS]]


def _infer_decimal(texts: list[str]) -> str | None:
    """The decimal mark of most of the numbers that can be read in only one way."""
    if not re.search(r",|\.\d+\.", " ".join(texts)):  # the usual case, for speed
        is_decimal = (
            _NUMBER_PATTERNS["."].fullmatch(text) and not _AMBIGUOUS_NUMBER.fullmatch(text)
            for text in texts
            if "." in text[:-1]
        )
        return "." if any(is_decimal) else None
    point_surplus = 0
    for text in texts:
        if (
            ("." in text or "," in text)
            and text not in _MISSING_TEXTS
            and "E" not in text
            and not _AMBIGUOUS_NUMBER.fullmatch(text)
        ):
            point_surplus += bool(_NUMBER_PATTERNS["."].fullmatch(text)) - bool(
                _NUMBER_PATTERNS[","].fullmatch(text)
            )
    if point_surplus == 0:
        return None
    return "." if point_surplus > 0 else ","


def _find_ambiguous_number(
    table: Table, texts: list[str], values: np.ndarray, codes: np.ndarray, mark: str | None
) -> int | None:
    """The index of a text such as 1,234 or 1.234 that the table does not show how to read.

    `codes` indexes `texts` and `values`, with shape (columns, rows). `mark` is the inferred decimal mark.
    """
    is_grouped = np.array([text[-4:-3] in ".," and bool(_AMBIGUOUS_NUMBER.fullmatch(text)) for text in texts])
    if not is_grouped.any():
        return None
    grouped_indices = np.flatnonzero(is_grouped).tolist()
    if mark is None:
        # Locales that group digits by points also delimit by semicolons, and write dates as 31.01.2024.
        has_dotted_dates = re.match(r"\d\d?\.\d\d?\.\d", table.columns[table.key_position][0]) is not None
        may_group_by_points = table.delimiter == ";" or (
            has_dotted_dates and table.delimiter not in ("", ",")
        )
        for index in grouped_indices:
            if "," in texts[index] or may_group_by_points:
                return index
    magnitudes = np.abs(values)
    for column_codes in codes:
        grouped = column_codes[is_grouped[column_codes]]
        other_magnitudes = magnitudes[column_codes[~is_grouped[column_codes]]]
        max_other = np.max(other_magnitudes, initial=0, where=np.isfinite(other_magnitudes))
        has_fractions = (other_magnitudes % 1 > 0).any()
        if not len(grouped) or not max_other:
            continue
        min_index = int(grouped[magnitudes[grouped].argmin()])
        if texts[min_index][-4] != (mark or "."):
            if has_fractions and magnitudes[min_index] > _MAX_MAGNITUDE_RATIO * max_other:
                return min_index  # read as 4125, beside 4.1
        elif not has_fractions and (mark is None or max_other > _MAX_MAGNITUDE_RATIO * magnitudes[min_index]):
            return min_index  # read as 1.012, beside whole numbers such as 987
    return None


def build_frame(table: Table, values: np.ndarray, dates: pd.Index, names: Sequence[Hashable]) -> pd.DataFrame:
    """Sort the rows by date, and drop empty rows, empty columns and identical repeated rows.

    Undated rows are all retained, since only their positions give their times.

    Args:
        table: The source of `values`, for error messages.
        values: Shape (rows, columns).
        dates: Each row's date or number.
        names: Each column's name.

    Raises:
        DataError: If a date has conflicting rows, or every value is missing.
    """
    row_mask = ~np.isnan(values).all(axis=1)
    if dates.has_duplicates:
        row_mask &= ~pd.DataFrame(values).assign(date=dates).duplicated().to_numpy()
        if (is_conflict := dates[row_mask].duplicated()).any():
            row = int(np.flatnonzero(row_mask)[is_conflict.argmax()])
            label = f"{dates[row]:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
            cause = f"{label} appears again with other values; for a long table give label_column="
            raise table.build_error(cause, row)
    if not row_mask.any():
        raise table.build_error("every value is missing")
    frame = pd.DataFrame(values, dates, names)
    if isinstance(dates, pd.DatetimeIndex):
        frame = frame[row_mask]
    return frame.sort_index().dropna(axis=1, how="all")
