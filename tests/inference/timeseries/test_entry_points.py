"""Each public function reads a table in an awkward form as it reads the clean one."""

from datetime import timedelta, timezone

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import AR, build_model, noisy_ar

import latentzoo as lz

DAYS = pd.bdate_range(end="2024-12-31", periods=60)
TABLE = pd.DataFrame({"y": np.sin(np.arange(60) / 3) + np.random.default_rng(0).normal(0, 0.4, 60)}, DAYS)
FORMS = {
    "text": lambda table: table.set_axis(table.index.strftime("%Y-%m-%d")),
    "Arrow column": lambda table: table.reset_index(names="Date").convert_dtypes(dtype_backend="pyarrow"),
    "Series of periods": lambda table: table["y"].to_period("D"),
    "MultiIndex": lambda table: pd.concat({"AAA": pd.concat({"AAA": table}, axis=1).swaplevel(axis=1)}),
    "dateutil zone": lambda table: table.tz_localize("dateutil/Asia/Tokyo").astype("Float64"),
    "fixed offset": lambda table: table.tz_localize(timezone(timedelta(hours=-5), "EST")),
}


@pytest.fixture(scope="module")
def clean_fit():
    return lz.fit(noisy_ar, TABLE[:50]).update(TABLE[50:])


@pytest.mark.thorough
@pytest.mark.parametrize("form", FORMS)
def test_fit_with_newest_first_table_in_any_form_matches_the_clean_one(form, clean_fit, tmp_path):
    def convert(table):
        return FORMS[form](table).iloc[::-1]

    assert lz.loglik(noisy_ar, convert(TABLE), AR) == lz.loglik(noisy_ar, TABLE, AR)
    lz.fit(noisy_ar, convert(TABLE[:50])).save(tmp_path / "fit.nc")
    fit = lz.load(tmp_path / "fit.nc", model=noisy_ar).update(convert(TABLE[50:]))
    assert fit.params == pytest.approx(clean_fit.params)
    assert fit.forecast(3).index.strftime("%m-%d %H").tolist() == ["01-01 00", "01-02 00", "01-03 00"]
    news = pd.Series([7.0], pd.DatetimeIndex(["2024-12-26"]), name="news")
    assert lz.join(convert(TABLE), news)["news"].dropna().index.day.tolist() == [27]


def test_backtest_with_newest_first_date_column_matches_the_clean_table():
    expected = lz.backtest(noisy_ar, TABLE, start="2024-12-16", refit=20)
    actual = lz.backtest(noisy_ar, FORMS["Arrow column"](TABLE).iloc[::-1], start="2024-12-16", refit=20)
    np.testing.assert_array_equal(actual.forecasts["noisy_ar"], expected.forecasts["noisy_ar"])


def test_forecast_with_known_market_skips_new_years_day():
    data = TABLE.copy()
    data.attrs["close"] = "16:00 America/New_York"
    assert lz.run_filter(noisy_ar, data, AR).forecast(1).index[0] == pd.Timestamp("2025-01-02")


def test_forecast_with_sessions_steps_by_the_time_to_each_bar():
    hours = pd.date_range(end="2024-03-08 14:00", periods=30, freq=pd.offsets.BusinessHour(end="16:00"))
    model = build_model(
        dist.Normal(0, 1),
        lambda x, step: dist.Normal(step.dt * 365.25 * 24, 1e-6),
        lambda x, step: {"y": dist.Normal(x, 1)},
    )
    forecast = lz.run_filter(model, pd.DataFrame({"y": 0.0}, list(hours)), {}).forecast(3)
    assert forecast.index.strftime("%d %H").tolist() == ["08 15", "11 09", "11 10"]
    np.testing.assert_allclose(forecast["state"]["mean"], [1, 66, 1], atol=1e-4)


def test_forecast_with_newest_first_future_reads_it_by_date():
    model = build_model(
        dist.Normal(0, 1),
        lambda x, step: dist.Normal(0, 1),
        lambda x, step: {"y": dist.Normal(step.data["z"], 1e-6)},
    )
    future = pd.DataFrame({"date": ["2025-01-03", "2025-01-02"], "z": [2.0, 1.0]})
    forecast = lz.run_filter(model, TABLE.assign(z=TABLE["y"]), {}).forecast(2, future)
    assert forecast["y"]["mean"].round(3).to_dict() == {
        pd.Timestamp(2025, 1, 2): 1,
        pd.Timestamp(2025, 1, 3): 2,
    }


def test_loglik_of_zoo_model_with_text_returns_raises():
    with pytest.raises(lz.DataError, match="'returns' holds text"):
        lz.loglik(lz.models.sv(), TABLE["y"].astype(str).rename("returns"), {})
