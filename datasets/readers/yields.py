"""The reader of yield curves."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from latentzoo._base.errors import DataError, format_choices
from latentzoo._base.periods import Stamp, describe_rows, infer_period, parse_stamp
from latentzoo.datasets.parsing.loading import read_table
from latentzoo.datasets.parsing.options import LayoutOptions
from latentzoo.datasets.parsing.stacked import unstack_table
from latentzoo.datasets.parsing.table import Source
from latentzoo.datasets.parsing.timestamps import TableDates

from .row_dates import find_period_ends, read_row_labels
from .yield_conventions import YieldConventions, get_default_compounding
from .yield_values import YIELD_NAMES, FileYields, parse_yields, require_percent

_VALID_VALUES = {
    "kind": ("par", "zero", "forward"),
    "compounding": ("continuous", "semiannual", "annual"),
    "unit": ("years", "months"),
    "yield_unit": ("percent", "decimal", "bp"),
}


def read_yields(
    *paths: Source,
    kind: str | None = None,
    compounding: str | None = None,
    close: str | None = None,
    stamp: str | None = None,
    unit: str | None = None,
    yield_unit: str | None = None,
    date_column: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **layout: Unpack[LayoutOptions],
) -> pd.DataFrame:
    """Read yield curves in percent, as published.

    Args:
        paths: Files, or directories of files, which are joined by date and maturity.
        kind: `"par"`, `"zero"` or `"forward"`; by default the publisher's, if the file identifies it.
        compounding: `"continuous"`, `"semiannual"` or `"annual"`; by default the publisher's, or the usual
            one of `kind`.
        close: When the day's yields are set, as in `"15:00 Asia/Tokyo"`; by default the publisher's.
        stamp: Whether the files date a week or a month by its `"start"` or its `"end"`.
        unit: `"years"` or `"months"`, for maturities written as bare numbers.
        yield_unit: `"percent"`, `"decimal"` or `"bp"`, for yields whose size is unusual in percent.
        date_column: The name of the column of dates; None to detect it.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it.
        decimal: The decimal mark, `"."` or `","`; None to infer it.
        encoding: The codec of a text file; None to detect it.
        layout: `header_row`, `label_column`, `value_column`, `use_columns` and `missing_codes`.

    Returns:
        A row for each date, oldest first, and a column for each maturity in years. `attrs` has `kind`,
        `compounding` and `close` (None where unknown), `period`, `stamp`, and `notes` on what was assumed.

    Raises:
        DataError: If an option is invalid, a file is unreadable or ambiguous, or two files conflict.
    """
    for option, value in zip(_VALID_VALUES, (kind, compounding, unit, yield_unit), strict=True):
        if value is not None and value not in _VALID_VALUES[option]:
            raise DataError(f"unknown {option} {value!r}; {format_choices(value, _VALID_VALUES[option])}")
    files = _list_files(paths)
    parsed_files = []
    stamps = set()
    for file in files:
        table = unstack_table(read_table(file, encoding, date_column, **layout), YIELD_NAMES)
        table_dates = TableDates(table, date_column, dayfirst)
        labels = read_row_labels(table_dates, None)
        parsed = parse_yields(table, labels.index, table_dates.positions, kind, unit, yield_unit, decimal)
        period_ends = find_period_ends(table, labels.index, parse_stamp(stamp))
        frame = period_ends.relabel(parsed.frame)
        frame = frame[~frame.index.duplicated(keep="last")]
        parsed_files.append(replace(parsed, frame=frame, notes=[*parsed.notes, *period_ends.notes]))
        stamps.add(period_ends.stamp)
    yields = _join_files(files, parsed_files).sort_index(axis=1)
    if not any(parsed.is_unit_known for parsed in parsed_files):
        require_percent(yields, files[0])
    conventions = _get_conventions(parsed_files[0])
    if kind and kind != conventions.kind:
        conventions = conventions._replace(kind=kind, compounding=get_default_compounding(kind))
    yields.attrs = {
        "kind": conventions.kind,
        "compounding": compounding or conventions.compounding,
        "close": close or conventions.close,
        **describe_rows(infer_period(yields.index), stamps.pop() if len(stamps) == 1 else Stamp.UNKNOWN),
        "notes": list(dict.fromkeys(note for parsed in parsed_files for note in parsed.notes)),
    }
    return yields


def _list_files(paths: tuple[Source, ...]) -> list[Path]:
    files = []
    for path in map(Path, paths):
        files += sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    if not files:
        raise DataError(f"no file of yields was found in {', '.join(map(str, paths)) or 'the arguments'}")
    return files


def _get_conventions(parsed: FileYields) -> YieldConventions:
    return parsed.conventions or YieldConventions()


def _join_files(files: list[Path], parsed_files: list[FileYields]) -> pd.DataFrame:
    yields = parsed_files[0].frame
    for file, parsed in zip(files[1:], parsed_files[1:], strict=True):
        if _get_conventions(parsed).kind != _get_conventions(parsed_files[0]).kind:
            raise DataError(f"{file} does not hold the same kind of rate as {files[0]}")
        if (yields - parsed.frame).abs().gt(0).any(axis=None):
            raise DataError(f"{file} has other values than an earlier file for the same date and maturity")
        yields = yields.combine_first(parsed.frame)
    return yields
