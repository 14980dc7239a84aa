"""Many betas at once, on simulated stocks over the real market of 2005-2014: `panel.py COUNT [pmr]`."""

import resource
import sys

import numpy as np
from processes import FRENCH_FACTORS, KB_PER_GB, get_data_directory
from timing import time_call

import latentzoo as lz

stock_count = int(sys.argv[1])
rng = np.random.default_rng(0)
market = lz.datasets.read_factors(get_data_directory() / FRENCH_FACTORS).loc["2005":"2014", ["Mkt-RF"]]
shape = (len(market), stock_count)
true_betas = rng.normal(1, 0.3, stock_count) + rng.normal(0, 0.015, shape).cumsum(axis=0)
returns = true_betas * market.to_numpy() + rng.uniform(0.8, 2, stock_count) * rng.normal(size=shape)
tables = {index: market.assign(returns=returns[:, index]) for index in range(stock_count)}
model = lz.models.pmr_beta() if sys.argv[2:] else lz.models.pmr_beta(dynamics="random-walk", noise="gaussian")

ms, panel = time_call(lambda: lz.fit_many(model, tables, states=["smoothed"]))
lower = panel.states("beta", statistic="lower").to_numpy()
upper = panel.states("beta", statistic="upper").to_numpy()
coverage = ((lower < true_betas) & (true_betas < upper)).mean()
peak_memory = [
    f"{resource.getrusage(process).ru_maxrss / KB_PER_GB:.1f}"
    for process in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
]
converged_count = panel.table["converged"].sum()
print(stock_count, converged_count, f"{ms / 1000:.0f}", *peak_memory, f"{coverage:.0%}", sep="\t")
