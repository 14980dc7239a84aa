"""Results as HTML for notebooks and pages. Users' text is always escaped."""

import re
from collections.abc import Iterable
from html import escape
from itertools import takewhile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Without these classes, a notebook typesets whatever lies between two dollar signs.
_NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"
# A larger table makes a browser slow, and is read from its CSV file instead.
_MAX_ROWS = 300
MAX_COLUMNS = 60


def extract_summary_lines(text: str) -> list[str]:
    """Return the lines of `text` before its first table, which is recognized by its alignment."""
    return list(takewhile(lambda line: not re.search(r"^\s|\s\s", line), text.splitlines()))


def format_number(value: float) -> str:
    """Return four significant digits, but no exponent between a thousand and a billion."""
    return f"{value:,.1f}".removesuffix(".0") if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def render_table(table: pd.DataFrame) -> str:
    """Return `table` as HTML, with one header row and without its empty columns."""
    import pandas as pd

    def format_cell(value: object) -> str:
        if pd.isna(value) is True:
            return ""
        if isinstance(value, pd.Timestamp):
            return str(value).removesuffix(" 00:00:00")
        return format_number(value) if isinstance(value, float) else str(value)

    flat_table = flatten_table(table)
    has_values = (flat_table.notna() & flat_table.ne("")).any().to_numpy()
    visible = flat_table.iloc[:_MAX_ROWS, has_values].iloc[:, :MAX_COLUMNS]
    cells = visible.astype(object).map(format_cell).rename(columns=format_cell)
    # `to_html` sets classes only on the table, so these tell a style sheet which columns to right-align.
    classes = [
        f"numeric-{number}"
        for number, dtype in enumerate(visible.infer_objects().dtypes, 1)
        if pd.api.types.is_any_real_numeric_dtype(dtype)
    ]
    markup: str = cells.to_html(index=False, border=0, justify="left", escape=True, classes=classes)
    row_count, column_count = flat_table.shape
    if row_count > _MAX_ROWS or column_count > MAX_COLUMNS:
        markup += f"<p>Part of {row_count:,} rows and {column_count:,} columns</p>"
    return markup


def flatten_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with one name for each column, and its index as columns unless it only counts rows."""
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in table.columns]
    is_counter = not any(table.index.names) and table.index.dtype.kind == "i"
    return table.set_axis(names, axis=1).reset_index(drop=is_counter, allow_duplicates=True)


def render_fragment(lines: Iterable[str], table: pd.DataFrame) -> str:
    """Return HTML with the first of `lines` in bold, then the other lines, then `table`."""
    headline, *details = map(escape, lines)
    paragraphs = "".join(f"<p>{line}</p>" for line in (f"<strong>{headline}</strong>", *details))
    return f'<div class="{_NO_MATH_CLASSES}">{paragraphs}{render_table(table)}</div>'
