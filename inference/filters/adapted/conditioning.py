"""Conditions normal vectors on linear observations, in square-root form (Kailath, Sayed and Hassibi 2000).

Covariances are held as factors and never formed, so zero noise, singular covariances and a very wide
initial distribution need no special case. Every array has a last axis of particles. It has length one in
a matrix that all particles share, which is written `batch` in a shape.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.runtime.linalg import LOG_2PI


class Conditioning(NamedTuple):
    """The effect of observing y = design·z + noise, for `n` coordinates z and `p` values y."""

    whitening: Array  # (p, p, batch): maps the innovation to a standard normal vector
    gain: Array  # (n, p, batch): maps the innovation to the change in the mean of z
    log_normalizer: Array  # (batch,): the log-density of a zero innovation
    factor: Array  # (n, n, batch): of the covariance of z given y


def multiply_batched(matrix: Array, right: Array) -> Array:
    """Return the product of `matrix` (m, n, batch) and `right` (n, ..., particles), for each particle."""
    if matrix.shape[-1] == 1 and right.shape[-1] > 1:
        return jnp.tensordot(matrix[..., 0], right, 1)
    return (jnp.expand_dims(matrix, range(2, right.ndim)) * right).sum(axis=1)


def condition_factor(factor: Array, design: Array, noise_factor: Array) -> Conditioning:
    """Triangularize the joint factor of y and z by modified Gram-Schmidt.

    Args:
        factor: Of the covariance of z, shape (n, columns, batch).
        design: Shape (p, n, batch).
        noise_factor: Of the noise's covariance, shape (p, columns, batch). The covariance of y must be
            positive definite.

    Returns:
        The quantities that do not depend on the value of y.
    """
    value_count, coordinate_count, batch_size = design.shape
    size = value_count + coordinate_count
    column_count = factor.shape[1] + noise_factor.shape[1]
    joint_factor = jnp.concatenate(
        [
            jnp.concatenate([multiply_batched(design, factor), noise_factor], axis=1),
            jnp.pad(factor, ((0, 0), (0, noise_factor.shape[1]), (0, 0))),
        ]
    )
    # These extra columns record the row operations that eliminate y, which are the whitening and the gain.
    operations = jnp.broadcast_to(jnp.eye(size, value_count)[..., None], (size, value_count, batch_size))
    is_factor_column = np.arange(column_count + value_count)[:, None] < column_count
    row_indices = np.arange(size)[:, None]

    def eliminate_row(array: Array, index: Array) -> tuple[Array, Array]:
        row = jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
        products = (array[:, :column_count] * row[:column_count]).sum(axis=1)
        squared_norm = jax.lax.dynamic_index_in_dim(products, index, allow_negative_indices=False)
        coefficients = jnp.where((row_indices > index) & (squared_norm != 0), products / squared_norm, 0.0)
        row = jnp.where(is_factor_column | (index < value_count), row, 0.0)
        return array - coefficients[:, None] * row, products

    array = jnp.concatenate([joint_factor, operations], axis=1)
    array, products = jax.lax.scan(eliminate_row, array, jnp.arange(size))
    norms = jnp.sqrt(products[np.arange(size), np.arange(size)])
    upper = jnp.where(norms[:, None] != 0, products / norms[:, None], 0.0)[value_count:, value_count:]
    return Conditioning(
        whitening=array[:value_count, column_count:] / norms[:value_count, None],
        gain=-array[value_count:, column_count:],
        log_normalizer=-jnp.log(norms[:value_count]).sum(axis=0) - value_count * LOG_2PI / 2,
        factor=upper.swapaxes(0, 1) * np.tri(coordinate_count)[..., None],
    )
