"""A Gaussian process as a finite sum of sines, so that its cost does not grow with the data.

On an interval, a stationary process is a sum of the Laplacian's eigenfunctions with independent
normal weights, whose variances are its spectral density (Solin and Särkkä 2020).
"""

from collections.abc import Callable, Sequence
from functools import reduce

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

# Each kernel's spectral density, for a unit variance and length.
KERNELS: dict[str, Callable[[Array], Array]] = {
    "rbf": lambda frequency: (2 * np.pi) ** 0.5 * jnp.exp(-(frequency**2) / 2),
    "matern32": lambda frequency: 12 * 3**0.5 / (3 + frequency**2) ** 2,
    "matern52": lambda frequency: 400 * 5**0.5 / 3 / (5 + frequency**2) ** 3,
}
# Inputs are log-variances and standardized returns, which stay well inside this interval around zero.
# The process is zero at its ends.
_HALF_WIDTH = 9.0
_MIN_VARIANCE = 1e-300  # keeps the square root's gradient finite where a spectral density underflows
# The weights are a function and not parameters, so their prior counts in maximum likelihood too.
_PENALIZED = {"penalised": True}


def _evaluate_basis(x: Array, basis_size: int) -> list[Array]:
    """Evaluate the sines by recurrence, which takes one sine and one cosine for all of them."""
    angle = np.pi * (jnp.clip(x, -_HALF_WIDTH, _HALF_WIDTH) + _HALF_WIDTH) / (2 * _HALF_WIDTH)
    sines = [jnp.zeros_like(angle), jnp.sin(angle) / _HALF_WIDTH**0.5]
    twice_cosine = 2 * jnp.cos(angle)
    for _ in range(basis_size - 1):
        sines.append(twice_cosine * sines[-1] - sines[-2])
    return sines[1:]


def build_expansion(
    kernel: str, amplitude: Array, lengths: Sequence[Array], weights: Array
) -> Callable[..., Array]:
    """Build the function that standard normal weights represent.

    Args:
        kernel: A key of `KERNELS`.
        amplitude: The process's standard deviation.
        lengths: The length scale of each input.
        weights: One axis for each input, whose size is that input's number of sines.

    Returns:
        A function of one argument for each input.
    """
    standard_deviations = []
    for length, basis_size in zip(lengths, weights.shape, strict=True):
        frequencies = length * np.pi * np.arange(1, basis_size + 1) / (2 * _HALF_WIDTH)
        standard_deviations.append(jnp.sqrt(length * KERNELS[kernel](frequencies) + _MIN_VARIANCE))
    coefficients = amplitude * weights * reduce(jnp.multiply.outer, standard_deviations)

    def evaluate_expansion(*inputs: Array) -> Array:
        terms = coefficients
        for x in inputs:
            sines = _evaluate_basis(x, len(terms))
            terms = sum((sine * term for sine, term in zip(sines, terms, strict=True)), jnp.zeros(()))
        return terms

    return evaluate_expansion


def sample_gaussian_process(
    kernel: str, basis: Sequence[int], median_amplitude: float
) -> Callable[..., Array]:
    """Sample a random function, with its amplitude and length scales, inside a model's program.

    Args:
        kernel: A key of `KERNELS`.
        basis: The number of sines for each of one or two inputs.
        median_amplitude: The prior median of the process's standard deviation.

    Returns:
        A function of one argument for each input.
    """
    amplitude = numpyro.sample("amplitude", dist.LogNormal(np.log(median_amplitude), 0.35), infer=_PENALIZED)
    names = ["length", "shock_length"][: len(basis)]
    lengths = [numpyro.sample(name, dist.LogNormal(np.log(2.2), 0.2), infer=_PENALIZED) for name in names]
    weights = numpyro.sample("weights", dist.Normal().expand(basis), infer=_PENALIZED)
    return build_expansion(kernel, amplitude, lengths, weights)
