"""Series from a table's numeric columns."""

import numpy as np
import pandas as pd

from latentzoo.datasets.parsing.table import Table
from latentzoo.datasets.parsing.values import (
    build_frame,
    mask_missing_codes,
    read_numbers,
    require_numeric_columns,
)


def parse_series(
    table: Table, index: pd.Index, date_positions: set[int], column: str | None, decimal: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the series, oldest first, and notes. `index` has a label for each row of the table."""
    position = table.find_requested_column(column)
    positions = require_numeric_columns(table, date_positions) if position is None else [position]
    names = list(map(table.get_column_name, positions))
    if position is None and len(positions) == 1 and not table.names[positions[0]]:
        names = ["value"]
    if len(set(names)) < len(names):
        raise table.build_error("two columns have the same name")
    numbers = read_numbers(table, positions, decimal)
    values = mask_missing_codes(numbers)
    codes = numbers[np.isnan(values) & ~np.isnan(numbers)]
    notes = [f"{len(codes)} value(s) such as {codes[0]:g} are taken as missing"] if len(codes) else []
    return build_frame(table, values, index, names), notes
