"""Bond prices, against reference values and their differential equations."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

import latentzoo as lz

quadratic_bond = jax.jit(lz.models.quadratic_bond)
gaussian_bond = jax.jit(lz.models.gaussian_bond)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((0.129, 0, 0.05, 1, 10), (-0.03066356591, 0, -3.497632007)),
        ((0.129, 0, 0.05, -1, 30), (0.1305142971, 0, 4.030542112)),
        ((0.5, 0.2, 0.1, 2, 5), (-0.1287465437, -0.3233677023, -1.950453844)),
        ((0.5, 0.2, 0.1, -2, 10), (0.3909299763, 0.4187139563, 2.041548235)),
        ((0.2, 0.1, 0.1, -4, 10), (0.5840271890, 1.333333333, 13.33333333)),
        ((0, 0.1, 0.1, 1, 10), (-0.2168904152, 0, -7.615941560)),
        ((0.3, 0.1, 0, 2, 7), (-0.02791383560, -0.2566942401, -3.283348077)),
        ((50, 0.1, 0.3, 1, 40), (-0.2178381469, -0.0009999730008, -0.009999910002)),
    ],
)
def test_quadratic_bond_matches_reference_values(arguments, expected):
    assert quadratic_bond(*map(float, arguments)) == pytest.approx(expected, rel=1e-9)


def test_gaussian_bond_matches_reference_values():
    assert gaussian_bond(0.1, 0.003, 0.01, 10.0) == pytest.approx((-0.1019592703, -6.321205588), rel=1e-9)
    assert gaussian_bond(0.0, 0.002, 0.01, 30.0) == pytest.approx((-0.45, -30), rel=1e-12)


@given(st.floats(0, 3), st.floats(-1, 1), st.floats(0, 0.5), st.floats(-0.95, 4), st.floats(0.01, 40))
def test_bond_coefficients_for_any_parameters_solve_their_odes(kappa, theta, sigma, c, years):
    if c < 0:
        c *= min(1, (kappa / max(sigma, 1e-3)) ** 2)  # keeps the price finite

    def compute_derivatives(_, coefficients):
        _, quadratic_b, quadratic_c, _, gaussian_b = coefficients
        return [
            kappa * theta * quadratic_b + sigma**2 * (quadratic_b**2 + quadratic_c) / 2,
            kappa * (theta * quadratic_c - quadratic_b) + sigma**2 * quadratic_b * quadratic_c,
            sigma**2 * quadratic_c**2 - 2 * kappa * quadratic_c - c,
            theta * gaussian_b + sigma**2 * gaussian_b**2 / 2,
            -kappa * gaussian_b - 1,
        ]

    solution = integrate.solve_ivp(
        compute_derivatives, (0, years), np.zeros(5), "DOP853", rtol=1e-12, atol=1e-13
    )
    actual = (*quadratic_bond(kappa, theta, sigma, c, years), *gaussian_bond(kappa, theta, sigma, years))
    assert actual == pytest.approx(solution.y[:, -1], rel=1e-8, abs=1e-9)


def test_quadratic_bond_with_infinite_price_returns_nan():
    assert np.isnan(quadratic_bond(0.1, 0.0, 0.1, -1.01, 10.0)[2])


def test_bond_gradients_at_zero_are_finite():
    assert np.isfinite(jax.grad(lambda kappa: gaussian_bond(kappa, 0.01, 0.01, 30.0)[0])(0.0))
    assert np.isfinite(jax.grad(lambda sigma: quadratic_bond(0.3, 0.1, sigma, 2.0, 7.0)[0])(0.0))
