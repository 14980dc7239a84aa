"""The product grid's axes, products and reports, against SciPy."""

from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from latentzoo.inference.filters.product_grid.axes import Support, build_axis
from latentzoo.inference.filters.product_grid.products import BLOCK_SIZES, LogProduct, plan_contractions
from latentzoo.inference.filters.product_grid.reporting import convert_to_points

REAL_LINE = Support(-np.inf, np.inf, False, None)
SIZES = (4, 5, 6, 17)


def list_factor_dimensions():
    """Every combination of inputs in which both old coordinates are read."""
    old_subsets = [set(), {0}, {1}, {0, 1}]
    for first, second, (first_new, second_new) in product(
        old_subsets, old_subsets, [({2}, {3}), ({2}, {2, 3}), ({2, 3}, {3})]
    ):
        if first | second == {0, 1}:
            yield frozenset(first | first_new), frozenset(second | second_new)


def draw_log_array(rng, dimensions, log_range):
    shape = [size if dimension in dimensions else 1 for dimension, size in enumerate(SIZES)]
    return np.where(rng.random(shape) < 0.2, -np.inf, rng.uniform(-log_range, 0, shape))


@pytest.mark.parametrize("is_backward", [False, True])
@pytest.mark.parametrize(
    ("log_range", "block_size"), [(30, BLOCK_SIZES[0]), *((5000, size) for size in BLOCK_SIZES)]
)
@np.errstate(divide="ignore")
def test_log_product_with_any_dependence_bounds_log_sum(log_range, block_size, is_backward):
    rng = np.random.default_rng(0)
    summed = (2, 3) if is_backward else (0, 1)
    for factor_dimensions in list_factor_dimensions():
        tables = [draw_log_array(rng, dimensions, log_range) for dimensions in factor_dimensions]
        lower = upper = draw_log_array(rng, summed, log_range)
        expected = special.logsumexp(lower + tables[0] + tables[1], axis=summed, keepdims=True)
        contractions = plan_contractions(factor_dimensions, SIZES)
        if is_backward:
            contractions = [contraction.transpose() for contraction in reversed(contractions)]
        for contraction in contractions:
            log_product = LogProduct(contraction, tables[contraction.coordinate], block_size)
            lower = log_product.multiply(lower)
            upper = log_product.multiply(upper, round_up=True)
        assert (lower <= expected + 1e-9).all() and (upper >= expected - 1e-9).all()
        if log_range == 30 or block_size == 1:
            np.testing.assert_allclose(lower, expected, atol=1e-9)
        if block_size == 1:
            np.testing.assert_allclose(upper, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("distribution", "support", "core"),
    [
        (stats.norm(1e6, 2), REAL_LINE, (1e6 - 8, 1e6 + 8)),
        (stats.cauchy(0, 1e-8), REAL_LINE, (-5e-8, 5e-8)),
        (stats.halfnorm(), Support(0, np.inf, True, None), (0, 4)),
        (stats.truncnorm(-1, 2), Support(-1, 2, True, None), (-1, 2)),
        (stats.gamma(0.4), Support(0, np.inf, False, None), (-12, 2)),
        (stats.beta(0.7, 3), Support(0, 1, False, None), (-9, 3)),
    ],
)
def test_build_axis_integrates_density_to_one(distribution, support, core):
    axis = build_axis(support, np.array(core, float), 24, reach=0.0, has_heavy_tails=True)
    assert (np.diff(axis.values) > 0).all()
    assert distribution.pdf(axis.values) @ np.exp(axis.log_weights) == pytest.approx(1, abs=2e-4)


def test_convert_to_points_on_coarse_grid_keeps_quantiles_and_correlation():
    axis = build_axis(REAL_LINE, np.array([-4.3, 4.7]), 10, reach=0.0)  # 0.9 standard deviations apart
    nodes = np.stack(np.meshgrid(axis.values, axis.values, indexing="ij"), axis=-1)
    log_masses = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]).logpdf(nodes)
    masses = special.softmax(log_masses + axis.log_weights + axis.log_weights[:, None])
    points = convert_to_points(masses, [axis, axis], [REAL_LINE, REAL_LINE])
    np.testing.assert_allclose(np.quantile(points, 0.975, axis=0), 1.96, atol=0.015)
    np.testing.assert_allclose(np.cov(points.T), [[1, 0.6], [0.6, 1]], atol=0.015)
