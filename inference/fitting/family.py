"""The protocol of a model family: all that fitting needs to know about state-space or topic models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cache
from importlib import metadata
from typing import Any, Self

import jax

from latentzoo.inference.estimation.context import Task
from latentzoo.inference.estimation.results import EstimationResult
from latentzoo.inference.model.model import Model
from latentzoo.inference.runtime.checkpoint import CheckpointKey, CheckpointLocation
from latentzoo.inference.runtime.file_layout import Record


class FamilyKind(StrEnum):
    """The model families. Each value is the name that saved files use."""

    STATE_SPACE = "state-space"
    TOPICS = "topics"


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """The keywords of `latentzoo.fit` that determine a run, with their defaults."""

    method: str = "mle"
    seed: int = 0
    filter: str = "auto"
    particles: int | None = None
    seconds: float | None = None
    checkpoint: CheckpointLocation = True
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build the settings from keywords as `latentzoo.fit` takes them: any unknown one is an option."""
        options = dict(keywords)
        setting_names = {setting.name for setting in fields(cls)} - {"options"}
        settings = {name: options.pop(name) for name in setting_names & options.keys()}
        return cls(**settings, options=options)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the version of each library that can change a seeded result, by name."""
    return {name: metadata.version(name) for name in ("latentzoo", "jax", "numpyro", "numpy")}


class ModelFamily[Problem, R: EstimationResult](ABC):
    """A kind of model. `Problem` is such a model bound to data, and `R` is its estimators' result.

    Attributes:
        kind: Identifies the family.
        estimators: By the value of `method=`. Each takes a context, then its options.
        method_variants: The method and options of each row of `compare_methods`, by name.
        file_layout: Where a file stores each field of the family's fit.
    """

    kind: FamilyKind
    estimators: Mapping[str, Callable[..., R]]
    method_variants: Mapping[str, tuple[str, Mapping[str, Any]]]
    file_layout: Record

    @abstractmethod
    def bind_problem(self, model: Model, data: Any, settings: FitSettings, padded_length: int = 0) -> Problem:
        """Validate the user's data and bind the model to them.

        Args:
            model: A model of this family.
            data: As `latentzoo.fit` takes them.
            settings: Its `filter` and `particles` select how the likelihood is computed.
            padded_length: Rows to pad to, if that lets data of several lengths share compiled code.

        Returns:
            The problem that an estimator solves.

        Raises:
            DataError, ModelError: If the model or the settings do not apply to the data.
        """

    @abstractmethod
    def get_model(self, problem: Problem) -> Model:
        """Return the model that `problem` binds."""

    @abstractmethod
    def explain_model(self, model: Any, data: Any) -> str:
        """Return the text of `Model.explain` for a model of this family."""

    @abstractmethod
    def describe_inputs(self, model: Model, data: Any) -> CheckpointKey:
        """Return a key of what the program computes and of the data, which may already be a `Problem`."""

    @abstractmethod
    def run_estimator(
        self, problem: Problem, estimator: Callable[..., R], task: Task[R], options: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Run one of `estimators`.

        Args:
            problem: The model and data.
            estimator: The function to run.
            task: The seed, checkpoint, deadline and earlier result.
            options: Keywords of `estimator`, already validated by name.

        Returns:
            The fields that the family's fit adds to `Result`, and `estimation`.

        Raises:
            InferenceError: If the estimator cannot reach its promised accuracy.
        """

    def build_checkpoint_key(self, model: Model, data: Any, *settings: Any) -> CheckpointKey:
        """Identify a computation by the whole model specification, the data and the library versions.

        The program counts by what it computes, so closures, globals, priors, fixed values and added
        observations are all covered.

        Args:
            model: A model of this family.
            data: The user's data, or the `Problem` that was built from them.
            settings: Whatever else determines the result, such as the method, its options and the seed.

        Returns:
            A key that is equal in every process for equal arguments.

        Raises:
            DataError, ModelError: If `model` cannot be applied to `data`.
        """
        settings = jax.tree.map(lambda leaf: leaf, settings)  # sorts the keys of dicts
        key = self.describe_inputs(model, data)
        return key.extend(get_library_versions(), model.name, model.clock, settings)
