"""Parsing of maturities in publishers' column and file names."""

import re

from .names import normalize_name
from .table import Table

# The Federal Reserve's mnemonics. One file holds all three kinds.
FED_PREFIXES = {"zero": "sveny", "par": "svenpy", "forward": "svenf"}
_UNITS_PER_YEAR = {
    r"y|yrs?|years?|年[物債]?|j|jahre?|ans?|años?": 1.0,
    r"m|mos?|mths?|months?|[かヶヵカケ箇]月物?|monate?|mois": 12.0,
    r"w|wks?|weeks?": 365 / 7,
    r"days?": 365.0,
}
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_SERIES_CODES = {
    r"(?:d|w)?gs(\d+)": 1.0,  # FRED
    r"(?:d|w)?gs(\d+)mo?": 12.0,
    r"riflgfcy(\d+)_n\.[a-z]+": 1.0,  # the Federal Reserve's release H.15
    r"riflgfcm(\d+)_n\.[a-z]+": 12.0,
    r"zc(\d{3,4})yr": 100.0,  # the Bank of Canada
    r"(\d+)_?d": 365.0,
    rf"(?:y|yr|years?)_?{_NUMBER}": 1.0,
    rf"(?:m|mo|months?)_?{_NUMBER}": 12.0,
}
_SPREADS = r"spread|minus|\d[my]_\d+[my]|^t\d+y\d+[my]$|\ds\d+s"
_RANGES = r"\d[a-z]{0,6}_?to_?\d|\d_\d+_?(y|mo)|(^|[\W_])(over|under)[\W_]"  # averages over maturities
_OTHER_MEASURES = rf"{_SPREADS}|{_RANGES}|change|chg|diff|volume|return|breakeven"
# Each pattern captures a number, and maps to how many of its unit are in a year.
_MATURITY_PATTERNS = _SERIES_CODES | {
    rf"\D*?{_NUMBER}[_.]?(?:{unit})(?:[_.,(%]\D*)?": units_per_year
    for unit, units_per_year in _UNITS_PER_YEAR.items()
}
_MIN_LONGEST_MONTHS = 60  # a curve of multiples of three that reaches this is not in years
_MAX_YEARS = 100  # century bonds


def parse_maturity(label: str) -> float | None:
    """Return the years in a name such as `3M`, `US 10-Year` or `10年`; None unless it is one maturity."""
    name = normalize_name(label)
    if re.search(_OTHER_MEASURES, name):
        return None
    if match := re.fullmatch(r"(?:\D*_)?(\d+)y(\d|1[01])m", name):
        return int(match[1]) + int(match[2]) / 12
    for pattern, units_per_year in _MATURITY_PATTERNS.items():
        if (match := re.fullmatch(pattern, name)) and not name[: match.start(1)].startswith("."):
            return float(match[1].replace(",", ".")) / units_per_year or None
    return None


def find_maturities(table: Table, kind: str | None, unit: str | None) -> dict[int, float]:
    """Find the columns that are named by a maturity.

    Args:
        table: The table.
        kind: The kind of rate to select from a Federal Reserve file; None for the first that it has.
        unit: `"years"` or `"months"`, for names that are bare numbers; None to infer it.

    Returns:
        The maturity in years, by column position.

    Raises:
        DataError: If `kind` is absent, the unit is ambiguous, or a name may be a misspelled maturity.
    """
    selected_positions = set(table.list_selected_columns())
    names = [
        name if position in selected_positions else "" for position, name in enumerate(table.normalized_names)
    ]
    if fed_maturities := _find_fed_maturities(table, names, kind):
        return fed_maturities
    for cells in table.header_rows:
        # The Bank of England rounds its row of years, so its row of months is more accurate.
        if normalize_name(cells[0]) == "months:":
            names = [
                _round_months(cell) if position in selected_positions else ""
                for position, cell in enumerate(cells)
            ]
            unit = "months"
    maturities = {position: years for position, name in enumerate(names) if (years := parse_maturity(name))}
    if maturities:
        _reject_misspelled_maturities(table, names, maturities)
        return maturities
    numbers = {
        position: float(match[1].replace(",", "."))
        for position, name in enumerate(names)
        if (match := re.fullmatch(rf"x?{_NUMBER}", name))  # R puts an X before a name that is a number
    }
    if not numbers:
        return _find_maturities_in_titles(table)
    unit = unit or _infer_unit(table, list(numbers.values()))
    return {position: number / 12 if unit == "months" else number for position, number in numbers.items()}


def _find_fed_maturities(table: Table, names: list[str], kind: str | None) -> dict[int, float]:
    maturities_by_kind: dict[str, dict[int, float]] = {}
    for rate_kind, prefix in FED_PREFIXES.items():
        for position, name in enumerate(names):
            if match := re.fullmatch(rf"{prefix}(\d+)", name):
                maturities_by_kind.setdefault(rate_kind, {})[position] = float(match[1])
    if kind is None or not maturities_by_kind:
        return next(iter(maturities_by_kind.values()), {})
    if kind not in maturities_by_kind:
        raise table.build_error(f"the file has {' and '.join(maturities_by_kind)} rates, not {kind} rates")
    return maturities_by_kind[kind]


def _reject_misspelled_maturities(table: Table, names: list[str], maturities: dict[int, float]) -> None:
    for position, name in enumerate(names):
        if position in maturities or position == table.key_position:
            continue
        if re.search(r"\d", name) and not re.search(f"^unnamed|{_OTHER_MEASURES}", name):
            raise table.build_error(
                f"column {table.names[position]!r} is not a maturity that can be read; write it like 3M or "
                "10Y, or select the others with use_columns="
            )


def _find_maturities_in_titles(table: Table) -> dict[int, float]:
    """A header of series codes may have their descriptions above it."""
    positions = [
        position
        for position in table.list_selected_columns()
        if position != table.key_position and any(table.columns[position])
    ]
    for cells in table.header_rows:
        if positions and max(positions) >= len(cells):
            continue
        maturities = {position: years for position in positions if (years := parse_maturity(cells[position]))}
        other_titles = [cells[position] for position in positions if position not in maturities]
        if len(maturities) > len(other_titles) and not re.search(r"\d", "".join(other_titles)):
            return maturities
    return {}


def _round_months(cell: str) -> str:
    """The Bank of England's workbooks compute the months, with results such as 1.00000004."""
    return re.sub(r"^\d+\.\d+$", lambda match: f"{float(match[0]):.5g}", normalize_name(cell))


def _infer_unit(table: Table, numbers: list[float]) -> str:
    """Return whether bare numbers are `"years"` or `"months"`."""
    title = table.pivot_columns.label if table.pivot_columns else table.names[table.key_position]
    if match := re.search(r"(year|month)s", normalize_name(title)):
        return match[0]
    longest = max(numbers)
    has_every_month = longest % 12 == 0 and len(numbers) == longest
    could_be_months = has_every_month or all(
        number.is_integer() and (number < 12 or number % 3 == 0) for number in numbers
    )
    if could_be_months and longest >= _MIN_LONGEST_MONTHS:
        return "months"
    # A curve in months ends at a whole half-year, and has no 5-month point.
    is_typical_of_years = not could_be_months or longest % 6 != 0 or 5 in numbers
    if longest <= _MAX_YEARS and not has_every_month and is_typical_of_years:
        return "years"
    raise table.build_error("the maturities could be months or years; give unit='months' or unit='years'")
