"""Random models. A form is a program's structure; a case adds parameters and simulated data to one.

Each part is described once for NumPyro, which the product reads, and once for SciPy, which the reference
reads. SciPy works in standard units, and the program multiplies states and observations by `scale`.
"""

from dataclasses import dataclass
from functools import cache

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import latentzoo as lz

ROW_COUNT = 60
CASES_PER_FORM = 10  # these share compiled code
REGIME_COUNT = 3

# Functions of an array module, the state, and a coordinate's parameters.
DRIFTS = {
    "linear": lambda xp, x, p: p["phi"] * x,
    "double-well": lambda xp, x, p: (1.2 + abs(p["a"])) * xp.tanh(x),
    "threshold": lambda xp, x, p: xp.where(x > 0, p["phi"], 0.5) * x,
    "sine": lambda xp, x, p: 0.85 * p["phi"] * x + 0.3 * p["a"] * xp.sin(2 * x),
    "growth": lambda xp, x, p: x / 2 + (1 + abs(p["a"])) * x / (1 + x**2),
}
LINKS = {
    "identity": lambda xp, x, p: x,
    "square": lambda xp, x, p: (x - p["a"]) ** 2 / 2,
    "absolute": lambda xp, x, p: xp.abs(x - p["a"]),
    "wave": lambda xp, x, p: 0.3 * x + xp.sin(2 * x),
    "saturating": lambda xp, x, p: 2 * xp.tanh(x / 2),
}
# Each noise as NumPyro's and as SciPy's distribution, from a location, a scale and degrees of freedom.
NOISES = {
    "normal": (lambda loc, scale, df: dist.Normal(loc, scale), lambda loc, scale, df: stats.norm(loc, scale)),
    "student": (
        lambda loc, scale, df: dist.StudentT(df, loc, scale),
        lambda loc, scale, df: stats.t(df, loc, scale),
    ),
    "laplace": (
        lambda loc, scale, df: dist.Laplace(loc, scale),
        lambda loc, scale, df: stats.laplace(loc, scale),
    ),
    "truncated": (
        lambda loc, scale, df: dist.TruncatedNormal(loc, scale, low=0.0),
        lambda loc, scale, df: stats.truncnorm(-loc / scale, np.inf, loc, scale),
    ),
    "volatility": (
        lambda loc, scale, df: dist.Normal(0.0, scale * jnp.exp(loc / 2)),
        lambda loc, scale, df: stats.norm(0.0, scale * np.exp(loc / 2)),
    ),
    "count": (
        lambda loc, scale, df: dist.Poisson(df * jnp.exp(loc / 4)),
        lambda loc, scale, df: stats.poisson(df * np.exp(loc / 4)),
    ),
}
UNITLESS_NOISES = ("volatility", "count")  # their location is a logarithm
DISTURBANCES = ("none", "shift", "outliers", "gaps")


@dataclass(frozen=True)
class Coordinate:
    """One coordinate of the state, and the column that observes it."""

    name: str
    drift: str  # a key of DRIFTS, or "regime" for a Markov chain
    shock: str
    link: str
    noise: str

    @property
    def is_discrete(self):
        return self.drift == "regime"


@dataclass(frozen=True)
class Form:
    """The coordinate `x`, and perhaps `z`. `x` may enter the transition of `z`, or its observation."""

    coordinates: tuple[Coordinate, ...]
    coupling: str  # "none", "transition" or "observation"

    def __str__(self):
        parts = [f"{c.drift}/{c.shock} via {c.link}/{c.noise}" for c in self.coordinates]
        return f" <{self.coupling}> ".join(parts)


@dataclass(frozen=True)
class Case:
    form: Form
    disturbance: str
    scale: float
    parameters: dict  # by coordinate, then by name
    path: np.ndarray  # (rows, coordinates), in standard units
    observed: np.ndarray  # the same

    @property
    def column_scales(self):
        return np.array([1.0 if c.noise == "count" else self.scale for c in self.form.coordinates])

    @property
    def data(self):
        columns = [f"y{coordinate.name}" for coordinate in self.form.coordinates]
        return pd.DataFrame(self.observed * self.column_scales, columns=columns)

    @property
    def params(self):
        flat = {f"{k}_{name}": v for name, values in self.parameters.items() for k, v in values.items()}
        return {"scale": self.scale, **flat}


def compute_regime_probabilities(xp, regime, p):
    """The last regime is absorbing if `phi` is one, and no step skips a regime."""
    stay = 0.85 + 0.1 * p["q"]
    rows = [[stay, 1 - stay, 0.0], [(1 - stay) / 2, stay, (1 - stay) / 2], [0.0, 1 - p["phi"], p["phi"]]]
    return xp.asarray(rows)[regime]


def compute_transition_location(xp, form, coordinate, state, p):
    location = DRIFTS[coordinate.drift](xp, state[coordinate.name], p)
    if coordinate.name == "z" and form.coupling == "transition":
        return location + 0.3 * xp.tanh(state["x"])
    return location


def compute_observed_state(form, coordinate, state):
    if coordinate.name == "z" and form.coupling == "observation":
        return state["z"] + 0.5 * state["x"]
    return state[coordinate.name]


def compute_observation_location(xp, form, coordinate, state, p):
    return LINKS[coordinate.link](xp, compute_observed_state(form, coordinate, state), p)


def build_scipy_transition(form, coordinate, state, p):
    location = compute_transition_location(np, form, coordinate, state, p)
    return NOISES[coordinate.shock][1](location, p["q"], p["df"])


def build_scipy_observation(form, coordinate, state, p):
    location = compute_observation_location(np, form, coordinate, state, p)
    return NOISES[coordinate.noise][1](location, p["r"], p["df"])


