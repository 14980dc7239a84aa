"""Finds the family of a model or of a saved fit. No other module selects one by type."""

from typing import Any

from latentzoo.inference.model.description import describe_model as describe_model
from latentzoo.inference.model.model import Model, TopicModel
from latentzoo.inference.runtime.checkpoint import CheckpointKey

from .family import FamilyKind
from .result import Result
from .state_space_fit import Fit


def get_family_kind(model: Model) -> FamilyKind:
    """Return the family that `model` belongs to."""
    return FamilyKind.TOPICS if isinstance(model, TopicModel) else FamilyKind.STATE_SPACE


def get_fit_type(kind: FamilyKind) -> type[Result]:
    """Return the class of a family's fits. Its attribute `family` implements `ModelFamily`."""
    if kind == FamilyKind.TOPICS:
        from .topic_fit import TopicFit  # imports Numba, which is slow and which time series do not need

        return TopicFit
    return Fit


def explain_model(model: Model, data: Any) -> str:
    """Return `ModelFamily.explain_model` of the model's family."""
    return get_fit_type(get_family_kind(model)).family.explain_model(model, data)


def build_checkpoint_key(model: Model, data: Any, *settings: Any) -> CheckpointKey:
    """Return `ModelFamily.build_checkpoint_key` of the model's family."""
    return get_fit_type(get_family_kind(model)).family.build_checkpoint_key(model, data, *settings)
