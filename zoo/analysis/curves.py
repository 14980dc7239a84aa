"""Curves, spreads and premia from a fitted yield-curve model. Rates are in percent."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, ModelError
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.model.layout import UNNAMED_STATE
from latentzoo.inference.prediction.filter_run import FilterRun
from latentzoo.models.conventions import select_maturities
from latentzoo.models.term_structure import TermStructure

type Maturities = Sequence[float] | float | None

_MAX_MATURITY = 200  # years; twice the longest bonds, and it bounds a par yield's number of coupons
_MIN_COUPON_MATURITY = 1e-12  # years; pads a shorter bond's schedule with coupons that accrue nothing


class Curves:
    """The yield curve on each date, from a fit or a filter's run.

    Args:
        fit: A fit or a run of `yield_curve`, `gaussian_affine` or `nelson_siegel`.
        states: `"filtered"`, `"smoothed"` or `"predicted"`.

    Attributes:
        maturities: The observed maturities, in years.

    Raises:
        ModelError: `fit` is of another model.
    """

    def __init__(self, fit: Fit | FilterRun, states: str = "filtered") -> None:
        self._run = fit.run if isinstance(fit, Fit) else fit
        self._state_kind = states
        space = self._run.state_space
        if not isinstance(space, TermStructure):
            raise ModelError(
                "Curves needs a fit of yield_curve, gaussian_affine or nelson_siegel, "
                f"got a model that observes {list(self._run.observed)}"
            )
        self._space = space
        self.maturities = select_maturities(self._run.observed)

    @cached_property
    def factors(self) -> pd.DataFrame:
        """The mean of each factor, by date. For a sentiment that is the mean of the square."""
        means = self._run.states(self._state_kind).xs("mean", axis=1, level=1)
        return means[list(self._space.factor_names)].rename_axis(columns=None)

    def loadings(self, maturities: Maturities = None) -> pd.DataFrame:
        """Compute the derivative of each zero rate with respect to each factor.

        Args:
            maturities: In years; by default, the observed ones.

        Returns:
            The loadings, by maturity and factor.

        Raises:
            DataError: A maturity is not above 0 and at most 200 years.
        """
        years = self._resolve_maturities(maturities)
        _, loadings = self._compute_coefficients(years)
        return pd.DataFrame(np.asarray(loadings), pd.Index(years, name="maturity"), self._space.factor_names)

    def zero(self, maturities: Maturities = None) -> pd.DataFrame:
        """Compute continuously compounded zero rates.

        Args:
            maturities: In years; by default, the observed ones.

        Returns:
            Rates in percent, by date and maturity.

        Raises:
            DataError: A maturity is not above 0 and at most 200 years.
        """
        years = self._resolve_maturities(maturities)
        return self._compute_rates(years, *self._compute_coefficients(years))

    def forward(self, maturities: Maturities = None) -> pd.DataFrame:
        """Compute instantaneous forward rates.

        Args:
            maturities: In years; by default, the observed ones.

        Returns:
            Rates in percent, by date and maturity.

        Raises:
            DataError: A maturity is not above 0 and at most 200 years.
        """
        years = self._resolve_maturities(maturities)
        # f(τ) = y(τ) + τ·y′(τ)
        (intercept, loadings), tangents = jax.jvp(self._compute_coefficients, (years,), (years,))
        return self._compute_rates(years, intercept + tangents[0], loadings + tangents[1])

    def par(self, maturities: Maturities = None, coupons: int = 2) -> pd.DataFrame:
        """Compute par yields of bonds with `coupons` payments a year; the first period may be shorter.

        Args:
            maturities: In years; by default, the observed ones.
            coupons: The number of payments a year.

        Returns:
            Rates in percent, by date and maturity.

        Raises:
            DataError: A maturity is not above 0 and at most 200 years.
        """
        years = self._resolve_maturities(maturities)
        years_before_maturity = np.arange(np.ceil(years.max() * coupons)) / coupons
        coupon_years = np.maximum(years[:, None] - years_before_maturity, _MIN_COUPON_MATURITY)
        accrual = np.minimum(coupon_years, 1 / coupons)
        intercept, loadings = self._compute_coefficients(coupon_years.ravel())

        def compute_par_yields(space: Any, state: Any, step: object) -> jax.Array:
            curve_state = state[UNNAMED_STATE] if isinstance(state, dict) else state  # a variant adds others
            rates = (intercept + loadings @ space.factors(curve_state)).reshape(coupon_years.shape)
            discounts = jnp.exp(-rates * coupon_years / 100)
            return 100 * (1 - discounts[:, 0]) / (discounts * accrual).sum(axis=1)

        par_yields = self._run.expect(compute_par_yields, self._state_kind)
        return pd.DataFrame(par_yields, self._run.data.index, years)

    def errors(self) -> pd.DataFrame:
        """Return observed minus fitted zero rates, in basis points, by date and maturity."""
        return 100 * (self._run.data[list(self.maturities)] - self.zero())

    def spread(self, short: float, long: float) -> pd.DataFrame:
        """Decompose the long zero rate minus the short one into a term for each factor and a constant.

        Args:
            short: The shorter maturity, in years.
            long: The longer maturity, in years.

        Returns:
            A column for each factor, `constant` and `total`, in percent, by date.

        Raises:
            DataError: A maturity is not above 0 and at most 200 years.
        """
        intercept, loadings = self._compute_coefficients(self._resolve_maturities([short, long]))
        terms = self.factors * np.diff(loadings, axis=0)[0]
        terms = terms.assign(constant=np.diff(intercept)[0])
        return terms.assign(total=terms.sum(axis=1))

    def spread_shares(self, short: float, long: float) -> pd.Series:
        """Compute each factor's share of the spread's variance.

        Args:
            short: The shorter maturity, in years.
            long: The longer maturity, in years.

        Returns:
            The shares, by factor. They sum to one, and that of an offsetting factor is negative.

        Raises:
            DataError: A maturity is not above 0 and at most 200 years.
        """
        covariance = self.spread(short, long).cov()["total"]
        return (covariance[list(self._space.factor_names)] / covariance["total"]).rename("share")

    def term_premium(self, maturities: Maturities = None) -> pd.DataFrame:
        """Compute the zero rate minus the average short rate expected until maturity, convexity included.

        Args:
            maturities: In years; by default, the observed ones.

        Returns:
            Rates in percent, by date and maturity.

        Raises:
            DataError: A maturity is not above 0 and at most 200 years.
            ModelError: The model has no risk premia.
        """
        if self._space.expectation is None:
            raise ModelError("a term premium needs a model with risk_premia=True or equilibrium=True")
        years = self._resolve_maturities(maturities)
        expected_rates = self._compute_rates(years, *jax.jit(self._space.expectation)(years))
        return self.zero(maturities) - expected_rates

    def _resolve_maturities(self, maturities: Maturities) -> np.ndarray:
        years = np.atleast_1d(np.asarray(self.maturities if maturities is None else maturities, float))
        if not ((years > 0) & (years <= _MAX_MATURITY)).all():
            raise DataError(
                f"maturities must be above 0 and at most {_MAX_MATURITY} years, not {maturities!r}"
            )
        return years

    def _compute_coefficients(self, years: np.ndarray) -> tuple[Any, Any]:
        return jax.jit(self._space.pricing)(years)

    def _compute_rates(self, years: np.ndarray, intercept: Any, loadings: Any) -> pd.DataFrame:
        rates = np.asarray(intercept) + self.factors.to_numpy() @ np.asarray(loadings).T
        return pd.DataFrame(rates, self.factors.index, years)
