"""Digests that tell whether two tables, or two programs, are the same."""

import hashlib
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from latentzoo.inference.runtime.digest import digest_lowered_code

from .binding import BoundModel
from .inputs import ModelInputs, build_blank_inputs
from .joint import constrain_path
from .parameters import ParameterSpace, get_parameter_space
from .state_space import FlatStateSpace
from .traced_model import TracedModel
from .zero_probabilities import KEEPS_CLAMPING


def compute_fingerprint(data: pd.DataFrame) -> str:
    """Return a SHA-256 digest of a table's numeric columns, with their names and dates."""
    numeric = data.select_dtypes(["number", "bool"])
    values = numeric.to_numpy(float, na_value=np.nan)
    names = repr(list(map(str, numeric.columns))).encode()
    dates = data.index.as_unit("us").asi8.tobytes() if isinstance(data.index, pd.DatetimeIndex) else b""
    content = np.where(np.isnan(values), np.nan, values).astype("<f8").tobytes()  # one bit pattern for NaN
    return hashlib.sha256(names + dates + content).hexdigest()


def compute_signature(bound_model: BoundModel, u: np.ndarray) -> np.ndarray:
    """Evaluate log-densities that nearly any change to a model alters, and a new release of JAX does not.

    Saved fits hold this signature, so its definition is part of the file format.

    Args:
        bound_model: The model and its data.
        u: Unconstrained parameters, of shape (dimension,).

    Returns:
        Shape (4,): the log-prior and the joint log-density, at each of two points near `u`.
    """
    traced_model = bound_model.traced_model
    evaluate = partial(_evaluate_probe_densities, get_parameter_space(traced_model))
    kernel = traced_model.compile_once(_evaluate_probe_densities, evaluate, skip_optimization=True)
    # Format-1 files hold signatures that were computed without these flags.
    previous_missing = np.zeros_like(bound_model.host_inputs.previous_missing)
    return np.asarray(kernel(u, bound_model.inputs._replace(previous_missing=previous_missing)))


def get_program_digest(traced_model: TracedModel) -> str:
    """Return a SHA-256 digest of the model's traced code, its constants and the names that it declares."""
    cache = traced_model.model.cache
    key = (get_program_digest, traced_model)
    if key not in cache:
        cache[key] = traced_model.posterior_digest.value or _digest_lowered_program(traced_model)
    return cache[key]


def _evaluate_probe_densities(space: ParameterSpace, u: Array, inputs: ModelInputs) -> Array:
    """The densities along two arbitrary fixed paths. On the first, discrete components stay at zero."""

    def evaluate_probe(shift: Array) -> Array:
        theta, log_prior, _ = space.transform_point(u + shift * jnp.cos(jnp.arange(len(u))) / 100)
        system = FlatStateSpace(space.traced_model, theta, inputs)
        wave = jnp.sin(shift + jnp.arange(len(inputs.dt))[:, None] + jnp.arange(system.dimension))
        is_discrete = np.array([slot.is_discrete for slot in space.layout.components for _ in slot.labels])
        values = jnp.where(inputs.is_valid_step[:, None], jnp.where(is_discrete, wave * shift > 0, wave), 0.0)
        _, log_density = constrain_path(system, False, values)
        return jnp.stack([log_prior, log_density])

    with KEEPS_CLAMPING.set(True):
        return jax.lax.map(evaluate_probe, jnp.arange(2.0)).ravel()


def _digest_lowered_program(traced_model: TracedModel) -> str:
    """For a model with its own distribution class, whose methods only lowering reveals."""
    space = get_parameter_space(traced_model)
    layout = traced_model.layout

    def evaluate_outputs(u: Array, state: Array, inputs: ModelInputs) -> tuple[Array, ...]:
        system = FlatStateSpace(traced_model, space.transform_point(u)[0], inputs)
        derived = jax.vmap(system.compute_derived, (None, 0))(state, inputs)
        return _evaluate_probe_densities(space, u, inputs), space.compute_reported(u), derived

    two_rows = jax.tree.map(lambda field: field.repeat(2, 0), build_blank_inputs(layout))
    traced = jax.jit(evaluate_outputs).trace(np.zeros(space.dimension), np.zeros(layout.dimension), two_rows)
    names = (
        (layout.parameters, layout.penalized_names, layout.plate_names, layout.deterministic_sites),
        (layout.components, layout.observation_groups, layout.derived),
        (layout.covariates, layout.lagged_columns),
    )
    return digest_lowered_code(f"{names}{traced.lower().as_text()}", traced.jaxpr)
