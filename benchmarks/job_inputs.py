"""Writes the input files of `whole_jobs.py`, five of each kind, from real data: `job_inputs.py DIRECTORY`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from linear_models import FACTOR_SERIES
from processes import get_data_directory

STOCK_POSITIONS = (11, 35, 59, 83, 107)  # evenly spaced among the 120 stocks
DECADE = slice("2009", "2018")


def write_prices(returns, path):
    prices = 100 * (1 + returns / 100).cumprod()
    prices.rename("Adj Close").to_csv(path)


def write_inputs(directory):
    markets = get_data_directory() / "markets"
    stocks = pd.read_csv(
        markets / "stocks/us_large_caps_returns_derived.csv.gz", index_col=0, parse_dates=True
    )
    log_volatility = np.log(stocks.loc[:"2023"].resample("ME").std())
    standardized = (log_volatility - log_volatility.mean()) / log_volatility.std()
    for index, position in enumerate(STOCK_POSITIONS):
        returns = stocks.iloc[:, position]
        write_prices(returns.iloc[-1501:], directory / f"short-{index}.csv")
        write_prices(returns.iloc[-5001:], directory / f"long-{index}.csv")
        write_prices(returns.loc[DECADE], directory / f"decade-{index}.csv")
        monthly = log_volatility.iloc[:, position].rename("y")
        monthly.to_csv(directory / f"monthly-{index}.csv")
        (100 * monthly.iloc[-100:]).to_csv(directory / f"level-{index}.csv")
        panel = standardized.iloc[:, position : position + len(FACTOR_SERIES)]
        panel.set_axis(FACTOR_SERIES, axis=1).to_csv(directory / f"panel-{index}.csv")
    nile = pd.read_csv(markets / "reference/nile.csv", index_col=0)["volume"]
    nile.rename("y").to_csv(directory / "level-0.csv")


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1]))