@cache
def build_model(form):
    @lz.model
    def random_model():
        scale = numpyro.sample("scale", dist.LogNormal(0, 10))
        parameters = {
            c.name: {
                "phi": numpyro.sample(f"phi_{c.name}", dist.Uniform(0, 1.1)),
                "a": numpyro.sample(f"a_{c.name}", dist.Normal(0, 2)),
                **{k: numpyro.sample(f"{k}_{c.name}", dist.LogNormal(0, 2)) for k in ("q", "r", "s", "df")},
            }
            for c in form.coordinates
        }

        def standardize(state):
            return {
                c.name: state[c.name] if c.is_discrete else state[c.name] / scale for c in form.coordinates
            }

        def build_initial(c, p):
            if c.is_discrete:
                return dist.Categorical(jnp.full(REGIME_COUNT, 1 / REGIME_COUNT))
            return dist.Normal(0.0, scale * p["s"])

        def build_transition(c, p, state):
            if c.is_discrete:
                return dist.Categorical(compute_regime_probabilities(jnp, state[c.name], p))
            location = compute_transition_location(jnp, form, c, standardize(state), p)
            return NOISES[c.shock][0](scale * location, scale * p["q"], p["df"])

        def build_observation(c, p, state):
            location = compute_observation_location(jnp, form, c, standardize(state), p)
            location_scale = 1.0 if c.noise in UNITLESS_NOISES else scale
            return NOISES[c.noise][0](location_scale * location, scale * p["r"], p["df"])

        return lz.StateSpace(
            initial={c.name: build_initial(c, parameters[c.name]) for c in form.coordinates},
            transition=lambda state, step: {
                c.name: build_transition(c, parameters[c.name], state) for c in form.coordinates
            },
            observe=lambda state, step: {
                f"y{c.name}": build_observation(c, parameters[c.name], state) for c in form.coordinates
            },
        )

    return random_model


def draw_coordinate(rng, name):
    def choose(**weights):
        return str(rng.choice(list(weights), p=np.array(list(weights.values())) / sum(weights.values())))

    drift = choose(**{**dict.fromkeys(DRIFTS, 1), "linear": 5, "regime": 2 * (name == "x")})
    shock = "normal" if drift == "regime" else choose(normal=7, student=2, laplace=1, truncated=1)
    noise = choose(normal=4, student=3, laplace=1, volatility=1, count=1)
    link = "identity" if noise in UNITLESS_NOISES else choose(**{**dict.fromkeys(LINKS, 1), "identity": 3})
    return Coordinate(name, drift, shock, link, noise)


def draw_form(index):
    """Even indices give one dimension, and odd ones two."""
    rng = np.random.default_rng([0, index])
    if index % 2 == 0:
        return Form((draw_coordinate(rng, "x"),), "none")
    coupling = str(rng.choice(["none", "transition", "observation"]))
    return Form((draw_coordinate(rng, "x"), draw_coordinate(rng, "z")), coupling)


def draw_parameters(rng):
    def draw_log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    return {
        "phi": min(float(rng.uniform(0.7, 1.08)), 1.0),
        "a": float(rng.uniform(-1.5, 1.5)),
        "q": draw_log_uniform(0.2, 0.7),
        "r": draw_log_uniform(0.25, 1.2),
        "s": draw_log_uniform(0.3, 3.0),
        "df": float(rng.uniform(3, 8)),
    }


def simulate_path(rng, form, parameters, shift_row):
    """On `shift_row` the last coordinate jumps by 8 to 20 shock scales, whatever the shock's tails."""
    states = []
    for row in range(ROW_COUNT):
        state = {}
        for c in form.coordinates:
            p = parameters[c.name]
            if c.is_discrete:
                probabilities = compute_regime_probabilities(np, states[-1][c.name], p) if row else None
                state[c.name] = rng.choice(REGIME_COUNT, p=probabilities)
            elif row:
                state[c.name] = build_scipy_transition(form, c, states[-1], p).rvs(random_state=rng)
            else:
                state[c.name] = rng.normal(0, p["s"])
        if row == shift_row and not c.is_discrete:
            state[c.name] += p["q"] * rng.uniform(8, 20)
        states.append(state)
    return np.array([list(state.values()) for state in states], float)


def draw_case(seed):
    rng = np.random.default_rng([1, seed])
    form = draw_form(seed // CASES_PER_FORM)
    parameters = {coordinate.name: draw_parameters(rng) for coordinate in form.coordinates}
    disturbance = DISTURBANCES[seed % len(DISTURBANCES)]
    shift_row = rng.integers(5, ROW_COUNT - 5) if disturbance == "shift" else None
    path = simulate_path(rng, form, parameters, shift_row)
    state = {coordinate.name: path[:, index] for index, coordinate in enumerate(form.coordinates)}
    columns = []
    for c in form.coordinates:
        values = (
            build_scipy_observation(form, c, state, parameters[c.name]).rvs(random_state=rng).astype(float)
        )
        if disturbance == "outliers":
            size = 12 * parameters[c.name]["r"] * rng.uniform(0.5, 1.5, 2)
            values[rng.choice(ROW_COUNT, 2, replace=False)] += np.ceil(size) if c.noise == "count" else size
        if disturbance == "gaps":
            start = rng.integers(ROW_COUNT - 15)
            values[start : start + 15] = np.nan
            values[rng.random(ROW_COUNT) < 0.1] = np.nan
        columns.append(values)
    scale = 10.0 ** rng.uniform(-8, 8) if rng.random() < 0.4 else 1.0
    return Case(form, disturbance, float(scale), parameters, path, np.column_stack(columns))
