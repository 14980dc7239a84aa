"""Diffuse and wide initial distributions, by augmentation (de Jong 1991).

The initial state is a normal vector of moderate variance plus a linear function of `k` augmented
coordinates δ: first the diffuse ones, with a flat prior, then any that carry the rest of a proper initial
distribution, with a standard normal prior. The filter runs given δ, and carries its mean's derivative in
δ. The innovations are then a linear regression on δ, which is integrated out exactly. No large variance is
ever subtracted, and no result depends on the units of the state or the data.

The "information factor" is the triangular factor, shape (k + 1, k + 1), of that regression's design and
response. A direction of δ is "identified" unless the factor is singular in it to rounding error. That
takes a flat prior, or one about 1e12 times wider than the noise, in a direction that the data do not inform.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import LOG_2PI, triangularize

from . import square_root

# Relative sizes below which a value is rounding error, when testing whether the data identify
# δ: a pivot or singular value of the information factor, and a component in its null space.
RANK_TOLERANCE = 1e-12
NULL_SPACE_TOLERANCE = 1e-7
MAX_RETAINED_FRACTION = 0.5  # of a proper initial variance that stays in the filter; any below one is exact
SCALE_BATCH_SIZE = 16  # rows whose designs are in memory together


class AugmentedPosterior(NamedTuple):
    """The distribution of δ. In a direction that the data do not identify, its moments are arbitrary."""

    mean: Array  # (k,)
    factor: Array  # (k, k); the covariance is factor·factorᵀ
    column_norms: Array  # (k,), of the information factor: the units of `null_space`
    null_space: Array  # (k, k); each row is zero, or a unit direction that is not identified

    def marginalize(self, means: Array) -> tuple[Array, Array]:
        """Map `means` (1 + k, m), a value and its derivatives, to its mean (m,) and a factor (m, k)."""
        return means[0] + self.mean @ means[1:], means[1:].T @ self.factor

    def find_unidentified(self, means: Array, variances: Array) -> Array:
        """Return whether each of m values is improper, from `means` and its `variances` given δ, (m,)."""
        loadings = means[1:]
        is_unobserved = (self.column_norms == 0)[:, None]
        scaled = jnp.where(is_unobserved, 0.0, loadings / self.column_norms[:, None])
        total_variances = (scaled**2).sum(axis=0) + jnp.abs(variances)
        is_null = ((self.null_space @ scaled) ** 2).sum(axis=0) > NULL_SPACE_TOLERANCE**2 * total_variances
        return is_null | (is_unobserved & (loadings != 0)).any(axis=0)


def split_initial_distribution(system: FlatStateSpace) -> tuple[Array, Array]:
    """Augment every coordinate, and leave the filter no more initial variance than one row resolves.

    Returns:
        The initial mean and its derivatives, shape (1 + dimension, dimension), and a square factor S of
        the remaining covariance SᵀS. It has the initial distribution's support, so a noise-free
        observation is never a constraint on δ alone.
    """
    precisions = _estimate_precisions(system)
    diffuse_rows = np.eye(system.dimension)[system.is_diffuse]
    proper_rows = system.initial_gaussian.scale_tril.T[~system.is_diffuse]
    widths = (jax.lax.stop_gradient(proper_rows) ** 2 * precisions).max(axis=1, keepdims=True)
    fractions = jnp.minimum(MAX_RETAINED_FRACTION, 1 / widths)
    means = [system.initial_gaussian.loc[None], diffuse_rows, proper_rows * jnp.sqrt(1 - fractions)]
    factor = [diffuse_rows / jnp.sqrt(precisions), proper_rows * jnp.sqrt(fractions)]
    return jnp.concatenate(means), jnp.concatenate(factor)


def _estimate_precisions(system: FlatStateSpace) -> Array:
    """The order of magnitude of each coordinate's precision after one row. It affects only rounding."""
    first_transition = square_root.build_transition(
        system, jax.tree.map(lambda field: field[1 % len(field)], system.inputs)
    )
    matrix, _, noise_factor = jax.lax.stop_gradient(first_transition)

    def fill_zeros(values: Array, weights: Array) -> Array:
        return jax.lax.fori_loop(
            0, system.dimension, lambda _, values: jnp.where(values > 0, values, weights @ values), values
        )

    # A coordinate without noise takes that of the coordinates that drive it.
    variances = fill_zeros((noise_factor**2).sum(axis=1), matrix**2)

    def compute_row_precisions(row: ModelInputs) -> Array:
        design, _, noise_factor, _, _ = jax.lax.stop_gradient(square_root.build_observation(system, row))
        series_variances = (design**2 @ variances + (noise_factor**2).sum(axis=1))[:, None]
        return jnp.where(series_variances > 0, design**2 / series_variances, 0.0).max(axis=0, initial=0.0)

    precisions = jax.lax.map(compute_row_precisions, system.inputs, batch_size=SCALE_BATCH_SIZE).max(axis=0)
    precisions = jnp.maximum(precisions, jnp.where(variances > 0, 1 / variances, 0.0))
    # One that is not observed either takes the precision of the coordinates that it drives.
    precisions = fill_zeros(precisions, matrix.T**2)
    return jnp.where(precisions > 0, precisions, 1.0)


