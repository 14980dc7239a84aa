"""The twisted Feynman-Kac model (Guarniero, Johansen and Lee 2017).

Particles are proposed from the transition times a twisting function, and importance weights correct them
to the declared model. For a sign-symmetric coordinate, particles keep only the magnitude and each density
is summed over both signs, so one guide covers all branches of the posterior.
"""

from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.particle.feynman_kac import FeynmanKacModel
from latentzoo.inference.filters.particle.random_numbers import draw_standard_normals
from latentzoo.inference.model.distributions import Gaussian
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime import linalg as algebra
from latentzoo.inference.runtime.linalg import (
    LOG_2PI,
    cholesky,
    invert_positive_definite,
    solve_lower,
    sum_log_diagonal,
    sum_products,
)
from latentzoo.inference.runtime.scalarization import map_particles

from .twisting import MAX_TILT, Quadratic, TwistingFunctions, build_twisting_functions, compute_features
from .variational import Guide, VariationalProblem, compute_state_prior

# The proposal is a defensive mixture with the transition (Hesterberg 1995), which bounds the weights.
DEFENSIVE_DRAWS_PER_PATH = 0.1  # expected number; so few cost almost nothing
MIN_DEFENSIVE_ROW_COUNT = 10  # shorter data count as this many rows, which caps the probability at 1%


class TwistedInputs(NamedTuple):
    """One row of data, with what the guide gives for it."""

    row: ModelInputs
    intercept: Array  # the guide's conditional mean is intercept + gain·(the transition's mean)
    gain: Array
    twisting: TwistingFunctions
    shear: Array  # regression of the other coordinates on the squares of the sign-symmetric ones


class TwistedParticle(NamedTuple):
    """A state, and the value of the future twisting function that its weight includes."""

    state: Array
    log_twist: Array


class _ShearedGaussian(NamedTuple):
    """A Gaussian whose other coordinates are shifted by squared deviations of the sign-symmetric ones."""

    centre: Array
    whitened_offset: Array  # of the mean from `centre`
    precision_cholesky: Array
    shear: Array
    sign_symmetric: np.ndarray

    def transform_noise(self, noise: Array) -> Array:
        # Reversing both axes makes the upper triangular system a lower one.
        reversed_factor = self.precision_cholesky.T[::-1, ::-1]
        deviation = solve_lower(reversed_factor, (self.whitened_offset + noise)[::-1])[::-1]
        return self.centre + deviation + self._compute_shift(deviation)

    def compute_log_density(self, state: Array) -> Array:
        deviation = state - self.centre
        whitened = sum_products(self.precision_cholesky.T, deviation - self._compute_shift(deviation))
        whitened -= self.whitened_offset
        return (
            sum_log_diagonal(self.precision_cholesky)
            - (sum_products(whitened, whitened) + len(state) * LOG_2PI) / 2
        )

    def _compute_shift(self, deviation: Array) -> Array:
        mask = self.sign_symmetric
        if not mask.any():
            return jnp.zeros_like(deviation)
        return jnp.where(mask, 0.0, sum_products(self.shear[:, mask], deviation[mask] ** 2))


