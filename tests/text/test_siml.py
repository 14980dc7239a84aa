"""SIML, against SciPy's cosine transform."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

import latentzoo as lz
from latentzoo.text.siml import build_cosine_basis


@given(st.integers(0, 1000), st.floats(-100, 100))
def test_siml_correlation_with_any_level_matches_cosine_transform(seed, shift):
    x, y = np.random.default_rng(seed).normal(size=(2, 977)).cumsum(axis=1)
    x_terms, y_terms = (
        fft.dct(np.diff(series, prepend=series[0]), type=2, n=2 * 977 + 1)[1::2][:22] / np.sqrt(2 * 977 + 1)
        for series in (x, y)
    )
    expected = x_terms @ y_terms / np.sqrt(x_terms @ x_terms * (y_terms @ y_terms))
    assert lz.text.siml_correlation(x + shift, y) == pytest.approx(expected)
    changes = [np.diff(lz.text.siml_trend(series), prepend=series[0]) for series in (x + shift, y)]
    assert changes[0] @ changes[1] / np.prod(np.linalg.norm(changes, axis=1)) == pytest.approx(expected)


def test_siml_trend_with_all_terms_returns_the_series():
    np.testing.assert_allclose(
        build_cosine_basis(30, 1) @ build_cosine_basis(30, 1).T, np.eye(30), atol=1e-12
    )
    x = np.random.default_rng(0).normal(size=30) + 5
    np.testing.assert_allclose(lz.text.siml_trend(x, 1), x)
