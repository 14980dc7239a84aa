"""Simulated documents, surveys and minutes for the tests of text models."""

import numpy as np
import pandas as pd
from scipy import sparse, special, stats

RATES = np.array([np.repeat([0.05, 0.2, 0.1], 8), np.repeat([0.2, 0.05, 0.1], 8)])  # negatives, positives


LOSSES = {
    "logistic": lambda margin: np.logaddexp(0, -margin),
    "sigmoid": lambda margin: special.expit(-margin),
}


def simulate_documents(seed, row_count=2000, prior=0.3, is_flipped=False):
    """Words, known labels, true classes, and the log-odds that the true rates give."""
    rng = np.random.default_rng(seed)
    rates = RATES[::-1] if is_flipped else RATES
    is_labeled = np.arange(row_count) < row_count // 2
    positive = is_labeled | (rng.random(row_count) < prior)
    x = rng.random((row_count, RATES.shape[1])) < rates[positive.astype(int)]
    log_odds = np.diff([stats.bernoulli.logpmf(x, class_rates).sum(axis=1) for class_rates in rates], axis=0)[
        0
    ]
    return sparse.csr_array(x), is_labeled, positive, log_odds + special.logit(prior)


def stack_periods(*samples):
    x, *others = zip(*samples, strict=True)
    period = np.repeat(np.arange(len(samples)), [matrix.shape[0] for matrix in x])
    return sparse.vstack(x), *map(np.concatenate, others), period


NEAR_WORDS = ["orders", "customers", "rain", "stock", "sales", "bookings"]
DISTANT_WORDS = ["ageing", "trade", "election", "pensions", "climate", "debt"]
COMMON_WORDS = ["shop", "town", "prices", "staff"]


def simulate_answers(month_count=3, answer_count=300, gap=1.0, seed=0):
    """30% of the future answers are near: they use the current answers' words, and rank `gap` higher."""
    rng = np.random.default_rng(seed)
    rows = []
    for month in pd.period_range("2020-01", periods=month_count, freq="M"):
        date = (month + 1).start_time + pd.Timedelta(days=9)
        for kind in ["current", "future"] * answer_count:
            is_near = kind == "current" or rng.random() < 0.3
            words = [*rng.choice(NEAR_WORDS if is_near else DISTANT_WORDS, 3), *rng.choice(COMMON_WORDS, 2)]
            if rng.random() < 0.2:
                words.append(f"event{'abcdef'[month.month]}")
            rank = rng.integers(0, 4) + (gap if is_near else 0.0)
            rows.append((month, date, kind, rank, " ".join(words), is_near))
    answers = pd.DataFrame(rows, columns=["month", "date", "kind", "rank", "text", "truly_near"])
    answers.attrs["simulated"] = True
    return answers


SUBJECTS = {
    "growth": ["demand", "investment", "output", "exports"],
    "prices": ["inflation", "prices", "wages", "oil"],
    "interest_rates": ["interest", "policy", "gilts", "curve"],
    "bank_lending": ["banks", "lending", "mortgages", "credit"],
}
DIRECTION_WORDS = {
    True: ["rose", "increased", "higher", "soared"],
    False: ["fell", "declined", "lower", "sank"],
}


def simulate_minutes(document_count, seed=0):
    """Monthly minutes, and daily rates that follow the direction of their sentences on prices."""
    rng = np.random.default_rng(seed)
    days = pd.bdate_range("2001-01-01", periods=21 * document_count + 21)
    changes = rng.normal(0, 0.01, len(days))
    texts = []
    for index in range(document_count):
        up_probabilities = dict(zip(SUBJECTS, rng.random(4), strict=True))
        changes[21 * index + 11] += 0.2 * (up_probabilities["prices"] - 0.5)
        token_lists = [
            [*rng.choice(SUBJECTS[name], 4), *rng.choice(DIRECTION_WORDS[rng.random() < probability], 4)]
            for name, probability in list(up_probabilities.items()) * 10
        ]
        sentences = [f"{' '.join(tokens)} and {rng.choice(['weak', 'solid'])}." for tokens in token_lists]
        texts.append(" ".join(sentences))
    documents = pd.DataFrame({"date": days[10::21][:document_count], "text": texts})
    return documents, pd.DataFrame({1.0: 5 + changes.cumsum()}, days)
