# /// script
# requires-python = ">=3.14"
# dependencies = ["pulearn>=0.2"]
# ///
"""Fits pulearn's classifiers, in a separate environment because it needs a NumPy below 2.5."""

import json
import sys
from pathlib import Path

import numpy as np
from pulearn import BaggingPuClassifier, ElkanotoPuClassifier, NNPUClassifier
from scipy import sparse
from sklearn.linear_model import LogisticRegression

directory = Path(sys.argv[1])
prior = float(sys.argv[2])
x = sparse.load_npz(directory / "x.npz").astype(float)
rows = np.load(directory / "rows.npz")
train = x[rows["train"]]
test = x[rows["test"]]
labelled = rows["labelled"].astype(int)

# The first two take the rows that are left unlabelled; the risk takes a sample of the whole population.
elkan = ElkanotoPuClassifier(LogisticRegression(), random_state=0).fit(train.toarray(), labelled)
bagging = BaggingPuClassifier(
    LogisticRegression(), n_estimators=25, max_samples=int(labelled.sum()), oob_score=False, random_state=0
).fit(train, labelled)
# With its default steps, or without centring, it calls every row negative (AUC 0.55 on the FOMC sentences).
mean = np.asarray(train.mean(axis=0)).ravel()
risk = NNPUClassifier(prior, max_iter=200, learning_rate=20.0, random_state=0).fit(
    sparse.vstack([train[labelled == 1], train]).toarray() - mean,
    np.repeat([1, 0], [labelled.sum(), len(labelled)]),
)
probabilities = {
    "Elkan-Noto": elkan.predict_proba(test.toarray()),
    "bagging": bagging.predict_proba(test.toarray()),
    "non-negative risk": risk.predict_proba(test.toarray() - mean),
}
print(json.dumps({name: values[:, 1].tolist() for name, values in probabilities.items()}))
