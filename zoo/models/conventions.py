"""Published yields as the continuously compounded zero rates that the curve models observe."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import scipy

from latentzoo._base.errors import DataError, format_choices

if TYPE_CHECKING:
    from scipy.interpolate import PchipInterpolator

ZERO_RATE_ATTRS = {"kind": "zero", "compounding": "continuous"}
_PERIODS_PER_YEAR = {"continuous": np.inf, "semiannual": 2, "annual": 1}
_PERIOD_TOLERANCE = 1e-9  # in coupon periods: rounding must not add a coupon date after the last maturity


def select_maturities(
    columns: Sequence[Hashable], maturities: Sequence[float] | None = None
) -> tuple[float, ...]:
    """Select the maturities to observe.

    Args:
        columns: A table's column names.
        maturities: The requested maturities in years; by default, every numeric name in `columns`.

    Returns:
        The maturities in years, in their original order.

    Raises:
        DataError: There is no maturity, or one is not positive.
    """
    names = columns if maturities is None else maturities
    years = tuple(float(cast(float, name)) for name in names if isinstance(name, Real))
    if not years or min(years) <= 0:
        raise DataError(
            "yields need columns named by positive maturities in years, as read_yields returns them; "
            f"got the maturities {list(years)}"
        )
    return years


def convert_to_zero_rates(data: pd.DataFrame) -> pd.DataFrame:
    """Convert yields to continuously compounded zero rates.

    Args:
        data: Yields in percent, in columns named by maturity, with `attrs["kind"]` and optionally
            `attrs["compounding"]`.

    Returns:
        A copy of `data` with those columns converted, and `attrs` that record the conversion.

    Raises:
        DataError: The kind is unknown, the compounding is invalid, or a bond price would be negative.
    """
    maturities = sorted(select_maturities(list(data.columns)))
    kind = data.attrs.get("kind")
    if kind not in ("par", "zero", "forward"):
        raise DataError(
            "these yields could be par, zero or forward rates; say which, with read_yields(path, kind=...), "
            "--kind, or data.attrs['kind']"
        )
    compounding = data.attrs.get("compounding") or ("semiannual" if kind == "par" else "continuous")
    if compounding not in _PERIODS_PER_YEAR or (kind == "par" and compounding == "continuous"):
        raise DataError(
            f"{kind} rates cannot have compounding {compounding!r}; {format_choices('', _PERIODS_PER_YEAR)}"
        )
    periods_per_year = _PERIODS_PER_YEAR[compounding]
    rates = data[maturities].to_numpy(float) / 100
    if kind != "par" and np.isfinite(periods_per_year):
        rates = periods_per_year * np.log1p(rates / periods_per_year)
    if kind != "zero":
        rates = rates.copy()
        for column_mask, row_mask in _group_rows_by_mask(~np.isnan(rates)):
            block = np.ix_(row_mask, column_mask)
            years = np.array(maturities)[column_mask]
            curve = _interpolate_curve(years, rates[block])
            if kind == "par":
                rates[block] = _bootstrap_par_curve(curve, years, periods_per_year)
            else:
                rates[block] = _average_forward_curve(curve, years)
    is_invalid = np.isnan(rates) & data[maturities].notna().to_numpy()
    if is_invalid.any():
        label = data.index[is_invalid.any(axis=1)][0]
        raise DataError(f"the par yields of {label} imply a negative bond price; check them")
    converted = data.copy()
    converted[maturities] = 100 * rates
    converted.attrs = {**data.attrs, **ZERO_RATE_ATTRS}
    return converted


def _group_rows_by_mask(is_quoted: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return a mask of each set of maturities that is quoted together, with a mask of its rows."""
    masks, mask_indices = np.unique(is_quoted, axis=0, return_inverse=True)
    return [(mask, mask_indices == index) for index, mask in enumerate(masks) if mask.any()]


def _interpolate_curve(years: np.ndarray, rates: np.ndarray) -> PchipInterpolator:
    """Fit a shape-preserving cubic through the quotes, constant below the shortest maturity."""
    return scipy.interpolate.PchipInterpolator(
        np.r_[0.0, years], np.column_stack([rates[:, 0], rates]), axis=1
    )


def _average_forward_curve(curve: PchipInterpolator, years: np.ndarray) -> np.ndarray:
    return curve.antiderivative()(years) / years


def _bootstrap_par_curve(curve: PchipInterpolator, years: np.ndarray, periods_per_year: float) -> np.ndarray:
    """Solve for zero rates: each coupon date's par bond determines one more discount factor."""
    coupon_count = np.ceil(years[-1] * periods_per_year - _PERIOD_TOLERANCE)
    coupon_years = np.arange(1, coupon_count + 1) / periods_per_year
    coupons = curve(np.minimum(coupon_years, years[-1])) / periods_per_year
    discounts = np.empty_like(coupons)
    annuity = np.zeros(len(coupons))
    for index in range(len(coupon_years)):
        discounts[:, index] = (1 - coupons[:, index] * annuity) / (1 + coupons[:, index])
        annuity += discounts[:, index]
    coupon_rates = -np.log(np.where(discounts > 0, discounts, np.nan)) / coupon_years
    knots = np.column_stack([coupon_rates[:, 0], coupon_rates])
    position = years * periods_per_year
    lower = np.minimum(position.astype(int), len(coupon_years) - 1)
    bond_rates = knots[:, lower] + (position - lower) * (knots[:, lower + 1] - knots[:, lower])
    bill_rates = np.log1p(curve(years) * years) / years  # a bill pays simple interest
    return np.where(position < 1, bill_rates, bond_rates)
