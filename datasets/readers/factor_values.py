"""Factor returns from a table's numeric columns."""

import re

import pandas as pd

from latentzoo._base.errors import get_choice
from latentzoo.datasets.parsing.table import Table
from latentzoo.datasets.parsing.values import (
    PERCENT_PER_UNIT,
    build_frame,
    mask_missing_codes,
    read_numbers,
    require_numeric_columns,
)

from .return_units import compute_annual_volatility, infer_unit

_FACTOR_NAMES = {
    "mktrf": "Mkt-RF",
    "rmrf": "Mkt-RF",
    **{name.lower(): name for name in ("SMB", "HML", "RMW", "CMA", "RF", "Mom")},
}


def get_factor_name(name: str) -> str | None:
    """Return Kenneth French's name for the factor in column `name`, or None if it is not one of his."""
    return _FACTOR_NAMES.get(re.sub(r"[\W_]", "", name.lower()))


def parse_factors(
    table: Table, index: pd.Index, date_positions: set[int], unit: str | None, decimal: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Return simple returns in percent, oldest first, and notes. `index` labels the table's rows."""
    positions = require_numeric_columns(table, date_positions)
    names = [get_factor_name(table.names[position]) or table.names[position] for position in positions]
    if len(set(names)) < len(names) or not all(re.search(r"[^\W\d]", name) for name in names):
        raise table.build_error(
            f"the header reads {names[:6]}; each factor needs a name, and each row a date"
        )
    factors = build_frame(table, mask_missing_codes(read_numbers(table, positions, decimal)), index, names)
    if unit is None:
        # The table has one unit.
        reference_name = "Mkt-RF" if "Mkt-RF" in factors else _find_typical_column(factors)
        unit = infer_unit(table, positions[names.index(reference_name)], factors[reference_name])
    factors *= get_choice("unit", unit, PERCENT_PER_UNIT)
    notes = [f"the factors are read as simple returns, in {unit}"]
    return factors, notes


def _find_typical_column(factors: pd.DataFrame) -> str:
    """The column of median volatility, or the more volatile of two. A bill's returns show no unit."""
    volatilities = factors.apply(compute_annual_volatility).sort_values()
    return volatilities.index[len(volatilities) // 2]
