"""The reader of surveys with ranked free-text answers, such as Japan's Economy Watchers Survey."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Unpack

import holidays
import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, format_choices, get_choice
from latentzoo._base.periods import is_zero_lag
from latentzoo.datasets.parsing.errors import ReadError, quote_cell
from latentzoo.datasets.parsing.loading import read_rows, read_table
from latentzoo.datasets.parsing.names import normalize_name
from latentzoo.datasets.parsing.options import LayoutOptions
from latentzoo.datasets.parsing.table import Source, Table
from latentzoo.datasets.parsing.timestamps import TableDates
from latentzoo.datasets.parsing.values import read_numbers

from .survey_layout import ASSESSMENT_RANKS, BULLETS, parse_official_layout

_ROLE_NAMES = {
    "period": ("month", "period", "quarter", "wave", "year", "年月", "date"),
    "kind": ("kind",),
    "rank": ("rank", "rating", "assessment"),
    "text": ("text", "comment", "answer"),
    "date": ("release_date", "publication_date", "published", "date"),
}
_KINDS = {"current": "current", "現状": "current", "future": "future", "先行き": "future"}
_PLACEHOLDERS = ("", "-", "*", "－", "＊")
_RELEASE_WORKING_DAY = 6  # of the next month, in the Cabinet Office's schedule


def read_watchers(
    *paths: Source,
    month: str | None = None,
    columns: Mapping[str, str] | None = None,
    kinds: Sequence[str] | None = None,
    lag: str | None = None,
    zone: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **layout: Unpack[LayoutOptions],
) -> pd.DataFrame:
    """Read the answers of a survey in which people rank the present and the future, and say why.

    Args:
        paths: Tables with a row for each answer, the Cabinet Office's `watcher4.csv` or `watcher5.csv`, or
            directories of CSV files.
        month: The month of the Cabinet Office's files, unless named as `201606_watcher4.csv` is.
        columns: The file's names for `period`, `kind`, `rank`, `text` or `date`, where they are unusual.
        kinds: The file's labels for current and future answers, where they are not those words.
        lag: Days from the end of a period to its publication. Without this or a column of dates,
            the Economy Watchers Survey is dated by its schedule, and any other a month later.
        zone: The time zone of times that do not state theirs, as in `"America/New_York"`.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it.
        decimal: The decimal mark, `"."` or `","`; None to infer it.
        encoding: The codec of a text file; None to detect it.
        layout: `header_row` and `missing_codes`.

    Returns:
        A row for each answer that has text, oldest first: `month`, `date` of publication, `kind`, `rank`
        and `text`. `attrs["notes"]` lists what was assumed.

    Raises:
        DataError: If an option is invalid, a file is unreadable, or two files have the same answers.
    """
    columns = dict(columns or {})
    for role in columns:
        get_choice("column role", role, _ROLE_NAMES)
    kind_by_label = _build_kind_mapping(kinds)
    files = [file for path in map(Path, paths) for file in (sorted(path.glob("*.[cC][sS][vV]*")) or [path])]
    if not files:
        raise DataError("give at least one file of answers")

    frames = []
    notes = []
    source_files: dict[tuple[pd.Period, str], Path] = {}
    for file in files:
        table = parse_official_layout(file, read_rows(file, encoding), month)
        column_names = {} if table else columns
        table = table or read_table(file, encoding, **layout)
        table.options.reject_selection("surveys")
        table, texts = _select_answered_rows(table, _require_column(table, column_names, "text"))
        months, dates, date_notes = _parse_survey_dates(table, column_names, lag, zone, dayfirst)
        kind_position = _require_column(table, column_names, "kind")
        answer_kinds = _map_cells(
            table, kind_position, kind_by_label, "is not current or future; give kinds="
        )
        ranks = _parse_ranks(table, _require_column(table, column_names, "rank"), decimal)
        frame = pd.DataFrame(
            {"month": months, "date": dates, "kind": answer_kinds, "rank": ranks, "text": texts}
        )
        for answer_month, kind in frame[["month", "kind"]].drop_duplicates().itertuples(index=False):
            if earlier_file := source_files.get((answer_month, kind)):
                raise ReadError(file, f"the {kind} answers of {answer_month} are also in {earlier_file}")
            source_files[answer_month, kind] = file
        frames.append(frame)
        notes += date_notes
    if len({str(frame["date"].dt.tz) for frame in frames}) > 1:
        raise DataError("the files' dates are in different time zones, or some in none; give zone=")
    answers = pd.concat(frames).sort_values(["month", "kind"], kind="stable", ignore_index=True)
    answers.attrs = {"notes": list(dict.fromkeys(notes))}
    return answers


def _build_kind_mapping(kinds: Sequence[str] | None) -> dict[str, str]:
    if kinds is None:
        return _KINDS
    if len(kinds) != 2 or normalize_name(kinds[0]) == normalize_name(kinds[1]):
        raise DataError(f"kinds must be two labels, of current and then of future answers, not {kinds!r}")
    return _KINDS | {normalize_name(kinds[0]): "current", normalize_name(kinds[1]): "future"}


def _find_optional_column(table: Table, column_names: Mapping[str, str], role: str) -> int | None:
    if role in column_names:
        return table.require_column(column_names[role])
    return table.find_column(_ROLE_NAMES[role])


def _require_column(table: Table, column_names: Mapping[str, str], role: str) -> int:
    position = _find_optional_column(table, column_names, role)
    if position is None:
        raise table.build_error(
            f"no column is named like {role}; give columns=, for which {format_choices('', table.names)}"
        )
    return position


def _map_cells(table: Table, position: int, mapping: Mapping[str, object], error_cause: str) -> np.ndarray:
    codes, distinct_cells = pd.factorize(np.array(table.columns[position], object))
    values = []
    for index, cell in enumerate(distinct_cells):
        if normalize_name(cell) not in mapping:
            raise table.build_error(
                f"{quote_cell(cell)} {error_cause}", int(np.argmax(codes == index)), position
            )
        values.append(mapping[normalize_name(cell)])
    return np.array(values)[codes]


def _select_answered_rows(table: Table, text_position: int) -> tuple[Table, list[str]]:
    """Return the rows that have text, and their texts without bullets."""
    texts = [cell.lstrip(BULLETS).strip() for cell in table.columns[text_position]]
    has_text = [text not in _PLACEHOLDERS for text in texts]
    if not any(has_text):
        raise table.build_error("no answer has any text", column=text_position)
    return table.select_rows(has_text), list(compress(texts, has_text))


def _has_assessments(table: Table, position: int | None) -> bool:
    return position is not None and not ASSESSMENT_RANKS.keys().isdisjoint(table.columns[position])


def _parse_ranks(table: Table, position: int, decimal: str | None) -> np.ndarray:
    if _has_assessments(table, position):
        return _map_cells(table, position, ASSESSMENT_RANKS, "is not one of the assessments ◎ ○ □ ▲ ×")
    ranks = read_numbers(table, [position], decimal)[:, 0]
    if np.isnan(ranks).any():
        raise table.build_error("this answer has text but no rank", int(np.isnan(ranks).argmax()), position)
    return ranks.astype(int) if (ranks % 1 == 0).all() and np.abs(ranks).max() < 2**53 else ranks


def _parse_survey_dates(
    table: Table, column_names: Mapping[str, str], lag: str | None, zone: str | None, dayfirst: bool | None
) -> tuple[pd.PeriodIndex, pd.DatetimeIndex, list[str]]:
    """Return each answer's month and publication time, and notes on what was assumed."""
    period_position = _require_column(table, column_names, "period")
    table_dates = TableDates(table, table.names[period_position], dayfirst)
    months = table_dates.days.to_period("M")
    release_position = _find_optional_column(table, column_names, "date")
    if release_position is not None and release_position != period_position:
        table_dates = TableDates(table, table.names[release_position], dayfirst)
    elif lag is None and _has_assessments(table, table.find_column(["assessment"])):
        note = "each month is taken as public on the sixth working day of the next; lag= sets another delay"
        return months, _compute_release_dates(months), [note]
    elif months.nunique() <= 2 or (table_dates.days.day != 1).any() or is_zero_lag(lag):
        # A day stands for its month. First days are left to TableDates, which detects quarters.
        table_dates.days += pd.offsets.MonthEnd(0)
        table_dates.has_period_labels = True
    return months, table_dates.compute_publication_times(zone, lag), table_dates.notes


def _compute_release_dates(months: pd.PeriodIndex) -> pd.DatetimeIndex:
    """Return the Economy Watchers Survey's release date for each month."""
    codes, distinct_months = months.factorize()
    next_months = distinct_months + 1
    closed_days = [day for year in set(next_months.year) for day in _list_closed_days(int(year))]
    first_days = next_months.to_timestamp().to_numpy().astype("datetime64[D]")
    release_days = np.busday_offset(first_days, _RELEASE_WORKING_DAY - 1, "forward", holidays=closed_days)
    return pd.DatetimeIndex(release_days[codes]).as_unit("us")


@cache
def _list_closed_days(year: int) -> tuple[date, ...]:
    """Like banks, Japan's government offices are closed until 3 January."""
    return tuple(holidays.country_holidays("JP", years=year, categories=("public", "bank")))
