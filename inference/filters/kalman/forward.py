"""The Kalman filter's forward pass (Kalman 1960) over a block of rows, in each of its numerical forms.

Every form is exact in exact arithmetic. A pass also measures its "amplification": about the factor by which
cancellation has multiplied the relative rounding error of the innovation variances. The caller repeats a
pass whose amplification is too high in the next form.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.inputs import ModelInputs, select_block, shift_to_next_row
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import sum_products

from . import augmentation, square_root, step

MAX_AMPLIFICATION = 1e8  # leaves the innovation variances eight significant digits


class KalmanForm(IntEnum):
    """The numerical forms, from the fastest to the most stable."""

    COVARIANCE = 0  # only diffuse coordinates are augmented
    AUGMENTED = 1  # every coordinate is, for a wide initial distribution
    SQUARE_ROOT = 2  # every coordinate is, and the covariance is held as a factor


class FilterState(NamedTuple):
    """What the filter carries from one block of rows to the next."""

    moments: Array  # packed and predicted; factors in the square-root form
    information: Array  # the information factor of the augmented coordinates
    loglik: Array  # without the terms that `information` holds
    max_variances: Array  # (dimension,): each coordinate's largest predicted variance
    max_sensitivities: Array  # (dimension,): its largest squared loading over an innovation's variance
    is_valid: Array  # whether the model's arguments have been valid and finite


class ForwardPass(NamedTuple):
    """A block's intermediate results. Each array has the rows as its first axis."""

    rows: ModelInputs
    transitions: Any  # from each row to the next
    observations: Any
    predicted: Array  # packed
    filtered: Array
    standardized: Array  # (rows, scalars, 1 + augmented): innovations and their derivatives; zero on padding
    loglik_terms: Array  # (rows,): the increments of `FilterState.loglik`


