"""The sentiment yield curve of Nishimura, Sato and Takahashi (2019), and its Gaussian relatives.

    r = −x₁² + x₂² + x₃      dxᵢ = (mᵢ − κᵢxᵢ)dt + σᵢ dWᵢ      m₁ = m₂ = 0

Pessimism x₁² lowers short rates and so steepens the curve; optimism x₂² flattens it.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from latentzoo._base.errors import ModelError, format_choices
from latentzoo.inference.model.declaration import Step
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.specification import register_model

from .bonds import compute_mean_decay, gaussian_bond, quadratic_bond
from .conventions import select_maturities
from .links import count_link, linear_link
from .term_structure import TermStructure, build_curve_model, build_term_structure

__all__ = ["curve_factors", "gaussian_affine", "yield_curve"]
DATA_TYPE = "yields"

SENTIMENTS = {"three": ("pessimism", "optimism"), "minus": ("pessimism",), "plus": ("optimism",)}
TEXT_LINKS = {"counts": count_link, "log": linear_link}
_PERCENT = 0.01
_MIN_KAPPA_PER_SIGMA = (2 * _PERCENT) ** 0.5  # below this ratio, pessimism's bond price is infinite
_MAX_GAUSSIAN_FACTOR_COUNT = 6  # the prior speeds grow sixfold, so a seventh factor would revert within a day
# Standard deviations of the first state: diffuse beside rates in percent, or around a provided `start`.
_INITIAL_SENTIMENT_SD = 3.0
_INITIAL_LEVEL_SD = 10.0
_START_SD = 0.1


class _Factor(NamedTuple):
    """One term of the short rate. `kappa` and `drift` price bonds; the `actual` pair moves the state."""

    name: str
    sign: int  # of its square, or zero for a factor that enters linearly
    sigma: Any
    kappa: Any
    actual_kappa: Any
    drift: Any = 0.0
    actual_drift: Any = 0.0

    def compute_zero_rate(self, years: np.ndarray) -> tuple[Array, Array]:
        """Return the intercept and the loading of this factor's term in the zero rates."""
        if self.sign:
            a, _, c = quadratic_bond(self.kappa, 0.0, self.sigma, 2 * _PERCENT * self.sign, years)
            return -a / years / _PERCENT, -c / 2 / years / _PERCENT
        a, b = gaussian_bond(self.kappa, _PERCENT * self.drift, _PERCENT * self.sigma, years)
        return -a / years / _PERCENT, -b / years

    def compute_expected_rate(self, years: np.ndarray) -> tuple[Array, Array]:
        """Return the same for the average expected short rate."""
        if self.sign:  # a square's mean obeys a linear equation too, with twice the speed and a drift of σ²
            a, b = gaussian_bond(2 * self.actual_kappa, self.sigma**2, 0.0, years)
        else:
            a, b = gaussian_bond(self.actual_kappa, self.actual_drift, 0.0, years)
        sign = self.sign or 1
        return -sign * a / years, -sign * b / years


def _sample_speed(name: str, median: float) -> Array:
    return numpyro.sample(name, dist.LogNormal(np.log(median), 1.5))


def _sample_volatility(name: str) -> Array:
    return numpyro.sample(name, dist.LogNormal(-1, 1))


def _sample_pessimism(risk_premia: bool) -> _Factor:
    kappa = _sample_speed("kappa1", 0.12)
    sigma = numpyro.sample("sigma1", dist.Uniform(0, kappa / _MIN_KAPPA_PER_SIGMA))
    actual_kappa = _sample_speed("actual_kappa1", 0.3) if risk_premia else kappa
    return _Factor("pessimism", -1, sigma, kappa, actual_kappa)


def _sample_optimism(risk_premia: bool) -> _Factor:
    kappa = _sample_speed("kappa2", 0.2)
    sigma = _sample_volatility("sigma2")
    actual_kappa = _sample_speed("actual_kappa2", 0.3) if risk_premia else kappa
    return _Factor("optimism", 1, sigma, kappa, actual_kappa)


