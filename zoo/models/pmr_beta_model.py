"""Piecewise mean-reverting beta (Zhang and Wang 2017), and its special cases.

    βₜ = β̄ + φ(βₜ₋₁ − β̄) + zₜuₜ + ξₜ      zₜ ~ Bernoulli(p)      Rₜ − r_f = αₜ + βₜ·Fₜ + εₜ

φ belongs to the kind of the latest jump.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from latentzoo._base.errors import ModelError, get_choice, require_count
from latentzoo.inference.model.declaration import StateSpace, Stationary, Step
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.specification import register_model

from .returns import TICK, get_return_unit, require_columns, standardize_columns

__all__ = ["pmr_beta"]

DATA_TYPE = "factors"
FACTORS = {"capm": ("Mkt-RF",), "ff3": ("Mkt-RF", "SMB", "HML")}
DYNAMICS = {  # whether beta jumps, reverts and diffuses
    "pmr": (True, True, True),
    "mean-reverting": (False, True, True),
    "random-walk": (False, False, True),
    "piecewise-constant": (True, False, False),
    "constant": (False, False, False),
}
# With heavy-tailed noise, these bounds on daily data keep jumps from explaining single outliers.
_MIN_PERSISTENCE = 0.9
_MAX_JUMP_PROBABILITY = 0.02
_MAX_JUMP_SIZE = 3  # the standard deviation of a jump in beta
_MAX_KIND_COUNT = 8  # with the jump indicator, the 16 discrete outcomes that a filter enumerates


@dataclass(frozen=True, kw_only=True)
class Exposures(StateSpace):
    """The state space of `pmr_beta`.

    Attributes:
        factors: The factors' columns, in the order of the state component `beta`.
    """

    factors: tuple[str, ...]


def _build_scaled_beta(low: float, high: float, a: float, b: float) -> dist.Distribution:
    transform = dist.transforms.AffineTransform(low, high - low, domain=dist.constraints.unit_interval)
    return dist.TransformedDistribution(dist.Beta(a, b), transform)


def _sample_persistence(kind_count: int, events: Sequence[str], is_bounded: bool) -> Array:
    """One value for each kind of jump. Latent kinds are ordered, the least persistent first."""
    if is_bounded:
        prior = _build_scaled_beta(_MIN_PERSISTENCE, 1, 4, 1.5)
    else:
        prior = _build_scaled_beta(0.0, 1, 20, 1.5)
    values = [numpyro.sample("phi", prior)]
    for kind in range(2, kind_count + 1):
        values.append(numpyro.sample(f"phi{kind}", dist.Uniform(values[-1], 1)))
    values += [numpyro.sample(f"phi.{name}", prior) for name in events]
    return jnp.stack(values)


def _sample_jump_size(is_bounded: bool) -> Array:
    prior = _build_scaled_beta(0, _MAX_JUMP_SIZE, 5, 10) if is_bounded else dist.LogNormal(0, 1)
    return numpyro.sample("jump_size", prior)


def _sample_jump_transition(
    kind_count: int, events: Sequence[str], driver: str | None, is_bounded: bool
) -> Callable[[Any, Step], dict]:
    if is_bounded:
        prior = _build_scaled_beta(0, _MAX_JUMP_PROBABILITY, 3, 14)
    else:
        prior = _build_scaled_beta(0, 1.0, 3, 200)
    probability = numpyro.sample("jump_probability", prior)
    slope = numpyro.sample(f"{driver}.slope", dist.Normal(0, 0.7)) if driver else 0.0
    shares = jnp.ones(1)
    if kind_count > 1:
        shares = numpyro.sample("shares", dist.Dirichlet(np.full(kind_count, 3.0)))

    def transition(state: Any, step: Step) -> dict:
        is_event = jnp.array([step.data[name] > 0 for name in events], float)
        log_odds = jax.scipy.special.logit(probability) + (slope * step.data[driver] if driver else 0.0)
        jump = {"jump": dist.Bernoulli(jnp.where(is_event.any(), 1.0, jax.nn.sigmoid(log_odds)))}
        if kind_count + len(events) == 1:
            return jump
        after_jump = jnp.concatenate([shares * ~is_event.any(), is_event / jnp.maximum(is_event.sum(), 1)])
        unchanged = jax.nn.one_hot(state["kind"], len(after_jump))
        return jump | {"kind": lambda new: dist.Categorical(jnp.where(new["jump"], after_jump, unchanged))}

    return transition


class _Noise(NamedTuple):
    """The observation noise, and the state components that it adds."""

    build_distribution: Callable[[Array, Any], dist.Distribution]  # from the mean and the state
    initial: Mapping[str, Any] = {}
    transition: Callable[[Any], dict] = lambda state: {}


def _sample_noise(kind: str, unit: float) -> _Noise:
    scale = numpyro.sample("noise", dist.LogNormal(np.log(1.2 * unit), 1))
    if kind == "gaussian":
        return _Noise(lambda mean, state: dist.Normal(mean, scale))
    df = numpyro.sample("df", dist.LogNormal(1.5, 0.5))
    if kind == "t":
        return _Noise(lambda mean, state: dist.StudentT(df, mean, scale))
    phi = numpyro.sample("noise_phi", dist.Beta(30, 1.5))
    sigma = numpyro.sample("noise_sigma", dist.LogNormal(-2, 0.5))
    # Rounding to a tick adds this variance, which keeps the density of a zero return bounded.
    rounding_variance = (TICK * unit) ** 2 / 12
    return _Noise(
        lambda mean, state: dist.StudentT(
            df, mean, jnp.sqrt(scale**2 * jnp.exp(state["log_variance"]) + rounding_variance)
        ),
        {"log_variance": Stationary()},
        lambda state: {"log_variance": dist.Normal(phi * state["log_variance"], sigma)},
    )


def _prepare_excess_returns(
    factors: Sequence[str], events: Sequence[str], driver: str | None, data: pd.DataFrame
) -> pd.DataFrame:
    if "Mkt-RF" not in data.columns:
        data = data.rename(columns={"market": "Mkt-RF"})
    require_columns(data, ["returns", *factors, *events])
    if "RF" in data.columns:
        data = data.assign(returns=data["returns"] - data["RF"]).drop(columns="RF")
    return standardize_columns(data.assign(**data[list(events)].fillna(0.0)), [driver] if driver else [])


@register_model
def pmr_beta(
    factors: str | Sequence[str] = "capm",
    *,
    dynamics: str = "pmr",
    noise: str = "t",
    alpha: str = "constant",
    kinds: int = 1,
    events: Sequence[str] = (),
    driver: str | None = None,
) -> Model:
    """Betas that jump at events and then revert.

    A column `RF` is subtracted from `returns`.

    Args:
        factors: `"capm"`, `"ff3"`, or the names of the factors' columns, the market first.
        dynamics: `"pmr"`, `"mean-reverting"`, `"random-walk"`, `"piecewise-constant"` or `"constant"`.
        noise: `"t"`; `"sv"`, which is t with stochastic volatility; or the paper's `"gaussian"`.
        alpha: `"constant"` or `"drifting"`.
        kinds: the number of latent kinds of jump, each with a separate rate of reversion.
        events: columns that are positive on the dates of known events. Each is a kind, and jumps there.
        driver: a column, such as a count of news, that moves the probability of a jump.

    Returns:
        A model that observes the column `returns`.

    Raises:
        ModelError: `kinds`, `events` or `driver` is given for `dynamics` that cannot use it.
        DataError: An option is unknown, or `kinds` is out of range.
    """
    factor_names = get_choice("factors", factors, FACTORS) if isinstance(factors, str) else tuple(factors)
    has_jumps, has_reversion, has_diffusion = get_choice("dynamics", dynamics, DYNAMICS)
    is_alpha_drifting = get_choice("alpha", alpha, {"constant": False, "drifting": True})
    # Normal noise is the paper's model, and is left free to use jumps for fat tails.
    is_bounded = get_choice("noise", noise, {"t": True, "sv": True, "gaussian": False})
    events = (events,) if isinstance(events, str) else tuple(events)
    require_count("kinds", kinds, max_value=_MAX_KIND_COUNT - len(events))
    if ((kinds > 1 or events or driver) and not has_jumps) or (kinds > 1 and not has_reversion):
        raise ModelError(
            f"kinds={kinds}, events={list(events)} and driver={driver!r} describe jumps, "
            f"which {dynamics} beta lacks; use dynamics='pmr'"
        )
    factor_count = len(factor_names)
    prior_beta = np.eye(factor_count)[0] if factor_count > 1 else 1.0

    def program(unit: float) -> Exposures:
        with numpyro.plate("factor", factor_count) if factor_count > 1 else nullcontext():
            mean = numpyro.sample("mean", dist.Normal(prior_beta, 0.5)) if has_reversion else prior_beta
            wander = numpyro.sample("wander", dist.LogNormal(-3.7, 0.4)) if has_diffusion else 0.0
            jump_size = _sample_jump_size(is_bounded) if has_jumps else 0.0
        phi = (
            _sample_persistence(kinds, events, is_bounded) if has_reversion else jnp.ones(kinds + len(events))
        )
        jump_transition = _sample_jump_transition(kinds, events, driver, is_bounded) if has_jumps else None
        alpha_prior = dist.Normal(0, 0.1 * unit)
        if is_alpha_drifting:
            alpha_wander = numpyro.sample("alpha_wander", dist.LogNormal(np.log(0.002 * unit), 1))
        else:
            constant_alpha = numpyro.sample("alpha", alpha_prior)
        noise_model = _sample_noise(noise, unit)

        def get_persistence(state: dict) -> Array:
            return sum(
                (value * (state.get("kind", 0) == kind) for kind, value in enumerate(phi)), jnp.zeros(())
            )

        def transition(state: dict, step: Step) -> dict:
            def build_beta_distribution(new: dict) -> dist.Distribution:
                if not (has_jumps or has_diffusion):
                    return dist.Delta(state["beta"])
                scale = wander
                if has_jumps:
                    scale = jnp.where(new["jump"], jnp.sqrt(wander**2 + jump_size**2), wander)
                return dist.Normal(mean + get_persistence(new) * (state["beta"] - mean), scale)

            distributions = jump_transition(state, step) if jump_transition else {}
            distributions |= noise_model.transition(state)
            if is_alpha_drifting:
                distributions["alpha"] = dist.Normal(state["alpha"], alpha_wander)
            return distributions | {"beta": build_beta_distribution}

        def observe(state: dict, step: Step) -> dict:
            exposure = jnp.atleast_1d(state["beta"]) @ jnp.array([step.data[name] for name in factor_names])
            intercept = state["alpha"] if is_alpha_drifting else constant_alpha
            return {"returns": noise_model.build_distribution(intercept + exposure, state)}

        initial = {"beta": dist.Normal(mean, 0.5 if has_reversion else 1.0), **noise_model.initial}
        if is_alpha_drifting:
            initial["alpha"] = alpha_prior
        if has_jumps:
            initial["jump"] = dist.Bernoulli(0.0)
        if len(phi) > 1:
            initial["kind"] = dist.Categorical(np.eye(len(phi))[0])
        return Exposures(
            initial=initial,
            transition=transition,
            observe=observe,
            derived=lambda state, step: {"persistence": get_persistence(state)},
            factors=factor_names,
        )

    prepare = partial(_prepare_excess_returns, factor_names, events, driver)
    return Model(program, "pmr_beta", prepare=prepare, unit=get_return_unit)
