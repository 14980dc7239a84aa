"""`model.explain` for a topic model: the conjugacy that was proved, and the methods that follow from it."""

from typing import Any

from latentzoo._base.errors import NotApplicableError
from latentzoo.inference.model.model import TopicModel

from .conjugacy import prove_conjugacy
from .corpus import build_corpus


def explain_topic_model(model: TopicModel, documents: Any) -> str:
    """Return a description of `model` on `documents`, or the reason why no method applies to it."""
    corpus = build_corpus(model, documents).select_for_fitting()
    try:
        priors = prove_conjugacy(model, corpus.vocabulary)
    except NotApplicableError as error:
        return str(error)
    parameter_names = [priors.document_topic.parameter_name, priors.topic_word.parameter_name]
    learned_names = " and ".join(name for name in parameter_names if name)
    return (
        f"{model.name}: {priors.topic_count} topics in {corpus}.\n"
        "Proved: each token's topic is categorical in its document's Dirichlet shares, and its word in that "
        "topic's Dirichlet probabilities. Conjugacy integrates both out.\n"
        f"Learnt parameters of the priors: {learned_names or 'none'}.\n"
        "Methods: mcmc is collapsed Gibbs sampling, mle is variational EM, smc is a particle filter."
    )
