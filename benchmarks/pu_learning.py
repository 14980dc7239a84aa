"""An epoch of PU learning beside PyTorch. As a script, it prints accuracy instead."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import BENCHMARK_DIRECTORY, get_data_directory, run_isolated_peer
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from tables import PeerComparison
from timing import time_repeated_calls

import latentzoo as lz
from latentzoo.text.pu import ARCHITECTURES
from latentzoo.text.pu_network import ADAM_EPSILON

CLASS_PRIOR = 0.2  # the horizon study's default


def run_peer(script, x, arrays, argument):
    """PU_PEER_PYTHON may name a Python that has the peers, which saves downloading PyTorch."""
    with tempfile.TemporaryDirectory() as directory:
        sparse.save_npz(Path(directory, "x.npz"), x)
        np.savez(Path(directory, "rows.npz"), **arrays)
        if python := os.environ.get("PU_PEER_PYTHON"):
            return json.loads(
                subprocess.check_output([python, BENCHMARK_DIRECTORY / script, directory, argument])
            )
        return run_isolated_peer(script, directory, argument)


def read_survey():
    """Return the paper's answers as a word indicator matrix, whether each is current, and its month index."""
    answers = lz.datasets.read_watchers(get_data_directory() / "text/economy_watchers_2016_2019.csv.gz")
    survey = lz.text.Survey(answers[answers["month"] <= "2019-06"])
    is_current = (survey.answers["kind"] == "current").to_numpy()
    return survey.bag.holds, is_current, pd.factorize(survey.answers["month"])[0]


def benchmark_epoch():
    x, labelled, period = read_survey()
    model = lz.text.PUClassifier(CLASS_PRIOR, real_time=False)

    def measure_cpu_ms(_):
        start_time = time.process_time()
        model.fit(x, labelled, period)
        return 1000 * (time.process_time() - start_time)

    fit_ms, fit_cpu_ms = time_repeated_calls(measure_cpu_ms)
    cpu_ms = np.median(fit_cpu_ms) / model.epochs
    options = json.dumps(model.get_params() | {"eps": ADAM_EPSILON})
    peer = run_peer("peer_torch.py", x, {"labelled": labelled, "period": period}, options)
    auc = model.score(x, labelled, period)
    assert abs(auc - peer["value"]) < 0.01
    note = (
        f"AUC of current against future {auc:.3f} and {peer['value']:.3f}; {x.shape[1]:,} words; "
        f"processor time {cpu_ms:,.0f} and {peer['cpu_ms']:,.0f} ms; only ours includes batching"
    )
    yield PeerComparison("Multi-task PU epoch", "PyTorch, dense", fit_ms / model.epochs, peer["ms"], 5, note)


def score_architectures():
    """Return each architecture's AUC of current against future answers, on held-out answers."""
    x, labelled, period = read_survey()
    is_test = np.random.default_rng(0).random(len(period)) < 0.2
    variants = {name: {"architecture": name, "real_time": False} for name in ARCHITECTURES} | {
        "real time": {}
    }
    scores = {}
    for name, options in variants.items():
        model = lz.text.PUClassifier(CLASS_PRIOR, **options)
        model.fit(x[~is_test], labelled[~is_test], period[~is_test])
        scores[name] = model.score(x[is_test], labelled[is_test], period[is_test])
    return pd.Series(scores)


def read_labelled_corpora():
    """Yield each corpus's name, its texts, and the binary labels that people gave them."""
    answers = lz.datasets.read_watchers(get_data_directory() / "text/economy_watchers_2008_2011.csv.gz")
    answers = answers[(answers["kind"] == "current") & (answers["rank"] != 2)].drop_duplicates("text")
    answers = answers.sample(8000, random_state=0)
    yield "Watchers", answers["text"], answers["rank"].to_numpy() > 2
    sentences = pd.read_csv(get_data_directory() / "text/fomc_hawkish_dovish_sentences.csv.gz")
    sentences = sentences.drop_duplicates("sentence")
    yield "FOMC", sentences["sentence"], sentences["label"].to_numpy() == 1


def predict_probabilities(x, is_positive, train, test, rng):
    """Predict the test rows by each classifier, with half of the training positives labelled."""
    labelled = is_positive[train] & (rng.random(len(train)) < 0.5)
    prior = is_positive[train].mean()
    rows = np.append(train[labelled], train)
    model = lz.text.PUClassifier(prior).fit(x[rows], np.arange(len(rows)) < labelled.sum())
    peers = run_peer("peer_pulearn.py", x, {"train": train, "test": test, "labelled": labelled}, str(prior))

    def predict_by_regression(labels):
        return LogisticRegression().fit(x[train].astype(float), labels).predict_proba(x[test])[:, 1]

    return {
        "PUClassifier": special.expit(model.decision_function(x[test])),
        **{f"pulearn, {name}": np.array(probabilities) for name, probabilities in peers.items()},
        "Unlabelled as negative": predict_by_regression(labelled),
        "All labels known": predict_by_regression(is_positive[train]),
    }


def score_hidden_labels(fold_count=4):
    results = []
    for corpus, texts, is_positive in read_labelled_corpora():
        x = lz.text.bag_of_words(texts, min_documents=5).holds
        rng = np.random.default_rng(0)
        folds = rng.permutation(len(texts)) % fold_count
        print(f"{corpus}: {len(texts):,} texts, {is_positive.mean():.0%} positive")
        for fold in range(fold_count):
            train = np.flatnonzero(folds != fold)
            test = np.flatnonzero(folds == fold)
            for name, probabilities in predict_probabilities(x, is_positive, train, test, rng).items():
                auc = roc_auc_score(is_positive[test], probabilities)
                accuracy = balanced_accuracy_score(is_positive[test], probabilities > 0.5)
                results.append((corpus, name, auc, accuracy))
    table = pd.DataFrame(results, columns=["corpus", "classifier", "AUC", "balanced accuracy"])
    return table.groupby(["corpus", "classifier"], sort=False).agg(["mean", "sem"])


if __name__ == "__main__":
    for build_table in (score_hidden_labels, score_architectures):
        print(build_table().round(3).to_string(), flush=True)
