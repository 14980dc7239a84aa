"""Observe a news index beside the yield curve, and see whether it helps to predict the yields.

Usage: python examples/news_index.py YIELDS INDEX 2008 2011
"""

import sys

import latentzoo as lz

yields_file, index_file, start, end = sys.argv[1:]
yields = lz.datasets.read_yields(yields_file).loc[start:end]
index = lz.datasets.read_series(index_file)
index_name = index.columns[0]
maturities = [2, 5, 7, 10, 20, 30]

baseline_fit = lz.fit(lz.models.yield_curve(maturities=maturities), yields)
index_model = lz.models.yield_curve(maturities=maturities, text=[index_name])
index_fit = lz.fit(index_model, lz.join(yields, index))
print(index_fit)

# The two models observe different series, so only their scores for the yields can be compared.
gain = index_fit.run.joint_scores(maturities) - baseline_fit.run.joint_scores()
print(f"One-step log score of the yields, with the index minus without: {gain[20:].sum():+.1f}")
