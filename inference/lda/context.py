"""The inputs that every topic estimator receives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentzoo.inference.estimation.context import Task
from latentzoo.inference.estimation.results import TopicResult

from .corpus import Corpus
from .document_inference import infer_documents
from .priors import DirichletPrior, TopicPriors

SEED_LIMIT = 2**62  # exclusive upper bound of a kernel's seed, which must fit an int64
_MEDIAN_DRAW_COUNT = 255  # hyperprior draws; an initial value needs only an approximate median


@dataclass(frozen=True)
class TopicContext(Task[TopicResult]):
    """A task, with its documents and the model's priors over their vocabulary."""

    corpus: Corpus
    priors: TopicPriors

    def compute_initial_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `alpha` and `beta`: the previous fit's estimates, or else the hyperpriors' medians."""
        alpha = self._compute_initial_parameter(self.priors.document_topic)
        beta = self._compute_initial_parameter(self.priors.topic_word)
        return alpha, beta

    def _compute_initial_parameter(self, prior: DirichletPrior) -> np.ndarray:
        if self.previous and prior.parameter_name:
            return np.asarray(self.previous.params[prior.parameter_name])
        return np.median(prior.draw_parameters(np.random.default_rng(0), _MEDIAN_DRAW_COUNT), axis=0)

    @cached_property
    def previous_run_topics(self) -> np.ndarray:
        """The topics that an update continues from, of shape (runs, topics, words); empty for a new fit.

        A fit that stores no run's topics counts as one run. New words get the smallest probability.
        """
        if self.previous is None:
            return np.empty((0, self.priors.topic_count, len(self.corpus.words)))
        topics = self.previous.run_topics
        if topics is None:
            topics = self.previous.params["topics"][None]
        new_word_count = len(self.corpus.words) - topics.shape[2]
        return np.pad(topics, [(0, 0), (0, 0), (0, new_word_count)], constant_values=topics.min())

    def draw_assignments(self, corpus: Corpus, topics: np.ndarray, seed: int) -> np.ndarray:
        """Draw a topic for each token of `corpus`, given `topics` and the initial `alpha`."""
        alpha = self._compute_initial_parameter(self.priors.document_topic)
        document_topic_prior = self.priors.compute_document_topic_prior(alpha)
        return infer_documents(corpus, topics, document_topic_prior, particle_count=1, seed=seed).assignments