class KalmanRecursion:
    """The steps of one numerical form, for a linear Gaussian model.

    Args:
        system: The model and its data.
        form: The numerical form.
        is_complete: Whether no observation is missing.
    """

    def __init__(self, system: FlatStateSpace, form: KalmanForm, is_complete: bool = False) -> None:
        self.system = system
        self.form = form
        self.is_complete = is_complete
        self.is_factored = form is KalmanForm.SQUARE_ROOT
        self.diffuse_count = int(system.is_diffuse.sum())
        self.augmented_count = self.diffuse_count if form is KalmanForm.COVARIANCE else system.dimension
        self.update = square_root.update_factors if self.is_factored else step.update_moments
        self.predict = square_root.predict_factors if self.is_factored else step.predict_moments
        self._linear_mask = np.ones(system.dimension, bool)
        self._origin = jnp.zeros(system.dimension)
        self._constant_transition = None
        if system.traced_model.is_time_invariant:
            self._constant_transition = self._linearize_transition(system.first_row)
        self._next_rows = shift_to_next_row(system.inputs)

    def build_transition(self, row: ModelInputs) -> Any:
        """Return the transition into `row`, as `predict` takes it."""
        return self._constant_transition or self._linearize_transition(row)

    def _linearize_transition(self, row: ModelInputs) -> Any:
        if self.is_factored:
            return square_root.build_transition(self.system, row)
        return step.linearize_transition(self.system, self._linear_mask, self._origin, self._origin, row)

    def build_observation(self, row: ModelInputs, keep_affine: bool = False) -> Any:
        """Return the observations on `row` as `update` takes them; see `whiten_observation`."""
        if self.is_factored:
            return square_root.build_observation(self.system, row)
        return step.whiten_observation(
            self.system, self._linear_mask, self._origin, row, self.is_complete, keep_affine
        )

    def unpack_moments(self, moments: Array) -> tuple[Array, Array]:
        """Return the means and the covariance, as `step.unpack_moments` does, in any form."""
        means, spread = step.unpack_moments(moments)
        return means, spread.mT @ spread if self.is_factored else spread

    def build_initial_state(self) -> FilterState:
        """Return the state before the first row."""
        system = self.system
        if self.form is KalmanForm.COVARIANCE:
            means = jnp.concatenate(
                [system.initial_gaussian.loc[None], np.eye(system.dimension)[system.is_diffuse]]
            )
            spread = system.initial_covariance
            if self.diffuse_count:
                # Any variance is exact beside a flat prior. One step's is in the coordinate's own units.
                transition = self.build_transition(jax.tree.map(lambda field: field[0], self._next_rows))
                noise_covariance = jax.lax.stop_gradient(transition.noise_covariance)
                spread = jnp.where(np.diag(system.is_diffuse), noise_covariance, spread)
        else:
            means, spread = augmentation.split_initial_distribution(system)
            spread = spread if self.is_factored else spread.T @ spread
        moments = step.pack_moments(means, spread)
        return FilterState(
            moments=moments,
            information=augmentation.build_prior_information(self.augmented_count, self.diffuse_count),
            loglik=system.nan_if_invalid,
            max_variances=self._origin,
            max_sensitivities=self._origin,
            is_valid=jnp.isfinite(moments.sum() + system.nan_if_invalid),
        )

    def run_block(self, state: FilterState, start: Any, length: int) -> tuple[FilterState, ForwardPass]:
        """Filter `length` rows from the index `start`, and return the state after them."""
        rows = select_block(self.system.inputs, start, length)
        transitions = jax.vmap(self.build_transition)(select_block(self._next_rows, start, length))
        observations = jax.vmap(self.build_observation)(rows)

        # Recomputing a step costs far less than storing its intermediates for the gradient.
        @jax.checkpoint
        def filter_row(predicted: Array, scanned: tuple[Any, Any]) -> tuple[Array, Any]:
            transition, observation = scanned
            filtered, innovations, variances = self.update(predicted, observation)
            next_predicted = self.predict(filtered, self._constant_transition or transition)
            return next_predicted, (predicted, filtered, innovations, variances)

        moments, (predicted, filtered, innovations, variances) = jax.lax.scan(
            filter_row, state.moments, (transitions, observations)
        )
        is_valid_step = rows.is_valid_step
        standardized = innovations / jnp.sqrt(variances)[..., None]
        standardized = jnp.where(is_valid_step[:, None, None], standardized, 0.0)
        information = state.information
        errors = innovations[..., 0]
        if self.augmented_count:
            information = augmentation.add_information(information, standardized)
            errors = jnp.zeros_like(errors)
        loglik_terms = jnp.where(
            is_valid_step, step.compute_log_predictive(observations, errors, variances), 0.0
        )
        forward = ForwardPass(
            rows, transitions, observations, predicted, filtered, standardized, loglik_terms
        )
        state = state._replace(
            moments=moments, information=information, loglik=state.loglik + loglik_terms.sum()
        )
        return self._record_amplification(state, *jax.lax.stop_gradient((forward, variances))), forward

    def _record_amplification(
        self, state: FilterState, forward: ForwardPass, variances: Array
    ) -> FilterState:
        if self.is_factored:
            return state
        is_valid_step = forward.rows.is_valid_step[:, None]
        dimension = self.system.dimension
        state_variances = jnp.diagonal(forward.predicted[:, :dimension], axis1=1, axis2=2)
        sensitivities = compute_sensitivities(forward.observations.design, variances)
        transitions = self._constant_transition or forward.transitions
        # An invalid argument makes the transition's intercept NaN, or the log-constant NaN. A singular
        # noise covariance is valid, and makes the log-constant infinite.
        is_valid = ~jnp.isnan(forward.observations.log_constant[:, None] + transitions.intercept)
        return state._replace(
            max_variances=jnp.maximum(
                state.max_variances, jnp.where(is_valid_step, state_variances, 0.0).max(axis=0)
            ),
            max_sensitivities=jnp.maximum(
                state.max_sensitivities, jnp.where(is_valid_step, sensitivities, 0.0).max(axis=0)
            ),
            is_valid=state.is_valid & (is_valid | ~is_valid_step).all(),
        )

    def measure_amplification(self, state: FilterState) -> Array:
        """Return the amplification up to `state`: infinite after a failure, zero if no form is better."""
        if self.is_factored:
            return jnp.zeros(())
        amplification = (state.max_variances * state.max_sensitivities).max()
        if self.augmented_count:
            # The regression on the augmented coordinates cancels this much of the innovations.
            response = state.information[:, -1]
            amplification += jnp.sqrt(sum_products(response, response) / (1 + response[-1] ** 2))
        amplification = jnp.where(jnp.isfinite(state.loglik + amplification), amplification, jnp.inf)
        return jnp.where(state.is_valid, jax.lax.stop_gradient(amplification), 0.0)

    def compute_loglik(self, loglik: Array, information: Array, unidentified_value: float = np.nan) -> Array:
        """Add the terms in `information` to a state's `loglik`, if it identifies δ."""
        if not self.augmented_count:
            return loglik
        loglik += augmentation.integrate_information(information, self.diffuse_count)
        return jnp.where(augmentation.is_identified(information), loglik, unidentified_value)

    def accumulate_information(self, information: Array, forward: ForwardPass) -> Array:
        """Return the information factor before a block and after each row, shape (1 + rows, ...)."""

        def add_row(information: Array, standardized: Array) -> tuple[Array, Array]:
            return (augmentation.add_information(information, standardized),) * 2

        if not self.augmented_count:
            return jnp.zeros((1 + len(forward.standardized), 1, 1))
        return jnp.concatenate(
            [information[None], jax.lax.scan(add_row, information, forward.standardized)[1]]
        )


def compute_sensitivities(design: Array, variances: Array) -> Array:
    """Map a design (..., scalars, n) and innovation variances to the largest design² / variance, (..., n)."""
    return (design**2 / variances[..., None]).max(axis=-2, initial=0.0)
