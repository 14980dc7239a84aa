"""Properties that the Kalman and grid filters share."""

import numpy as np
import pytest
from filter_support import PANEL_PARAMS, panel, simulate_panel
from hypothesis import given
from hypothesis import strategies as st
from support import AR, local_level, noisy_ar

import latentzoo as lz


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "params", "filter_name"),
    [
        (panel, PANEL_PARAMS, "kalman"),
        (noisy_ar, AR, "kalman"),
        (noisy_ar, AR, "grid"),
        (local_level, {"noise": 1.0, "shock": 0.3}, "kalman"),
    ],
)
def test_gradient_with_missing_values_matches_finite_differences(model, params, filter_name):
    data = simulate_panel(4, 0.5)[0].assign(y=lambda frame: frame["a"])
    likelihood = lz.Likelihood(model, data, filter=filter_name)
    gradient = likelihood.gradient(params)
    for name, value in params.items():
        difference = likelihood(params | {name: value + 1e-5}) - likelihood(params | {name: value - 1e-5})
        assert gradient[name] == pytest.approx(difference / 2e-5, rel=1e-5, abs=1e-6)


@given(st.floats(-8, 8))
def test_loglik_of_rescaled_data_changes_by_log_jacobian(exponent):
    scale = 10.0**exponent
    data = lz.simulate(noisy_ar, AR, 30, seed=0).data
    scaled_params = {"phi": 0.8, "shock": 0.6 * scale, "noise": 0.5 * scale}
    for filter_name in ("kalman", "grid"):
        expected = lz.loglik(noisy_ar, data, AR, filter=filter_name) - 30 * np.log(scale)
        actual = lz.loglik(noisy_ar, data * scale, scaled_params, filter=filter_name)
        assert actual == pytest.approx(expected, abs=1e-7)
