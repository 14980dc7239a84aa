"""Runs an estimator of any model family: option checks, checkpoint, timing and the convergence warning."""

import inspect
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

from latentzoo._base.errors import ConvergenceWarning, DataError, format_choices, get_choice, require_count
from latentzoo.inference.estimation.context import Task
from latentzoo.inference.estimation.results import EstimationResult
from latentzoo.inference.estimation.statistics import RunStatistics
from latentzoo.inference.runtime.checkpoint import Checkpoint, CheckpointStore
from latentzoo.inference.runtime.compilation import get_compile_seconds
from latentzoo.inference.runtime.deadline import run_with_deadline

from .family import FitSettings, ModelFamily, get_library_versions
from .result import Result

_MAX_SEED = 2**62  # leaves room in an int64 for the offsets that estimators add

# A fit returns within 10% and one second of `seconds`. Its work stops early enough to summarize it.
_TIME_MARGIN = 0.1  # of `seconds`, on either side
_RESULT_GRACE_SECONDS = 0.5
_RETURN_GRACE_SECONDS = 0.8  # leaves the rest of the second for saving the checkpoint


class Deadlines(NamedTuple):
    """The times, on the monotonic clock, that implement `seconds`."""

    work: float  # the estimator stops
    result: float  # optional parts of the result are abandoned
    abort: float  # the call raises `InferenceError`

    @classmethod
    def from_seconds(cls, seconds: float | None) -> Self:
        """Start the clock now. None is no limit."""
        now = time.monotonic()
        duration = math.inf if seconds is None else seconds
        end = now + (1 + _TIME_MARGIN) * duration
        return cls(
            now + (1 - _TIME_MARGIN) * duration, end + _RESULT_GRACE_SECONDS, end + _RETURN_GRACE_SECONDS
        )


def fit_problem[F: Result](
    fit_type: type[F],
    problem: Any,
    settings: FitSettings,
    previous: EstimationResult | None = None,
    deadlines: Deadlines | None = None,
    wrapper: Callable[..., EstimationResult] | None = None,
) -> F:
    """Run an estimator, without a warning if it does not converge.

    Args:
        fit_type: The class of the fit, which names its model family.
        problem: The model bound to data, as that family's `bind` returns it.
        settings: The method and its options. `problem` already holds the filter and particles.
        previous: A result of the same method on earlier data, to start from.
        deadlines: Of a clock that has already started. By default it starts now.
        wrapper: Runs in place of the estimator, which it takes as a first argument.

    Returns:
        The fit.

    Raises:
        DataError: If the method, an option or the seed is invalid.
        ModelError: If the method does not apply to the model.
        InferenceError: If the estimator cannot reach its promised accuracy.
    """
    deadlines = deadlines or Deadlines.from_seconds(settings.seconds)
    family = fit_type.family
    estimator = _select_estimator(family, settings)
    if wrapper:
        estimator = partial(wrapper, estimator)
    require_count("seed", settings.seed, 0, _MAX_SEED)
    model = family.get_model(problem)
    options = dict(settings.options)
    start_time = time.time()
    warm_start = previous.params if previous else None
    key = family.build_checkpoint_key(
        model, problem, settings.method, settings.seed, options, settings.seconds, warm_start
    )
    with CheckpointStore(settings.checkpoint) as store:
        checkpoint = Checkpoint(store, key)
        task = Task(settings.seed, checkpoint, deadlines.work, previous, result_deadline=deadlines.result)
        run_estimator = partial(family.run_estimator, problem, estimator, task, options)
        family_fields = run_with_deadline(run_estimator, deadlines.abort)
    compile_seconds = get_compile_seconds(start_time)
    run_statistics = RunStatistics(
        compile_seconds=compile_seconds,
        run_seconds=time.time() - start_time - compile_seconds,
        is_resumed=checkpoint.is_resumed,
    )
    return fit_type(
        name=model.name,
        method=settings.method,
        seed=settings.seed,
        options=options,
        versions=get_library_versions(),
        model=model,
        run_statistics=run_statistics,
        **family_fields,
    )


def update_fit[F: Result](
    fit: F, problem: Any, seconds: float | None, wrapper: Callable[..., EstimationResult] | None = None
) -> F:
    """Repeat a fit on extended data, starting from its result.

    Args:
        fit: The earlier fit.
        problem: Its model, bound to the earlier and the new data together.
        seconds: Time limit, as for `latentzoo.fit`.
        wrapper: As for `fit_problem`.

    Returns:
        The new fit.
    """
    settings = FitSettings(method=fit.method, seed=fit.seed, options=fit.options, seconds=seconds)
    updated_fit = fit_problem(type(fit), problem, settings, fit.estimation, wrapper=wrapper)
    warn_if_not_converged(updated_fit, stacklevel=3)
    return updated_fit


def warn_if_not_converged(fit: Result, stacklevel: int = 2) -> None:
    """Issue a `ConvergenceWarning` if `fit` did not converge. `stacklevel` is counted from the caller."""
    if not fit.converged:
        warnings.warn(f"{fit.name}: {fit.status}", ConvergenceWarning, stacklevel=stacklevel + 1)


def _select_estimator(family: ModelFamily[Any, Any], settings: FitSettings) -> Callable[..., Any]:
    estimator = get_choice("method", settings.method, family.estimators)
    _, *valid_names = inspect.signature(estimator).parameters
    for name in settings.options:
        if name not in valid_names:
            raise DataError(
                f"method {settings.method!r} has no option {name!r}; {format_choices(name, valid_names)}"
            )
    return estimator
