"""The unit of returns, the density of a zero return, and standardized inputs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import volatility as user_model

import latentzoo as lz
from latentzoo.inference.diagnostics.zeros import describe_unbounded_zeros
from latentzoo.inference.model.binding import bind_data
from latentzoo.models.returns import Ticked, get_return_unit, standardize_columns

ONE_PARAMETER_SV = lz.models.sv().fix(phi=0.9, sigma=0.3, mean=0.0)


def simulate_returns(volatility, unit=None, row_count=80):
    data = pd.DataFrame({"returns": np.random.default_rng(0).normal(0, volatility, row_count)})
    data.attrs = {"unit": unit} if unit else {}
    return data


@given(st.floats(0.2, 8))
def test_return_unit_without_a_record_tells_percent_from_decimals(volatility):
    assert get_return_unit(simulate_returns(volatility)) == 1
    assert get_return_unit(simulate_returns(volatility / 100)) == 0.01


@given(st.floats(0.04, 25))
def test_return_unit_with_a_record_is_the_recorded_one(volatility):
    assert get_return_unit(simulate_returns(volatility, "percent")) == 1
    assert get_return_unit(simulate_returns(volatility / 100, "decimal")) == 0.01


def test_return_unit_after_dividing_a_percent_table_is_decimal():
    assert get_return_unit(simulate_returns(1.5, "percent") / 100) == 0.01


@pytest.fixture
def read_regimes(write_file):
    """Read a file of simulated daily returns: 400 calm rows, 100 that are 12 times as volatile, 400 calm."""

    def read_table(calm_volatility, reader=lz.datasets.read_returns):
        volatilities = calm_volatility * np.repeat([1, 12, 1], [400, 100, 400])
        dates = pd.bdate_range("2010-01-04", periods=len(volatilities), name="date")
        table = pd.DataFrame({"returns": np.random.default_rng(0).normal(0, volatilities)}, dates)
        return reader(write_file(table.to_csv()), unit="percent")

    return read_table


@pytest.mark.parametrize("reader", [lz.datasets.read_returns, lz.datasets.read_factors])
@pytest.mark.parametrize("calm_volatility", [0.2, 0.4, 0.7])
@pytest.mark.parametrize("factor", [0.01, 1, 100])
def test_return_unit_of_rescaled_file_is_the_factor_in_every_window(
    read_regimes, reader, calm_volatility, factor
):
    data = read_regimes(calm_volatility, reader) * factor
    assert {get_return_unit(data[start:]) for start in range(0, 850, 25)} == {factor}


def test_return_unit_of_calm_asset_is_percent_at_the_magnitude_of_volatile_decimals(read_regimes):
    percent = read_regimes(0.05)
    decimal = read_regimes(0.4)[400:500] / 100
    assert 0.02 < percent["returns"][:60].abs().median() < 0.04
    assert 0.02 < decimal["returns"][:60].abs().median() < 0.04
    assert get_return_unit(percent) == 1
    assert get_return_unit(decimal) == 0.01


@pytest.mark.parametrize(("period", "magnitude", "factor"), [("YE", 15.0, 1), ("ME", 7.0, 0.01)])
def test_return_unit_of_resampled_file_is_the_factor(read_regimes, period, magnitude, factor):
    data = read_regimes(0.4).resample(period).sum().assign(returns=magnitude * factor)
    assert data.attrs["unit"] == "percent"
    assert get_return_unit(data) == factor


def test_return_unit_set_by_the_user_overrides_the_recorded_magnitude(read_regimes):
    data = read_regimes(0.1)
    data.attrs["unit"] = "decimal"
    assert get_return_unit(data) == 0.01


def test_return_unit_of_another_assets_column_stays_percent(read_regimes):
    data = read_regimes(1.0)
    data["returns"] /= 5  # 17 times below the file's central magnitude, but typical of percent
    assert get_return_unit(data) == 1


def test_concat_of_two_files_keeps_their_attrs(read_regimes):
    data = pd.concat([read_regimes(0.4)[:400], read_regimes(0.5)[400:]])
    assert data.attrs["kind"] == "log"
    assert get_return_unit(data[400:] / 100) == 0.01


@pytest.mark.thorough
def test_unit_of_rescaled_file_is_unchanged_by_update_and_load(read_regimes, tmp_path):
    data = read_regimes(0.4) / 100
    fit = lz.fit(ONE_PARAMETER_SV, data[400:420], starts=1)
    fit.update(data[420:460]).save(tmp_path / "fit.nc")
    loaded = lz.load(tmp_path / "fit.nc")
    assert loaded.likelihood.traced_model.unit == 0.01
    assert get_return_unit(loaded.data) == 0.01


@given(st.floats(1e-6, 10), st.sampled_from([None, 3.0, 10.0]))
def test_ticked_density_at_zero_is_near_the_mean_over_one_tick(scale, df):
    reference = stats.norm(0, scale) if df is None else stats.t(df, 0, scale)
    distribution = Ticked(0.0, scale, 0.02, df)
    mean_density = (2 * reference.cdf(0.01) - 1) / 0.02
    assert np.exp(distribution.log_prob(0.0)) == pytest.approx(mean_density, rel=0.12)
    assert distribution.log_prob(scale) == pytest.approx(reference.logpdf(scale))


def test_standardized_column_does_not_depend_on_later_rows():
    data = pd.DataFrame({"news": np.arange(30.0) % 3})
    pd.testing.assert_frame_equal(
        standardize_columns(data[:20], ["news"]), standardize_columns(data, ["news"])[:20]
    )


@pytest.mark.parametrize("volatility", [3e-3, 1e-5])
def test_zero_among_small_returns_is_unbounded_only_without_a_tick(volatility):
    data = simulate_returns(volatility)
    data.iloc[10] = 0.0
    assert describe_unbounded_zeros(bind_data(ONE_PARAMETER_SV, data)) is None
    assert "exactly zero" in describe_unbounded_zeros(bind_data(user_model, data))


@pytest.fixture(scope="module")
def calm_then_volatile():
    data = simulate_returns(1.0, row_count=60)
    data.iloc[:20] /= 100
    assert get_return_unit(data[:20]) != get_return_unit(data)
    return data


@pytest.mark.thorough
def test_unit_after_update_and_load_is_that_of_the_first_fit(calm_then_volatile, tmp_path):
    fit = lz.fit(ONE_PARAMETER_SV, calm_then_volatile[:20], starts=1)
    fit.update(calm_then_volatile[20:]).save(tmp_path / "fit.nc")
    assert lz.load(tmp_path / "fit.nc").likelihood.traced_model.unit == 0.01


@pytest.mark.thorough
def test_backtest_unit_does_not_depend_on_later_rows(calm_then_volatile):
    data = calm_then_volatile.copy()
    data.iloc[21] = 0.0  # only the density of a zero depends on the unit under maximum likelihood
    short, full = (
        lz.backtest(ONE_PARAMETER_SV, rows, start=20, refit=40, starts=1) for rows in (data[:22], data)
    )
    np.testing.assert_allclose(short.scores, full.scores[:2], atol=0.01)
