"""The finite expansion of a Gaussian process, against its exact kernels."""

import jax
import numpy as np
import pytest

from latentzoo.models.gaussian_process import build_expansion

EXACT_KERNELS = {
    "rbf": lambda r: np.exp(-(r**2) / 2),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}


@pytest.mark.parametrize("kernel", EXACT_KERNELS)
def test_build_expansion_with_48_sines_has_the_kernel_covariance(kernel):
    x = np.linspace(-3, 3, 7)
    compute_features = jax.jit(jax.jacfwd(lambda weights: build_expansion(kernel, 0.7, [1.5], weights)(x)))
    features = np.asarray(compute_features(np.zeros(48)))
    expected = 0.49 * EXACT_KERNELS[kernel](np.abs(x[:, None] - x) / 1.5)
    np.testing.assert_allclose(features @ features.T, expected, atol=2e-3)