def _sample_gaussian_factor(
    name: str, number: int, median_speed: float, risk_premia: bool, has_drift: bool = True
) -> _Factor:
    kappa = _sample_speed(f"kappa{number}", median_speed)
    sigma = _sample_volatility(f"sigma{number}")
    drift = numpyro.sample(f"drift{number}", dist.Normal(0.1, 0.5)) if has_drift else 0.0
    premium = sigma * numpyro.sample(f"risk_price{number}", dist.Normal(0, 0.5)) if risk_premia else 0.0
    return _Factor(name, 0, sigma, kappa, kappa, drift, drift + premium)


def _sample_reduced_form_factors(sentiments: Sequence[str], risk_premia: bool) -> list[_Factor]:
    samplers = {"pessimism": _sample_pessimism, "optimism": _sample_optimism}
    factors = [samplers[name](risk_premia) for name in sentiments]
    return [*factors, _sample_gaussian_factor("level", 3, 0.02, risk_premia)]


def _sample_equilibrium_factors() -> list[_Factor]:
    """Appendix B.1, (63) to (69), with each square's coefficient in the short rate scaled to ∓1%."""
    sigma1 = _sample_volatility("sigma1")
    phi1 = numpyro.sample("phi1", dist.LogNormal(-2.5, 1))
    sigma_d1 = numpyro.deterministic("sigma_d1", 2 * _PERCENT / (phi1 + jnp.sqrt(phi1**2 + 4 * _PERCENT)))
    shift1 = (phi1 + sigma_d1) * sigma1
    min_b1 = jnp.maximum(_MIN_KAPPA_PER_SIGMA * sigma1 - shift1, 0)
    b1 = numpyro.sample("b1", dist.TruncatedNormal(0, 0.3, low=min_b1))

    sigma2 = _sample_volatility("sigma2")
    sigma_d2 = numpyro.sample("sigma_d2", dist.LogNormal(-2.3, 1))
    phi2 = numpyro.deterministic("phi2", sigma_d2 + _PERCENT / sigma_d2)
    b2 = numpyro.sample("b2", dist.TruncatedNormal(0, 0.5, low=phi2 * sigma2))

    b3 = _sample_speed("b3", 0.02)
    sigma3 = _sample_volatility("sigma3")
    a3 = numpyro.sample("a3", dist.Normal(0.1, 0.5))
    sigma_d3 = numpyro.sample("sigma_d3", dist.Normal(0, 0.5))
    return [
        _Factor("pessimism", -1, sigma1, b1 + shift1, b1),
        _Factor("optimism", 1, sigma2, b2 - (phi2 - sigma_d2) * sigma2, b2),
        _Factor("level", 0, sigma3, b3, b3, a3 - sigma_d3 * sigma3, a3),
    ]


