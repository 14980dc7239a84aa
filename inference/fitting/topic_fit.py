"""The fit of a topic model, by any method. Importing it imports Numba."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, ModelError, require_count
from latentzoo.inference.diagnostics.diagnosis import CheckResult
from latentzoo.inference.diagnostics.idata import build_data_tree, build_topic_groups
from latentzoo.inference.diagnostics.topics import run_topic_checks
from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.lda.coherence import compute_coherence
from latentzoo.inference.lda.corpus import Corpus, build_corpus
from latentzoo.inference.lda.document_inference import (
    DEFAULT_PARTICLE_COUNT,
    DocumentPosterior,
    infer_documents,
)
from latentzoo.inference.lda.label_switching import find_recurrences, find_top_words
from latentzoo.inference.model.model import TopicModel
from latentzoo.inference.posterior.mixing import compute_bulk_ess, compute_r_hat

from .result import Result
from .runner import update_fit
from .topic_family import TopicFamily, TopicProblem

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TopicFit(Result):
    """Estimated topics, their stability across runs, and inference for new documents.

    `params` has the `topics`, each one's `share` of the tokens, and the priors' learned parameters.

    Attributes:
        corpus: The fitted documents' word counts.
        topic_names: The label of each topic.
    """

    family = TopicFamily()

    estimation: TopicResult
    corpus: Corpus
    topic_names: list[str]

    @property
    def bayesian(self) -> bool:
        return self.method != "mle"

    @property
    def fingerprint(self) -> str:
        return self.corpus.fingerprint

    @property
    def topics(self) -> pd.DataFrame:
        """Each topic's probability of each word."""
        return pd.DataFrame(self.params["topics"], self._topic_index, self.corpus.words, copy=True)

    @cached_property
    def idata(self) -> DataTree:
        """Draws with topics matched across chains, as an ArviZ DataTree."""
        groups = build_topic_groups(self.estimation, self.method, self.topic_names, self.corpus.words)
        return build_data_tree(groups, self.name, self.method, self.seed, self.status)

    def top_words(self, count: int = 10) -> pd.DataFrame:
        """List each topic's most probable words.

        Args:
            count: Number of words for each topic.

        Returns:
            A row for each topic and a column for each rank.
        """
        require_count("count", count)
        words = self.corpus.words.to_numpy()[find_top_words(self.params["topics"], count)]
        return pd.DataFrame(words, self._topic_index, pd.RangeIndex(1, words.shape[1] + 1, name="rank"))

    def coherence(self, count: int = 10) -> pd.Series:
        """Compute the mean normalized mutual information of pairs of top words in the fitted documents.

        Args:
            count: Number of top words of each topic, at least 2.

        Returns:
            For each topic, a value from -1 for words that never occur together, through 0 for
            independent words, to 1 for words that always do.
        """
        require_count("count", count, 2)
        coherence = compute_coherence(self.corpus.counts, find_top_words(self.params["topics"], count))
        return pd.Series(coherence, self._topic_index, name="coherence")

    def describe(self, count: int = 8) -> pd.DataFrame:
        """Tabulate the topics.

        Args:
            count: Number of top words to list.

        Returns:
            Each topic's share of the tokens with its 95% interval, its coherence, the fraction of runs in
            which it recurs, whether it is `stable` (recurs in all; missing with one run), and its top words.
        """
        coherence = self._get_or_compute_table("coherence", lambda: self.coherence().to_frame())
        share_estimates = self.estimates.loc[[f"share[{topic}]" for topic in self.topic_names]]
        columns = {
            "share": self.params["share"],
            "lower": share_estimates["lower"].to_numpy(),
            "upper": share_estimates["upper"].to_numpy(),
            "coherence": coherence["coherence"],
            **self._tabulate_stability(),
            "words": [" ".join(map(str, words)) for words in self.top_words(count).to_numpy()],
        }
        return pd.DataFrame(columns, self._topic_index)

    def shares(self, documents: Any = None, *, particles: int = DEFAULT_PARTICLE_COUNT) -> pd.DataFrame:
        """Compute each document's expected share of each topic.

        Args:
            documents: As `fit` takes them; by default, the fitted ones. Unseen words are ignored, so a
                document with no known word gets the prior's shares.
            particles: Particles for each document.

        Returns:
            Shape (documents, topics). Dated documents give a table that `latentzoo.join` takes.
        """
        corpus = self.corpus if documents is None else self._build_corpus(documents)
        table = pd.DataFrame(self._infer_topics(corpus, particles).shares, corpus.index, self._topic_index)
        table.attrs = {"aligned": corpus.aligned}
        return table

    def heldout(self, documents: Any, *, particles: int = DEFAULT_PARTICLE_COUNT) -> pd.DataFrame:
        """Score documents by the left-to-right estimate of their likelihood.

        Args:
            documents: As `fit` takes them.
            particles: Particles for each document.

        Returns:
            Each document's `loglik`, over its known `tokens`, and the number of `unseen` ones left out.
        """
        corpus = self._build_corpus(documents)
        known_token_counts = corpus.map_to_vocabulary(self.corpus.words).counts.sum(axis=1)
        columns = {
            "loglik": self._infer_topics(corpus, particles).logliks,
            "tokens": known_token_counts,
            "unseen": corpus.counts.sum(axis=1) - known_token_counts,
        }
        return pd.DataFrame(columns, corpus.index)

    def perplexity(self, documents: Any, *, particles: int = DEFAULT_PARTICLE_COUNT) -> float:
        """Compute the number of equally likely words that would be as hard to predict.

        Args:
            documents: As `fit` takes them.
            particles: Particles for each document.

        Returns:
            The exponential of the negative held-out log-likelihood per known token.

        Raises:
            DataError: If no word of `documents` is in the fit's vocabulary.
        """
        totals = self.heldout(documents, particles=particles).sum()
        if not totals["tokens"]:
            raise DataError("documents must contain a word of the fit's vocabulary, but they have none")
        return float(np.exp(-totals["loglik"] / totals["tokens"]))

    def summary(self) -> pd.DataFrame:
        """Return the estimates at the best mode, intervals across all modes, and each topic's stability."""
        table = self.estimates.drop(columns="note")
        variable_names = [name for name in self.params if name != "topics"]
        if self.method == "mcmc" or (self.method == "smc" and self.estimation.has_independent_runs):
            variables = [self.estimation.draws[name] for name in variable_names]
            table = table.assign(ess_bulk=compute_bulk_ess(variables), r_hat=compute_r_hat(variables))
        is_stable = self._tabulate_stability()["stable"]
        is_row_stable = pd.concat(is_stable.add_prefix(f"{name}[").add_suffix("]") for name in variable_names)
        return table.assign(stable=is_row_stable, note=self.estimates["note"])

    def declared(self) -> TopicModel:
        model = super().declared()
        if not isinstance(model, TopicModel):
            raise ModelError(f"the fit is of a topic model, which {model.name} is not")
        return model

    def update(self, new_rows: Any, *, seconds: float | None = None) -> Self:
        """Fit these documents and later ones together, adding new words. See `Result.update`."""
        model = self.declared()
        corpus = self.corpus.append_documents(self._build_corpus(new_rows))
        return update_fit(self, TopicProblem(model, corpus.select_for_fitting()), seconds)

    def record(self) -> dict[str, Any]:
        return {
            **super().record(),
            "documents": len(self.corpus),
            "words": len(self.corpus.words),
            "tokens": self.corpus.token_count,
            "topics": self.describe(10).to_dict("index"),
        }

    @property
    def _topic_index(self) -> pd.Index:
        return pd.Index(self.topic_names, name="topic")

    def _tabulate_stability(self) -> pd.DataFrame:
        """Return the fraction of runs in which each topic `recurs`, and whether it is `stable`."""
        recurrence = pd.Series(np.nan, self._topic_index)
        if self.estimation.has_independent_runs:
            is_recurring = find_recurrences(self.estimation.topic_similarities, self.params["topics"])
            recurrence[:] = is_recurring.mean(axis=0)
        return pd.DataFrame({"recurs": recurrence, "stable": recurrence.astype("Float64") == 1})

    def _build_corpus(self, documents: Any) -> Corpus:
        return build_corpus(self.model, documents, self.corpus.words)

    def _infer_topics(self, corpus: Corpus, particle_count: int) -> DocumentPosterior:
        known_corpus = corpus.map_to_vocabulary(self.corpus.words)
        prior = self.estimation.document_topic_prior
        return infer_documents(known_corpus, self.params["topics"], prior, particle_count, self.seed)

    def _run_checks(self) -> Iterable[CheckResult]:
        return run_topic_checks(self.estimation, self.method, self.describe())

    def _compute_signature(self) -> np.ndarray:
        return TopicProblem(self.declared(), self.corpus).priors.signature

    def _build_display_table(self) -> pd.DataFrame:
        return self.describe()

    def __repr__(self) -> str:
        table = self.describe().dropna(axis="columns", how="all")
        table["words"] = table["words"].str.ljust(table["words"].str.len().max())
        return (
            f"{self.name} by {self.method}, {self.corpus}: {self.status}\n"
            f"{table.to_string(float_format='{:.3f}'.format, na_rep='-', justify='left')}"
        )
