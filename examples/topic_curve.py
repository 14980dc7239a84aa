"""Observe a topic of the news beside the yield curve.

Usage: python examples/topic_curve.py YIELDS NEWS 2009 2011
"""

import sys

import numpy as np

import latentzoo as lz

yields_file, news_file, start, end = sys.argv[1:]
yields = lz.datasets.read_yields(yields_file)
maturities = [2, 5, 7, 10, 20, 30]
news = lz.at_close(lz.datasets.read_documents(news_file), yields).set_index("date", drop=False).sort_index()

# The topics are fitted before the curve's first day, so that no share looks ahead.
model = lz.models.lda(20, seeds={"fiscal": ["fiscal", "budget", "deficit", "debt"]})
topics = lz.fit(model, news[news["date"] < start], "mcmc", chains=1, draws=20)
shares = topics.shares(news.loc[start:end])[["fiscal"]]
data = lz.join(yields.loc[start:end], np.log(shares.groupby("date").mean()))
print(topics.top_words().loc["fiscal"].str.cat(sep=" "))
print(lz.fit(lz.models.yield_curve(maturities=maturities, text=["fiscal"]), data))
