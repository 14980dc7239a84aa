"""Proposes the shocks of the non-linear coordinates, given one row's observations.

A particle's `k` shocks are standard normal a priori, and the row's log-density is -|r(shocks)|² / 2 up to
a constant, where r is the whitened innovation. A Gauss-Newton step on that least-squares problem gives a
normal approximation of the shocks' posterior (Doucet, Godsill and Andrieu 2000).

Where r is nearly linear over the prior's range, one step from zero is enough. On any other row the steps
are iterated from several starts, and the proposal is the mixture of the modes that they reach. With fewer
series than shocks, a tight observation confines the shocks to a curved surface, which no normal
distribution follows. One shock for each series is then solved for again, after the others are drawn.

Each proposal is mixed with the prior, which bounds the weights (Hesterberg 1995).
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg, special

from latentzoo.inference.filters.particle.random_numbers import draw_standard_normals
from latentzoo.inference.filters.particle.smc import compute_fast_log
from latentzoo.inference.runtime.linalg import solve_lower, sum_products
from latentzoo.inference.runtime.scalarization import map_particles

PROBE_COUNT = 32  # particles on which a row's linearization is tested
# The mean squared error of the linearized r, within the prior's range, up to which one step is enough. An
# error of one costs the weights about as much variance as the difference between ancestors does.
MAX_LINEARIZATION_ERROR = 1.0
START_RADIUS = 3.0  # prior standard deviations; a mode beyond it has under 1% of the central one's density
MAX_START_COUNT = 8  # corners of the cube of that radius: all of them, up to three shocks
MAX_ITERATION_COUNT = 40  # each moves an exponential by one unit, or halves a square's argument or a step
MIN_DECREASE = 0.05  # nats; a search stops when its next step would gain less
MAX_SEARCHING_SHARE = 0.02  # of the particles; the others do not wait for these to converge


class ShockProblem(NamedTuple):
    """The shocks' posterior, for each particle. Every array has a last axis of particles.

    Attributes:
        particles: A pytree, which is the first argument of each function.
        compute_residuals: Maps shocks (k, particles) to r, of shape (p, particles).
        linearize: Maps shocks to r followed by its derivatives, of shape (p, 1 + k, particles).
        find_sign_changes: Gives the shocks at which the sign-symmetric coordinates are zero, of shape
            (k, particles). It is not finite for a coordinate without noise.
        is_sign_symmetric: Mask of the shocks, shape (k,).
        has_single_mode: Whether the posterior is known to have one mode, apart from those signs.
        defensive_share: The prior's weight in the proposal.
    """

    particles: Any
    compute_residuals: Callable[[Any, Array], Array]
    linearize: Callable[[Any, Array], Array]
    find_sign_changes: Callable[[Any], Array]
    is_sign_symmetric: np.ndarray
    has_single_mode: bool
    defensive_share: float


class _Approximation(NamedTuple):
    """A normal approximation of one particle's posterior, from the linearization at a point."""

    mean: Array  # (k,)
    precision_factor: Array  # (k, k), lower triangular
    objective: Array  # the negative log-posterior at the point
    decrease: Array  # of the objective at `mean`, as the linearization predicts it


class _Mixture(NamedTuple):
    modes: _Approximation  # with a leading axis of starts, and a last axis of particles
    log_shares: Array  # (starts, particles)


class _Search(NamedTuple):
    iteration_count: Array
    point: Array  # (k, particles): the best so far
    approximation: _Approximation  # at that point
    step_length: Array  # (particles,): of the next trial, as a fraction of the Gauss-Newton step