def _combine_terms(terms: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    intercepts, loadings = zip(*terms, strict=True)
    return jnp.stack(intercepts).sum(axis=0), jnp.stack(loadings, axis=1)


def _build_short_rate_space(
    factors: Sequence[_Factor],
    years: Sequence[float],
    noise: str,
    risk_premia: bool,
    start: Sequence[float] | None = None,
) -> TermStructure:
    is_squared = np.array([factor.sign != 0 for factor in factors])
    kappa = jnp.array([factor.actual_kappa for factor in factors])
    drift = jnp.array([factor.actual_drift for factor in factors])
    sigma = jnp.array([factor.sigma for factor in factors])

    def transition(x: Array, step: Step) -> dist.Normal:
        decay = kappa * step.dt
        mean = jnp.exp(-decay) * x + drift * step.dt * compute_mean_decay(decay)
        return dist.Normal(mean, sigma * jnp.sqrt(step.dt * compute_mean_decay(2 * decay)))

    def compute_zero_rates(years: np.ndarray) -> tuple[Array, Array]:
        return _combine_terms([factor.compute_zero_rate(years) for factor in factors])

    def compute_expected_rates(years: np.ndarray) -> tuple[Array, Array]:
        return _combine_terms([factor.compute_expected_rate(years) for factor in factors])

    if start is None:
        initial = dist.Normal(0, np.where(is_squared, _INITIAL_SENTIMENT_SD, _INITIAL_LEVEL_SD))
    else:
        initial = dist.Normal(np.array(start, float), _START_SD)
    return build_term_structure(
        years,
        noise,
        initial=initial,
        transition=transition,
        factor_names=tuple(factor.name for factor in factors),
        factors=lambda x: jnp.where(is_squared, x**2, x),
        pricing=compute_zero_rates,
        expectation=compute_expected_rates if risk_premia else None,
    )


def curve_factors(state: Array) -> Array:
    """What a `yield_curve`'s observations are linear in: the squared sentiments, then the level.

    Args:
        state: The state of a `yield_curve` model, of shape (factors,).

    Returns:
        The factors, of shape (factors,).
    """
    return jnp.concatenate([state[:-1] ** 2, state[-1:]])


@register_model
def yield_curve(
    factors: str = "three",
    *,
    maturities: Sequence[float] | None = None,
    text: Sequence[str] = (),
    text_likelihood: str = "log",
    risk_premia: bool = False,
    equilibrium: bool = False,
    noise: str = "shared",
    start: Sequence[float] | None = None,
) -> Model:
    """The quadratic-Gaussian yield curve with sentiment factors.

    Args:
        factors: `"three"`, or the Gaussian level `"minus"` pessimism or `"plus"` optimism.
        maturities: the years to observe; by default, all in the data.
        text: columns to observe beside the yields, such as word pairs or a news index.
        text_likelihood: `"log"` for real values, as the paper's log-frequencies are; `"counts"` for
            numbers of documents, out of the number in a column named `volume`.
        risk_premia: let the factors' actual dynamics differ from those that price bonds.
        equilibrium: use the parameters of the paper's Appendix B.1, which imply risk premia.
        noise: one noise level `"shared"` by all maturities, or one for `"each"`.
        start: the first row's state, with a standard deviation of 0.1. By default it is nearly diffuse.

    Returns:
        A model that observes the maturities' columns and those in `text`.

    Raises:
        ModelError: An option is unknown, or `equilibrium` is combined with two factors.
    """
    if factors not in SENTIMENTS:
        raise ModelError(f"unknown factors {factors!r}; {format_choices(factors, SENTIMENTS)}")
    if text_likelihood not in TEXT_LINKS:
        raise ModelError(
            f"unknown text_likelihood {text_likelihood!r}; {format_choices(text_likelihood, TEXT_LINKS)}"
        )
    if equilibrium and factors != "three":
        raise ModelError(f"equilibrium=True requires all three factors, got factors={factors!r}")

    def program(columns: Sequence[Hashable]) -> TermStructure:
        if equilibrium:
            terms = _sample_equilibrium_factors()
        else:
            terms = _sample_reduced_form_factors(SENTIMENTS[factors], risk_premia)
        years = select_maturities(columns, maturities)
        return _build_short_rate_space(terms, years, noise, risk_premia or equilibrium, start)

    model = build_curve_model(program, "yield_curve", noise)
    for column in [text] if isinstance(text, str) else text:
        model = model.observe(column, TEXT_LINKS[text_likelihood](column, on=curve_factors))
    return model


@register_model
def gaussian_affine(
    factors: int = 3,
    *,
    maturities: Sequence[float] | None = None,
    risk_premia: bool = False,
    noise: str = "shared",
) -> Model:
    """The short rate as a sum of independent Gaussian factors.

    Args:
        factors: the number of factors, from 1 to 6.
        maturities: the years to observe; by default, all in the data.
        risk_premia: let the factors' actual dynamics differ from those that price bonds.
        noise: one noise level `"shared"` by all maturities, or one for `"each"`.

    Returns:
        A model that observes the maturities' columns.

    Raises:
        ModelError: `factors` is out of range, or `noise` is unknown.
    """
    if not isinstance(factors, int) or not 1 <= factors <= _MAX_GAUSSIAN_FACTOR_COUNT:
        raise ModelError(
            f"factors must be a whole number from 1 to {_MAX_GAUSSIAN_FACTOR_COUNT}, not {factors!r}"
        )

    def program(columns: Sequence[Hashable]) -> TermStructure:
        # Bond prices identify only one drift, so the slowest factor has it.
        terms = [
            _sample_gaussian_factor(f"factor{k + 1}", k + 1, 0.02 * 6**k, risk_premia, has_drift=k == 0)
            for k in range(factors)
        ]
        return _build_short_rate_space(terms, select_maturities(columns, maturities), noise, risk_premia)

    return build_curve_model(program, "gaussian_affine", noise)
