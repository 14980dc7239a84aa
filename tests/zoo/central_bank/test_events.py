"""Changes in rates around releases."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.central_bank import rate_changes


def test_rate_changes_on_small_example_match_manual_result():
    days = pd.to_datetime(
        ["2024-01-04", "2024-01-05", "2024-01-08", "2024-01-09", "2024-01-10", "2024-03-01"]
    )
    rates = pd.DataFrame({1.0: [4.0, 4.1, 4.3, 4.0, np.nan, 1], 2.0: [2.0, 2, 2, 2.5, 2.0, 1]}, days)
    released = ["2024-01-04", "2024-01-05", "2024-01-06", "2024-01-09", "2024-01-10", "2024-02-01"]
    documents = pd.DataFrame({"date": pd.to_datetime(released)})
    changes = rate_changes(documents, rates)[["maturity", "release day", "next day"]]
    assert changes.dropna().T.to_dict("list") == {1: [1, 10, 20], 2: [1, 20, -30], 3: [2, 50, -50]}
    assert rate_changes(documents, rates[2.0], change="percent").iloc[3, -2:].tolist() == [25, -20]
    timed = pd.DataFrame(
        {"date": pd.DatetimeIndex(["2024-01-05 14:00", "2024-01-05 17:00"], tz="Europe/London")}
    )
    assert rate_changes(timed, rates, close="16:15 Europe/London")["release day"].tolist() == [10, 20]
    with pytest.raises(lz.DataError, match="not positive around 2024-01-05"):
        rate_changes(documents, rates - 4, change="percent")


def test_rate_changes_with_two_tables_never_span_both():
    days = pd.bdate_range("2024-01-01", periods=10)
    files = [pd.DataFrame({1.0: 9.0}, days[5:]), pd.DataFrame({3.0: 1.0}, days[:5])]
    changes = rate_changes(pd.DataFrame({"date": days}), files).dropna()
    assert changes["maturity"].to_dict() == {1: 3, 2: 3, 3: 3, 6: 1, 7: 1, 8: 1}
    assert not changes[["release day", "next day"]].any(axis=None)


@pytest.mark.real_data
def test_rate_changes_of_treasury_yield_match_file_differences(real_data_directory):
    path = real_data_directory / "markets/us_rates/fred/DGS1.csv"
    minutes = lz.datasets.read_documents(real_data_directory / "text/fomc_minutes.jsonl.gz")
    changes = rate_changes(minutes, lz.datasets.read_yields(path)).dropna()
    released = pd.read_json(real_data_directory / "text/fomc_minutes.jsonl.gz", lines=True)["release_date"]
    released = released[released > "2005-01-03"]
    steps = 100 * pd.read_csv(path, index_col=0, na_values=".")["DGS1"].dropna().diff()
    rows = steps.index.searchsorted(released)
    assert changes["release day"].tolist() == pytest.approx(steps.iloc[rows].tolist())
    assert changes["next day"].tolist() == pytest.approx(steps.iloc[rows + 1].tolist())
