"""The marginal particle filter (Klaas, de Freitas and Doucet 2005), for a state path with several modes.

On each row, most particles are drawn from a mixture that covers the modes (`mixture`), and the others from
the transition. Each is weighted by its predictive density, summed over all particles of the row before. The
likelihood is therefore a sum over every path through the particles: it is unbiased, and includes each way of
switching between modes. Nothing is resampled away and the sums are in logarithms, so a mode survives however
unlikely the earlier rows make it. A row costs the square of the particle count.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.base import ColumnSubsets, WeightedSamples, build_subset_masks
from latentzoo.inference.filters.particle.feynman_kac import compute_subset_scores
from latentzoo.inference.filters.particle.random_numbers import UNIFORM_MARGIN
from latentzoo.inference.filters.particle.resampling import resample_systematic
from latentzoo.inference.filters.particle.smc import (
    ParticleSet,
    SmcStep,
    build_uniform_set,
    normalize_log_weights,
)
from latentzoo.inference.model.distributions import Gaussian
from latentzoo.inference.model.inputs import ModelInputs, shift_to_next_row
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import LOG_2PI, cholesky, multiply_matrices, solve_lower
from latentzoo.inference.runtime.scalarization import map_particles

from .mixture import RowMixtures
from .proposal import list_sign_patterns
from .variational import compute_state_prior

TRANSITION_SHARE = 0.25  # of the particles; they reach what no guide covers, and bound the weights
# Their ancestors are drawn from these powers of the filtered density, with these probabilities. The flatter
# ones explore states that are still unlikely, and that the next rows may make likely.
ANCESTOR_EXPONENTS = np.array([1.0, 0.15])
ANCESTOR_SHARES = np.array([0.5, 0.5])
SPANNING_SHARE = 0.2  # of the other particles; see `_add_spanning_component`
SPANNING_RIDGE = 1e-10  # relative, on its variances: above rounding error where modes are far apart
PARTICLE_COUNT_FACTOR = 32  # see `convert_particle_count`
MAX_PARTICLE_COUNT = 2048  # four million pairs a row
PATH_COUNT = 1024  # smoothed paths; a mean's error is then 3% of its standard deviation
# A lighter particle is dropped if the model is undefined there. The wide components reach such states, which
# a bootstrap filter would never draw.
MIN_LOG_WEIGHT = -15.0


def convert_particle_count(particle_count: int) -> int:
    """Return the size of a marginal filter whose cost is proportional to `particle_count`."""
    return min(int(PARTICLE_COUNT_FACTOR * particle_count**0.5), MAX_PARTICLE_COUNT)


class MarginalModel:
    """Each particle is a state, with its sign-symmetric coordinates as magnitudes.

    Args:
        system: A model with Gaussian transitions.
        mixtures: The proposal of each row.
    """

    def __init__(self, system: FlatStateSpace, mixtures: RowMixtures) -> None:
        self.system = system
        self.mixtures = mixtures
        self.sign_symmetric = system.traced_model.structure.is_sign_symmetric

    def run_smc(
        self,
        particle_count: int,
        key: Array,
        record: Callable[[SmcStep, ModelInputs], Any],
        is_correlated: bool = False,
    ) -> Any:
        """As `FeynmanKacModel.run_smc`, for a filter whose cost is proportional to `particle_count`."""
        return self.run_rows(convert_particle_count(particle_count), key, record)

    def run_rows(self, size: int, key: Array, record: Callable[[SmcStep, ModelInputs], Any]) -> Any:
        """Return `record(step, row)` of every row, with `size` particles, from one key or one per row."""

        def step(carry: tuple[ParticleSet, Array], scanned: tuple[Array, ModelInputs, RowMixtures]) -> Any:
            result, log_intensity = self._filter_row(carry[0], carry[1], *scanned)
            return (result.particle_set, log_intensity), record(result, scanned[1])

        keys = key if key.ndim else jax.random.split(key, len(self.mixtures.weights))
        initial = (build_uniform_set(jnp.zeros((self.system.dimension, size))), jnp.zeros(size))
        return jax.lax.scan(step, initial, (keys, self.system.inputs, self.mixtures))[1]

    def compute_transitions(self, previous: ParticleSet, row: ModelInputs) -> tuple[Gaussian, Array]:
        """Return each particle's transition into `row` and its log-weight, particle axis first."""
        compute_prior = partial(compute_state_prior, self.system, self.system.initial_gaussian, row=row)
        prior = map_particles(compute_prior)(previous.particles)
        is_dropped = ~jnp.isfinite(prior.loc).all(axis=0) & (previous.log_weights < MIN_LOG_WEIGHT)
        best = previous.log_weights.argmax()
        fields = (jnp.where(is_dropped, field[..., best, None], field) for field in prior)
        log_weights = jnp.where(is_dropped, -jnp.inf, previous.log_weights)
        return Gaussian(*(jnp.moveaxis(field, -1, 0) for field in fields)), log_weights

    def compute_log_terms(self, states: Array, components: Gaussian, log_weights: Array) -> Array:
        """Evaluate weighted Gaussians, each summed over the signs of the sign-symmetric coordinates.

        Args:
            states: Shape (dimension, particles).
            components: With the components along the first axis of each field.
            log_weights: Shape (components,).

        Returns:
            Shape (components, particles).
        """
        dimension = len(states)
        if components.scale.ndim == 2:
            inverse_diagonal = inverse_scales = 1 / components.scale
        else:
            inverse_scales = jax.vmap(solve_lower, (0, None))(components.scale, jnp.eye(dimension))
            inverse_diagonal = jnp.diagonal(inverse_scales, axis1=1, axis2=2)
        offsets = log_weights + jnp.log(inverse_diagonal).sum(axis=1) - dimension * LOG_2PI / 2
        # The barrier stops XLA from recomputing these for every pair.
        locs, inverse_scales, offsets, states = jax.lax.optimization_barrier(
            (components.loc, inverse_scales, offsets, states)
        )
        terms = []
        for signs in list_sign_patterns(self.sign_symmetric):
            deviations = [signs[i] * states[i] - locs[:, i, None] for i in range(dimension)]
            if components.scale.ndim == 2:
                whitened = [inverse_scales[:, i, None] * deviations[i] for i in range(dimension)]
            else:
                whitened = [
                    sum(inverse_scales[:, i, j, None] * deviations[j] for j in range(i + 1))
                    for i in range(dimension)
                ]
            terms.append(offsets[:, None] - sum(value**2 for value in whitened) / 2)
        return jnp.concatenate(terms)

    def _compute_log_mixture(self, states: Array, components: Gaussian, log_weights: Array) -> Array:
        terms = self.compute_log_terms(states, components, log_weights)
        max_terms = terms.max(axis=0)
        # Single precision doubles the speed, and its error is far below the filter's noise.
        total = jnp.exp((terms - max_terms).astype(jnp.float32)).sum(axis=0).astype(float)
        return jnp.where(max_terms == -jnp.inf, -jnp.inf, max_terms + jnp.log(total))

    def _filter_row(
        self,
        previous: ParticleSet,
        previous_log_intensity: Array,
        key: Array,
        row: ModelInputs,
        mixture: RowMixtures,
    ) -> tuple[SmcStep, Array]:
        """Return the row's result, and the log of the expected particle count per unit volume at each."""
        dimension, size = previous.particles.shape
        transition_count = int(TRANSITION_SHARE * size)
        ancestor_key, noise_key, mixture_key, record_key = jax.random.split(key, 4)
        transitions, previous_log_weights = self.compute_transitions(previous, row)
        mixture = _add_spanning_component(mixture, transitions.loc, previous_log_weights)
        filtered_log_densities = previous_log_weights + previous_log_intensity
        tempered = jax.nn.softmax(
            ANCESTOR_EXPONENTS[:, None] * filtered_log_densities - previous_log_intensity
        )
        ancestor_weights = (ANCESTOR_SHARES[:, None] * tempered).sum(axis=0)
        ancestor_indices = resample_systematic(ancestor_key, ancestor_weights, transition_count)
        selected = Gaussian(*(field[ancestor_indices] for field in transitions))
        noise = _convert_to_normals(_draw_kronecker(noise_key, transition_count, dimension))
        states = jnp.concatenate(
            [
                _draw_stratified(mixture_key, mixture, size - transition_count),
                jax.vmap(Gaussian.transform_noise)(selected, noise),
            ]
        ).T
        states = jnp.where(self.sign_symmetric[:, None], jnp.abs(states), states)

        # Given the ancestors, the particles come from these components, in these expected numbers.
        log_intensity = jnp.logaddexp(
            self._compute_log_mixture(
                states,
                Gaussian(mixture.means, mixture.scales),
                jnp.log(mixture.weights * (size - transition_count)),
            ),
            self._compute_log_mixture(states, selected, jnp.zeros(transition_count)),
        )
        prior_log_weights = (
            self._compute_log_mixture(states, transitions, previous_log_weights) - log_intensity
        )
        log_densities = map_particles(lambda state: self.system.compute_observation_log_density(state, row))(
            states
        )
        is_negligible = prior_log_weights < MIN_LOG_WEIGHT
        log_densities = jnp.where(jnp.isnan(log_densities) & is_negligible, -jnp.inf, log_densities)
        log_weights, loglik_increment, ess = normalize_log_weights(prior_log_weights + log_densities)
        result = SmcStep(
            ParticleSet(states, log_weights),
            prior_log_weights,
            ancestor_indices,
            loglik_increment,
            ess,
            record_key,
        )
        return result, log_intensity


