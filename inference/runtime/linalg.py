"""Linear algebra on one small matrix, written so that XLA fuses it into the enclosing loop.

A call to BLAS or LAPACK inside a scan costs more than the arithmetic of a whole filter step, so up to
`MAX_UNROLLED_SIZE` dimensions every operation is unrolled into elementwise arithmetic.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

MAX_UNROLLED_SIZE = 8  # dimensions; above this, the unrolled code takes longer to compile than it saves
_MAX_GRAM_SCHMIDT_SIZE = 3  # columns; above this, LAPACK's QR factorization is faster than unrolled code
LOG_2PI = float(np.log(2 * np.pi))
_RANK_TOLERANCE = 1e-13  # relative eigenvalue of a correlation matrix below which it is rounding error
# Fractions of a variance. A Cholesky pivot below the first is rounding error. A matrix is positive
# semidefinite if adding the second makes it definite.
_PIVOT_TOLERANCE = 1e-13
_SEMIDEFINITE_TOLERANCE = 1e-10
_UNDERFLOW_VARIANCE = 1e-300  # above any variance that has underflowed to zero


def sum_products(a: Array, b: Array) -> Array:
    """Compute a dot product or a matrix-vector product.

    Args:
        a: Shape (..., n).
        b: Shape (..., n), broadcast against `a`.

    Returns:
        The sum of `a * b` over the last axis.
    """
    size = max(a.shape[-1], b.shape[-1])
    if not 0 < size <= MAX_UNROLLED_SIZE:
        return (a * b).sum(-1)
    return sum((a[..., k] * b[..., k] for k in range(1, size)), a[..., 0] * b[..., 0])


def multiply_matrices(a: Array, b: Array) -> Array:
    """Return `a @ b`, of shape (m, k), for `a` of shape (m, n) and `b` of shape (n, k)."""
    return sum_products(a[:, None, :], b.T[None]) if 0 < a.shape[1] <= MAX_UNROLLED_SIZE else a @ b


def transform_covariance(matrix: Array, covariance: Array) -> Array:
    """Return `matrix @ covariance @ matrix.T`, exactly symmetric, for shapes (m, n) and (n, n)."""
    return symmetrize_matrix(multiply_matrices(multiply_matrices(matrix, covariance), matrix.T))


def symmetrize_matrix(matrix: Array) -> Array:
    """Return the mean of a square matrix and its transpose."""
    return (matrix + matrix.T) / 2


def cholesky(matrix: Array) -> Array:
    """Return the lower Cholesky factor of an (n, n) matrix, with NaN if it is not positive definite."""
    size = len(matrix)
    if size > MAX_UNROLLED_SIZE:
        return jnp.linalg.cholesky(matrix)
    columns = []
    for j in range(size):
        column = jnp.where(np.arange(size) >= j, matrix[:, j] / jnp.sqrt(matrix[j, j]), 0.0)
        matrix = matrix - column[:, None] * column
        columns.append(column)
    return jnp.stack(columns, axis=1)


def cholesky_semidefinite(matrix: Array) -> Array:
    """Return a lower Cholesky factor of a positive semidefinite (n, n) matrix, which is not validated.

    The column of a coordinate that the earlier ones determine is exactly zero.
    """
    size = len(matrix)
    min_pivots = _PIVOT_TOLERANCE * jnp.diagonal(matrix)

    def eliminate_column(remainder: Array, index: Any) -> tuple[Array, Array]:
        pivot = remainder[index, index]
        is_zero = pivot <= min_pivots[index]
        column = remainder[:, index] / jnp.sqrt(jnp.where(is_zero, 1.0, pivot))
        column = jnp.where(is_zero, 0.0, jnp.where(np.arange(size) >= index, column, 0.0))
        return remainder - column[:, None] * column, column

    if size > MAX_UNROLLED_SIZE:
        return jax.lax.scan(eliminate_column, matrix, np.arange(size))[1].T
    columns = []
    for index in range(size):
        matrix, column = eliminate_column(matrix, index)
        columns.append(column)
    return jnp.stack(columns, axis=1)


def is_positive_semidefinite(matrix: Array) -> Array:
    """Return whether a symmetric (n, n) matrix is a covariance up to rounding error, in any units."""
    jitter = jnp.diag(_SEMIDEFINITE_TOLERANCE * jnp.diagonal(matrix) + _UNDERFLOW_VARIANCE)
    return (jnp.diagonal(cholesky(jax.lax.stop_gradient(matrix + jitter))) > 0).all()


def solve_lower(lower: Array, right: Array) -> Array:
    """Solve `lower @ x = right` by forward substitution.

    Args:
        lower: A lower triangular matrix of shape (n, n).
        right: Shape (n,) or (n, k).

    Returns:
        `x`, with the shape of `right`.
    """
    if len(lower) > MAX_UNROLLED_SIZE:
        return jax.scipy.linalg.solve_triangular(lower, right, lower=True)
    rows: list[Array] = []
    for i in range(len(lower)):
        rows.append((right[i] - sum(lower[i, j] * rows[j] for j in range(i))) / lower[i, i])
    return jnp.stack(rows)


def invert_positive_definite(matrix: Array) -> Array:
    """Return the inverse of an (n, n) matrix by the sweep operator; NaN if it is not positive definite."""
    size = len(matrix)
    if size > MAX_UNROLLED_SIZE:
        inverse_factor = solve_lower(cholesky(matrix), jnp.eye(size))
        return inverse_factor.T @ inverse_factor
    for j in range(size):
        is_pivot = np.arange(size) == j
        reciprocal = jnp.where(matrix[j, j] > 0, 1 / matrix[j, j], jnp.nan)
        column = jnp.where(is_pivot, -1.0, matrix[:, j])
        matrix = jnp.where(is_pivot[:, None] | is_pivot, 0.0, matrix) - column[:, None] * column * reciprocal
    return -matrix


@jax.custom_jvp
def triangularize(matrix: Array) -> Array:
    """Return an upper triangular (n, n) matrix with the same Gram matrix as `matrix`, of shape (m >= n, n).

    Its derivative is not triangular. It is exact at any rank for a function of the Gram matrix alone, and
    must be used for no other.
    """
    size = matrix.shape[1]
    if size > _MAX_GRAM_SCHMIDT_SIZE:
        return jnp.linalg.qr(matrix, mode="r")
    rows = []
    for index in range(size):
        column = matrix[:, index]
        products = jnp.where(np.arange(size) >= index, sum_products(matrix.T, column), 0.0)
        inverse_norm = jnp.where(products[index] == 0, 0.0, jax.lax.rsqrt(products[index]))
        rows.append(products * inverse_norm)
        matrix = matrix - (column * inverse_norm)[:, None] * rows[-1]
    return jnp.stack(rows)


@triangularize.defjvp
def _differentiate_triangularize(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    basis, upper = jnp.linalg.qr(primals[0])
    return upper, basis.T @ tangents[0]


def sum_log_diagonal(matrix: Array) -> Array:
    """Return the log-determinant of a triangular (n, n) matrix."""
    if len(matrix) > MAX_UNROLLED_SIZE:
        return jnp.log(jnp.diagonal(matrix)).sum()
    return sum((jnp.log(matrix[i, i]) for i in range(len(matrix))), jnp.zeros(()))


def invert_covariance(covariance: Array) -> Array:
    """Return a generalized inverse of an (n, n) covariance that may be singular.

    The rank is judged on the correlation matrix, so it does not depend on the coordinates' units.
    """
    variance = jnp.diagonal(covariance)
    inverse_sd = jnp.where(variance > 0, variance, 1.0) ** -0.5
    scaling = inverse_sd[:, None] * inverse_sd
    return jnp.linalg.pinv(covariance * scaling, rtol=_RANK_TOLERANCE, hermitian=True) * scaling


def factor_covariance(covariance: np.ndarray) -> np.ndarray:
    """Compute a matrix square root in NumPy, outside traced code.

    Args:
        covariance: Shape (..., n, n). It may be singular.

    Returns:
        `S` of the same shape, with `S @ S.mT` equal to `covariance`.
    """
    sd = np.sqrt(np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 0.0))[..., None]
    scale = np.where(sd > 0, sd, 1.0)
    eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(covariance / scale / scale.mT))
    return sd * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0.0))[..., None, :]