def build_prior_information(augmented_count: int, diffuse_count: int) -> Array:
    """Return the information factor before any row."""
    indices = np.arange(augmented_count + 1)
    return jnp.asarray(np.diag((diffuse_count <= indices) & (indices < augmented_count)), float)


def add_information(information: Array, standardized: Array) -> Array:
    """Add standardized innovations and their derivatives, shape (..., 1 + k), to an information factor."""
    rows = jnp.roll(standardized.reshape(-1, len(information)), -1, axis=1)
    return triangularize(jnp.concatenate([information, rows]))


def is_identified(information: Array) -> Array:
    """Return whether an information factor identifies every direction of δ."""
    block = information[:-1, :-1]
    return (jnp.abs(jnp.diagonal(block)) > RANK_TOLERANCE * jnp.linalg.norm(block, axis=0)).all()


def integrate_information(information: Array, diffuse_count: int) -> Array:
    """Return the log of the integral over δ of its prior times exp(-|standardized innovations|² / 2)."""
    return diffuse_count * LOG_2PI / 2 + _integrate_triangular(information)


@jax.custom_jvp
def _integrate_triangular(information: Array) -> Array:
    pivots = jnp.abs(jnp.diagonal(information))
    return -(pivots[-1] ** 2) / 2 - jnp.log(pivots[:-1]).sum()


@_integrate_triangular.defjvp
def _differentiate_integral(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The derivative of an information factor is not triangular, so this form assumes no structure."""

    def integrate_square(information: Array) -> Array:
        basis, upper = jnp.linalg.qr(information[:, :-1])
        residual = information[:, -1] - basis @ (information[:, -1] @ basis)
        return -(residual @ residual) / 2 - jnp.log(jnp.abs(jnp.diagonal(upper))).sum()

    return jax.jvp(integrate_square, primals, tangents)


def solve_information(information: Array) -> AugmentedPosterior:
    """Return the distribution of δ given the data in an information factor."""
    augmented_count = len(information) - 1
    column_norms = jnp.linalg.norm(information[:, :-1], axis=0)
    null_space = jnp.zeros((augmented_count, augmented_count))
    if not augmented_count:
        return AugmentedPosterior(jnp.zeros(0), jnp.zeros((0, 0)), column_norms, null_space)

    def pin_null_space() -> tuple[Array, Array]:
        """Add an observation of each unidentified direction, which changes no identified quantity."""
        units = jnp.where(column_norms > 0, column_norms, 1.0)
        _, singular_values, directions = jnp.linalg.svd(information[:-1, :-1] / units)
        null_space = jnp.where((singular_values <= RANK_TOLERANCE)[:, None], directions, 0.0)
        rows = jnp.pad(null_space * units, ((0, 0), (0, 1)))
        return triangularize(jnp.concatenate([information, rows])), null_space

    upper, null_space = jax.lax.cond(
        is_identified(information), lambda: (information, null_space), pin_null_space
    )
    factor = jax.scipy.linalg.solve_triangular(upper[:-1, :-1], jnp.eye(augmented_count))
    return AugmentedPosterior(-factor @ upper[:-1, -1], factor, column_norms, null_space)
