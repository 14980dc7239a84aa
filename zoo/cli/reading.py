"""Reads a command's files into tables, with its options as the readers' arguments."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import latentzoo as lz
from latentzoo._base.errors import DataError

from . import provenance
from .option_groups import collect_provided
from .options import (
    DateRange,
    DocumentColumnOptions,
    InputOptions,
    ParseOptions,
    PublicationOptions,
    ReturnOptions,
    YieldOptions,
)

if TYPE_CHECKING:
    import pandas as pd

_MATURITY_TOLERANCE = 0.005  # years: the error of rounding to two decimals, as 0.08 for one month
_EVENT_LABEL_COLUMNS = ("kind", "event", "type", "label")
_DEFAULT_REALIZED_COLUMN = "rv5"  # the Oxford-Man library's five-minute realized variance
_DECIMAL_TO_PERCENT_VARIANCE = 1e4
# The variance of percent returns over the median realized variance is near 1 if both have one unit, and
# above 1e4 if the realized variances are of decimal returns. This ratio separates the two cases.
_MIN_DECIMAL_VARIANCE_RATIO = 300


def select_date_range(table: pd.DataFrame, date_range: DateRange, path: Path) -> pd.DataFrame:
    """Return the rows of `table` from --start to --end, without the columns that are then empty.

    Raises:
        DataError: If the range is malformed or selects no row. The message names `path`.
    """
    import pandas as pd

    if not isinstance(table.index, pd.DatetimeIndex):
        if date_range.start or date_range.end:
            raise DataError(f"{path}: it has no dates, so --start and --end cannot be used")
        return table
    dates = table.index.tz_localize(None)
    start = _parse_period(date_range.start, "--start").start_time if date_range.start else dates.min()
    end = _parse_period(date_range.end, "--end").end_time if date_range.end else dates.max()
    selected_rows = table[(dates >= start) & (dates <= end)].dropna(axis=1, how="all")
    if selected_rows.empty:
        raise DataError(
            f"{path}: no row is in that range; "
            f"it runs from {table.index[0]:%Y-%m-%d} to {table.index[-1]:%Y-%m-%d}"
        )
    return selected_rows


def _parse_period(text: str, flag: str) -> pd.Period:
    import pandas as pd

    with suppress(ValueError):
        if (period := pd.Period(text)) is not pd.NaT:
            return period
    raise DataError(f"{flag} must be written like 2008, 2008-09 or 2008-09-15, not {text!r}")


def record_reader_notes(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Print and record what a reader assumed about the file at `path`, and return `table`."""
    for note in table.attrs.get("notes", ()):
        provenance.record_note(f"{path}: {note}")
    return table


def read_curve(
    files: list[Path], yields: YieldOptions, date_range: DateRange, parsing: ParseOptions, **layout: Any
) -> tuple[pd.DataFrame, list[float] | None]:
    """Return the yields, and the --maturities in years. A rounded one, such as 0.083, becomes the file's."""
    options = collect_provided(replace(yields, maturities=None), parsing)
    table = select_date_range(lz.datasets.read_yields(*files, **options, **layout), date_range, files[0])
    if yields.maturities is None:
        return table, None
    try:
        requested_maturities = [float(item) for item in yields.maturities.split(",")]
    except ValueError:
        raise DataError(
            f"--maturities must be numbers of years, as in 2,5,10, not {yields.maturities!r}"
        ) from None
    return table, sorted({_match_maturity(maturity, table) for maturity in requested_maturities})


def _match_maturity(maturity: float, table: pd.DataFrame) -> float:
    return next(
        (column for column in table.columns if abs(column - maturity) < _MATURITY_TOLERANCE), maturity
    )


def read_asset(
    files: list[Path],
    returns: ReturnOptions,
    date_range: DateRange,
    parsing: ParseOptions,
    *,
    has_factors: bool,
    close: str | None = None,
    **layout: Any,
) -> pd.DataFrame:
    """Return one asset's returns and, if `has_factors`, the factors' or an index's from a second file."""
    if has_factors and len(files) != 2:
        raise DataError(
            f"a beta needs two files: the asset's prices or returns, then the factors; got {len(files)}"
        )
    if not has_factors and len(files) != 1:
        raise DataError(f"a volatility needs one file, of prices or returns; got {len(files)}")
    options = collect_provided(replace(returns, returns_unit=None, factors_unit=None, match=None), parsing)
    if close:
        options["close"] = close
    with _rename_unit_in_errors("returns_unit"):
        table = lz.datasets.read_returns(files[0], unit=returns.returns_unit, **options, **layout)
    if has_factors:
        with _rename_unit_in_errors("factors_unit"):
            factors = lz.datasets.read_factors(
                files[1], unit=returns.factors_unit, **collect_provided(parsing)
            )
        table = lz.datasets.with_factors(table, factors, stamp=returns.stamp, match=returns.match)
    return select_date_range(record_reader_notes(table, files[0]), date_range, files[0])


@contextmanager
def _rename_unit_in_errors(option_name: str) -> Iterator[None]:
    """Show a reader's `unit` argument as `option_name`, since a command has one for each file."""
    try:
        yield
    except DataError as error:
        raise DataError(re.sub(r"\bunit=", f"{option_name}=", str(error))) from None


def read_documents(path: Path, parsing: ParseOptions, *groups: Any) -> pd.DataFrame:
    """Return the dated documents at `path`. The options of `groups` go to the reader."""
    options = collect_provided(replace(parsing, decimal=None), *groups)
    return record_reader_notes(lz.datasets.read_documents(path, **options), path)