def run_filter(
    system: FlatStateSpace, size: int, subsets: ColumnSubsets, key: Array, mixtures: RowMixtures
) -> tuple[WeightedSamples, WeightedSamples, Array, Array]:
    """Return the fields of a `FilterOutput`, with `size` particles."""
    masks = build_subset_masks(subsets, len(system.layout.observed_columns))

    def record(step: SmcStep, row: ModelInputs) -> Any:
        states, log_weights = step.particle_set
        predicted = ParticleSet(states, step.prior_log_weights)
        scores = compute_subset_scores(system.compute_observation_log_density, predicted, row, masks)
        return (
            WeightedSamples(states.T, jax.nn.softmax(step.prior_log_weights)),
            WeightedSamples(states.T, jnp.exp(log_weights)),
            scores,
            step.ess,
        )

    return MarginalModel(system, mixtures).run_rows(size, key, record)


def sample_paths(system: FlatStateSpace, size: int, key: Array, mixtures: RowMixtures) -> Array:
    """Draw paths given all rows by exact backward sampling. The shape is (rows, paths, dimension)."""
    model = MarginalModel(system, mixtures)
    forward_key, backward_key = jax.random.split(key)
    history = model.run_rows(size, forward_key, lambda step, _: step.particle_set)

    def step_backward(
        next_states: Array, scanned: tuple[ParticleSet, ModelInputs, Array]
    ) -> tuple[Array, Array]:
        particle_set, next_row, row_key = scanned
        # If `next_row` is padding, every particle has the same transition, and so its filtered weight.
        terms = model.compute_log_terms(next_states, *model.compute_transitions(particle_set, next_row))
        indices = _draw_row_indices(row_key, jnp.exp((terms - terms.max(axis=0)).astype(jnp.float32)))
        states = particle_set.particles[:, indices % size]
        return states, states.T

    row_keys = jax.random.split(backward_key, len(mixtures.weights))
    scanned = (history, shift_to_next_row(system.inputs), row_keys)
    return jax.lax.scan(step_backward, history.particles[-1, :, :PATH_COUNT], scanned, reverse=True)[1]


