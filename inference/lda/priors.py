"""The two Dirichlet priors of a topic model, in the form that the estimators use."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array

from latentzoo.inference.runtime.numpy_program import evaluate_once

# Arbitrary positive values at which hyperpriors are compared. Saved fits store the resulting signature.
_SIGNATURE_PROBES = (0.1, 2.0)
_EXCHANGEABILITY_PROBE = 0.37


def _draw_samples(distribution: dist.Distribution, draw_count: int, seed: Array) -> Array:
    return distribution.sample(jax.random.key(seed), (draw_count,))


@jax.jit
def _compute_log_density(distribution: dist.Distribution, value: np.ndarray) -> Array:
    return distribution.log_prob(value)


class DirichletPrior(NamedTuple):
    """Pseudocounts that are linear in at most one parameter: `offset + slope * parameter`.

    Attributes:
        offset: Shape (groups, topics). The prior of a document's shares has one group.
        slope: Shape (groups, topics).
        word_groups: Each word's row of `offset` and `slope`. Nearly all words share row 0.
        parameter_name: The parameter's site, or None if the pseudocounts are constant.
        hyperprior: The parameter's distribution, or None.
    """

    offset: np.ndarray
    slope: np.ndarray
    word_groups: np.ndarray
    parameter_name: str | None
    hyperprior: Any

    @property
    def is_learned(self) -> bool:
        return self.parameter_name is not None

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        return self.hyperprior.shape() if self.is_learned else ()

    def compute_pseudocounts(self, parameter: np.ndarray) -> np.ndarray:
        """Return the pseudocounts at `parameter`, of shape (groups, topics)."""
        return self.offset + self.slope * parameter

    def draw_parameters(self, rng: np.random.Generator, draw_count: int) -> np.ndarray:
        """Return hyperprior draws of shape (draw_count, *parameter_shape); zeros if there is no parameter."""
        if not self.is_learned:
            return np.zeros(draw_count)
        return evaluate_once(
            partial(_draw_samples, self.hyperprior, draw_count), np.array(rng.integers(2**31))
        )

    def compute_log_hyperprior(self, parameter: np.ndarray) -> np.ndarray:
        """Return the elementwise log-density of `parameter`; zero if there is no parameter."""
        if not self.is_learned:
            return np.zeros(())
        return np.asarray(_compute_log_density(self.hyperprior, parameter))


class TopicPriors(NamedTuple):
    """The priors of a conjugate topic model.

    Attributes:
        document_topic: The prior of a document's shares. The estimators call its parameter `alpha`.
        topic_word: The prior of a topic's word probabilities. They call its parameter `beta`.
        topic_names: The label of each topic.
    """

    document_topic: DirichletPrior
    topic_word: DirichletPrior
    topic_names: list[str]

    @property
    def topic_count(self) -> int:
        return len(self.topic_names)

    @property
    def signature(self) -> np.ndarray:
        """Checksums that nearly any change to the priors alters."""
        arrays = []
        for prior in (self.document_topic, self.topic_word):
            arrays += [prior.offset, prior.slope, prior.word_groups]
            for probe in _SIGNATURE_PROBES:
                arrays.append(prior.compute_log_hyperprior(np.full(prior.parameter_shape, probe)))
        return np.array([np.ravel(array) @ np.cos(np.arange(np.size(array))) for array in arrays])

    @property
    def exchangeability_classes(self) -> np.ndarray:
        """A class index for each topic. Topics of one class have equal priors, so their labels can switch."""
        probe = np.full(self.document_topic.parameter_shape, _EXCHANGEABILITY_PROBE)
        features = [
            self.document_topic.offset,
            self.document_topic.slope,
            self.topic_word.offset,
            self.topic_word.slope,
            self.document_topic.compute_log_hyperprior(probe) + np.zeros(self.topic_count),
        ]
        return np.unique(np.vstack(features), axis=1, return_inverse=True)[1]

    def compute_document_topic_prior(self, alpha: np.ndarray) -> np.ndarray:
        """Return a document's pseudocounts at `alpha`, of shape (topics,)."""
        return self.document_topic.compute_pseudocounts(alpha)[0]

    def permute_alpha(self, alpha: np.ndarray, permutation: np.ndarray) -> np.ndarray:
        """Return `alpha` for topics reordered by `permutation`; a scalar is unchanged."""
        return alpha[permutation] if self.document_topic.parameter_shape else alpha

    def describe_for_checkpoint(self) -> tuple[Any, ...]:
        """Return the priors and the names as arrays and plain values, for a checkpoint key."""
        leaves = jax.tree.leaves((self.document_topic, self.topic_word))
        return self.topic_names, self.signature, [np.atleast_1d(leaf) for leaf in leaves]
