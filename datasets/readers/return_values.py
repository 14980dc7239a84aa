"""Log returns from a table's column of prices or of returns."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, get_choice
from latentzoo._base.tables import format_row_label
from latentzoo.datasets.parsing.names import normalize_name
from latentzoo.datasets.parsing.table import Table
from latentzoo.datasets.parsing.values import (
    PERCENT_PER_UNIT,
    build_frame,
    has_percent_sign,
    list_numeric_columns,
    mask_missing_codes,
    read_numbers,
    require_numeric_columns,
)

from .halts import find_halted_rows
from .return_units import infer_unit, is_percent_sized
from .yield_values import is_yield_series

_ADJUSTED_NAMES = (
    *("adj_close", "adjclose", "adj._close", "adjusted_close", "adjusted", "adj_price", "adjusted_price"),
    "調整後終値",
)
_CLOSE_NAMES = (
    *("close", "close/last", "close_price", "closing_price", "px_last", "last", "price", "last_price"),
    *("prc", "clsprc", "zamkniecie", "schlusskurs", "schluss", "clôture", "終値", "收盘价", "收盘"),
)
_RETURN_NAMES = ("returns", "return", "ret", "log_return", "log_returns", "simple_return", "simple_returns")
_PRICE_NAMES = _ADJUSTED_NAMES + _CLOSE_NAMES
VALUE_NAMES = _ADJUSTED_NAMES + _RETURN_NAMES + _CLOSE_NAMES  # of the column to read, the most likely first
_VOLUME_NAME = re.compile(r"<?(.+[._])?(vol\.?|volumen?|wolumen|出来高|成交量)([._].*)?>?")
_NONZERO_DIGIT = re.compile("[1-9]")
_SPLIT_RATIOS = np.array([1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 7, 1 / 10, 1 / 20, 2, 3, 4, 5, 10, 20])
_SPLIT_TOLERANCE = 0.03  # relative; the day's own move
_MAX_PRICE_RATIO = 50  # between rows; a larger one is a change of unit or a misplaced decimal mark
_MIN_NEGATIVE_SHARE = 0.05  # fewer negative values are invalid prices, not a sign of returns
_MIN_GROSS_RETURN = 0.5  # a column that stays above it may be gross returns, such as 1.01
_MIN_GROSS_RETURN_ROWS = 5  # fewer returns may all be gains by chance
_MAX_LISTED_COLUMNS = 8  # in an error message
_UNIT_TOLERANCE = 0.1  # relative, between returns and price changes; dividends and rounding differ
_MAX_SIBLING_COLUMNS = 20  # of a wide table, whose size is compared with the selected column's


def parse_log_returns(
    table: Table,
    row_labels: pd.Index,
    date_positions: set[int],
    column: str | None,
    values: str | None,
    unit: str | None,
    decimal: str | None,
) -> tuple[pd.Series, list[str]]:
    """Parse one asset's returns.

    Args:
        table: The table.
        row_labels: A label for each of its rows.
        date_positions: The indices of its date and time columns.
        column, values, unit, decimal: As for `read_returns`.

    Returns:
        Decimal log returns, oldest first, and notes on what was assumed.

    Raises:
        DataError: If the column or its unit is ambiguous, or a value is not a price or a return.
    """
    position = _select_column(table, date_positions, column)
    numbers = mask_missing_codes(read_numbers(table, [position], decimal))
    values = values or _infer_values(table, position, numbers)
    if get_choice("values", values, {"prices": True, "simple": False, "log": False}):
        return _compute_from_prices(table, position, numbers, row_labels)
    returns = build_frame(table, numbers, row_labels, ["returns"])["returns"]
    halted_mask = find_halted_rows(
        returns == 0, _read_volumes(table, position, numbers, row_labels, returns.index)
    )
    returns = returns.mask(halted_mask)
    if isinstance(row_labels, pd.DatetimeIndex):
        returns = returns.dropna()
    unit = unit or _infer_return_unit(table, position, returns, row_labels, date_positions, decimal)
    decimal_returns = returns * get_choice("unit", unit, PERCENT_PER_UNIT) / 100
    if values == "simple" and (decimal_returns <= -1).any():
        label = format_row_label((decimal_returns <= -1).idxmax())
        raise table.build_error(f"the return of {label} loses everything or more; check unit= and values=")
    notes = [f"{table.names[position] or 'value'!r} is read as {values} returns, in {unit}"]
    if halted_mask.any():
        notes.append(f"{halted_mask.sum()} zero return(s) are taken as days without trading, and left out")
    return np.log1p(decimal_returns) if values == "simple" else decimal_returns, notes


def list_price_or_return_columns(table: Table) -> list[int]:
    """Return the positions of the columns that have the first of `VALUE_NAMES` that occurs."""
    base_names = {
        k: _strip_qualifiers(name)
        for k, name in enumerate(table.names)
        if k != table.key_position or not table.has_dates
    }
    best_name = next((base_name for base_name in VALUE_NAMES if base_name in base_names.values()), None)
    return [k for k, base_name in base_names.items() if base_name == best_name]


def _strip_qualifiers(name: str) -> str:
    """A column's name without the ticker, unit or footnote mark that publishers add to it."""
    bare_name = re.sub(r"_?[(\[].*[)\]]$|_?[*%]+$", "", normalize_name(name).strip("<>"))
    if bare_name in VALUE_NAMES or re.search(r"prev|(^|_)pre_|_to_", bare_name):  # as in open_to_close
        return bare_name
    return next(
        (base_name for base_name in VALUE_NAMES if bare_name.endswith((f".{base_name}", f"_{base_name}"))),
        bare_name,
    )


