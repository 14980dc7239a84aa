"""The options that describe a table's layout. Every table reader takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from latentzoo._base.errors import DataError, format_choices, require_count

SAMPLE_ROW_COUNT = 200  # from which a layout is detected; more than any publisher's titles


class LayoutOptions(TypedDict, total=False):
    """Keyword arguments for a table whose layout is not detected.

    Attributes:
        header_row: The line number of the header, from 1; 0 if there is no header.
        label_column: In a long table, the column that names each row's series.
        value_column: In a long table, the column of values.
        use_columns: The columns, or the labels of a long table, to read.
        missing_codes: Cell values that mean missing, in addition to the default ones.
    """

    header_row: int | None
    label_column: str | None
    value_column: str | None
    use_columns: Sequence[str] | None
    missing_codes: Sequence[str | float] | None


@dataclass(frozen=True)
class TableOptions:
    """Validated `LayoutOptions`, and the name of the date column."""

    date_column: str | None = None
    header_row: int | None = None
    label_column: str | None = None
    value_column: str | None = None
    use_columns: tuple[str, ...] = ()
    missing_codes: tuple[str, ...] = ()

    def reject_selection(self, reader: str) -> None:
        """Raise DataError if an option is set that selects numeric series, which `reader` does not read."""
        for name in ("label_column", "value_column", "use_columns"):
            if value := getattr(self, name):
                raise DataError(f"{name}={value!r} selects numeric series, and does not apply to {reader}")


def parse_options(date_column: str | None, layout: Mapping[str, Any]) -> TableOptions:
    """Validate a reader's keyword arguments.

    Raises:
        DataError: If a keyword is unknown, or `header_row` is not a line number.
    """
    valid_names = LayoutOptions.__annotations__
    if unknown_names := sorted(layout.keys() - valid_names.keys()):
        raise DataError(
            f"unknown option {unknown_names[0]!r}; {format_choices(unknown_names[0], valid_names)}"
        )
    if (header_row := layout.get("header_row")) is not None:
        require_count("header_row", header_row, 0)
    for name in ("label_column", "value_column"):
        if not isinstance(layout.get(name), str | None):
            raise DataError(f"{name} must be a column's name, not {layout[name]!r}")
    return TableOptions(
        date_column,
        header_row,
        layout.get("label_column"),
        layout.get("value_column"),
        _convert_to_strings(layout.get("use_columns")),
        _convert_to_strings(layout.get("missing_codes")),
    )


def _convert_to_strings(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    if isinstance(values, str | int | float):
        return (str(values),)
    return tuple(map(str, values))
