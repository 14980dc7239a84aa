"""A model's variants, its parameters and its explanation."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from declaration_support import DATA, STANDARD_NORMAL, observe_with_noise
from scipy import stats
from support import AR, VOLATILITY, build_model, noisy_ar, volatility

import latentzoo as lz

RETURNS = DATA.rename(columns={"y": "returns"})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (AR | {"noise": -1.0}, "'noise' is outside the support of its prior, HalfNormal"),
        (AR | {"nois": 1.0}, "no parameter 'nois'; did you mean 'noise'"),
        ({"phi": 0.5, "shock": 1.0}, "no value was given for the parameter 'noise'"),
        (AR | {"phi": [0.1, 0.2]}, r"'phi' has shape \(\), not \(2,\)"),
        (AR | {"phi": float("nan")}, "must be finite"),
        (AR | {"phi": np.float32(0.5)}, "float32"),
    ],
)
def test_loglik_invalid_params_names_parameter(params, message):
    with pytest.raises(lz.ModelError, match=message):
        lz.loglik(noisy_ar, DATA, params)


def test_loglik_invalid_filter_options_name_cause():
    with pytest.raises(lz.DataError, match="above the limit"):
        lz.loglik(noisy_ar, DATA, AR, filter="bootstrap", particles=10**9)
    with pytest.raises(lz.ModelError, match=r"filter='kalman' does not support volatility: .* not linear"):
        lz.loglik(volatility, RETURNS, VOLATILITY, filter="kalman")


def test_fix_one_parameter_keeps_loglik_and_original():
    fixed = noisy_ar.fix(phi=0.8)
    assert lz.loglik(fixed, DATA, {"shock": 0.6, "noise": 0.5}) == pytest.approx(
        lz.loglik(noisy_ar, DATA, AR)
    )
    with pytest.raises(lz.ModelError, match="'phi' is fixed"):
        lz.loglik(fixed, DATA, AR | {"phi": 0.1})
    assert not noisy_ar.fixed


def test_fix_unknown_parameter_raises():
    with pytest.raises(lz.ModelError, match="no parameter 'rho'"):
        noisy_ar.fix(rho=1).explain(DATA)


def test_with_priors_narrower_support_rejects_value():
    with pytest.raises(lz.ModelError, match="outside the support of its prior, Beta"):
        lz.loglik(noisy_ar.with_priors(phi=dist.Beta(2, 2)), DATA, AR | {"phi": -0.5})


def test_observe_link_with_parameter_matches_joint_normal():
    model = noisy_ar.observe(
        "u", lambda x, step: dist.Normal(2 * x, numpyro.sample("sd", dist.HalfNormal(1)))
    )
    expected = stats.multivariate_normal.logpdf([0.5, 1.0], cov=np.array([[1.25, 2.0], [2.0, 4.09]]))
    assert lz.loglik(model, DATA[:1], AR | {"sd": 0.3}) == pytest.approx(expected)
    without_link = lz.loglik(noisy_ar, DATA, AR)
    assert lz.loglik(model.fix(sd=0.3), DATA.assign(u=np.nan), AR) == pytest.approx(without_link)


def test_explain_volatility_model_names_filter_and_reasons():
    text = volatility.explain(RETURNS)
    assert "Filter: grid" in text
    assert "kalman: no, the model is not linear and Gaussian" in text
    assert "dt is 0.004 a row" in text


@pytest.mark.parametrize(
    ("index", "clock", "expected"),
    [
        (pd.DatetimeIndex(["2024-01-04", "2024-01-05", "2024-01-09"]), "rows", 2 / 250),
        (pd.DatetimeIndex(["2024-01-04", "2024-01-05", "2024-01-09"]), "calendar", 5 / 365.25),
        (pd.DatetimeIndex(["2024-01-31", "2024-02-29", "2024-03-28"]), "rows", 2 / 12),
        (pd.DatetimeIndex(["2024-01-01", "2024-01-20", "2024-06-01"]), "rows", 152 / 365.25),
        (pd.RangeIndex(3), "rows", 2.0),
    ],
)
def test_with_clock_each_index_sets_elapsed_years(index, clock, expected):
    model = build_model(STANDARD_NORMAL, lambda x, step: dist.Normal(x + step.dt, 1.0), observe_with_noise)
    run = lz.run_filter(model.with_clock(clock), pd.DataFrame({"y": np.nan}, index), {})
    assert run.states("predicted")["state", "mean"].iloc[-1] == pytest.approx(expected)
