"""Tables as CSV files in which a spreadsheet runs no formula."""

import re
from typing import Any

import pandas as pd

from latentzoo._base.display import flatten_table

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
# Some spreadsheets start a new cell at a semicolon or tab, even inside a field.
_FORMULA_AFTER_SEPARATOR = re.compile(r"(?<=[;\t])(?=[-=+@])")


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` with its index as CSV, with ten significant digits and formulas escaped."""
    flat_table = flatten_table(table)
    for position, dtype in enumerate(flat_table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            flat_table.isetitem(position, flat_table.iloc[:, position].map(_escape_formula))
    flat_table = flat_table.rename(columns=_escape_formula)
    text = flat_table.to_csv(index=False, float_format="%.10g", lineterminator="\r\n")
    text = _FORMULA_AFTER_SEPARATOR.sub("'", text)
    return text if text.isascii() else f"\ufeff{text}"  # Excel needs the byte-order mark to decode UTF-8


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value
