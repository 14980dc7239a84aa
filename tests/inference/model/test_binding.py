"""Tables as model inputs: validation, lagged values, covariates and padding."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from declaration_support import (
    DATA,
    FORECAST_DRAW_COUNT,
    STANDARD_NORMAL,
    observe_with_noise,
    step_random_walk,
)
from scipy import stats
from support import AR, MAX_Z_SCORE, build_model, noisy_ar

import latentzoo as lz


def test_bind_data_invalid_rows_names_date():
    with pytest.raises(lz.DataError, match="two rows for 2024-01-03"):
        lz.loglik(noisy_ar, DATA.iloc[[0, 0, 1]], AR)
    with pytest.raises(lz.DataError, match="infinite at 2024-01-04"):
        lz.loglik(noisy_ar, DATA.assign(y=[0, np.inf, 0]), AR)


def test_bind_data_newest_first_gives_same_loglik():
    assert lz.loglik(noisy_ar, DATA[::-1], AR) == lz.loglik(noisy_ar, DATA, AR)


def test_bind_data_partly_missing_dirichlet_raises():
    model = build_model(
        STANDARD_NORMAL,
        step_random_walk,
        lambda x, step: {("y", "u"): dist.Dirichlet(jnp.exp(x) * jnp.ones(2))},
    )
    with pytest.raises(lz.DataError, match="partly missing at 2024-01-05"):
        lz.loglik(model, DATA, {})


@pytest.mark.parametrize(
    ("distribution_type", "value"), [(dist.Poisson, -1.0), (dist.Poisson, 2.5), (dist.LogNormal, 0.0)]
)
def test_bind_data_value_outside_fixed_support_raises_before_filtering(distribution_type, value):
    def observe(x, step):
        return observe_with_noise(x, step) | {("a", "b"): distribution_type(jnp.exp(x)).expand([2])}

    model = build_model(STANDARD_NORMAL, step_random_walk, observe)
    data = DATA.assign(a=[1.0, np.nan, 3.0], b=[np.nan, 2.0, 1.0])
    lz.Likelihood(model, data)
    with pytest.raises(lz.DataError, match=f"'b' is {value:g} at 2024-01-05"):
        lz.Likelihood(model, data.assign(b=[np.nan, 2.0, value]))


def test_previous_after_gap_is_latest_value_and_first_row_is_unscored():
    model = build_model(
        STANDARD_NORMAL,
        lambda x, step: STANDARD_NORMAL,
        lambda x, step: {"y": dist.Normal(0.5 * step.previous["y"] + x, 1.0)},
    )
    data = pd.DataFrame({"y": [2.0, np.nan, 3.0, 1.0]})
    assert lz.loglik(model, data, {}) == pytest.approx(
        stats.norm.logpdf([3.0, 1.0], [1.0, 1.5], 2**0.5).sum()
    )
    forecast = lz.run_filter(model, data, {}).forecast(2)["y"]
    standard_error = 1.6 / FORECAST_DRAW_COUNT**0.5
    np.testing.assert_allclose(forecast["mean"], [0.5, 0.25], atol=MAX_Z_SCORE * standard_error)
    np.testing.assert_allclose(forecast["sd"], [2**0.5, 2.5**0.5], atol=MAX_Z_SCORE * standard_error / 2**0.5)


def test_forecast_with_future_covariates_continues_calendar():
    model = build_model(
        STANDARD_NORMAL, lambda x, step: dist.Normal(0.5 * x + step.data["u"], 0.1), observe_with_noise
    )
    run = lz.run_filter(model, DATA.fillna(0), {})
    forecast = run.forecast(2, future=pd.DataFrame({"u": [10.0, 0.0]}))
    assert list(forecast.index.strftime("%m-%d")) == ["01-08", "01-09"]
    first_mean = 10 + run.states("filtered")["state", "mean"].iloc[-1] / 2
    tolerance = MAX_Z_SCORE * 0.15 / FORECAST_DRAW_COUNT**0.5
    np.testing.assert_allclose(forecast["state", "mean"], [first_mean, first_mean / 2], atol=tolerance)
    with pytest.raises(lz.DataError, match=r"reads 'u'.*future="):
        run.forecast(2)


def test_loglik_similar_length_does_not_recompile():
    compile_events = []

    def record_event(event, duration, **details):
        if "compile" in event:
            compile_events.append(event)

    data = pd.DataFrame({"y": np.sin(np.arange(1000.0))})
    lz.loglik(noisy_ar, data, AR)
    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        logliks = {lz.loglik(noisy_ar, data[:length], AR | {"phi": 1 / length}) for length in (970, 985, 999)}
        assert len(logliks) == 3
        assert compile_events == []
        lz.loglik(noisy_ar, data[:333], AR)
        assert compile_events
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)
