"""Finds exact zeros under a density whose scale is latent, which leave a likelihood without a maximum."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.model.state_space import FlatStateSpace

# Distances from the origin along each state coordinate, both far beyond any plausible log-variance:
# that of one tick is -19 for daily returns in decimals, and lower for intraday ones.
_PROBE_DISTANCES = (60.0, 80.0)
_MIN_LOG_DENSITY_GAIN = 1  # between the two; a bounded density has stopped growing by then


def _compute_density_gain(system: FlatStateSpace, row_index: Array) -> Array:
    """Return how much each series' log-density at zero still gains between the two probe distances."""
    row = jax.tree.map(lambda field: field[row_index], system.inputs)
    axes = jnp.eye(system.dimension)
    single_zeros = jnp.where(jnp.eye(len(row.observed), dtype=bool), 0.0, jnp.nan)

    def compute_log_densities(state: Array) -> Array:
        return jax.vmap(
            lambda values: system.compute_observation_log_density(state, row._replace(observed=values))
        )(single_zeros)

    near, far = (
        jax.vmap(compute_log_densities)(distance * jnp.vstack([axes, -axes])) for distance in _PROBE_DISTANCES
    )
    return jnp.where(far > 0, far - near, 0.0).max(axis=0)


def describe_unbounded_zeros(bound_model: BoundModel) -> str | None:
    """Return a warning that names a series with zeros at which its density is unbounded, or None."""
    traced_model = bound_model.traced_model
    is_zero = bound_model.host_inputs.observed == 0
    zero_counts = is_zero.sum(axis=0)
    if not zero_counts.any() or traced_model.structure.is_linear.all():
        return None
    space = get_parameter_space(traced_model)
    theta = space.constrain_point(np.zeros(space.dimension))
    first_zero_row = is_zero.any(axis=1).argmax()
    gains = np.asarray(
        traced_model.get_kernel(_compute_density_gain, skip_optimization=True)(
            theta, bound_model.inputs, first_zero_row
        )
    )
    is_unbounded = (gains > _MIN_LOG_DENSITY_GAIN) & (zero_counts > 0)
    if not is_unbounded.any():
        return None
    column = is_unbounded.argmax()
    return (
        f"{traced_model.layout.observed_columns[column]!r} is exactly zero "
        f"{zero_counts[column]} time(s), where the "
        "model's density grows without bound as its scale shrinks; the likelihood then has no global "
        "maximum, and the posterior may be improper"
    )
