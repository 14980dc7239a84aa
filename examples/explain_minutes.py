"""Fit the central bank system on all but the latest minutes, and show what drives its prediction for those.

python examples/explain_minutes.py MINUTES RATES
"""

import sys

import latentzoo as lz

minutes_file, rates_file = sys.argv[1:]
minutes = lz.datasets.read_documents(minutes_file)
changes = lz.central_bank.rate_changes(minutes, lz.datasets.read_yields(rates_file))["next day"]

forest = lz.central_bank.RateForest().fit(minutes[:-1], changes[:-1])
date, text = minutes.iloc[-1]
print(f"{date:%Y-%m-%d}: predicted {forest.predict([text])[0]:+.1f} bp, observed {changes.iloc[-1]:+.1f} bp")
for row in forest.explain(text).head().itertuples():
    print(f"{row.effect:+.2f} {row.aspect}: {row.sentence}")