def _get_measure_name(table: Table, position: int) -> str:
    return table.pivot_columns.value if table.pivot_columns else table.get_column_name(position)


def _select_column(table: Table, date_positions: set[int], column: str | None) -> int:
    if (position := table.find_requested_column(column)) is not None:
        return position
    named_positions = set(list_price_or_return_columns(table))
    other_positions = {k for k in range(len(table.names)) if k not in named_positions}
    candidates = list_numeric_columns(table, date_positions | other_positions) or require_numeric_columns(
        table, date_positions
    )
    if len(candidates) > 1:
        names = ", ".join(map(table.get_column_name, candidates[:_MAX_LISTED_COLUMNS]))
        raise table.build_error(f"it has several series ({names}); choose one with column=")
    return candidates[0]


def _infer_values(table: Table, position: int, numbers: np.ndarray) -> str:
    """`"prices"`, `"simple"` or `"log"`."""
    if is_yield_series(table):
        raise table.build_error("by its name this file holds yields; read it as yields, or give values=")
    name = _get_measure_name(table, position)
    base_name = _strip_qualifiers(name)
    has_losses = (numbers < 0).sum() > _MIN_NEGATIVE_SHARE * np.isfinite(numbers).sum()
    # A "total return" is as often an index.
    if base_name in _PRICE_NAMES or not (
        has_losses or (base_name in _RETURN_NAMES and "total" not in normalize_name(name))
    ):
        return "prices"
    if len(numbers) >= _MIN_GROSS_RETURN_ROWS and not (numbers <= _MIN_GROSS_RETURN).any():
        cause = "these could be prices or gross returns, as none is a loss; give values="
        raise table.build_error(cause, column=position)
    return "log" if "log" in normalize_name(name) else "simple"


def _read_auxiliary(
    table: Table, position: int, row_labels: pd.Index, decimal: str | None
) -> pd.Series | None:
    """A column that only serves as evidence about another, so that its errors are ignored."""
    with suppress(DataError):
        numbers = mask_missing_codes(read_numbers(table, [position], decimal))
        return build_frame(table, numbers, row_labels, ["value"])["value"]
    return None


def _get_ticker(name: str) -> str:
    return re.sub(r"[._](adj[._]*|adjusted_)?[a-z]+$", "", normalize_name(name))


def _read_volumes(
    table: Table, position: int, numbers: np.ndarray, row_labels: pd.Index, index: pd.Index
) -> pd.Series | None:
    """On `index`: 1 where the volume is positive, 0 where it is zero, and NaN where it is missing."""
    positions = [k for k, name in enumerate(table.names) if _VOLUME_NAME.fullmatch(normalize_name(name))]
    if (
        len(list_price_or_return_columns(table)) != 1
    ):  # with several assets, the ticker starts each column's name
        ticker = _get_ticker(table.names[position])
        positions = [k for k in positions if _get_ticker(table.names[k]) == ticker]
    if not positions:
        return None
    signs = pd.Series(np.fromiter(map(_parse_volume_sign, table.columns[positions[0]]), float), row_labels)
    signs = signs[np.isfinite(numbers[:, 0])]
    return signs[~signs.index.duplicated()].reindex(index)


