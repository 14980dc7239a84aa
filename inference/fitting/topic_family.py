"""The family of topic models. Importing it imports Numba."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from latentzoo._base.errors import DataError
from latentzoo.inference.estimation.context import Task
from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.lda.conjugacy import prove_conjugacy
from latentzoo.inference.lda.context import TopicContext
from latentzoo.inference.lda.corpus import Corpus, build_corpus
from latentzoo.inference.lda.explanation import explain_topic_model
from latentzoo.inference.lda.gibbs import run_gibbs_sampler
from latentzoo.inference.lda.particle_filter import run_particle_filter
from latentzoo.inference.lda.priors import TopicPriors
from latentzoo.inference.lda.variational import run_variational_em
from latentzoo.inference.model.model import Model, TopicModel
from latentzoo.inference.runtime.checkpoint import CheckpointKey

from .family import FamilyKind, FitSettings, ModelFamily
from .file_format import TOPIC_FIT_LAYOUT

_ESTIMATORS: dict[str, Callable[..., TopicResult]] = {
    "mle": run_variational_em,
    "mcmc": run_gibbs_sampler,
    "smc": run_particle_filter,
}
_METHOD_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {name: (name, {}) for name in _ESTIMATORS}


@dataclass(frozen=True)
class TopicProblem:
    """A topic model, and a corpus that is in time order and has no unused word."""

    model: TopicModel
    corpus: Corpus

    @cached_property
    def priors(self) -> TopicPriors:
        """The model's Dirichlet priors over this vocabulary."""
        return prove_conjugacy(self.model, self.corpus.vocabulary)


class TopicFamily(ModelFamily[TopicProblem, TopicResult]):
    """Models of exchangeable documents with Dirichlet-categorical conjugacy."""

    kind = FamilyKind.TOPICS
    estimators = _ESTIMATORS
    method_variants = _METHOD_VARIANTS
    file_layout = TOPIC_FIT_LAYOUT

    def bind_problem(
        self, model: Model, data: Any, settings: FitSettings, padded_length: int = 0
    ) -> TopicProblem:
        assert isinstance(model, TopicModel)
        if settings.filter != "auto" or settings.particles is not None:
            raise DataError(
                "filter= and particles= are for state-space models; smc takes population=. "
                f"Got filter={settings.filter!r} and particles={settings.particles!r}"
            )
        return TopicProblem(model, build_corpus(model, data).select_for_fitting())

    def get_model(self, problem: TopicProblem) -> Model:
        return problem.model

    def explain_model(self, model: TopicModel, data: Any) -> str:
        return explain_topic_model(model, data)

    def describe_inputs(self, model: Model, data: Any) -> CheckpointKey:
        problem = data if isinstance(data, TopicProblem) else self.bind_problem(model, data, FitSettings())
        corpus = problem.corpus
        inputs = (corpus.fingerprint, corpus.index, corpus.aligned)
        return CheckpointKey(inputs, lambda: problem.priors.describe_for_checkpoint())

    def run_estimator(
        self,
        problem: TopicProblem,
        estimator: Callable[..., TopicResult],
        task: Task[TopicResult],
        options: Mapping[str, Any],
    ) -> dict[str, Any]:
        context = TopicContext(**vars(task), corpus=problem.corpus, priors=problem.priors)
        return {
            "estimation": estimator(context, **options),
            "corpus": problem.corpus,
            "topic_names": problem.priors.topic_names,
        }