def propose_shocks(problem: ShockProblem, particle_count: int, key: Array) -> tuple[Array, Array]:
    """Draw each particle's shocks.

    Args:
        problem: The posterior to approximate.
        particle_count: The length of the last axis.
        key: PRNG key.

    Returns:
        The shocks, shape (k, particles), and the log-ratio of their prior density to their proposal
        density, shape (particles,).
    """
    origin = jnp.zeros((len(problem.is_sign_symmetric), particle_count))
    noise = draw_standard_normals(key, origin.shape)
    # A shifted lattice selects nearly the same number of defensive draws on every row, so adds no variance.
    uniforms = np.arange(particle_count) * problem.defensive_share + _draw_offset(key)
    is_defensive = uniforms - jnp.floor(uniforms) < problem.defensive_share
    linearization = problem.linearize(problem.particles, origin)
    approximation = map_particles(_approximate_posterior)(origin, linearization)

    def propose_from_one_step() -> tuple[Array, Array]:
        shocks = map_particles(_draw_shocks)(approximation, noise, is_defensive)
        log_densities = map_particles(_compute_log_density)(approximation, shocks)
        return shocks, log_densities + sum_products(shocks.T, shocks.T) / 2

    def propose_from_modes() -> tuple[Array, Array]:
        mode_key = jax.random.fold_in(key, 5)
        if len(linearization) < len(noise):
            return _draw_in_two_stages(problem, len(linearization), noise, is_defensive, mode_key)
        return _draw_from_mixture(
            problem, _find_modes(problem, particle_count), noise, is_defensive, mode_key
        )

    is_linear = _measure_linearization_error(problem, linearization, approximation) < MAX_LINEARIZATION_ERROR
    shocks, log_ratios = jax.lax.cond(is_linear, propose_from_one_step, propose_from_modes)
    adapted_terms = log_ratios + np.log1p(-problem.defensive_share)
    defensive_term = np.log(problem.defensive_share)
    log_sums = compute_fast_log(1 + jnp.exp(-jnp.abs(adapted_terms - defensive_term)))
    return shocks, -jnp.maximum(adapted_terms, defensive_term) - log_sums


def list_sign_flips(is_sign_symmetric: np.ndarray) -> np.ndarray:
    """Return each subset of the sign-symmetric coordinates as a mask, shape (subsets, coordinates)."""
    return np.array(list(product(*([False, True] if flag else [False] for flag in is_sign_symmetric))), bool)


def _draw_offset(key: Array) -> Array:
    return jax.scipy.special.ndtr(draw_standard_normals(jax.random.fold_in(key, 4), ()))


def _approximate_posterior(point: Array, linearization: Array) -> _Approximation:
    """Take a Gauss-Newton step for one particle. Where that is undefined, return the prior."""
    identity = np.eye(len(point))
    residuals, *columns = jnp.vstack([linearization, jnp.column_stack([point, identity])]).T
    objective = sum_products(residuals, residuals) / 2
    triangle = _triangularize_columns([*columns, residuals])
    factor = triangle[:, :-1].T
    scaled_gradient = triangle[:, -1]
    decrease = sum_products(scaled_gradient, scaled_gradient) / 2
    is_defined = jnp.isfinite(decrease)
    return _Approximation(
        mean=jnp.where(is_defined, point - _solve_upper(factor, scaled_gradient), 0.0),
        precision_factor=jnp.where(is_defined, factor, identity),
        objective=jnp.where(is_defined, objective, jnp.inf),
        decrease=jnp.where(is_defined, decrease, 0.0),
    )


def _triangularize_columns(columns: list[Array]) -> Array:
    """Return all but the last row of R in the QR decomposition of `columns`, by modified Gram-Schmidt.

    The normal equations would lose the prior beside the square of a noise-free observation's derivative.
    """
    rows = []
    for index in range(len(columns) - 1):
        pivot, *others = columns
        products = [sum_products(pivot, column) for column in columns]
        rows.append(jnp.stack([jnp.zeros(())] * index + products) * jax.lax.rsqrt(products[0]))
        columns = [
            column - inner_product / products[0] * pivot
            for column, inner_product in zip(others, products[1:], strict=True)
        ]
    return jnp.stack(rows)


def _solve_upper(lower: Array, right: Array) -> Array:
    """Solve `lower.T @ x = right`."""
    return solve_lower(lower.T[::-1, ::-1], right[::-1])[::-1]


