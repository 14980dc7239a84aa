"""How often a topic fit's 95% intervals hold the matched estimates of a fit with another seed.

Usage: python benchmarks/topic_coverage.py
"""

import sys
import time
import warnings
from itertools import permutations

import numpy as np
import pandas as pd
from processes import get_data_directory

import latentzoo as lz
from latentzoo.inference.lda.label_switching import (
    compute_cosine_similarities,
    find_recurrences,
    match_topics,
)

SEED_COUNT = 4
TOKEN_COUNT = 30_000  # per corpus, approximately; bounds the run time
METHOD_OPTIONS = {"mcmc": {"draws": 40}, "smc": {}}
CORPORA = {  # the file, and the number of topics
    "Bank of England minutes": ("boe_mpc_minutes.jsonl.gz", 6),
    "Reuters articles": ("reuters_article_words_2008_2011.csv.gz", 20),
    "Reuters headlines": ("reuters_headlines_2008_2011.csv.gz", 10),
    "Economy Watchers": ("economy_watchers_2016_2019.csv.gz", 12),
}


def load_corpus(file_name):
    """Return the word counts of evenly spaced documents."""
    read = lz.datasets.read_watchers if "watchers" in file_name else lz.datasets.read_documents
    texts = read(get_data_directory() / "text" / file_name)["text"]
    pilot = lz.text.bag_of_words(texts[:: len(texts) // 20].tolist())
    document_count = round(TOKEN_COUNT * len(pilot) / pilot.counts.sum())
    indices = np.linspace(0, len(texts) - 1, document_count).astype(int)
    return lz.text.bag_of_words(texts.iloc[indices].tolist(), min_documents=2)


def compare_fits(fit, other_fit):
    """Return a row for each estimate of `fit`: whether its interval holds that of `other_fit`."""
    topics = fit.params["topics"]
    order = match_topics(other_fit.params["topics"], topics, np.zeros(len(topics)))
    similarities = compute_cosine_similarities(other_fit.params["topics"][order], topics)
    table = fit.summary()
    parameters = other_fit.params
    other_estimates = np.hstack([parameters["alpha"][order], parameters["beta"], parameters["share"][order]])
    table["variable"] = table.index.str.partition("[").get_level_values(0)
    table["is_covered"] = (table["lower"] <= other_estimates) & (other_estimates <= table["upper"])
    table.loc[table["variable"] == "share", "recurs"] = 1.0 * find_recurrences(similarities, topics)
    return table


def measure_coverage(bag, topic_count, method):
    start_time = time.process_time()
    model = lz.models.lda(topic_count)
    options = METHOD_OPTIONS[method]
    fits = [lz.fit(model, bag, method, seed=seed, checkpoint=False, **options) for seed in range(SEED_COUNT)]
    rows = pd.concat(compare_fits(*pair) for pair in permutations(fits, 2))
    shares = rows[rows["variable"] == "share"]
    is_stable = shares["stable"].to_numpy(bool)
    return {
        **rows.groupby("variable")["is_covered"].mean(),
        "relative_width": ((shares["upper"] - shares["lower"]) / shares["estimate"]).median(),
        "stable": is_stable.mean(),
        "stable_recurs": shares["recurs"][is_stable].mean(),
        "unstable_recurs": shares["recurs"][~is_stable].mean(),
        "cpu_seconds": (time.process_time() - start_time) / SEED_COUNT,
    }


def main():
    results = {}
    for name, (file_name, topic_count) in CORPORA.items():
        bag = load_corpus(file_name)
        label = f"{name}, {bag.counts.sum():,} tokens, K = {topic_count}"
        for method in METHOD_OPTIONS:
            results[label, method] = measure_coverage(bag, topic_count, method)
            print(f"Measured {method} on {label}", file=sys.stderr)
    print(pd.DataFrame.from_dict(results, "index").round(2).to_string())


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
        main()