def _add_spanning_component(mixture: RowMixtures, predicted_means: Array, log_weights: Array) -> RowMixtures:
    """Add one Gaussian with the pooled moments of a row's mixture and of its predictive distribution.

    It covers the states between the two, through which the filtered distribution moves after a shift.
    """
    weights = jnp.concatenate([mixture.weights, jnp.exp(log_weights)]) / 2
    locs = jnp.concatenate([mixture.means, predicted_means])
    mean = (weights[:, None] * locs).sum(axis=0)
    deviations = locs - mean
    scale = mixture.scales[0]  # of the best guide; it keeps the covariance positive definite
    covariance = (weights[:, None, None] * deviations[:, :, None] * deviations[:, None]).sum(axis=0)
    covariance += multiply_matrices(scale, scale.T) + jnp.diag(jnp.diagonal(covariance)) * SPANNING_RIDGE
    return RowMixtures(
        jnp.concatenate([mixture.means, mean[None]]),
        jnp.concatenate([mixture.scales, cholesky(covariance)[None]]),
        jnp.append(mixture.weights * (1 - SPANNING_SHARE), SPANNING_SHARE),
    )


def _draw_row_indices(key: Array, weights: Array) -> Array:
    """Draw one row index for each column of `weights`, in proportion to that column."""
    thresholds = (1 - jax.random.uniform(key, weights.shape[1:])) * weights.sum(axis=0)

    def accumulate(carry: tuple[Array, Array], scanned: Any) -> tuple[Any, None]:
        total, indices = carry
        index, row_weights = scanned
        # Testing the weight too keeps rounding error in the total from selecting a row of weight zero.
        indices = jnp.where((total < thresholds) & (row_weights > 0), index, indices)
        return (total + row_weights, indices), None

    initial = (jnp.zeros_like(thresholds), jnp.zeros(len(thresholds), int))
    return jax.lax.scan(accumulate, initial, (jnp.arange(len(weights)), weights))[0][1]