def _draw_shocks(approximation: _Approximation, noise: Array, is_defensive: Array) -> Array:
    adapted = approximation.mean + _solve_upper(approximation.precision_factor, noise)
    return jnp.where(is_defensive, noise, adapted)


def _compute_log_determinant(factor: Array) -> Array:
    return sum((compute_fast_log(factor[i, i]) for i in range(len(factor))), jnp.zeros(()))


def _compute_log_density(approximation: _Approximation, shocks: Array) -> Array:
    """The log-density without the constant of a standard normal vector."""
    whitened = sum_products(approximation.precision_factor.T, shocks - approximation.mean)
    return _compute_log_determinant(approximation.precision_factor) - sum_products(whitened, whitened) / 2


def _measure_linearization_error(
    problem: ShockProblem, linearization: Array, approximation: _Approximation
) -> Array:
    """Compare r with its linearization around the predicted modes. It must not see the actual draws."""
    stride = -(-linearization.shape[-1] // PROBE_COUNT)
    particles, linearization, means = jax.tree.map(
        lambda leaf: leaf[..., ::stride], (problem.particles, linearization, approximation.mean)
    )
    quantiles = special.ndtri((np.arange(means.shape[1]) + 0.5) / means.shape[1])
    probes = means + np.random.default_rng(0).permuted(np.broadcast_to(quantiles, means.shape), axis=1)
    predicted = linearization[:, 0] + (linearization[:, 1:] * probes).sum(axis=1)
    return ((problem.compute_residuals(particles, probes) - predicted) ** 2).sum(axis=0).mean()


def _list_starts(problem: ShockProblem) -> np.ndarray:
    """Return the searches' starts, shape (starts, k)."""
    shock_count = len(problem.is_sign_symmetric)
    if problem.has_single_mode:  # a square has no gradient at zero
        return problem.is_sign_symmetric[None].astype(float)
    # The columns whose indices are powers of two come first, as they span all corners of a cube.
    indices = sorted(range(1, MAX_START_COUNT), key=int.bit_count)
    signs = linalg.hadamard(MAX_START_COUNT)[:, np.resize(indices, shock_count)]
    corners = np.unique(signs, axis=0)
    radii = (1.0, START_RADIUS) if shock_count == 1 else (START_RADIUS,)
    return np.concatenate([np.zeros((1, shock_count)), *(radius * corners for radius in radii)])


def _find_mode(problem: ShockProblem, start: Array) -> _Approximation:
    """Take Gauss-Newton steps from `start` (k, particles), halving each until it lowers the objective."""

    def is_searching(search: _Search) -> Array:
        is_improvable = search.step_length * search.approximation.decrease > MIN_DECREASE
        return (search.iteration_count < MAX_ITERATION_COUNT) & (is_improvable.mean() > MAX_SEARCHING_SHARE)

    def take_step(search: _Search) -> _Search:
        trial = search.point + search.step_length * (search.approximation.mean - search.point)
        approximation = map_particles(_approximate_posterior)(
            trial, problem.linearize(problem.particles, trial)
        )
        is_accepted = (approximation.objective <= search.approximation.objective) | (
            search.iteration_count == 0
        )
        point, approximation = jax.tree.map(
            lambda new, old: jnp.where(is_accepted, new, old),
            (trial, approximation),
            (search.point, search.approximation),
        )
        step_length = jnp.where(is_accepted, jnp.minimum(2 * search.step_length, 1), search.step_length / 2)
        return _Search(search.iteration_count + 1, point, approximation, step_length)

    ones = jnp.ones(start.shape[-1])
    placeholder = _Approximation(start, jnp.zeros((len(start), *start.shape)), ones, ones)
    search = jax.lax.while_loop(
        is_searching, take_step, _Search(jnp.zeros((), int), start, placeholder, ones)
    )
    # Where the full step has been rejected, the linearization is wrong about the mode.
    approximation = search.approximation
    return approximation._replace(
        mean=jnp.where(search.step_length == 1, approximation.mean, search.point),
    )


def _find_modes(problem: ShockProblem, particle_count: int) -> _Mixture:
    shock_count = len(problem.is_sign_symmetric)
    modes = jax.lax.map(
        lambda start: _find_mode(problem, jnp.broadcast_to(start[:, None], (shock_count, particle_count))),
        _list_starts(problem),
    )
    indices = np.arange(shock_count)
    log_masses = -modes.objective - compute_fast_log(modes.precision_factor[:, indices, indices]).sum(axis=1)
    return _Mixture(modes, jax.nn.log_softmax(jnp.maximum(log_masses, np.finfo(float).min), axis=0))


def _draw_in_two_stages(
    problem: ShockProblem, leading_count: int, noise: Array, is_defensive: Array, key: Array
) -> tuple[Array, Array]:
    """As `_draw_from_mixture`, but with a new search for the leading shocks once the others are drawn."""
    leading = slice(leading_count)
    trailing = slice(leading_count, None)
    trailing_key, leading_key = jax.random.split(key)
    modes, log_shares = _find_modes(problem, noise.shape[-1])
    marginals = modes._replace(
        mean=modes.mean[:, trailing], precision_factor=modes.precision_factor[:, trailing, trailing]
    )
    trailing_shocks, trailing_log_ratios = _draw_from_mixture(
        _select_shocks(problem, trailing),
        _Mixture(marginals, log_shares),
        noise[trailing],
        is_defensive,
        trailing_key,
    )

    def linearize_leading(particles: Any, shocks: Array) -> Array:
        return problem.linearize(particles, jnp.vstack([shocks, trailing_shocks]))[:, : 1 + leading_count]

    conditional = _select_shocks(problem, leading)._replace(linearize=linearize_leading)
    leading_shocks, leading_log_ratios = _draw_from_mixture(
        conditional, _find_modes(conditional, noise.shape[-1]), noise[leading], is_defensive, leading_key
    )
    return jnp.vstack([leading_shocks, trailing_shocks]), leading_log_ratios + trailing_log_ratios


def _select_shocks(problem: ShockProblem, span: slice) -> ShockProblem:
    """Restrict the sign symmetries to the shocks in `span`."""
    return problem._replace(
        find_sign_changes=lambda particles: problem.find_sign_changes(particles)[span],
        is_sign_symmetric=problem.is_sign_symmetric[span],
    )


def _draw_from_mixture(
    problem: ShockProblem, mixture: _Mixture, noise: Array, is_defensive: Array, key: Array
) -> tuple[Array, Array]:
    """Return the shocks, and the log-ratio of the mixture's density to the prior's."""
    modes, log_shares = mixture
    thresholds = jnp.exp(log_shares).cumsum(axis=0)[:-1]
    choices = (thresholds < jax.random.uniform(key, is_defensive.shape)).sum(axis=0)
    is_chosen = np.arange(len(log_shares))[:, None] == choices
    chosen = jax.tree.map(
        lambda leaf: jnp.where(jnp.expand_dims(is_chosen, range(1, leaf.ndim - 1)), leaf, 0.0).sum(axis=0),
        modes,
    )
    shocks = map_particles(_draw_shocks)(chosen, noise, is_defensive)

    # Mirror images have the same future, so both densities are summed over them.
    images = shocks[None]
    if problem.is_sign_symmetric.any():
        reflections = 2 * problem.find_sign_changes(problem.particles) - shocks
        is_flipped = list_sign_flips(problem.is_sign_symmetric)[..., None] & jnp.isfinite(reflections)
        images = jnp.where(is_flipped, reflections, shocks)
    compute_log_densities = jax.vmap(jax.vmap(map_particles(_compute_log_density), (0, None)), (None, 0))
    log_proposals = jax.nn.logsumexp(compute_log_densities(modes, images) + log_shares, axis=(0, 1))
    return shocks, log_proposals - jax.nn.logsumexp(-(images**2).sum(axis=1) / 2, axis=0)
