"""A model at given parameters, as functions of flat vectors: all that a filter sees of it."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from latentzoo.inference.runtime.linalg import (
    LOG_2PI,
    cholesky_semidefinite,
    multiply_matrices,
    sum_products,
    symmetrize_matrix,
)

from .declaration import Diffuse, Key, Stationary, Step
from .distributions import Gaussian, as_gaussian, compute_log_density, get_declared_covariance, nan_if_invalid
from .inputs import ModelInputs
from .layout import ModelLayout, Slot, flatten_arrays, key_by_component
from .model import Model
from .program import ParameterSource, StateSpaceTrace
from .structure import Structure

_DOUBLING_COUNT = 60  # sums 2⁶⁰ steps, enough for any eigenvalue that float64 tells from one
_MAX_RESIDUAL_POWER = 1e-12  # the transition matrix to that power must have vanished
_POINT_MASS_RTOL = 1e-12  # a noise-free coordinate may miss its value by rounding error


class ModelTrace(Protocol):
    """What a `FlatStateSpace` needs of a `TracedModel`, which documents these members."""

    model: Model
    layout: ModelLayout
    structure: Structure
    has_constant_dt: bool
    is_time_invariant: bool
    traced_support_names: tuple[str, ...]

    def run_program(self, get_value: ParameterSource) -> StateSpaceTrace: ...


class FlatStateSpace:
    """A state-space model at one parameter vector. It is built inside a traced function.

    In every method, a state has shape (dimension,) and `row` is one row of the inputs.

    Args:
        traced_model: The model on given columns.
        theta: The free parameters, flattened.
        inputs: The data.

    Attributes:
        initial_distributions: Each component's distribution, `Diffuse` or `Stationary`.
        initial_gaussian: The normal components' initial distribution; standard normal for all others.
        initial_covariance: Its covariance, whose derivative is exact even where its rank changes.
        nan_if_invalid: NaN if `theta` is outside its support or the initial distribution is invalid, else 0.
    """

    def __init__(self, traced_model: ModelTrace, theta: Array, inputs: ModelInputs) -> None:
        self.traced_model = traced_model
        self.layout = traced_model.layout
        self.inputs = inputs
        values = {slot.name: slot.extract_array(theta) for slot in self.layout.parameters}
        self.program = traced_model.run_program(lambda name, prior: values[name])
        self.first_row: ModelInputs = jax.tree.map(lambda field: field[0], inputs)
        self.initial_distributions = key_by_component(
            self.program.state_space.initial, self.layout.has_named_components
        )
        self.nan_if_invalid = self._check_parameters()
        self.initial_gaussian, self.initial_covariance = self._build_initial_gaussian()

    @property
    def dimension(self) -> int:
        return self.layout.dimension

    def _check_parameters(self) -> Array:
        total = sum(
            nan_if_invalid(initial, allow_zero_scale=True)
            for initial in self.initial_distributions.values()
            if isinstance(initial, Distribution)
        )
        for name in self.traced_model.traced_support_names:
            is_supported = self.program.priors[name].support(self.program.values[name])
            total += jnp.where(jnp.all(is_supported), 0.0, jnp.nan)
        return jnp.asarray(total, float)

    def build_step(self, row: ModelInputs) -> Step:
        """Return the row as the user's functions see it."""

        def key_by_column(names: Sequence[Hashable], values: Array) -> dict[Hashable, Array]:
            return {name: values[index] for index, name in enumerate(names)}

        # A constant dt keeps everything that depends on it out of the loop over time.
        dt = self.first_row.dt if self.traced_model.has_constant_dt else row.dt
        return Step(
            data=key_by_column(self.layout.covariates, row.covariates),
            previous=key_by_column(self.layout.lagged_columns, row.lagged),
            dt=dt,
            previous_missing=key_by_column(self.layout.lagged_columns, row.previous_missing),
        )

    # The initial distribution.

    def find_initial_coordinates(self, initial_type: type[Diffuse | Stationary]) -> np.ndarray:
        """Return the mask of coordinates whose initial distribution is an `initial_type`."""
        mask = np.zeros(self.dimension, bool)
        for component in self.layout.components:
            mask[component.span] = isinstance(self.initial_distributions[component.name], initial_type)
        return mask

    @cached_property
    def is_diffuse(self) -> np.ndarray:
        return self.find_initial_coordinates(Diffuse)

    def _build_initial_gaussian(self) -> tuple[Gaussian, Array]:
        distributions = [self.initial_distributions[component.name] for component in self.layout.components]
        initial = self.join_gaussians(distributions)
        initial_covariance = self.join_covariances(distributions)
        stationary_indices = np.flatnonzero(self.find_initial_coordinates(Stationary))
        if not len(stationary_indices):
            return initial, initial_covariance
        origin = jnp.zeros(self.dimension)
        block = np.ix_(stationary_indices, stationary_indices)

        def compute_mean(state: Array) -> tuple[Array, tuple[Array, Array]]:
            mean, covariance = self.get_transition_moments(state, origin, self.first_row)
            return mean, (mean, covariance)

        matrix, (intercept, noise_covariance) = jax.jacfwd(compute_mean, has_aux=True)(origin)
        mean, covariance = _solve_stationary_moments(
            matrix[block], intercept[stationary_indices], noise_covariance[block]
        )
        initial = Gaussian(
            initial.loc.at[stationary_indices].set(mean),
            initial.scale_tril.at[block].set(cholesky_semidefinite(covariance)),
        )
        return initial, initial_covariance.at[block].set(covariance)

    def join_gaussians(self, distributions: Sequence[Any]) -> Gaussian:
        """Join the components' distributions into one normal vector, standard where one is not normal."""
        pairs = zip(self.layout.components, distributions, strict=True)
        return concatenate_gaussians([_as_gaussian_or_standard(*pair) for pair in pairs])

    def join_covariances(self, distributions: Sequence[Any]) -> Array:
        """Return the covariance of `join_gaussians`, without factorizing one that was declared."""
        blocks = []
        for component, distribution in zip(self.layout.components, distributions, strict=True):
            covariance = get_declared_covariance(distribution)
            if covariance is None:
                scale = _as_gaussian_or_standard(component, distribution).scale
                covariance = jnp.diag(scale**2) if scale.ndim == 1 else multiply_matrices(scale, scale.T)
            blocks.append(covariance)
        return jax.scipy.linalg.block_diag(*blocks)

    def sample_initial(self, noise: Array, key: Array) -> Array:
        """Return an initial state: normal components from standard normal `noise`, the others from `key`."""
        state = self.initial_gaussian.transform_noise(noise)
        for index, component in enumerate(self.layout.components):
            initial = self.initial_distributions[component.name]
            if isinstance(initial, Distribution) and as_gaussian(initial) is None:
                value = initial.sample(jax.random.fold_in(key, index))
                state = state.at[component.span].set(flatten_arrays([value]))
        return state

    def compute_enumerated_log_prob(self, state: Array) -> Array:
        """Return the initial log-probability of the enumerated coordinates' values in `state`."""
        total = jnp.zeros(())
        for component in self.layout.components:
            if self.traced_model.structure.is_enumerated[component.offset]:
                total += compute_log_density(
                    self.initial_distributions[component.name], state[component.offset]
                )
        return total

    # The transition.

    def iterate_transitions(
        self, state: Array, row: ModelInputs, new_values: dict[str, Any]
    ) -> Iterator[tuple[Slot, Distribution]]:
        """Yield each component and its transition. The caller then adds its value to `new_values`."""
        components = {component.name: component for component in self.layout.components}
        transitions = self.program.call_transition(self.layout.unflatten_state(state), self.build_step(row))
        for name, transition in key_by_component(transitions, self.layout.has_named_components).items():
            if not isinstance(transition, Distribution):
                transition = self.program.call_user_function(name, transition, new_values)
            yield components[name], transition

    def get_transitions(self, state: Array, new_state: Array, row: ModelInputs) -> list[Distribution]:
        """Return each component's distribution, given `state` and the earlier components of `new_state`."""
        new_values = {
            component.name: component.extract_array(new_state) for component in self.layout.components
        }
        transitions = dict(self.iterate_transitions(state, row, new_values))
        return [transitions[component] for component in self.layout.components]

    def get_gaussian_transition(self, state: Array, new_state: Array, row: ModelInputs) -> Gaussian:
        """Return the normal components of `get_transitions` as one vector, with NaN for invalid arguments."""
        return self._join_transitions(self.get_transitions(state, new_state, row))

    def get_transition_moments(self, state: Array, new_state: Array, row: ModelInputs) -> tuple[Array, Array]:
        """Return the mean and the covariance of `get_gaussian_transition`."""
        transitions = self.get_transitions(state, new_state, row)
        return self._join_transitions(transitions).loc, self.join_covariances(transitions)

    def _join_transitions(self, transitions: Sequence[Distribution]) -> Gaussian:
        gaussian = self.join_gaussians(transitions)
        invalid = sum(nan_if_invalid(transition, allow_zero_scale=True) for transition in transitions)
        return Gaussian(gaussian.loc + invalid, gaussian.scale)

    def sample_transition(
        self, state: Array, noise: Array, key: Array, row: ModelInputs, enumerated_state: Array | None = None
    ) -> tuple[Array, Array]:
        """Draw the next state.

        Args:
            state: The previous state.
            noise: Standard normal values of shape (dimension,), for the normal components.
            key: For the other components.
            row: The row of the new state.
            enumerated_state: If given, the enumerated coordinates are copied from it and not drawn.

        Returns:
            The new state, and a log-weight: the copied coordinates' log-probability, or NaN if a
            distribution's argument is invalid.
        """
        new_values: dict[str, Any] = {}
        log_weight = jnp.zeros(())
        for index, (component, transition) in enumerate(self.iterate_transitions(state, row, new_values)):
            if gaussian := as_gaussian(transition):
                value = gaussian.transform_noise(noise[component.span]).reshape(component.shape)
            elif enumerated_state is not None and self.traced_model.structure.is_enumerated[component.offset]:
                value = component.extract_array(enumerated_state)
                log_weight += compute_log_density(transition, enumerated_state[component.offset])
            else:
                value = transition.sample(jax.random.fold_in(key, index))
                value = value.astype(int if component.is_discrete else float)
            new_values[component.name] = value
            log_weight += nan_if_invalid(transition, allow_zero_scale=True)
        return flatten_arrays(
            [new_values[component.name] for component in self.layout.components]
        ), log_weight

    def transform_transition_noise(self, state: Array, noise: Array, row: ModelInputs) -> tuple[Array, Array]:
        """Return `sample_transition` for a model whose components are all normal, which needs no key."""
        unused_key: Any = None
        return self.sample_transition(state, noise, unused_key, row)

    def compute_transition_log_density(
        self, state: Array, new_state: Array, row: ModelInputs, skip_mask: np.ndarray | None = None
    ) -> Array:
        """Return log p(`new_state` | `state`), without the normal coordinates in `skip_mask`."""
        total = jnp.zeros(())
        transitions = self.get_transitions(state, new_state, row)
        for component, transition in zip(self.layout.components, transitions, strict=True):
            value = new_state[component.span]
            gaussian = as_gaussian(transition)
            total += nan_if_invalid(transition, allow_zero_scale=True)
            if gaussian is None:
                total += compute_log_density(transition, value.reshape(component.shape))
                continue
            is_skipped = np.zeros(len(value), bool) if skip_mask is None else skip_mask[component.span]
            if is_skipped.any():
                gaussian = gaussian.select_marginal(jnp.asarray(~is_skipped))
                value = jnp.where(is_skipped, 0.0, value)
            total += _compute_density_on_support(gaussian, value) + is_skipped.sum() * LOG_2PI / 2
        return total

    # The observations.

    def get_observations(self, state: Array, row: ModelInputs) -> dict[Key, Distribution]:
        """Return the distribution of each observation group."""
        return self.program.call_observe(self.layout.unflatten_state(state), self.build_step(row))

    def join_gaussian_observations(self, state: Array, row: ModelInputs) -> tuple[Gaussian, Array, Array]:
        """Join the normal observation groups, of which there must be at least one.

        Returns:
            Their distribution; their values, with NaN where missing; and NaN if an observed group has an
            invalid argument, else zero.
        """
        observations = self.get_observations(state, row)
        gaussians = []
        values = []
        validity = jnp.zeros(())
        for group in self.layout.observation_groups:
            if gaussian := as_gaussian(observations[group.name]):
                gaussians.append(gaussian)
                values.append(row.observed[group.span])
                group_validity = nan_if_invalid(observations[group.name], allow_zero_scale=True)
                validity += jnp.where(jnp.isnan(values[-1]).all(), 0.0, group_validity)
        return concatenate_gaussians(gaussians), jnp.concatenate(values), validity

    def compute_observation_log_density(
        self, state: Array, row: ModelInputs, groups: Sequence[Slot] | None = None
    ) -> Array:
        """Return the log-density of the row's `groups`, by default all; NaN for invalid arguments."""
        observations = self.get_observations(state, row)
        total = jnp.zeros(())
        for group in self.layout.observation_groups if groups is None else groups:
            distribution = observations[group.name]
            value = group.extract_array(row.observed)
            log_density = compute_log_density(distribution, value)
            total += log_density + jnp.where(jnp.isnan(value).all(), 0.0, nan_if_invalid(distribution))
        return total

    def compute_derived(self, state: Array, row: ModelInputs) -> Array:
        """Return the derived quantities as one vector."""
        values = self.program.call_derived(self.layout.unflatten_state(state), self.build_step(row))
        return flatten_arrays(list(values.values()))


