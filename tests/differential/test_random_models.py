"""The default filter on random models, against dense quadrature. `benchmarks/random_models.py` runs 500."""

import numpy as np
import pytest
from scipy import stats

import latentzoo as lz
from differential.comparison import compare_with_reference
from differential.generator import CASES_PER_FORM, DISTURBANCES, ROW_COUNT, build_model, draw_case
from differential.quadrature import ROUNDED_DOWN, Axis, Quadrature, compute_reference
from latentzoo.inference.filters.grid.mesh_refinement import MeshQuadrature


def test_compute_reference_linear_model_matches_dense_gaussian():
    case = draw_case(121)  # its shift takes the path through masses far below 1e-30
    assert str(case.form) == "linear/normal via identity/normal"
    p = case.parameters["x"]
    lags = np.subtract.outer(np.arange(ROW_COUNT), np.arange(ROW_COUNT))
    loadings = np.tril(p["phi"] ** np.abs(lags)) * np.r_[p["s"], np.full(ROW_COUNT - 1, p["q"])] * case.scale
    state_covariance = loadings @ loadings.T
    covariance = state_covariance + (case.scale * p["r"]) ** 2 * np.eye(ROW_COUNT)
    observed = case.data["yx"].to_numpy()

    reference = compute_reference(case)

    assert reference.loglik == pytest.approx(
        stats.multivariate_normal(cov=covariance).logpdf(observed), abs=1e-6
    )
    expected_means = state_covariance @ np.linalg.solve(covariance, observed)
    np.testing.assert_allclose(
        reference.smoothed[0] @ reference.points[0], expected_means, atol=1e-6 * case.scale
    )


def test_compute_reference_finds_mode_beyond_simulated_path():
    case = draw_case(331)
    reference = compute_reference(case)
    wide = Quadrature(case, [Axis(-25, 25, 0.125), Axis(-8, 8, 0.25)], ROUNDED_DOWN)
    assert case.scale == 1
    is_distant = np.abs(reference.points[0]) > np.abs(case.path[:, 0]).max() + 3
    assert (reference.filtered[0] @ is_distant).max() > 0.05
    assert reference.loglik == pytest.approx(wide.scores.sum(), abs=0.05)


@pytest.mark.thorough
def test_run_filter_with_heavy_tailed_steps_beside_regimes_prefers_product_grid_to_mesh(monkeypatch):
    monkeypatch.delattr(MeshQuadrature, "select_mesh")
    case = draw_case(30)
    result = compare_with_reference(case, compute_reference(case))
    assert result.filter == "product-grid"
    assert result.is_loglik_right and result.are_states_right


@pytest.mark.thorough
def test_loglik_with_heavy_tailed_steps_and_oscillating_observations_matches_quadrature():
    case = draw_case(306)  # the mesh must not try to resolve every distant peak, and particles are 80 too low
    loglik = lz.loglik(build_model(case.form), case.data, case.params, filter="grid")
    assert loglik == pytest.approx(compute_reference(case).loglik, abs=0.01)


@pytest.mark.parametrize(
    "form_index", [0, *(pytest.param(i, marks=pytest.mark.thorough) for i in (2, 4, 5, 9))]
)
def test_run_filter_random_model_matches_quadrature(form_index):
    first_seed = form_index * CASES_PER_FORM
    for seed in range(first_seed, first_seed + len(DISTURBANCES)):
        case = draw_case(seed)
        result = compare_with_reference(case, compute_reference(case))
        assert result.is_loglik_right and result.are_states_right, (seed, str(case.form), result)
