"""The inputs that every estimation method receives."""

import math
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from latentzoo.inference.likelihood import Likelihood
from latentzoo.inference.model.parameters import ParameterSpace, get_parameter_space
from latentzoo.inference.model.traced_model import TracedModel
from latentzoo.inference.runtime.checkpoint import Checkpoint
from latentzoo.inference.runtime.deadline import TimeLimitError, run_with_deadline

from .results import EstimationResult, StateSpaceResult


@dataclass(frozen=True)
class Task[R: EstimationResult]:
    """The settings of one estimation, for any model family.

    Attributes:
        seed: Determines every random stream.
        checkpoint: Saves the finished stages.
        deadline: When the estimator must stop working, in seconds on the monotonic clock.
        previous: The result of the same method on fewer or earlier data, from which to continue.
        result_deadline: When the result must be complete, on the same clock.
    """

    seed: int
    checkpoint: Checkpoint
    deadline: float
    previous: R | None
    result_deadline: float = field(default=math.inf, kw_only=True)

    def create_rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """Create a random stream that is independent of earlier calls, so that a resumed run repeats it.

        Args:
            purpose: Names the stream. Changing it changes seeded results.
            *indices: Distinguish streams of one purpose, such as those of successive rounds.

        Returns:
            A generator determined by the seed and the arguments.
        """
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *indices])

    @property
    def is_timed_out(self) -> bool:
        return time.monotonic() > self.deadline

    def check_timeout(self) -> None:
        """Raise `TimeLimitError` if the deadline has passed."""
        if self.is_timed_out:
            raise TimeLimitError

    def guard_timeout[**P, T](self, function: Callable[P, T]) -> Callable[P, T]:
        """Wrap `function` so that a call raises `TimeLimitError` at the deadline, even while it runs."""

        def call_before_deadline(*args: P.args, **kwargs: P.kwargs) -> T:
            self.check_timeout()
            return run_with_deadline(partial(function, *args, **kwargs), self.deadline)

        return call_before_deadline


@dataclass(frozen=True)
class EstimationContext(Task[StateSpaceResult]):
    """The task of estimating a state-space model, whose `likelihood` holds the model, data and filters."""

    likelihood: Likelihood

    @property
    def traced_model(self) -> TracedModel:
        return self.likelihood.traced_model

    @property
    def space(self) -> ParameterSpace:
        return get_parameter_space(self.traced_model)


def draw_seeds(rng: np.random.Generator, shape: int | tuple[int, ...] = ()) -> np.ndarray:
    """Return integer seeds of the requested `shape`, for kernels that create their own random keys."""
    return np.asarray(rng.integers(2**62, size=shape))
