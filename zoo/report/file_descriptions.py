"""The report of how a data file was read."""

from typing import Any

import pandas as pd

from latentzoo.datasets.inspection import Description

from .output import Report

# These keep the report within one terminal screen.
_MAX_FULL_LIST_LENGTH = 12  # items
_TRUNCATED_LIST_LENGTH = 8  # items shown of a longer list, and columns of the preview
_MAX_LINE_LENGTH = 70  # characters of a skipped line
_PREVIEW_ROWS = 6


def build_file_report(description: Description) -> Report:
    """Return the file's format, header, skipped lines, date range and missing values, with a preview."""
    data = description.data
    table = description.table
    read_as = description.read_as
    column_names = [f"{name:.3g}y" if read_as == "yields" else str(name) for name in data.columns]
    first_date, last_date = _format_date_limits(description)
    file_format = table.format_description if table else "separate files"
    header = [name for name in table.names if name] if table else []
    skipped_lines = (
        {number: " ".join(filter(None, cells)) for number, cells in table.skipped_rows} if table else {}
    )
    missing_counts = {
        name: int(missing_count)
        for name, missing_count in zip(column_names, data.isna().sum(), strict=True)
        if missing_count
    }
    record: dict[str, Any] = {
        "read_as": read_as,
        "format": file_format,
        "header": header,
        "set_aside": skipped_lines,
        "rows": len(data),
        "first": first_date,
        "last": last_date,
        "columns": column_names,
        "missing": missing_counts,
        "notes": [],
    } | data.attrs

    sections: dict[str, list[str]] = {
        "format": [file_format],
        "header": [_format_list(header) or "none"] if table else [],
        "set aside": _truncate_list(
            [f"line {number}: {text[:_MAX_LINE_LENGTH]}" for number, text in skipped_lines.items()]
        ),
        "columns": [_format_list(column_names)],
        "missing": [
            _format_list([f"{total:,} of {name}" for name, total in missing_counts.items()]) or "none"
        ],
    }
    sections |= {key: [data.attrs[key]] for key in ("kind", "compounding", "close") if data.attrs.get(key)}
    if read_as == "yields" and not data.attrs.get("kind"):
        sections["kind"] = ["not shown by the file; a fit needs --kind par, zero or forward"]
    sections["assumed"] = data.attrs.get("notes", [])

    date_range = f"{first_date} to {last_date}" if first_date else "undated"
    lines = [f"{description.path} is read as {read_as}: {len(data):,} rows, {date_range}."]
    for heading, entries in sections.items():
        lines += [f"  {'' if index else heading:<13}{entry}" for index, entry in enumerate(entries)]
    preview = data.set_axis(column_names, axis=1).to_string(
        max_rows=_PREVIEW_ROWS,
        min_rows=_PREVIEW_ROWS,
        max_cols=_TRUNCATED_LIST_LENGTH,
        max_colwidth=60,
        na_rep="-",
        float_format="{:.6g}".format,
    )
    return Report("\n".join([*lines, "", preview]), record, {"data": data})


def _format_date_limits(description: Description) -> tuple[str | None, str | None]:
    data = description.data
    dates = data["date"] if description.read_as in ("documents", "watchers") else data.index.to_series()
    if not pd.api.types.is_datetime64_any_dtype(dates):
        return None, None
    return str(dates.min()).removesuffix(" 00:00:00"), str(dates.max()).removesuffix(" 00:00:00")


def _truncate_list(items: list[str]) -> list[str]:
    if len(items) <= _MAX_FULL_LIST_LENGTH:
        return items
    return [*items[:_TRUNCATED_LIST_LENGTH], f"and {len(items) - _TRUNCATED_LIST_LENGTH:,} more"]


def _format_list(items: list[str]) -> str:
    return ", ".join(_truncate_list(items))
