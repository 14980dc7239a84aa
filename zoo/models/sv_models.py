"""Stochastic volatility, with a linear transition or with a Gaussian process (Zhang and Wang 2017).

    yₜ = μ + exp(vₜ/2)·εₜ      vₜ₊₁ = f(vₜ) + σρεₜ + σ√(1 − ρ²)·wₜ

Today's return moves tomorrow's volatility. GP-Vol (Wu et al. 2014) gives f both vₜ and εₜ.
Where yₜ is missing, εₜ is integrated out, and vₜ₊₁ is normal with the resulting mean and variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from latentzoo._base.errors import get_choice, require_count
from latentzoo.inference.model.declaration import StateSpace, Step
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.specification import register_model

from .gaussian_process import KERNELS, sample_gaussian_process
from .returns import TICK, Ticked, get_return_unit, require_columns, standardize_columns

__all__ = ["gp_vol", "gprsv", "sv"]

DATA_TYPE = "returns"

# Gauss-Hermite quadrature over a standard normal shock; seven nodes resolve the process's length scale.
_SHOCK_NODES, _SHOCK_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_SHOCK_WEIGHTS /= _SHOCK_WEIGHTS.sum()


class _MeanFunction(NamedTuple):
    slope: float | None  # None if it is a parameter
    amplitude: float  # the prior median of the process's amplitude, in log-variance


_MEAN_FUNCTIONS = {
    "linear": _MeanFunction(None, 0.05),
    "identity": _MeanFunction(1.0, 0.12),
    "constant": _MeanFunction(0.0, 3.0),
}
_MAX_BASIS_SIZE = 64  # sines for each input; the recurrence is unrolled, so compilation grows with it


@dataclass(frozen=True, kw_only=True)
class Volatility(StateSpace):
    """The state space of a stochastic volatility model, whose state has the component `log_variance`."""


class _Dynamics(NamedTuple):
    initial: dist.Distribution
    function: Callable[[Array, Array], Array]  # of the log-variance and the shock
    sigma: Array
    uses_shock: bool = False


def _build_model(
    name: str,
    sample_dynamics: Callable[[float], _Dynamics],
    leverage: bool,
    noise: str,
    inputs: Sequence[str],
    tick: float | None,
) -> Model:
    is_heavy_tailed = get_choice("noise", noise, {"gaussian": False, "t": True})
    inputs = (inputs,) if isinstance(inputs, str) else tuple(inputs)

    def program(unit: float) -> Volatility:
        initial, function, sigma, uses_shock = sample_dynamics(2 * np.log(unit))
        mean = numpyro.sample("mean", dist.Normal(0, 0.2 * unit))
        rho = numpyro.sample("rho", dist.Uniform(-1, 1)) if leverage else 0.0
        df = _sample_degrees_of_freedom() if is_heavy_tailed else None
        slopes = {column: numpyro.sample(f"{column}.slope", dist.Normal(0, 0.1)) for column in inputs}

        def compute_next_mean(v: Array, shock: Any) -> Array:
            return function(v, shock) + sigma * rho * shock

        def compute_next_moments(v: Array, step: Step) -> tuple[Array, Array]:
            if not leverage:
                return compute_next_mean(v, 0.0), sigma
            is_missing = step.previous_missing["returns"]
            shock = jnp.where(is_missing, 0.0, step.previous["returns"] - mean) * jnp.exp(-v / 2)
            location = compute_next_mean(v, shock)
            scale = sigma * jnp.sqrt(1 - rho**2)
            if not uses_shock:
                return location, jnp.where(is_missing, sigma, scale)
            node_means = compute_next_mean(v, _SHOCK_NODES)
            marginal_mean = (_SHOCK_WEIGHTS * node_means).sum()
            marginal_scale = jnp.sqrt(scale**2 + (_SHOCK_WEIGHTS * (node_means - marginal_mean) ** 2).sum())
            location = jnp.where(is_missing, marginal_mean, location)
            return location, jnp.where(is_missing, marginal_scale, scale)

        def transition(state: dict, step: Step) -> dict:
            location, scale = compute_next_moments(state["log_variance"], step)
            input_effect = sum(slope * step.previous[column] for column, slope in slopes.items())
            return {"log_variance": dist.Normal(location + input_effect, scale)}

        def observe(state: dict, step: Step) -> dict:
            scale = jnp.exp(state["log_variance"] / 2) * (1.0 if df is None else jnp.sqrt(1 - 2 / df))
            return {"returns": Ticked(mean, scale, TICK * unit if tick is None else tick, df)}

        return Volatility(
            initial={"log_variance": initial},
            transition=transition,
            observe=observe,
            derived=lambda state, step: {"volatility": jnp.exp(state["log_variance"] / 2)},
        )

    return Model(program, name, prepare=partial(_prepare_data, inputs), unit=get_return_unit)


def _prepare_data(inputs: Sequence[str], data: pd.DataFrame) -> pd.DataFrame:
    require_columns(data, ["returns"])
    return standardize_columns(data, inputs)


def _sample_sigma() -> Array:
    return numpyro.sample("sigma", dist.LogNormal(-1.6, 0.6))


def _sample_degrees_of_freedom() -> Array:
    """Above 2, so that the returns have a variance."""
    shift = dist.transforms.AffineTransform(2, 1, domain=dist.constraints.positive)
    return numpyro.sample("df", dist.TransformedDistribution(dist.LogNormal(2.2, 0.7), shift))


@register_model
def sv(
    *, leverage: bool = False, noise: str = "gaussian", inputs: Sequence[str] = (), tick: float | None = None
) -> Model:
    """Stochastic volatility whose log-variance is a stationary autoregression around `mu`.

    Args:
        leverage: correlate each return with the next shock to volatility.
        noise: `"gaussian"` or `"t"` returns. Either way their variance is exp(log_variance).
        inputs: columns, such as a count of news, whose value on one row moves the next log-variance.
        tick: the smallest move of the price, in the returns' units. By default it is 0.02%.

    Returns:
        A model that observes the column `returns`.

    Raises:
        DataError: `noise` is unknown.
    """

    def sample_dynamics(unit_log_variance: float) -> _Dynamics:
        mu = numpyro.sample("mu", dist.Normal(unit_log_variance, 2.5))
        phi = numpyro.sample("phi", dist.Beta(20, 1.5))
        sigma = _sample_sigma()
        stationary = dist.Normal(mu, sigma / jnp.sqrt(1 - phi**2))
        return _Dynamics(stationary, lambda v, shock: mu + phi * (v - mu), sigma)

    return _build_model("sv", sample_dynamics, leverage, noise, inputs, tick)


def _build_process_dynamics(mean: str, kernel: str, basis: Sequence[int]) -> Callable[[float], _Dynamics]:
    fixed_slope, amplitude = get_choice("mean", mean, _MEAN_FUNCTIONS)
    get_choice("kernel", kernel, KERNELS)
    for basis_size in basis:
        require_count("basis", basis_size, 2, _MAX_BASIS_SIZE)

    def sample_dynamics(unit_log_variance: float) -> _Dynamics:
        center = unit_log_variance + 1  # of the process's interval
        process = sample_gaussian_process(kernel, basis, amplitude)

        def evaluate_process(x: Any, shock: Any = 0.0) -> Array:
            return process(*(x, shock)[: len(basis)])

        # The data identify f's level and slope tightly, so those are the parameters, and the process's share
        # of them moves into their priors. The prior of f is the same, and its posterior far easier to sample.
        high = evaluate_process(0.5)
        low = evaluate_process(-1.5)
        level = (high + low) / 2
        slope = (high - low) / 2
        intercept = numpyro.sample("intercept", dist.Normal(level + slope / 2, amplitude)) - level - slope / 2
        phi = fixed_slope
        if phi is None:
            phi = numpyro.sample("phi", dist.Normal(0.96 + slope, 0.025)) - slope
        shock_slope = (evaluate_process(-0.5, 1.0) - evaluate_process(-0.5, -1.0)) / 2  # rho replaces it

        def evaluate_transition(v: Array, shock: Array) -> Array:
            linear_term = center + intercept + phi * (v - center)
            return linear_term + evaluate_process(v - center, shock) - shock_slope * shock

        return _Dynamics(dist.Normal(center, 1.5), evaluate_transition, _sample_sigma(), len(basis) > 1)

    return sample_dynamics


@register_model
def gprsv(
    *,
    mean: str = "linear",
    kernel: str = "rbf",
    basis: int = 10,
    leverage: bool = True,
    noise: str = "gaussian",
    inputs: Sequence[str] = (),
    tick: float | None = None,
) -> Model:
    """Stochastic volatility whose transition is a Gaussian process.

    Args:
        mean: the process's mean function: `"linear"`, `"identity"` or `"constant"`.
        kernel: `"rbf"`, `"matern32"` or `"matern52"`.
        basis: the number of sines that approximate the process.
        leverage: correlate each return with the next shock to volatility.
        noise: `"gaussian"` or `"t"` returns.
        inputs: columns whose value on one row moves the next log-variance.
        tick: the smallest move of the price, in the returns' units. By default it is 0.02%.

    Returns:
        A model that observes the column `returns`.

    Raises:
        DataError: An option is unknown, or `basis` is out of range.
    """
    sample_dynamics = _build_process_dynamics(mean, kernel, (basis,))
    return _build_model("gprsv", sample_dynamics, leverage, noise, inputs, tick)


@register_model
def gp_vol(
    *,
    mean: str = "linear",
    kernel: str = "rbf",
    basis: Sequence[int] = (3, 5),
    noise: str = "gaussian",
    inputs: Sequence[str] = (),
    tick: float | None = None,
) -> Model:
    """Stochastic volatility with a Gaussian process over both the log-variance and the return.

    Args:
        mean: the process's mean function: `"linear"`, `"identity"` or `"constant"`.
        kernel: `"rbf"`, `"matern32"` or `"matern52"`.
        basis: the number of sines for the log-variance, and for the return.
        noise: `"gaussian"` or `"t"` returns.
        inputs: columns whose value on one row moves the next log-variance.
        tick: the smallest move of the price, in the returns' units. By default it is 0.02%.

    Returns:
        A model that observes the column `returns`.

    Raises:
        DataError: An option is unknown, or `basis` is out of range.
    """
    sample_dynamics = _build_process_dynamics(mean, kernel, tuple(basis)[:2])
    return _build_model("gp_vol", sample_dynamics, True, noise, inputs, tick)
