import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from topic_support import TINY_BAG

import latentzoo as lz


def build_custom_model(select_word_probabilities):
    @lz.model
    def custom_lda(vocabulary, documents, tokens):
        with numpyro.plate("k", 2):
            topics = numpyro.sample("w", dist.Dirichlet(np.full(len(vocabulary), 0.4)))
        with numpyro.plate("d", documents):
            shares = numpyro.sample("s", dist.Dirichlet(np.array([0.3, 0.9])))
            with numpyro.plate("n", tokens):
                assignment = numpyro.sample("z", dist.Categorical(shares))
                numpyro.sample("x", dist.Categorical(select_word_probabilities(topics, assignment)))

    return custom_lda


@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
def test_fit_with_custom_conjugate_program_equals_builtin_lda():
    custom_model = build_custom_model(lambda topics, assignment: topics[assignment])
    custom_fit = lz.fit(custom_model, TINY_BAG, "mcmc", draws=10)
    builtin_fit = lz.fit(lz.models.lda(2, alpha=[0.3, 0.9], beta=0.4), TINY_BAG, "mcmc", draws=10)
    assert custom_fit.topics.equals(builtin_fit.topics)


def test_fit_with_nonconjugate_program_raises_model_error():
    model = build_custom_model(lambda topics, assignment: 0.99 * topics[assignment] + 0.01 / 3)
    with pytest.raises(lz.ModelError, match="its word from that topic"):
        lz.fit(model, TINY_BAG, "mcmc")


def test_loglik_with_topic_model_raises_model_error():
    with pytest.raises(lz.ModelError, match="is a topic model"):
        lz.loglik(lz.models.lda(2), pd.DataFrame({"text": ["ant"]}), {})
