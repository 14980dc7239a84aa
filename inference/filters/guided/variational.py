"""A Gaussian variational approximation to the whole state path, given all the data.

The "guide" is the Gauss-Markov chain that maximizes an evidence lower bound (ELBO). It is the Laplace
approximation with each curvature (negative Hessian) averaged over the guide itself (Opper and Archambeau
2009), which keeps it finite where the posterior is flat, as it is when a squared factor nears zero. Each
iteration is a damped Newton step on the path, solved by one backward and one forward pass.

A coordinate is "sign-symmetric" if the model cannot tell it from its negative. The guide follows its
positive branch.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import combinations, product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.distributions import Gaussian
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime import linalg as algebra
from latentzoo.inference.runtime.linalg import (
    cholesky,
    invert_positive_definite,
    solve_lower,
    sum_log_diagonal,
    sum_products,
    symmetrize_matrix,
    transform_covariance,
)
from latentzoo.inference.runtime.scalarization import map_particles

MAX_ITERATION_COUNT = 150  # bounds the time at parameters where the fit does not converge
MAX_COARSE_ITERATION_COUNT = 25  # for a coarse tolerance, whose ELBO only ranks starting points
COARSE_TOLERANCE = 1  # nats
STEP_GROWTH = 2  # factor on the step size after an improvement
STEP_SHRINKAGE = 3  # divisor after a failure
MIN_STEP_SIZE = 1e-3  # fraction of a Newton step at which the fit has stalled
# Gauss-Newton ends when the ELBO rises by less than this per row (nats), or the step size is this small.
MIN_GAUSS_NEWTON_GAIN = 1e-2
MIN_GAUSS_NEWTON_STEP_SIZE = 0.01
MAX_SQUARE_SHRINKAGE = 9  # divisor of a sign-symmetric mean's square in one step, which keeps it positive
MAX_INITIAL_STEP_COUNT = 400  # rows of transition noise that set a sign-symmetric coordinate's initial mean
INITIAL_PRECISION_RATIO = 10  # initial curvature over the transition's precision: a narrow guide is safe
MAX_DEGREE_FIVE_DIMENSION = 4  # beyond this, the degree-five cubature rule has negative weights


class Guide(NamedTuple):
    """A Gauss-Markov chain. Every field has rows as its first axis.

    Given the previous state, the state is Gaussian with covariance `conditional_covariance` and mean
    `mean + gain·(f(previous state) - f(previous mean))`, where f is the transition's mean.
    """

    mean: Array  # (rows, dimension); all other fields are (rows, dimension, dimension)
    curvature: Array  # of the row's own observations
    future_curvature: Array  # added by all later rows
    gain: Array
    conditional_covariance: Array
    jacobian: Array  # of the conditional mean in the previous state
    covariance: Array  # marginal


class LinearizedPrior(NamedTuple):
    """Each row's transition, linearized at the previous row's mean."""

    mean: Array
    jacobian: Array
    precision: Array
    log_normalizer: Array


class GuideFit(NamedTuple):
    """A guide at a local maximum of the ELBO."""

    guide: Guide
    elbo: Array
    row_elbos: Array  # (rows,); they sum to `elbo`
    prior: LinearizedPrior  # along the guide's mean


class _ElboEvaluation(NamedTuple):
    elbo: Array
    row_elbos: Array
    gradient: Array  # in the guide's mean
    curvature: Array  # what the guide's should be
    gauss_newton_curvature: Array  # its part that stays positive far from the optimum
    prior: LinearizedPrior


class _OptimizerState(NamedTuple):
    guide: Guide
    evaluation: _ElboEvaluation
    step_size: Array
    use_gauss_newton: Array
    is_done: Array
    iteration: Array


def compute_state_prior(
    system: FlatStateSpace, initial: Gaussian, previous_state: Array, row: ModelInputs
) -> Gaussian:
    """Return the transition from `previous_state` (dimension,) into `row`, or `initial` on a first row."""
    transition = system.get_gaussian_transition(previous_state, previous_state, row)
    if initial.scale.ndim == transition.scale.ndim:
        scales = (initial.scale, transition.scale)
    else:
        scales = (initial.scale_tril, transition.scale_tril)
    return Gaussian(
        jnp.where(row.is_initial_step, initial.loc, transition.loc), jnp.where(row.is_initial_step, *scales)
    )


class VariationalProblem:
    """The ELBO of the state path on some rows, and its maximization.

    Args:
        system: A model with Gaussian transitions.
        rows: The data.
        initial: The distribution of the state on the first of `rows`.
    """

    def __init__(self, system: FlatStateSpace, rows: ModelInputs, initial: Gaussian) -> None:
        self.system = system
        self.rows = rows
        self.initial = initial
        self.sign_symmetric = system.traced_model.structure.is_sign_symmetric

    def linearize_prior(self, mean: Array) -> LinearizedPrior:
        """Linearize every row's transition along the path `mean`, shape (rows, dimension)."""

        def linearize_row(previous_mean: Array, row: ModelInputs) -> LinearizedPrior:
            def compute_mean(previous_state: Array) -> tuple[Array, Gaussian]:
                prior = compute_state_prior(self.system, self.initial, previous_state, row)
                return prior.loc, prior

            jacobian, prior = jax.jacfwd(compute_mean, has_aux=True)(previous_mean)
            inverse_scale = prior.whiten(jnp.eye(len(previous_mean)))
            prior_mean = jnp.where(self.sign_symmetric & row.is_initial_step, jnp.abs(prior.loc), prior.loc)
            precision = algebra.multiply_matrices(inverse_scale.T, inverse_scale)
            return LinearizedPrior(prior_mean, jacobian, precision, prior.compute_log_normalizer())

        return jax.vmap(linearize_row)(_lag_rows(mean), self.rows)

    def compute_elbo(self, guide: Guide) -> Array:
        """Return the ELBO of `guide`."""
        scales = jax.vmap(cholesky, out_axes=-1)(guide.covariance)
        values = self._evaluate_at_nodes(self.system.compute_observation_log_density, guide.mean, scales)
        weights = _build_cubature_rule(self.system.dimension)[1]
        return (weights @ values).sum() - self._compute_kl_divergence(guide, guide.mean)[0]

    def initialize_guide(self) -> tuple[Array, Array]:
        """Return a first mean and curvature for `fit_guide`, from the noise-free path."""

        def step(state: Array, row: ModelInputs) -> tuple[Array, tuple[Array, Array]]:
            prior = compute_state_prior(self.system, self.initial, state, row)
            return prior.loc, (prior.loc, jnp.diagonal(prior.scale_tril))

        mean, noise_sd = jax.lax.scan(step, self.initial.loc, self.rows)[1]
        # Feedback, such as leverage in a rally, can make that path diverge. A constant one replaces it.
        is_finite = jnp.isfinite(
            jax.vmap(self.system.compute_observation_log_density)(mean, self.rows).sum() + mean.sum()
        )
        mean = jnp.where(is_finite, mean, mean[0])
        noise_sd = jnp.where(is_finite, noise_sd, noise_sd[1])
        # Zero is a saddle point for a sign-symmetric coordinate, so its mean starts well above zero.
        step_variances = jnp.where(
            self.rows.is_initial_step[:, None], 0.0, noise_sd**2
        )  # padding rows are first rows
        initial_variance = noise_sd[0] ** 2
        walk_variance = jnp.minimum(
            step_variances.sum(axis=0), MAX_INITIAL_STEP_COUNT * step_variances.max(axis=0)
        )
        min_magnitude = jnp.sqrt(initial_variance + walk_variance)
        mean = jnp.where(self.sign_symmetric, jnp.maximum(jnp.abs(mean), min_magnitude), mean)
        precision = INITIAL_PRECISION_RATIO / noise_sd.min(axis=0) ** 2
        return mean, jax.vmap(jnp.diag)(jnp.broadcast_to(precision, mean.shape))

    def fit_guide(self, mean: Array, curvature: Array, tolerance: Any) -> GuideFit:
        """Maximize the ELBO.

        Args:
            mean: The initial mean, shape (rows, dimension).
            curvature: The initial curvature, shape (rows, dimension, dimension).
            tolerance: The change of the ELBO per full step, in nats, at which to stop.

        Returns:
            The best guide found.
        """

        def iterate(state: _OptimizerState) -> _OptimizerState:
            guide, evaluation, step_size, use_gauss_newton, _, iteration = state
            target = self._select_curvature(guide, evaluation, use_gauss_newton)
            curvature = guide.curvature + step_size * (target - guide.curvature)
            proposal = self._take_newton_step(
                guide.mean, evaluation.prior, curvature, step_size * evaluation.gradient
            )
            proposal_evaluation = self._evaluate_elbo(proposal)
            elbo_change = proposal_evaluation.elbo - evaluation.elbo
            is_accepted = (elbo_change > 0) | (iteration == 0)
            guide, evaluation = jax.tree.map(
                lambda new, old: jnp.where(is_accepted, new, old),
                (proposal, proposal_evaluation),
                (guide, evaluation),
            )
            has_converged = jnp.abs(elbo_change) < tolerance * step_size
            has_slowed = is_accepted & (elbo_change < MIN_GAUSS_NEWTON_GAIN * len(mean) * step_size)
            switch_to_newton = use_gauss_newton & (has_slowed | (step_size < MIN_GAUSS_NEWTON_STEP_SIZE))
            next_step_size = jnp.where(
                is_accepted, jnp.minimum(1.0, STEP_GROWTH * step_size), step_size / STEP_SHRINKAGE
            )
            return _OptimizerState(
                guide,
                evaluation,
                step_size=jnp.where(switch_to_newton, 1.0, next_step_size),
                use_gauss_newton=use_gauss_newton & ~switch_to_newton,
                is_done=has_converged | (step_size < MIN_STEP_SIZE) | ~jnp.isfinite(evaluation.elbo),
                iteration=iteration + 1,
            )

        # The first iteration has a zero gradient: it only builds the chain that the arguments describe.
        zeros = jnp.zeros_like(curvature)
        guide = Guide(mean, curvature, zeros, zeros, zeros, zeros, zeros)
        evaluation = _ElboEvaluation(
            elbo=jnp.array(-jnp.inf),
            row_elbos=jnp.zeros(len(mean)),
            gradient=jnp.zeros_like(mean),
            curvature=curvature,
            gauss_newton_curvature=curvature,
            prior=self.linearize_prior(mean),
        )
        initial_state = _OptimizerState(
            guide,
            evaluation,
            step_size=jnp.ones(()),
            use_gauss_newton=jnp.array(True),
            is_done=jnp.array(False),
            iteration=jnp.array(0),
        )
        max_iterations = jnp.where(
            tolerance >= COARSE_TOLERANCE, MAX_COARSE_ITERATION_COUNT, MAX_ITERATION_COUNT
        )
        final_state = jax.lax.while_loop(
            lambda state: ~state.is_done & (state.iteration < max_iterations), iterate, initial_state
        )
        evaluation = final_state.evaluation
        return GuideFit(final_state.guide, evaluation.elbo, evaluation.row_elbos, evaluation.prior)

    def _select_curvature(self, guide: Guide, evaluation: _ElboEvaluation, use_gauss_newton: Array) -> Array:
        """Return the curvature that the next step moves towards."""
        curvature = evaluation.gauss_newton_curvature
        if self.system.traced_model.structure.has_single_mode:
            return jnp.where(use_gauss_newton, curvature, evaluation.curvature)
        # Between modes the curvature is negative, and one such row would limit the step of all rows.
        return jax.lax.cond(
            use_gauss_newton & ~jax.vmap(algebra.is_positive_semidefinite)(curvature).all(),
            lambda: _take_absolute_eigenvalues(curvature, guide.covariance),
            lambda: jnp.where(use_gauss_newton, curvature, evaluation.curvature),
        )

    def _evaluate_at_nodes(self, function: Callable[..., Any], mean: Array, scales: Array) -> Any:
        """Return `function(state, row)` at each cubature node, with the nodes first and the rows last."""
        rows = jax.tree.map(lambda field: field.T, self.rows)

        def evaluate_row(node: Array, mean: Array, scale: Array, row: ModelInputs) -> Any:
            return function(mean + sum_products(scale, node), row)

        def evaluate_node(node: Array) -> Any:
            return map_particles(partial(evaluate_row, node))(mean.T, scales, rows)

        return jax.vmap(evaluate_node)(jnp.asarray(_build_cubature_rule(self.system.dimension)[0]))

    def _compute_expected_loglik(self, guide: Guide) -> tuple[Array, Array, Array]:
        """Return each row's expected log-density, gradient and curvature. Rows are the SIMD axis here."""
        nodes, weights = _build_cubature_rule(self.system.dimension)
        scales = jax.vmap(cholesky, out_axes=-1)(guide.covariance)
        differentiate = jax.value_and_grad(self.system.compute_observation_log_density)
        values, gradients = self._evaluate_at_nodes(differentiate, guide.mean, scales)
        moments = jnp.einsum("kj,kit->jit", np.column_stack([weights, weights[:, None] * nodes]), gradients)

        def compute_curvature(scale: Array, cross_moment: Array) -> Array:
            # Stein's lemma gives the expected Hessian from gradients alone.
            return -symmetrize_matrix(
                algebra.multiply_matrices(solve_lower(scale, jnp.eye(len(scale))).T, cross_moment)
            )

        return weights @ values, moments[0].T, jax.vmap(compute_curvature, in_axes=-1)(scales, moments[1:])

    def _compute_kl_divergence(
        self, guide: Guide, mean: Array
    ) -> tuple[Array, tuple[Array, LinearizedPrior]]:
        """Return the Kullback-Leibler divergence from the linearized prior, its row terms, and that prior."""

        def compute_term(
            prior: LinearizedPrior, guide: Guide, mean: Array, previous_covariance: Array
        ) -> Array:
            deviation = mean - prior.mean
            second_moment = transform_covariance(guide.jacobian - prior.jacobian, previous_covariance)
            second_moment = second_moment + guide.conditional_covariance + deviation[:, None] * deviation
            entropy = (
                sum_log_diagonal(cholesky(guide.conditional_covariance))
                + len(mean) * (1 + algebra.LOG_2PI) / 2
            )
            trace = sum_products(sum_products(prior.precision, second_moment), jnp.ones(len(mean)))
            return trace / 2 - prior.log_normalizer - entropy

        prior = self.linearize_prior(mean)
        terms = jax.vmap(compute_term)(prior, guide, mean, _lag_rows(guide.covariance))
        return terms.sum(), (terms, prior)

    def _evaluate_elbo(self, guide: Guide) -> _ElboEvaluation:
        expected_logliks, gradient, curvature = self._compute_expected_loglik(guide)
        compute_kl = jax.value_and_grad(self._compute_kl_divergence, argnums=1, has_aux=True)
        (kl_divergence, (kl_terms, prior)), kl_gradient = compute_kl(guide, guide.mean)
        # Where the data depend on a square, this removes the Hessian's term in the first derivative.
        correction = jnp.where(self.sign_symmetric & (guide.mean > 0), gradient / guide.mean, 0.0)
        gauss_newton_curvature = curvature + correction[:, :, None] * np.eye(self.system.dimension)
        elbo = expected_logliks.sum() - kl_divergence
        return _ElboEvaluation(
            elbo,
            expected_logliks - kl_terms,
            gradient - kl_gradient,
            curvature,
            gauss_newton_curvature,
            prior,
        )

    def _take_newton_step(
        self, mean: Array, prior: LinearizedPrior, curvature: Array, gradient: Array
    ) -> Guide:
        """Return the chain with this `curvature`, its mean moved by one Newton step."""

        def step_backward(carry: tuple[Array, Array], scanned: Any) -> tuple[Any, Any]:
            future_curvature, future_gradient = carry
            prior, curvature, gradient = scanned
            total_curvature = curvature + future_curvature
            total_gradient = gradient + future_gradient
            conditional_covariance = invert_positive_definite(prior.precision + total_curvature)
            gain = algebra.multiply_matrices(conditional_covariance, prior.precision)
            jacobian = algebra.multiply_matrices(gain, prior.jacobian)
            carry = (
                symmetrize_matrix(
                    algebra.multiply_matrices(
                        prior.jacobian.T, algebra.multiply_matrices(total_curvature, jacobian)
                    )
                ),
                sum_products(jacobian.T, total_gradient),
            )
            offset = sum_products(conditional_covariance, total_gradient)
            return carry, (future_curvature, gain, conditional_covariance, jacobian, offset)

        def step_forward(carry: tuple[Array, Array], scanned: tuple[Array, Array, Array]) -> tuple[Any, Any]:
            covariance, shift = carry
            conditional_covariance, jacobian, offset = scanned
            carry = (
                transform_covariance(jacobian, covariance) + conditional_covariance,
                sum_products(jacobian, shift) + offset,
            )
            return carry, carry

        zeros = (jnp.zeros_like(curvature[0]), jnp.zeros_like(mean[0]))
        backward = jax.lax.scan(step_backward, zeros, (prior, curvature, gradient), reverse=True)[1]
        future_curvature, gain, conditional_covariance, jacobian, offset = backward
        covariance, shift = jax.lax.scan(step_forward, zeros, (conditional_covariance, jacobian, offset))[1]
        new_mean = self._shift_mean(mean, shift, covariance)
        return Guide(
            new_mean, curvature, future_curvature, gain, conditional_covariance, jacobian, covariance
        )

    def _shift_mean(self, mean: Array, shift: Array, covariance: Array) -> Array:
        """Away from zero, a sign-symmetric coordinate steps in its square, where the data are near linear."""
        if not self.sign_symmetric.any():
            return mean + shift
        square_weight = mean**2 / (mean**2 + jnp.diagonal(covariance, axis1=1, axis2=2))
        square_step = jnp.sqrt(jnp.maximum(mean**2 + 2 * mean * shift, mean**2 / MAX_SQUARE_SHRINKAGE))
        magnitude = square_weight * square_step + (1 - square_weight) * jnp.abs(mean + shift)
        return jnp.where(self.sign_symmetric, magnitude, mean + shift)


