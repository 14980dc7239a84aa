"""`latentzoo.fit`, for a model of any family."""

from functools import partial
from typing import TYPE_CHECKING, Any, overload

import pandas as pd

from latentzoo._base.progress import show_progress
from latentzoo.inference.model.model import Model, TopicModel
from latentzoo.inference.runtime.checkpoint import CheckpointLocation
from latentzoo.inference.runtime.deadline import run_with_deadline

from .family import FitSettings
from .registry import get_family_kind, get_fit_type
from .result import Result
from .runner import Deadlines, fit_problem, warn_if_not_converged
from .state_space_fit import Fit

if TYPE_CHECKING:
    from .topic_fit import TopicFit


@overload
def fit(model: TopicModel, data: Any, method: str = ..., **options: Any) -> TopicFit: ...
@overload
def fit(model: Model, data: pd.DataFrame, method: str = ..., **options: Any) -> Fit: ...
def fit(
    model: Model,
    data: Any,
    method: str = FitSettings.method,
    *,
    seed: int = FitSettings.seed,
    filter: str = FitSettings.filter,
    particles: int | None = FitSettings.particles,
    progress: bool = False,
    seconds: float | None = FitSettings.seconds,
    checkpoint: CheckpointLocation = FitSettings.checkpoint,
    **options: Any,
) -> Result:
    """Estimate a model's parameters. A fit that fails its checks comes with a `ConvergenceWarning`.

    Args:
        model: A state-space or topic model.
        data: A table with a row for each time step, or documents.
        method: `"mle"`, `"map"`, `"mcmc"` or `"smc"`.
        seed: Determines all random numbers.
        filter: As for `Likelihood`.
        particles: As for `Likelihood`.
        progress: Show progress bars on standard error.
        seconds: A time limit, which holds to within 10% and one second, compilation included.
        checkpoint: A directory in which a long run saves its progress, so that the same call resumes
            it. By default it is the user's cache directory; False saves nothing.
        options: Those of the method, such as `starts`, `sampler`, `chains` and `ess`.

    Returns:
        A `Fit`, or a `TopicFit` for a topic model.

    Raises:
        DataError: If the data, the method or an option is invalid.
        ModelError: If the model is declared wrongly, or the method does not apply to it.
        InferenceError: If the method cannot reach its promised accuracy.
    """
    settings = FitSettings(
        method=method,
        seed=seed,
        filter=filter,
        particles=particles,
        seconds=seconds,
        checkpoint=checkpoint,
        options=options,
    )
    with show_progress(progress):
        result = fit_model(model, data, settings)
    warn_if_not_converged(result)
    return result


def fit_model(model: Model, data: Any, settings: FitSettings, padded_length: int = 0) -> Result:
    """As `fit`, without the warning. `padded_length` is that of `ModelFamily.bind`."""
    fit_type = get_fit_type(get_family_kind(model))
    deadlines = Deadlines.from_seconds(settings.seconds)
    bind_problem = partial(fit_type.family.bind_problem, model, data, settings, padded_length)
    problem = run_with_deadline(bind_problem, deadlines.abort)
    return fit_problem(fit_type, problem, settings, deadlines=deadlines)
