from scipy import special
from support import MAX_Z_SCORE
from topic_support import TINY_BAG, compute_polya_log_probability, enumerate_counts

import latentzoo as lz


def test_particle_filter_on_tiny_corpus_matches_exact_evidence():
    document_topic_counts, topic_word_counts = enumerate_counts(2)
    log_priors = compute_polya_log_probability(document_topic_counts, [0.3, 0.9])
    logliks = compute_polya_log_probability(topic_word_counts, 0.4)
    expected = special.logsumexp(log_priors + logliks)
    fit = lz.fit(lz.models.lda(2, alpha=[0.3, 0.9], beta=0.4), TINY_BAG, "smc", population=400)
    assert 0 < fit.log_evidence_error < 0.05
    assert abs(fit.log_evidence - expected) < MAX_Z_SCORE * fit.log_evidence_error