def _take_absolute_eigenvalues(curvature: Array, covariance: Array) -> Array:
    """Reflect each row's negative eigenvalues, in units of the guide's standard deviations."""
    if curvature.shape[1] == 1:
        return jnp.abs(curvature)
    sd = jnp.sqrt(jnp.diagonal(covariance, axis1=1, axis2=2))
    scaling = jnp.where(sd > 0, sd, 1.0)[:, :, None] * jnp.where(sd > 0, sd, 1.0)[:, None]
    eigenvalues, eigenvectors = jnp.linalg.eigh(curvature * scaling)
    return (eigenvectors * jnp.abs(eigenvalues)[:, None]) @ eigenvectors.mT / scaling


def _lag_rows(values: Array) -> Array:
    return jnp.concatenate([values[:1], values[:-1]])


@cache
def _build_cubature_rule(dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights for a standard normal, exact to degree five or, if large, to degree three."""
    axes = np.concatenate([np.eye(dimension), -np.eye(dimension)])
    if dimension > MAX_DEGREE_FIVE_DIMENSION:
        return axes * dimension**0.5, np.full(2 * dimension, 0.5 / dimension)
    diagonals = [
        sign_i * axes[i] + sign_j * axes[j]
        for i, j in combinations(range(dimension), 2)
        for sign_i, sign_j in product((1, -1), repeat=2)
    ]
    centre_weight = 1 + (dimension**2 - 7 * dimension) / 18
    weights = [centre_weight, *[(4 - dimension) / 18] * len(axes), *[1 / 36] * len(diagonals)]
    return np.array([np.zeros(dimension), *axes, *diagonals]) * 3**0.5, np.array(weights)
