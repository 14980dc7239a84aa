"""Fallback from a filter that fails to the next one."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import VOLATILITY, volatility

import latentzoo as lz
from latentzoo.inference.filters.base import LoglikEvaluator
from latentzoo.inference.filters.fallback import FallbackEvaluator, run_with_fallback
from latentzoo.inference.filters.grid.filter import GridFilter


def raise_inference_error(*arguments):
    raise lz.InferenceError(f"{arguments[0]} failed")


def test_likelihood_when_first_filter_fails_returns_next_filters_value(monkeypatch):
    monkeypatch.setattr(GridFilter, "estimate_loglik", raise_inference_error)
    data = lz.simulate(volatility, VOLATILITY, 60).data
    assert lz.loglik(volatility, data, VOLATILITY) == lz.loglik(volatility, data, VOLATILITY, filter="guided")


def test_run_with_fallback_when_all_filters_fail_reports_each_failure():
    with pytest.raises(lz.InferenceError, match=r"^grid failed; guided failed$"):
        run_with_fallback(["grid", "guided"], raise_inference_error)


@pytest.mark.parametrize(("allows_fallback", "expected"), [(True, [1.0, -2.0]), (False, [1.0, np.nan])])
def test_fallback_evaluator_with_nan_value_replaces_it_only_if_allowed(allows_fallback, expected):
    first = SimpleNamespace(
        allows_fallback=allows_fallback,
        compute=lambda thetas, seeds: np.where(thetas < 2, thetas, np.nan)[:, 0],
    )
    second = SimpleNamespace(allows_fallback=False, compute=lambda thetas, seeds: -thetas[:, 0])
    evaluator = FallbackEvaluator([first, second], lambda stub: LoglikEvaluator(stub.compute))
    np.testing.assert_array_equal(evaluator(np.array([[1.0], [2.0]]), np.arange(2)), expected)