def _parse_volume_sign(cell: str) -> float:
    """Only the sign matters, so notations such as 1.22M need no further parsing."""
    if _NONZERO_DIGIT.search(cell):
        return 1.0
    return 0.0 if "0" in cell else np.nan


def _compute_from_prices(
    table: Table, position: int, numbers: np.ndarray, row_labels: pd.Index
) -> tuple[pd.Series, list[str]]:
    if (numbers <= 0).any():
        cause = "a price must be positive; give values= for returns, or missing_codes= if it means missing"
        raise table.build_error(cause, int((numbers <= 0).argmax()), position)
    prices = build_frame(table, numbers, row_labels, ["price"])["price"].dropna()
    halted_mask = find_halted_rows(
        prices.diff() == 0, _read_volumes(table, position, numbers, row_labels, prices.index)
    )
    halted_labels = prices.index[halted_mask]
    prices = prices[~halted_mask]
    if len(prices) < 2:
        raise table.build_error("a return needs two prices")
    ratios = (prices / prices.shift()).iloc[1:]
    if (is_extreme := (ratios > _MAX_PRICE_RATIO) | (ratios < 1 / _MAX_PRICE_RATIO)).any():
        raise table.build_error(
            f"the price on {format_row_label(is_extreme.idxmax())} is {ratios[is_extreme].iloc[0]:.3g} "
            "times the one before; check its unit and decimal mark, or give a file of returns",
            column=position,
        )
    name = _get_measure_name(table, position)
    notes = [f"returns are from the prices in {name!r}"]
    if _strip_qualifiers(name) not in _ADJUSTED_NAMES:
        notes[0] += ", taken to need no adjustment for dividends or splits"
        is_split = np.isclose(ratios.to_numpy()[:, None], _SPLIT_RATIOS, rtol=_SPLIT_TOLERANCE).any(axis=1)
        if is_split.any():
            notes.append(
                f"the move on {format_row_label(ratios.index[is_split][0])} looks like an unadjusted split"
            )
    if missing_count := int(np.isnan(numbers).sum()):
        notes.append(f"{missing_count} row(s) have no price, so the next return spans them")
    if len(halted_labels):
        notes.append(
            f"{len(halted_labels)} row(s), the first on {format_row_label(halted_labels[0])}, repeat the "
            "last price without trading, so the next return spans them"
        )
    return np.log(ratios), notes


def _infer_return_unit(
    table: Table,
    position: int,
    returns: pd.Series,
    row_labels: pd.Index,
    date_positions: set[int],
    decimal: str | None,
) -> str:
    """From a column of prices beside the returns, or else as `infer_unit` does."""
    if has_percent_sign(table, position):
        return "percent"
    other_positions = [k for k in range(len(table.names)) if k != position and k not in date_positions]
    price_positions = [k for k in other_positions if _strip_qualifiers(table.names[k]) in _PRICE_NAMES]
    for k in price_positions[:_MAX_SIBLING_COLUMNS]:
        prices = _read_auxiliary(table, k, row_labels, decimal)
        if prices is not None and (unit := _match_unit(returns, prices)):
            return unit
    unit = infer_unit(table, position, returns)
    if unit == "decimal" and _strip_qualifiers(table.names[position]) not in _RETURN_NAMES:
        for k in other_positions[:_MAX_SIBLING_COLUMNS]:
            sibling = None if has_percent_sign(table, k) else _read_auxiliary(table, k, row_labels, decimal)
            if (
                sibling is not None
                and (sibling < 0).mean() > _MIN_NEGATIVE_SHARE
                and is_percent_sized(sibling)
            ):
                raise table.build_error(
                    f"these returns could be in decimals, or in percent like {table.get_column_name(k)!r}; "
                    "give unit='percent' or unit='decimal'",
                    column=position,
                )
    return unit


def _match_unit(returns: pd.Series, prices: pd.Series) -> str | None:
    """The unit in which most of the returns equal the prices' relative changes."""
    changes = 100 * prices.abs().pct_change()  # CRSP negates a price that is a bid-ask average
    ratios = (changes[changes != 0] / returns).dropna()
    for unit, scale in PERCENT_PER_UNIT.items():
        if 2 * np.isclose(ratios, scale, rtol=_UNIT_TOLERANCE).sum() > len(ratios):
            return unit
    return None