class TwistedModel(FeynmanKacModel):
    """Each particle is a `TwistedParticle`.

    Args:
        system: A model with Gaussian transitions.
        guide: A guide fitted to `problem`.
        problem: The rows to filter and their initial distribution; by default, those of `system`.
    """

    def __init__(
        self, system: FlatStateSpace, guide: Guide, problem: VariationalProblem | None = None
    ) -> None:
        super().__init__(system)
        self.resample_correlated = self.resample  # it seldom resamples, so sorting gains nothing
        problem = problem or VariationalProblem(system, system.inputs, system.initial_gaussian)
        self.initial = problem.initial
        self.sign_symmetric = problem.sign_symmetric
        self.inputs = _build_inputs(problem, guide)
        self.signs = list_sign_patterns(self.sign_symmetric)
        self.defensive_probability = DEFENSIVE_DRAWS_PER_PATH / max(len(guide.mean), MIN_DEFENSIVE_ROW_COUNT)

    def allocate_particles(self, particle_count: int) -> TwistedParticle:
        return TwistedParticle(super().allocate_particles(particle_count), jnp.zeros(particle_count))

    def get_row(self, inputs: TwistedInputs) -> ModelInputs:
        return inputs.row

    def propagate(
        self, particles: TwistedParticle, key: Array, inputs: TwistedInputs
    ) -> tuple[TwistedParticle, Array]:
        dimension = self.system.dimension
        defensive_threshold = jax.scipy.special.ndtri(self.defensive_probability)

        def propagate_particle(particle: TwistedParticle, noise: Array) -> tuple[TwistedParticle, Array]:
            prior = compute_state_prior(self.system, self.initial, particle.state, inputs.row)
            proposal = self._build_proposal(prior, inputs)
            state = proposal.transform_noise(noise[:dimension])
            # Where the data are not log-concave the Newton step can fail; the transition is always valid.
            mode = proposal.transform_noise(jnp.zeros(dimension))
            is_valid = jnp.isfinite(prior.compute_log_density(mode) + proposal.compute_log_density(mode))
            use_prior = (noise[dimension] < defensive_threshold) | ~is_valid
            state = jnp.where(use_prior, prior.transform_noise(noise[:dimension]), state)
            state = jnp.where(self.sign_symmetric, jnp.abs(state), state)

            density_ratio = jnp.where(is_valid, self._compute_density_ratio(proposal, prior, state), 1.0)
            log_twist = inputs.twisting.future.compute_value(compute_features(state, self.sign_symmetric))
            log_twist = jnp.where(jnp.isfinite(log_twist), log_twist, 0.0)
            log_weight = (
                self.system.compute_observation_log_density(state, inputs.row)
                + log_twist
                - particle.log_twist
            )
            mixture_ratio = (1 - self.defensive_probability) * density_ratio + self.defensive_probability
            return TwistedParticle(state, log_twist), log_weight - jnp.log(mixture_ratio)

        noise = draw_standard_normals(key, (dimension + 1, len(particles.log_twist)))
        return map_particles(propagate_particle)(particles, noise)

    def sample_states(self, particle: TwistedParticle, noise: Array) -> tuple[Array, Array]:
        return particle.state, particle.state

    def sample_backward(
        self, particle: TwistedParticle, next_state: Array, noise: Array, next_inputs: TwistedInputs
    ) -> tuple[Array, Array]:
        transition = self.system.get_gaussian_transition(particle.state, next_state, next_inputs.row)
        log_density = jax.nn.logsumexp(jnp.stack(self._list_signed_log_densities(transition, next_state)))
        return log_density - particle.log_twist, particle.state

    def _build_proposal(self, prior: Gaussian, inputs: TwistedInputs) -> _ShearedGaussian:
        """Approximate the prior times the twist, by one Newton step from the guide's conditional mean."""
        sign_symmetric = self.sign_symmetric
        twist = inputs.twisting.inclusive
        prior_mean = jnp.where(sign_symmetric, jnp.abs(prior.loc), prior.loc)
        centre = inputs.intercept + sum_products(inputs.gain, prior_mean)
        inverse_scale = prior.whiten(jnp.eye(len(prior_mean)))
        prior_precision = algebra.multiply_matrices(inverse_scale.T, inverse_scale)
        twist_gradient = twist.compute_gradient(compute_features(centre, sign_symmetric))
        feature_slope = jnp.where(sign_symmetric, 2 * centre, 1.0)
        # Correlated coordinates share one limit, so that the precision stays positive definite.
        shared_count = 1 if prior.scale.ndim == 1 else max(sign_symmetric.sum(), 1)
        max_tilt = MAX_TILT / sum_products(prior.scale_tril, prior.scale_tril) / shared_count
        gradient = sum_products(prior_precision, prior_mean - centre) + feature_slope * twist_gradient
        # The other coordinates follow a square by the shear, which cancels the gradient across a ridge.
        tilt = twist_gradient + sum_products(inputs.shear.T, gradient)
        tilt_hessian = jnp.where(sign_symmetric, 2 * jnp.minimum(tilt, max_tilt), 0.0)
        precision = prior_precision + feature_slope[:, None] * twist.curvature * feature_slope
        precision_cholesky = cholesky(precision - jnp.diag(tilt_hessian))
        whitened_offset = solve_lower(precision_cholesky, gradient)
        return _ShearedGaussian(centre, whitened_offset, precision_cholesky, inputs.shear, sign_symmetric)

    def _list_signed_log_densities(
        self, distribution: Gaussian | _ShearedGaussian, state: Array
    ) -> list[Array]:
        return [distribution.compute_log_density(signs * state) for signs in self.signs]

    def _compute_density_ratio(self, proposal: _ShearedGaussian, prior: Gaussian, state: Array) -> Array:
        """Return the proposal's density over the prior's, each summed over the signs of `state`."""
        prior_terms = self._list_signed_log_densities(prior, state)
        proposal_terms = self._list_signed_log_densities(proposal, state)
        max_term = _compute_maximum(prior_terms)
        proposal_density = sum(jnp.exp(term - max_term) for term in proposal_terms)
        return jnp.asarray(proposal_density / sum(jnp.exp(term - max_term) for term in prior_terms))


def list_sign_patterns(sign_symmetric: np.ndarray) -> np.ndarray:
    """Return every choice of signs for the coordinates in the mask, shape (patterns, dimension)."""
    return np.array(list(product(*[(1, -1) if flag else (1,) for flag in sign_symmetric])))


def _build_inputs(problem: VariationalProblem, guide: Guide) -> TwistedInputs:
    prior = problem.linearize_prior(guide.mean)
    inclusive, future = build_twisting_functions(problem, guide, prior)
    # A twist on the last row would never be divided out, and a poor guide's is not zero there.
    has_next_row = jnp.append(problem.rows.is_valid_step[1:], False)
    future = Quadratic(
        future.centre,
        jnp.where(has_next_row[:, None], future.gradient, 0.0),
        jnp.where(has_next_row[:, None, None], future.curvature, 0.0),
    )
    is_signed = ~problem.sign_symmetric

    def compute_shear(precision: Array, curvature: Array) -> Array:
        signed_precision = jnp.where(
            is_signed[:, None] & is_signed, precision + curvature, np.eye(len(is_signed))
        )
        return -algebra.multiply_matrices(
            invert_positive_definite(signed_precision),
            jnp.where(is_signed[:, None] & ~is_signed, curvature, 0.0),
        )

    intercept = guide.mean - jax.vmap(sum_products)(guide.gain, prior.mean)
    shear = jax.vmap(compute_shear)(prior.precision, inclusive.curvature)
    return TwistedInputs(problem.rows, intercept, guide.gain, TwistingFunctions(inclusive, future), shear)


def _compute_maximum(terms: list[Array]) -> Array:
    return terms[0] if len(terms) == 1 else jnp.maximum(terms[0], _compute_maximum(terms[1:]))
