"""Zero-coupon bond prices under one Ornstein-Uhlenbeck factor, with rates as decimals.

The textbook forms divide by κ, σ or their combinations, and fits drive all of those to zero.
These stay accurate there, and so do their gradients.
"""

from collections.abc import Callable, Sequence
from math import factorial

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

__all__ = ["gaussian_bond", "quadratic_bond"]

# Each closed form loses digits to cancellation below its threshold, in units of speed times maturity. The
# series that replace them have enough terms for float64 up to there.
_GAUSSIAN_SERIES_THRESHOLD = 0.5
_QUADRATIC_SERIES_THRESHOLD = 1
_MEAN_DECAY_SERIES = [(-1) ** k / factorial(k + 1) for k in range(14)]
_DRIFT_SERIES = [(-1) ** k / factorial(k + 2) for k in range(14)]
_CONVEXITY_SERIES = [(-1) ** k * (2 ** (k + 2) - 2) / factorial(k + 3) for k in range(16)]
_ODD_SERIES = [(2 * k + 2) / factorial(2 * k + 3) for k in range(10)]
_EVEN_SERIES = [(2 * k + 2) / factorial(2 * k + 4) for k in range(10)]
_ROUNDING_TOLERANCE = 1e-14  # relative to κ²: a c that is this far below its limit counts as on it


def _evaluate_series(u: Array, coefficients: Sequence[float]) -> Array:
    total = jnp.zeros_like(u)
    for coefficient in reversed(coefficients):
        total = total * u + coefficient
    return total


def _evaluate_stably(
    u: ArrayLike, closed_form: Callable[[Array], Array], coefficients: Sequence[float]
) -> Array:
    """Evaluate a closed form that cancels near zero, and its power series there."""
    u = jnp.asarray(u, float)
    is_small = jnp.abs(u) < _GAUSSIAN_SERIES_THRESHOLD
    series = _evaluate_series(jnp.where(is_small, u, 0.0), coefficients)
    return jnp.where(is_small, series, closed_form(jnp.where(is_small, 1.0, u)))


def compute_mean_decay(u: ArrayLike) -> Array:
    """Compute (1 − e⁻ᵘ)/u, the mean of e⁻ˢ between 0 and u, elementwise. It is 1 at zero."""
    return _evaluate_stably(u, lambda u: -jnp.expm1(-u) / u, _MEAN_DECAY_SERIES)


def gaussian_bond(
    kappa: ArrayLike, drift: ArrayLike, sigma: ArrayLike, maturity: ArrayLike
) -> tuple[Array, Array]:
    """A and B in ln P = A + Bx, where r = x and dx = (drift − κx)dt + σ dW.

    Args:
        kappa: The speed of mean reversion κ, per year. It may be zero.
        drift: The drift at x = 0, per year.
        sigma: The volatility σ, per square root of a year.
        maturity: The bond's maturity in years.

    Returns:
        A and B, each of the broadcast shape of the arguments that it depends on.
    """
    tau = jnp.asarray(maturity, float)
    u = kappa * tau
    drift_term = _evaluate_stably(u, lambda u: (u + jnp.expm1(-u)) / u**2, _DRIFT_SERIES)
    convexity_term = _evaluate_stably(
        u, lambda u: (2 * u + 4 * jnp.expm1(-u) - jnp.expm1(-2 * u)) / (2 * u**3), _CONVEXITY_SERIES
    )
    a = sigma**2 * tau**3 * convexity_term / 2 - drift * tau**2 * drift_term
    b = -tau * compute_mean_decay(u)
    return a, b


def quadratic_bond(
    kappa: ArrayLike, theta: ArrayLike, sigma: ArrayLike, c: ArrayLike, maturity: ArrayLike
) -> tuple[Array, Array, Array]:
    """A, B and C in ln P = A + Bx + Cx²/2, where r = cx²/2 and dx = κ(θ − x)dt + σ dW.

    Args:
        kappa: The speed of mean reversion κ, per year. It may be zero.
        theta: The factor's long-run mean θ.
        sigma: The volatility σ, per square root of a year.
        c: The short rate's second derivative in the factor. It may be negative.
        maturity: The bond's maturity in years.

    Returns:
        A, B and C, each of the broadcast shape of the arguments that it depends on. They are NaN below
        c = −(κ/σ)², where the price explodes.
    """
    kappa, theta, sigma, c, tau = (jnp.asarray(value, float) for value in (kappa, theta, sigma, c, maturity))
    gamma_squared = kappa**2 + c * sigma**2
    is_at_limit = (gamma_squared < 0) & (gamma_squared > -_ROUNDING_TOLERANCE * kappa**2)
    gamma = jnp.sqrt(jnp.where(is_at_limit, 0.0, gamma_squared))
    u = gamma * tau
    d = -c * sigma**2 / jnp.where(kappa + gamma == 0, 1.0, kappa + gamma)  # κ − γ, without cancellation
    s = tau * compute_mean_decay(2 * u)
    h = tau * compute_mean_decay(u)
    denominator = 1 + d * s

    is_small = u < _QUADRATIC_SERIES_THRESHOLD
    small_u = jnp.where(is_small, u, 0.0)
    odd_terms = _evaluate_series(small_u**2, _ODD_SERIES)
    even_terms = _evaluate_series(small_u**2, _EVEN_SERIES)
    series = tau**3 * jnp.exp(-small_u) / denominator * (odd_terms + kappa * tau * even_terms)
    closed_form = (tau - (s + kappa * h**2) / denominator) / jnp.where(is_small, 1.0, gamma_squared)
    drift = kappa * theta
    a = (d * tau - jnp.log1p(d * s)) / 2 - c * drift**2 * jnp.where(is_small, series, closed_form) / 2
    b = -c * drift * h**2 / (2 * denominator)
    return a, b, -c * s / denominator
