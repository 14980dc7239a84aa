"""The AUC of direction scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import latentzoo as lz
from latentzoo.central_bank import DocumentFeatures
from latentzoo.central_bank.stances import compute_auc


@given(st.integers(0, 10**6))
def test_compute_auc_with_ties_matches_pairwise_comparisons(seed):
    rng = np.random.default_rng(seed)
    positives = rng.integers(5, size=30)
    negatives = rng.integers(5, size=20)
    auc, standard_error = compute_auc(positives, negatives)
    assert auc == pytest.approx(roc_auc_score([1] * 30 + [0] * 20, np.r_[positives, negatives]))
    comparisons = (np.sign(positives[:, None] - negatives) + 1) / 2
    variance = comparisons.mean(axis=1).var(ddof=1) / 30 + comparisons.mean(axis=0).var(ddof=1) / 20
    assert standard_error**2 == pytest.approx(variance)


@pytest.mark.real_data
def test_stance_agreement_after_training_on_early_minutes_exceeds_one_half(real_data_directory):
    minutes = lz.datasets.read_documents(real_data_directory / "text/fomc_minutes.jsonl.gz")
    labelled = lz.datasets.read_stances(real_data_directory / "text/fomc_hawkish_dovish_sentences.csv.gz")
    table = lz.central_bank.stance_agreement(DocumentFeatures().fit(minutes[:40]), labelled)
    assert table.loc["direction", "lower"] > 0.5
