"""A model's transition and observation distributions at fixed states and rows, which are called probes.

The likelihood depends on the parameters only through those distributions. Where many parameters determine
few features of them, as the weights and scales of a basis expansion do, the log-likelihood is far closer
to quadratic in the probes' values than in the parameters.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.batching import run_in_batches

type _SystemBuilder = Callable[[Array, ModelInputs], FlatStateSpace]

_PROBE_COUNT = 48  # pairs of a state and a row; several for each feature of a flexible transition
_BATCH_SIZE = 64  # parameter vectors; amortizes a dispatch, and the simulation of the probes
_PROBE_SEED = 0  # fixed, so that the probes are a function of the model, the data and the center


def evaluate_probes(bound_model: BoundModel, center_theta: np.ndarray, thetas: np.ndarray) -> np.ndarray:
    """Evaluate the distributions at states that are simulated from the initial distribution and one step.

    Args:
        bound_model: The model, and the data from which the rows are taken at equal intervals.
        center_theta: The parameters of that simulation, shape (parameters,).
        thetas: The parameters of the distributions, shape (points, parameters).

    Returns:
        Shape (points, features), with zero where a feature is undefined. The squared distance between two
        points' values approximates their distance in the Fisher information of all rows and states.
    """
    traced_model = bound_model.traced_model
    row_count = len(bound_model.data)
    row_indices = np.linspace(row_count - 1, 0, _PROBE_COUNT, endpoint=False).round().astype(int)
    rows = jax.tree.map(lambda field: field[row_indices], bound_model.host_inputs)
    noise_shape = (_PROBE_COUNT, 2, traced_model.layout.dimension)
    noise = np.random.default_rng(_PROBE_SEED).standard_normal(noise_shape)
    kernel = traced_model.compile_shared(_get_system, (), (_build_feature_function,))

    def evaluate_batch(call_count: np.ndarray, batch: np.ndarray) -> Array:
        return kernel(np.vstack([center_theta, batch]), rows, noise)

    values = run_in_batches(evaluate_batch, (thetas,), (0,), _BATCH_SIZE)
    return np.where(np.isfinite(values), values, 0.0) * (row_count / _PROBE_COUNT) ** 0.5


def _get_system(system: FlatStateSpace) -> FlatStateSpace:
    return system


def _build_feature_function(build_system: _SystemBuilder) -> Callable[..., Array]:
    return partial(_compute_features, build_system)


def _compute_features(build_system: _SystemBuilder, thetas: Array, rows: ModelInputs, noise: Array) -> Array:
    """The first of `thetas` is the center, and the result has a row for each of the others."""
    center_system = build_system(thetas[0], rows)
    skip_mask = center_system.traced_model.structure.is_gaussian

    def evaluate_probe(row: ModelInputs, row_noise: Array, index: Array) -> Array:
        initial_key, transition_key = jax.random.split(jax.random.key(index))
        state = center_system.sample_initial(row_noise[0], initial_key)
        next_state, _ = center_system.sample_transition(state, row_noise[1], transition_key, row)
        center_gaussian, _ = center_system.get_gaussian_transition(state, next_state, row).regularize()

        def evaluate_features(theta: Array) -> Array:
            system = build_system(theta, rows)
            # Unlike a normal log-density, a draw from fixed noise is linear in the location and the scale.
            draw = system.get_gaussian_transition(state, next_state, row).transform_noise(row_noise[1])
            log_densities = [
                system.compute_transition_log_density(state, next_state, row, skip_mask),
                system.compute_observation_log_density(state, row),
            ]
            return jnp.concatenate(
                [center_gaussian.whiten(draw - center_gaussian.loc), jnp.stack(log_densities)]
            )

        return jax.vmap(evaluate_features)(thetas[1:])

    features = jax.vmap(evaluate_probe, out_axes=1)(rows, noise, jnp.arange(_PROBE_COUNT))
    return features.reshape(len(thetas) - 1, -1)
