"""Predicted and filtered states from the guided filter, with no look-ahead.

For each new row, the guide is refitted to a window of the latest rows, and the window's states are
sampled again (as in block sampling: Doucet, Briers and Sénécal 2006). The increase in the window's
log-likelihood is the new row's score. Earlier rows enter through a Gaussian with the filtered mean and
covariance at the window's start: unlike stored particles, it has tails that the window's data can move
the state into. The start advances a block at a time, so it is always one to two blocks behind.

A "position" is an index within a window.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.base import ColumnSubsets, WeightedSamples, build_subset_masks
from latentzoo.inference.filters.particle.feynman_kac import compute_subset_scores
from latentzoo.inference.filters.particle.smc import ParticleSet, SmcStep
from latentzoo.inference.model.distributions import Gaussian
from latentzoo.inference.model.inputs import ModelInputs, mask_observations
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import cholesky

from .proposal import TwistedInputs, TwistedModel
from .variational import VariationalProblem

BLOCK_SIZE = 24  # rows; the cost grows with it, and the effect of the Gaussian start decays with it
POSITIONS = np.arange(2 * BLOCK_SIZE + 2)  # the initial state, two blocks, and one row to predict
WINDOW_TOLERANCE = 0.02  # nats, of a window's ELBO; importance weights correct what remains

type _WarmStart = tuple[Array, Array]  # a guide's mean and curvature


class _WindowResult(NamedTuple):
    filtered: ParticleSet  # on the newest row
    predicted: ParticleSet  # on the row after it
    loglik: Array  # of the window
    ess: Array


def run_filter(system: FlatStateSpace, particle_count: int, subsets: ColumnSubsets, key: Array) -> Any:
    """Return the fields of a `FilterOutput`, with `particle_count` samples per row."""
    row_count = len(system.inputs.is_valid_step)
    block_count = -(-row_count // BLOCK_SIZE)
    initial = Gaussian(system.initial_gaussian.loc, system.initial_gaussian.scale_tril)
    scanned = (jnp.arange(block_count), jax.random.split(key, block_count))
    window_filter = _SlidingWindowFilter(system, particle_count, subsets)
    results = jax.lax.scan(window_filter.filter_block, (initial, initial), scanned)[1]
    return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:])[:row_count], results)


class _SlidingWindowFilter:
    def __init__(self, system: FlatStateSpace, particle_count: int, subsets: ColumnSubsets) -> None:
        self.system = system
        self.particle_count = particle_count
        self.subset_masks = build_subset_masks(subsets, len(system.layout.observed_columns))
        # One series is scored from the predicted particles; several together need a guide of their own.
        is_full = self.subset_masks.all(axis=1)
        self.needs_guide = (self.subset_masks.sum(axis=1) > 1) | is_full
        # The columns of the newest row that each guide observes. The last guide observes all of them.
        partial_masks = self.subset_masks[self.needs_guide & ~is_full]
        self.guide_masks = np.vstack([partial_masks, np.ones_like(self.subset_masks[0])])
        self.guide_indices = np.array(
            [(self.guide_masks == mask).all(axis=1).argmax() for mask in self.subset_masks]
        )

    def filter_block(
        self, initials: tuple[Gaussian, Gaussian], scanned: tuple[Array, Array]
    ) -> tuple[Any, Any]:
        """Filter one block, given the initial distributions of its window and of the next block's.

        All its runs use common random numbers, so that noise cancels in the scores.
        """
        initial, next_initial = initials
        block_index, key = scanned
        dimension = self.system.dimension

        def add_row(warm_start: _WarmStart, newest: Array) -> tuple[_WarmStart, _WindowResult]:
            def filter_with_mask(warm_start: _WarmStart, mask: Array) -> tuple[_WarmStart, _WindowResult]:
                problem = VariationalProblem(
                    self.system, self._select_window(block_index, newest, mask), initial
                )
                # A new row's guide starts from the previous row's. The first rows move too far for that.
                mean, curvature = _index_tree(warm_start, jnp.minimum(POSITIONS, newest - 1))
                extended = (mean, jnp.abs(curvature) * np.eye(dimension))
                is_cold = (block_index == 0) | (newest == BLOCK_SIZE)
                warm_start = jax.lax.cond(is_cold, problem.initialize_guide, lambda: extended)
                return self._filter_window(problem, warm_start, newest, key)

            return jax.lax.scan(filter_with_mask, warm_start, jnp.asarray(self.guide_masks))

        placeholder = (
            jnp.zeros((len(POSITIONS), dimension)),
            jnp.zeros((len(POSITIONS), dimension, dimension)),
        )
        # Axes: (the row before the block and the block's rows, guides, ...).
        results = jax.lax.scan(add_row, placeholder, jnp.asarray(POSITIONS[BLOCK_SIZE:-1]))[1]
        previous = _index_tree(results, np.s_[:-1, -1])
        current = _index_tree(results, np.s_[1:, -1])

        row_indices = block_index * BLOCK_SIZE + np.arange(BLOCK_SIZE)
        rows = _index_tree(
            self.system.inputs, jnp.minimum(row_indices, len(self.system.inputs.is_valid_step) - 1)
        )
        particle_scores = jax.lax.map(
            lambda inputs: compute_subset_scores(
                self.system.compute_observation_log_density, inputs[0], inputs[1], self.subset_masks
            ),
            (previous.predicted, rows),
        )
        guide_scores = results.loglik[1:, self.guide_indices] - previous.loglik[:, None]
        scores = jnp.where(self.needs_guide, guide_scores, particle_scores)
        outputs = (_build_samples(previous.predicted), _build_samples(current.filtered), scores, current.ess)
        return (next_initial, self._fit_gaussian(_index_tree(current.filtered, -1))), outputs

    def _select_window(self, block_index: Array, newest: Array, mask: Array) -> ModelInputs:
        """Return a block's window, observed up to position `newest`, and there only in the columns `mask`."""
        row_indices = (block_index - 1) * BLOCK_SIZE - 1 + jnp.minimum(POSITIONS, newest + 1)
        rows = _index_tree(
            self.system.inputs, jnp.clip(row_indices, 0, len(self.system.inputs.is_valid_step) - 1)
        )
        is_available = (POSITIONS > 0) & (row_indices >= 0) & (newest >= POSITIONS)
        rows = mask_observations(rows, is_available[:, None] & ((newest > POSITIONS)[:, None] | mask))
        return rows._replace(is_initial_step=(POSITIONS == 0) | (row_indices <= 0) | (newest + 1 < POSITIONS))

    def _filter_window(
        self, problem: VariationalProblem, warm_start: _WarmStart, newest: Array, key: Array
    ) -> tuple[_WarmStart, _WindowResult]:
        guide = problem.fit_guide(*warm_start, WINDOW_TOLERANCE).guide
        model = TwistedModel(self.system, guide, problem)

        def record(step: SmcStep, inputs: TwistedInputs) -> tuple[ParticleSet, Array, Array]:
            particles, log_weights = step.particle_set
            return ParticleSet(particles.state, log_weights), step.loglik_increment, step.ess

        particle_sets, increments, ess = model.run_smc(self.particle_count, key, record)
        loglik = jnp.where(newest >= POSITIONS, increments, 0.0).sum()
        filtered = _index_tree(particle_sets, newest)
        predicted = _index_tree(particle_sets, newest + 1)
        # Zero is a saddle point for a sign-symmetric mean, which the next fit could not leave in time.
        magnitude = jnp.sqrt(guide.mean**2 + jnp.diagonal(guide.covariance, axis1=1, axis2=2))
        mean = jnp.where(problem.sign_symmetric, magnitude, guide.mean)
        return (mean, guide.curvature), _WindowResult(filtered, predicted, loglik, ess[newest])

    def _fit_gaussian(self, particle_set: ParticleSet) -> Gaussian:
        weights = jnp.exp(particle_set.log_weights)
        mean = particle_set.particles @ weights
        deviations = particle_set.particles - mean[:, None]
        noise_cholesky = self.system.get_gaussian_transition(mean, mean, self.system.first_row).scale_tril
        covariance = (deviations * weights) @ deviations.T
        # This term matters only if the weights are concentrated on too few particles to span the state.
        covariance += noise_cholesky @ noise_cholesky.T * (weights @ weights) ** 2
        return Gaussian(mean, cholesky(covariance))


def _index_tree(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda field: field[index], tree)


def _build_samples(particle_sets: ParticleSet) -> WeightedSamples:
    return WeightedSamples(particle_sets.particles.mT, jnp.exp(particle_sets.log_weights))