def _as_gaussian_or_standard(component: Slot, distribution: Any) -> Gaussian:
    gaussian = as_gaussian(distribution) if isinstance(distribution, Distribution) else None
    size = len(component.labels)
    return gaussian or Gaussian(jnp.zeros(size), jnp.ones(size))


def _compute_density_on_support(gaussian: Gaussian, value: Array) -> Array:
    """The log-density of the elements that have one, or minus infinity if another has an impossible value."""
    regularized, is_noise_free = gaussian.regularize()
    noise = regularized.whiten(value - gaussian.loc)
    magnitude = jnp.abs(gaussian.loc)
    if gaussian.scale.ndim == 2:
        magnitude += sum_products(jnp.abs(gaussian.scale), jnp.abs(noise))
    is_possible = ~is_noise_free | (jnp.abs(noise) <= _POINT_MASS_RTOL * magnitude + 1e-300)
    noise = jnp.where(is_noise_free, 0.0, noise)
    log_density = regularized.compute_log_normalizer() - sum_products(noise, noise) / 2
    return log_density + is_noise_free.sum() * LOG_2PI / 2 + jnp.where(is_possible.all(), 0.0, -jnp.inf)


def concatenate_gaussians(gaussians: Sequence[Gaussian]) -> Gaussian:
    """Return independent normal vectors as one, which stays diagonal if all of them are."""
    loc = jnp.concatenate([gaussian.loc for gaussian in gaussians])
    if all(gaussian.scale.ndim == 1 for gaussian in gaussians):
        return Gaussian(loc, jnp.concatenate([gaussian.scale for gaussian in gaussians]))
    return Gaussian(loc, jax.scipy.linalg.block_diag(*(gaussian.scale_tril for gaussian in gaussians)))


def _solve_stationary_moments(
    matrix: Array, intercept: Array, noise_covariance: Array
) -> tuple[Array, Array]:
    """The stationary mean and covariance, by the doubling algorithm; NaN if the series diverges."""

    def double_horizon(sums: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], None]:
        power, mean, covariance = sums
        return (power @ power, mean + power @ mean, covariance + power @ covariance @ power.T), None

    sums, _ = jax.lax.scan(double_horizon, (matrix, intercept, noise_covariance), length=_DOUBLING_COUNT)
    power, mean, covariance = sums
    has_converged = jnp.abs(power).max() < _MAX_RESIDUAL_POWER
    return mean + jnp.where(has_converged, 0.0, jnp.nan), symmetrize_matrix(covariance)