def _draw_stratified(key: Array, mixture: RowMixtures, sample_count: int) -> Array:
    """Draw from one row's mixture by randomized quasi-Monte Carlo. The shape is (sample_count, dimension).

    One stratified uniform selects the component, and its remainder gives the first coordinate. The others
    are a randomly shifted Kronecker sequence.
    """
    dimension = mixture.means.shape[1]
    shift_key, kronecker_key = jax.random.split(key)
    upper_limits = jnp.cumsum(mixture.weights)
    positions = (np.arange(sample_count) + jax.random.uniform(shift_key)) / sample_count * upper_limits[-1]
    indices = (positions[:, None] >= upper_limits[:-1]).sum(axis=1)
    first = (upper_limits[indices] - positions) / mixture.weights[indices]
    others = _draw_kronecker(kronecker_key, sample_count, dimension - 1)
    components = Gaussian(mixture.means[indices], mixture.scales[indices])
    return jax.vmap(Gaussian.transform_noise)(
        components, _convert_to_normals(jnp.column_stack([first, others]))
    )


def _draw_kronecker(key: Array, sample_count: int, dimension: int) -> Array:
    """Draw uniforms of shape (sample_count, dimension), evenly spread over any run of adjacent rows."""
    if not dimension:
        return jnp.zeros((sample_count, 0))
    # The generalized golden ratio is the root of x^(dimension + 1) = x + 1.
    ratio = np.roots([1, *[0] * (dimension - 1), -1, -1]).real.max()
    points = np.outer(np.arange(sample_count), ratio ** -np.arange(1.0, dimension + 1)) % 1
    shifted = jax.random.uniform(key, (dimension,)) + points
    return shifted - jnp.floor(shifted)


def _convert_to_normals(uniforms: Array) -> Array:
    centred = 2 * jnp.clip(uniforms, UNIFORM_MARGIN, 1 - UNIFORM_MARGIN) - 1
    return 2**0.5 * jax.lax.erf_inv(centred.astype(jnp.float32)).astype(float)
