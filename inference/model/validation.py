"""Finds why a log-likelihood is NaN or minus infinity. It runs only after a filter has returned one."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from latentzoo._base.errors import ModelError
from latentzoo._base.tables import format_row_label

from .binding import BoundModel
from .declaration import Stationary
from .distributions import as_gaussian, check_arguments, unwrap_distribution
from .inputs import ModelInputs
from .state_space import FlatStateSpace

_PATH_COUNT = 64  # simulated state paths on which the distributions' arguments are checked

# A failure message and whether the check passed. A dict, since a kernel can return a string only as a key.
type _Check = dict[str, Array]


class _CheckResults(NamedTuple):
    initial_checks: list[_Check]
    row_checks: list[_Check]  # each of shape (row,)
    is_supported: Array  # (row, observed column)


def validate_model(bound_model: BoundModel, theta: np.ndarray, check_data: bool = True) -> None:
    """Check every distribution's arguments, on states simulated from the model.

    Args:
        bound_model: The model and its data.
        theta: The free parameters, flattened.
        check_data: Also check that each observed value is in its distribution's support.

    Raises:
        ModelError: An argument is invalid. The message names it, the first such row and the parameters.
        DataError: An observed value is outside its distribution's support.
    """
    traced_model = bound_model.traced_model
    index = bound_model.data.index
    kernel = traced_model.compile_once(
        _run_checks, traced_model.make_traceable(_run_checks), skip_optimization=True
    )
    results = jax.device_get(kernel(theta, bound_model.inputs))
    params = traced_model.unpack_params(theta)
    for message, has_passed in (item for check in results.initial_checks for item in check.items()):
        if not has_passed:
            raise ModelError(f"{message}, with {params}")
    failures = [
        (int(has_passed.argmin()), order, message)
        for order, check in enumerate(results.row_checks)
        for message, has_passed in check.items()
        if not has_passed[: len(index)].all()
    ]
    if failures:
        row, _, message = min(failures)
        raise ModelError(f"{message} at {format_row_label(index[row])}, with {params}")
    if check_data:
        bound_model.require_supported(results.is_supported)


def _check_distribution(
    distribution: Distribution, location: str, is_exempt: Array | bool = False
) -> Iterator[_Check]:
    for argument, is_valid in check_arguments(distribution, allow_zero_scale=True):
        yield {f"{argument} is invalid in {location}": is_valid | is_exempt}
    arguments = jax.tree.leaves(as_gaussian(distribution) or distribution)
    has_nan = jnp.any(jnp.array([jnp.isnan(argument).any() for argument in arguments]))
    type_name = type(unwrap_distribution(distribution)).__name__
    yield {f"an argument of {type_name} is NaN in {location}": ~has_nan | is_exempt}


def _check_initial(system: FlatStateSpace) -> Iterator[_Check]:
    for name, prior in system.program.priors.items():
        message = f"{name!r} is outside the support of its prior, {type(unwrap_distribution(prior)).__name__}"
        yield {message: jnp.all(prior.support(system.program.values[name]))}
    for name, initial in system.initial_distributions.items():
        if isinstance(initial, Distribution):
            yield from _check_distribution(initial, f"the initial distribution of {name!r}")
    if system.find_initial_coordinates(Stationary).any():
        loc, scale = system.initial_gaussian
        message = "`initial` is Stationary, but the transition has no stationary distribution"
        yield {message: jnp.isfinite(loc).all() & jnp.isfinite(scale).all()}


def _run_checks(system: FlatStateSpace) -> _CheckResults:
    layout = system.layout

    def check_row(
        state: Array, inputs: tuple[ModelInputs, Array]
    ) -> tuple[Array, tuple[list[_Check], Array]]:
        row, key = inputs
        noise = jax.random.normal(key, state.shape)
        next_state, _ = system.sample_transition(state, noise, key, row)
        new_state = jnp.where(row.is_initial_step, system.sample_initial(noise, key), next_state)
        checks: list[_Check] = []
        transitions = system.get_transitions(state, new_state, row)
        for component, transition in zip(layout.components, transitions, strict=True):
            location = f"the transition of {component.name!r}"
            checks += _check_distribution(transition, location, row.is_initial_step)
        support_masks = []
        observations = system.get_observations(new_state, row)
        for group, distribution in zip(layout.observation_groups, observations.values(), strict=True):
            value = group.extract_array(row.observed)
            is_missing = jnp.isnan(value)
            checks += _check_distribution(
                distribution, f"the distribution of {group.name!r}", is_missing.all()
            )
            support = unwrap_distribution(distribution).support
            # A vector's support is checked as a whole, and some of its elements may be missing.
            is_supported = support(jnp.where(is_missing, 0.0, value)) | is_missing
            support_masks.append(jnp.broadcast_to(is_supported, group.shape).ravel())
        return new_state, (checks, jnp.concatenate(support_masks))

    def check_path(key: Array) -> tuple[list[_Check], Array]:
        keys = jax.random.split(key, len(system.inputs.is_valid_step))
        return jax.lax.scan(check_row, jnp.zeros(system.dimension), (system.inputs, keys))[1]

    row_checks, is_supported = jax.vmap(check_path)(jax.random.split(jax.random.key(0), _PATH_COUNT))
    return _CheckResults(
        initial_checks=list(_check_initial(system)),
        row_checks=jax.tree.map(lambda has_passed: has_passed.all(axis=0), row_checks),
        is_supported=is_supported.any(axis=0),
    )
