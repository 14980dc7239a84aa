"""The joint density of a state path and the data, for samplers that do not integrate the states out.

A path is represented by unconstrained values. A normal component is represented either by its value (the
centered parameterization) or by the standard noise that produces it (non-centered), which decouples it
from the parameters when the data are weak (Papaspiliopoulos, Roberts and Sköld 2007).
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.distributions import Distribution
from numpyro.distributions.transforms import IdentityTransform, Transform, biject_to

from latentzoo.inference.runtime.linalg import LOG_2PI

from .distributions import Gaussian, as_gaussian, compute_log_density, nan_if_invalid
from .inputs import ModelInputs
from .layout import Slot, flatten_arrays
from .state_space import FlatStateSpace


def constrain_path(system: FlatStateSpace, centered: bool, unconstrained: Array) -> tuple[Array, Array]:
    """Map unconstrained values to a state path.

    Args:
        system: The model and its data.
        centered: The parameterization of the normal components.
        unconstrained: Shape (row, dimension).

    Returns:
        The path, of the same shape, and the joint log-density of `unconstrained` and the data.
    """

    @jax.checkpoint
    def constrain_row(state: Array, inputs: tuple[Array, ModelInputs]) -> tuple[Array, tuple[Array, Array]]:
        row_values, row = inputs
        new_values: dict[str, Array] = {}
        log_density = jnp.zeros(())
        for component, transition in system.iterate_transitions(state, row, new_values):
            if gaussian := as_gaussian(transition):
                value, term = _constrain_gaussian(gaussian, row_values[component.span], centered)
            else:
                value, term = _constrain_other(transition, row_values[component.span])
            dtype = int if component.is_discrete else float
            new_values[component.name] = value.reshape(component.shape).astype(dtype)
            log_density += term + nan_if_invalid(transition, allow_zero_scale=True)
        new_state = flatten_arrays([new_values[component.name] for component in system.layout.components])
        return new_state, (new_state, log_density)

    initial_state, initial_term = _constrain_initial(system, unconstrained[0], centered)
    later_inputs = jax.tree.map(lambda field: field[1:], (unconstrained, system.inputs))
    _, (later_states, later_terms) = jax.lax.scan(constrain_row, initial_state, later_inputs)
    path = jnp.concatenate([initial_state[None], later_states])
    terms = jnp.append(initial_term, later_terms)
    terms += jax.vmap(system.compute_observation_log_density)(path, system.inputs)
    # Padding rows get an independent standard normal density.
    terms = jnp.where(system.inputs.is_valid_step, terms, -(unconstrained**2).sum(axis=1) / 2)
    return path, terms.sum() + system.nan_if_invalid


def unconstrain_path(system: FlatStateSpace, centered: bool, path: Array) -> Array:
    """Return the values that `constrain_path` maps to `path`, of shape (row, dimension)."""

    def unconstrain_row(state: Array, new_state: Array, row: ModelInputs) -> Array:
        values = []
        transitions = system.get_transitions(state, new_state, row)
        for component, transition in zip(system.layout.components, transitions, strict=True):
            if gaussian := as_gaussian(transition):
                values.append(_unconstrain_gaussian(gaussian, new_state[component.span], centered))
            else:
                values.append(_unconstrain_other(transition, new_state[component.span]))
        return flatten_arrays(values)

    first_row = _unconstrain_gaussian(system.initial_gaussian, path[0], centered)
    for component, initial in _list_other_initials(system):
        first_row = first_row.at[component.span].set(_unconstrain_other(initial, path[0, component.span]))
    return jax.vmap(unconstrain_row)(jnp.roll(path, 1, axis=0), path, system.inputs).at[0].set(first_row)


def has_manifold_component(system: FlatStateSpace) -> bool:
    """Return whether a continuous component, such as a simplex, has fewer free coordinates than elements."""
    origin = jnp.zeros(system.dimension)
    transitions = system.get_transitions(origin, origin, system.first_row)
    initials = [initial for _, initial in _list_other_initials(system)]
    return any(map(_is_on_manifold, transitions + initials))


def _is_on_manifold(distribution: Distribution) -> bool:
    return tuple(biject_to(distribution.support).inverse_shape(distribution.shape())) != distribution.shape()


def _get_transform(distribution: Distribution) -> Transform:
    if distribution.is_discrete or _is_on_manifold(distribution):
        return IdentityTransform()
    return biject_to(distribution.support)


def _constrain_gaussian(
    gaussian: Gaussian, unconstrained: Array, centered: bool, density_mask: Any = True
) -> tuple[Array, Array]:
    if centered:
        regularized, is_noise_free = gaussian.regularize()
        noise = jnp.where(is_noise_free, unconstrained, regularized.whiten(unconstrained - gaussian.loc))
        terms = -(noise**2 + LOG_2PI) / 2 - jnp.log(jnp.diagonal(regularized.scale_tril))
        value = jnp.where(is_noise_free, gaussian.transform_noise(noise), unconstrained)
    else:
        terms = -(unconstrained**2 + LOG_2PI) / 2
        value = gaussian.transform_noise(unconstrained)
    return value, jnp.where(density_mask, terms, 0.0).sum()


def _unconstrain_gaussian(gaussian: Gaussian, value: Array, centered: bool) -> Array:
    regularized, is_noise_free = gaussian.regularize()
    return jnp.where(is_noise_free, 0.0, value if centered else regularized.whiten(value - gaussian.loc))


def _constrain_other(distribution: Distribution, unconstrained: Array) -> tuple[Array, Array]:
    transform = _get_transform(distribution)
    unconstrained = unconstrained.reshape(distribution.shape())
    value = transform(unconstrained)
    log_density = compute_log_density(distribution, value)
    return value.ravel(), log_density + transform.log_abs_det_jacobian(unconstrained, value).sum()


def _unconstrain_other(distribution: Distribution, value: Array) -> Array:
    return _get_transform(distribution).inv(value.reshape(distribution.shape())).ravel()


def _list_other_initials(system: FlatStateSpace) -> list[tuple[Slot, Distribution]]:
    """The components whose initial distribution is not normal, diffuse or stationary."""
    return [
        (component, initial)
        for component in system.layout.components
        if isinstance(initial := system.initial_distributions[component.name], Distribution)
        and not as_gaussian(initial)
    ]


def _constrain_initial(system: FlatStateSpace, unconstrained: Array, centered: bool) -> tuple[Array, Array]:
    density_mask = ~system.is_diffuse
    for component, _ in _list_other_initials(system):
        density_mask[component.span] = False
    state, log_density = _constrain_gaussian(system.initial_gaussian, unconstrained, centered, density_mask)
    for component, initial in _list_other_initials(system):
        value, term = _constrain_other(initial, unconstrained[component.span])
        state = state.at[component.span].set(value)
        log_density += term
    return state, log_density