def read_corpus(files: list[Path], inputs: InputOptions) -> pd.DataFrame:
    """Return the documents of all `files` in the date range, oldest first."""
    import pandas as pd

    columns = replace(inputs.columns, read_as=None)
    tables = [
        read_documents(path, inputs.parsing, columns, inputs.publication, inputs.layout) for path in files
    ]
    if len({str(table["date"].dt.tz) for table in tables}) > 1:
        raise DataError("the files' dates are in different time zones, or some in none; give zone=")
    documents = pd.concat(tables).set_index("date").sort_index(kind="stable")
    return select_date_range(documents, inputs.date_range, files[0]).reset_index()


def read_unlagged_series(
    path: Path, column: str | None, parsing: ParseOptions, **layout: Any
) -> pd.DataFrame:
    """Return a file's series indexed by the dates that they measure, with no publication lag."""
    return lz.datasets.read_series(path, column, lag="0D", **collect_provided(parsing), **layout)


def read_series(files: list[Path], inputs: InputOptions) -> pd.DataFrame:
    """Return the first file's rows as they are dated, and the other files' series as of their publication."""
    layout = collect_provided(inputs.layout)
    table = read_unlagged_series(
        files[0], inputs.returns.column, inputs.parsing, date_column=inputs.columns.date_column, **layout
    )
    table = select_date_range(record_reader_notes(table, files[0]), inputs.date_range, files[0])
    if inputs.yields.close:
        table.attrs["close"] = inputs.yields.close
    table, _ = join_series(table, files[1:], inputs.publication, inputs.parsing, inputs.auxiliary.known_at)
    return table


def read_future(path: Path, source: pd.DataFrame, parsing: ParseOptions) -> pd.DataFrame:
    """Return the covariates' next values, dated like the rows of `source` and not by their publication."""
    import pandas as pd

    from latentzoo._base.periods import get_period

    future = read_unlagged_series(path, None, parsing)
    index = future.index
    if not isinstance(index, pd.DatetimeIndex) or not isinstance(source.index, pd.DatetimeIndex):
        return future
    if index.tz is None or source.index.tz is None:
        index = index.tz_localize(None).tz_localize(
            source.index.tz, ambiguous=False, nonexistent="shift_forward"
        )
    if month_count := get_period(source).month_count:
        if source.index.is_month_end.all() and (index.day == 1).all():
            index += pd.offsets.MonthEnd(month_count)
        elif (source.index.day == 1).all() and index.is_month_end.all():
            index -= pd.offsets.MonthBegin(month_count)
    return future.set_axis(index)


def join_series(
    data: pd.DataFrame,
    paths: list[Path],
    publication: PublicationOptions,
    parsing: ParseOptions,
    known_at: str | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Return `data` with the series of the files at `paths`, and the names of those series."""
    options = collect_provided(publication, parsing)
    tables = [
        record_reader_notes(lz.datasets.read_series(path, known_at=known_at, **options), path)
        for path in paths
    ]
    return lz.join(data, *tables), [name for table in tables for name in table.columns]


def join_covariates(
    data: pd.DataFrame,
    publication: PublicationOptions,
    parsing: ParseOptions,
    *,
    events: Path | None,
    drivers: Path | None,
    has_jumps: bool,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Join the files of --events and --drivers to `data`.

    Args:
        data: An asset's returns.
        publication, parsing: Options for the readers.
        events: A file of dates and event types.
        drivers: A file of series.
        has_jumps: Whether the one driver sets a beta's jump rate, as opposed to inputs of a volatility.

    Returns:
        The table, and the model options that name its new columns.
    """
    import pandas as pd

    data, driver_names = join_series(data, [drivers] if drivers else [], publication, parsing)
    options: dict[str, Any] = {}
    if has_jumps and len(driver_names) > 1:
        raise DataError(f"{drivers}: one series can drive the jumps, but it has {len(driver_names)}")
    if driver_names:
        options = {"driver": driver_names[0]} if has_jumps else {"inputs": driver_names}
    if events:
        labels = _read_event_labels(events, publication, parsing).set_index("date")["text"]
        indicators = pd.get_dummies(labels.str.strip().str.casefold(), dtype=float)
        data = lz.join(data, indicators, lag="0D")  # the reader has added any lag
        options["events"] = list(indicators.columns)
    return data, options


def _read_event_labels(path: Path, publication: PublicationOptions, parsing: ParseOptions) -> pd.DataFrame:
    for column in _EVENT_LABEL_COLUMNS:
        with suppress(DataError):  # an error other than a missing column is raised again below
            return read_documents(path, parsing, publication, DocumentColumnOptions(text_column=column))
    return read_documents(path, parsing, publication)


def read_realized_variances(
    path: Path, column: str | None, data: pd.DataFrame, parsing: ParseOptions
) -> pd.Series:
    """Return realized variances in percent squared, each on the date that it measures."""
    table = read_unlagged_series(path, column, parsing).rename(columns=str.lower)
    if _DEFAULT_REALIZED_COLUMN in table:
        variances = table[_DEFAULT_REALIZED_COLUMN]
    elif len(table.columns) == 1:
        variances = table.iloc[:, 0]
    else:
        raise DataError(f"{path}: it has several series; choose one with --realized-column")
    variances = variances.set_axis(variances.index.tz_localize(None).normalize())
    if variances.median() < data["returns"].var() / _MIN_DECIMAL_VARIANCE_RATIO:
        provenance.record_note(f"{path}: the variances are read as those of decimal returns")
        return variances * _DECIMAL_TO_PERCENT_VARIANCE
    return variances
