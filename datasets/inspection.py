"""Selects the reader for a file from its header, and reports the result with the file's layout."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack

import pandas as pd

from latentzoo._base.errors import DataError, get_choice

from .parsing.errors import ReadError
from .parsing.loading import read_table
from .parsing.maturities import FED_PREFIXES, parse_maturity
from .parsing.names import normalize_name
from .parsing.options import SAMPLE_ROW_COUNT, LayoutOptions
from .parsing.stacked import merge_date_columns, unstack_table
from .parsing.table import Source, Table
from .parsing.timestamps import TableDates
from .parsing.values import is_numeric
from .readers.documents import read_documents
from .readers.factor_values import get_factor_name
from .readers.factors import read_factors
from .readers.return_values import list_price_or_return_columns
from .readers.returns import read_returns
from .readers.series import read_series
from .readers.survey_layout import find_official_header
from .readers.watchers import read_watchers
from .readers.yield_values import YIELD_NAMES, is_yield_series
from .readers.yields import read_yields

_MIN_CURVE_COLUMNS = 4  # named by maturities, for a curve that is published beside other series
_MAX_LABEL_LENGTH = 25  # characters; a column with a greater mean length is text


def _read_cells(
    path: Source,
    date_column: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    **layout: Unpack[LayoutOptions],
) -> pd.DataFrame:
    """Return every cell as text, indexed by date if the table has dates."""
    table = read_table(path, encoding, date_column, **layout)
    table.options.reject_selection("cells")
    cells = pd.DataFrame(dict(enumerate(table.columns))).set_axis(table.names, axis=1)
    return cells.set_axis(TableDates(table, date_column, dayfirst).days) if table.has_dates else cells


READERS: dict[str, Callable[..., pd.DataFrame]] = {
    "yields": read_yields,
    "returns": read_returns,
    "factors": read_factors,
    "series": read_series,
    "documents": read_documents,
    "watchers": read_watchers,
    "cells": _read_cells,
}


@dataclass(frozen=True)
class Description:
    """The result of `describe`.

    Attributes:
        path: The file or directory.
        table: Its cells; None for a directory or a PDF.
        read_as: The kind of data that it was read as.
        data: What that reader returns.
    """

    path: Path
    table: Table | None
    read_as: str
    data: pd.DataFrame


def describe(path: Source, read_as: str | None = None, **options: Any) -> Description:
    """Read a file with the reader that suits it, and report its layout.

    Args:
        path: The file or directory.
        read_as: `"yields"`, `"returns"`, `"factors"`, `"series"`, `"documents"`, `"watchers"` or
            `"cells"`; None to infer it from the header.
        options: Keyword arguments for that reader.

    Returns:
        The reader's name as `read_as`, its result as `data`, and the file's cells as `table`.

    Raises:
        DataError: If the reader does not take an option, or cannot read the file.
    """
    path = Path(path)
    layout_names = {"encoding", "date_column", *LayoutOptions.__annotations__}
    layout = {name: value for name, value in options.items() if name in layout_names}
    table = None if _is_collection(path) else read_table(path, **layout)
    read_as = read_as or (_classify_table(table) if table else infer_content_type(path, **layout))
    reader = get_choice("kind of data", read_as, READERS)
    valid_names = inspect.signature(reader).parameters.keys() | LayoutOptions.__annotations__.keys()
    if unknown_names := sorted(options.keys() - valid_names):
        raise ReadError(
            path, f"it is read as {read_as}, which take no {unknown_names[0]}=; read_as= changes that"
        )
    return Description(path, table, read_as, reader(path, **options))


def infer_content_type(path: Path, encoding: str | None = None, **layout: Any) -> str:
    """Return the key in `READERS` that suits a file or directory.

    Args:
        path: The file or directory.
        encoding: The codec of a text file; None to detect it.
        layout: `date_column`, and the keys of `LayoutOptions`.

    Raises:
        DataError: If the file cannot be read as a table.
    """
    if not _is_collection(path):
        return _classify_table(read_table(path, encoding, **layout))
    has_documents = any(file.suffix.lower() in (".pdf", ".txt", ".md") for file in (path, *path.rglob("*")))
    return "documents" if has_documents else "yields"


def _is_collection(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".pdf"


def _classify_table(table: Table) -> str:
    if find_official_header([(0, table.names)]) or {"kind", "rank", "text"} <= set(table.normalized_names):
        return "watchers"
    table = merge_date_columns(table.select_first_section())
    numeric_positions = []
    has_long_text = False
    for position, cells in enumerate(table.columns):
        if not any(cells) or (position == table.key_position and table.has_dates):
            continue
        if is_numeric(cells):
            numeric_positions.append(position)
        elif fmean(map(len, cells[:SAMPLE_ROW_COUNT])) > _MAX_LABEL_LENGTH:
            has_long_text = True
    if has_long_text or table.find_column(["text"]) is not None:
        return "documents" if table.has_dates else "cells"
    if not numeric_positions:
        return "cells"
    if table.has_dates and (is_yield_series(table) or _has_maturities(table)):
        return "yields"
    asset_count = len(list_price_or_return_columns(table))
    if asset_count == 0 and any(get_factor_name(table.names[position]) for position in numeric_positions):
        return "factors"
    return "returns" if asset_count == 1 else "series"


def _has_maturities(table: Table) -> bool:
    with suppress(DataError):  # a long table of other values
        table = unstack_table(table, YIELD_NAMES)
    names = [
        normalize_name(table.names[position])
        for position in table.list_selected_columns()
        if table.names[position] and position != table.key_position
    ]
    spelled_count = sum(bool(parse_maturity(name)) for name in names)
    # Numbers such as 600519 identify stocks.
    bare_count = sum(bool(re.fullmatch(r"\d{1,3}([.,]\d+)?", name)) for name in names)
    return (
        2 * (spelled_count + bare_count) > len(names)
        or spelled_count >= _MIN_CURVE_COLUMNS
        or any(name.startswith(tuple(FED_PREFIXES.values())) for name in names)
    )
