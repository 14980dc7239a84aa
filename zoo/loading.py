"""Loads saved fits, and supplies the zoo's functions, which the files may name."""

import os
from dataclasses import replace
from typing import Any

from latentzoo.inference.fitting.result import Result
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.fitting.storage import load_fit
from latentzoo.inference.model.model import Model

from . import models
from .models.returns import get_legacy_return_unit, get_return_unit


def load(path: str | os.PathLike[str], model: Model | None = None) -> Any:
    """Load a saved `Fit` or `TopicFit`. The file holds no code, so none is run.

    Args:
        path: A file that `save` wrote.
        model: A user-defined model, which is checked against the fit. Without it the saved results
            are available, but nothing new can be computed. A zoo model is rebuilt from the file.

    Returns:
        The `Fit` or `TopicFit`.

    Raises:
        DataError: The file is not a saved fit, or is damaged.
        ModelError: `model` differs from the fitted model.
    """
    registry = {name: getattr(models, name) for name in dir(models)}
    return load_fit(path, model, registry, _restore_unit)


def _restore_unit(fit: Result) -> Result:
    """A fit of returns that records no unit was saved when the unit was any power of ten."""
    if not isinstance(fit, Fit) or fit.declared().unit is not get_return_unit:
        return fit
    if fit.likelihood_options.unit is not None:
        return fit
    options = replace(fit.likelihood_options, unit=get_legacy_return_unit(fit.data))
    return replace(fit, likelihood_options=options)
