"""What every yield-curve model has in common. Rates are in percent."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from latentzoo._base.errors import ModelError, format_choices
from latentzoo.inference.model.declaration import StateSpace, Step
from latentzoo.inference.model.model import Model

from .conventions import ZERO_RATE_ATTRS, convert_to_zero_rates

# Maps maturities in years to an intercept and loadings, of shapes (maturities,) and (maturities, factors).
type Pricing = Callable[[np.ndarray], tuple[Array, Array]]
_NOISES = ("shared", "each")


@dataclass(frozen=True, kw_only=True)
class TermStructure(StateSpace):
    """A state space whose zero rates are `intercept + loadings @ factors(state)`.

    Attributes:
        factor_names: One name for each factor.
        factors: Maps the state to the factors, of shape (factors,).
        pricing: Maps maturities to the intercept and loadings of the zero rates.
        expectation: The same for the average short rate expected until each maturity; None unless the
            model has risk premia.
    """

    factor_names: tuple[str, ...]
    factors: Callable[[Array], Array]
    pricing: Pricing
    expectation: Pricing | None = None


def build_term_structure(
    years: Sequence[float],
    noise: str,
    *,
    initial: Any,
    transition: Callable[[Array, Step], dist.Distribution],
    factor_names: tuple[str, ...],
    factors: Callable[[Array], Array],
    pricing: Pricing,
    expectation: Pricing | None = None,
) -> TermStructure:
    """Add the observed yields, and their noise, to a model's dynamics and pricing.

    Args:
        years: The observed maturities, which name their columns.
        noise: `"shared"` or `"each"`.
        initial, transition: As for `StateSpace`.
        factor_names, factors, pricing, expectation: As for `TermStructure`.

    Returns:
        The state space, which derives each factor by name.
    """
    with numpyro.plate("maturity", len(years)) if noise == "each" else nullcontext():
        noise_scale = numpyro.sample("noise", dist.LogNormal(-2.3, 1))
    intercept, loadings = pricing(np.array(years))

    def observe(state: Array, step: Step) -> dict:
        return {tuple(years): dist.Normal(intercept + loadings @ factors(state), noise_scale)}

    def derive_factors(state: Array, step: Step) -> dict:
        return dict(zip(factor_names, factors(state), strict=True))

    return TermStructure(
        initial=initial,
        transition=transition,
        observe=observe,
        derived=derive_factors,
        factor_names=factor_names,
        factors=factors,
        pricing=pricing,
        expectation=expectation,
    )


def build_curve_model(program: Callable[..., TermStructure], name: str, noise: str) -> Model:
    """Build a model that converts its data to zero rates.

    Args:
        program: Declares the priors and the state space, given the data's `columns`.
        name: The model's name.
        noise: The option that `program` passes to `build_term_structure`.

    Returns:
        The model.

    Raises:
        ModelError: `noise` is unknown.
    """
    if noise not in _NOISES:
        raise ModelError(f"unknown noise {noise!r}; {format_choices(noise, _NOISES)}")
    return Model(program, name, prepare=convert_to_zero_rates, attrs=ZERO_RATE_ATTRS)
