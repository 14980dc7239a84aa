"""A model: a NumPyro program that returns a `StateSpace`, and its one-line variants."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self
from uuid import UUID, uuid4

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution

from latentzoo._base.errors import ModelError, format_choices
from latentzoo._base.signatures import get_parameters

from .declaration import Key, Link, Step
from .modifications import (
    AddedState,
    AutoregressiveErrors,
    ChangedTransition,
    Modification,
    ReplacedObservation,
    is_function,
)

CLOCKS = ("rows", "calendar")
_MAX_WORKER_MODELS = 32  # models whose compiled code a worker process retains


@dataclass(frozen=True)
class BuilderCall:
    """The call of a zoo function that built a model or a link.

    Attributes:
        link_count, modification_count: How many of the model's added series and modifications it made.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: Mapping[str, Any]
    link_count: int = 0
    modification_count: int = 0


@dataclass(frozen=True, eq=False)
class Model:
    """An immutable declaration. Every method that changes something returns a new model.

    Attributes:
        program: Samples the parameters and returns a `StateSpace`. If it has an argument named `columns`,
            it is given the data's column names.
        name: Shown in results and messages.
        prepare: Converts the user's table to the one that the program observes.
        unit: Computes the data's order of magnitude, for a program that has an argument of that name.
        attrs: Recorded on simulated data, as a reader records them on real data.
        priors: From `with_priors`.
        fixed: From `fix`.
        added: The columns and links from `observe`.
        clock: From `with_clock`.
        builder_call: For a zoo model, the call that built it.
        modifications: From `with_observation`, `with_state`, `with_transition` and `with_ar_errors`.
    """

    program: Callable[..., Any]
    name: str
    prepare: Callable[[Any], Any] | None = None
    unit: Callable[[pd.DataFrame], float] | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    priors: Mapping[str, Distribution] = field(default_factory=dict)
    fixed: Mapping[str, np.ndarray] = field(default_factory=dict)
    added: tuple[tuple[Key, Link], ...] = ()
    clock: str = "rows"
    builder_call: BuilderCall | None = None
    modifications: tuple[Modification, ...] = ()
    # Compiled code lives exactly as long as its model.
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    instance_id: UUID = field(default_factory=uuid4, init=False, repr=False)

    def with_priors(self, **priors: Distribution) -> Self:
        """Return this model with other priors. A parameter that was fixed becomes free again.

        Args:
            priors: A NumPyro distribution by parameter name: scalar, or of the parameter's shape.

        Raises:
            ModelError: A prior is not a distribution.
        """
        for name, prior in priors.items():
            if not isinstance(prior, Distribution):
                raise ModelError(
                    f"the prior of {name!r} must be a distribution, not {prior!r}; to set a value, use fix()"
                )
        fixed = {name: value for name, value in self.fixed.items() if name not in priors}
        return replace(self, priors={**self.priors, **priors}, fixed=fixed)

    def fix(self, **values: ArrayLike) -> Self:
        """Return this model with some parameters fixed.

        Args:
            values: A value by parameter name: a number, or an array of the parameter's shape.

        Raises:
            ModelError: A value is not a finite float64 number.
        """
        arrays = {name: convert_parameter(name, value) for name, value in values.items()}
        return replace(self, fixed={**self.fixed, **arrays})

    def observe(self, column: Key, link: Link) -> Model:
        """Return this model with one more observed series.

        `latentzoo.join` puts a series with another calendar beside the data.

        Args:
            column: The series' name, or a tuple of names for a vector-valued distribution.
            link: Maps `(state, step)` to the series' distribution. It may sample parameters.

        Raises:
            ModelError: `link` is not a function.
        """
        _require_function(link, f"the link of {column!r}", "state, step")
        return replace(self, added=(*self.added, (column, link)))

    def with_observation(self, column: Key, link: Link) -> Model:
        """Return this model with another distribution for a series that it observes.

        A parameter that only the replaced distribution read is dropped.

        Args:
            column: The series' name, or a tuple of names for a vector-valued distribution.
            link: Maps `(state, step)` to the distribution. It may sample parameters, or sample one of the
                model's again to read it.

        Raises:
            ModelError: `link` is not a function.
        """
        _require_function(link, f"the link of {column!r}", "state, step")
        return self._modify(ReplacedObservation(len(self.added), column, link))

    def with_state(self, name: str, initial: Any, transition: Callable[[Any, Step], Any]) -> Model:
        """Return this model with one more state component, which later links and transitions can read.

        Args:
            name: Of the component. An unnamed state becomes the component `"state"`.
            initial: A distribution, `Diffuse`, `Stationary`, or a function without arguments that returns
                one and may sample parameters.
            transition: Maps `(state, step)` to the component's next distribution. It may sample parameters.

        Raises:
            ModelError: `name` is not a string, or `transition` is not a function.
        """
        if not isinstance(name, str):
            raise ModelError(f"a state component's name must be a string, not {name!r}")
        _require_function(transition, f"the transition of {name!r}", "state, step")
        return self._modify(AddedState(len(self.added), name, initial, transition))

    def with_transition(self, name: str, function: Callable[[Any, Any, Step], Distribution]) -> Model:
        """Return this model with another transition for one state component.

        Args:
            name: Of the component; `"state"` for an unnamed state.
            function: Maps `(distribution, state, step)` to the new distribution, where `distribution` is the
                one that it replaces. It may sample parameters.

        Raises:
            ModelError: `function` is not a function.
        """
        _require_function(function, f"the transition of {name!r}", "distribution, state, step")
        return self._modify(ChangedTransition(len(self.added), name, function))

    def with_ar_errors(self, columns: Hashable | Iterable[Hashable]) -> Model:
        """Return this model with autoregressive errors in some normal series.

        Each error keeps its variance, and has the correlation `error.persistence` with the row before.

        Args:
            columns: One series' name, or several. They share that parameter; a second call has its own.

        Raises:
            ModelError: `columns` is empty, or repeats a name.
        """
        names = (
            tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else (columns,)
        )
        if not names or len(set(names)) < len(names):
            raise ModelError(f"with_ar_errors() expects distinct column names, got {list(names)}")
        return self._modify(AutoregressiveErrors(len(self.added), names))

    def _modify(self, modification: Modification) -> Model:
        return replace(self, modifications=(*self.modifications, modification))

    def with_clock(self, clock: str) -> Model:
        """Return this model with another definition of `step.dt`.

        Args:
            clock: `"rows"`, the default, gives all rows one length; `"calendar"` uses the elapsed time.

        Raises:
            ModelError: `clock` is unknown.
        """
        if clock not in CLOCKS:
            raise ModelError(f"unknown clock {clock!r}; {format_choices(clock, CLOCKS)}")
        return replace(self, clock=clock)

    def explain(self, data: pd.DataFrame) -> str:
        """Return what was proved about this model on `data`, which filter is selected, and why."""
        # The filters depend on this module. This is the package's one import cycle.
        from latentzoo.inference.fitting.registry import explain_model

        return explain_model(self, data)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process compiles for itself, and only once however often the model is sent."""
        return _restore_model, (type(self), {**vars(self), "cache": {}})

    def __str__(self) -> str:
        from latentzoo.inference.fitting.registry import describe_model  # see `explain`

        return describe_model(self)

    def __repr__(self) -> str:
        return f"<latentzoo model {self.name}>"


def _require_function(value: Any, description: str, argument_names: str) -> None:
    if not is_function(value):
        raise ModelError(f"{description} must be a function of ({argument_names}), not {value!r}")


@lru_cache(maxsize=_MAX_WORKER_MODELS)
def _get_shared_instance(model_type: Any, instance_id: UUID) -> Model:
    return object.__new__(model_type)


def _restore_model(model_type: Any, fields: dict[str, Any]) -> Model:
    instance = _get_shared_instance(model_type, fields["instance_id"])
    for name, value in fields.items():
        vars(instance).setdefault(name, value)
    return instance


@dataclass(frozen=True, eq=False, repr=False)
class TopicModel(Model):
    """A program for exchangeable documents.

    Its arguments are `vocabulary`, a Series of each word's count, and the sizes of the plates over
    `documents` and `tokens`.

    Attributes:
        names: Of the first topics.
    """

    names: tuple[str, ...] = ()

    def observe(self, column: Key, link: Link) -> Model:
        raise ModelError("a topic model observes only words; add its fit's shares() to a state-space model")

    def with_clock(self, clock: str) -> Model:
        raise ModelError("a topic model's documents are exchangeable, so it has no clock")

    def _modify(self, modification: Modification) -> Model:
        raise ModelError(f"a topic model has no state space, so it has no {modification.method_name}()")

    def __str__(self) -> str:
        return repr(self)


def model(program: Callable[..., Any]) -> Model:
    """Declare a model. Use it as a decorator.

    Args:
        program: A NumPyro function that samples parameters and returns a `StateSpace`.

    Returns:
        The model; a `TopicModel` if `program` has an argument named `vocabulary`.
    """
    model_type = TopicModel if "vocabulary" in get_parameters(program) else Model
    return model_type(program, getattr(program, "__name__", "model"))


def convert_parameter(name: str, value: Any) -> np.ndarray:
    """Return the `value` of the parameter `name` as a float64 array.

    Raises:
        ModelError: It is not numeric, is not finite, or has already lost digits in a shorter float type.
    """
    if getattr(value, "dtype", None) in (np.float32, np.float16):
        raise ModelError(f"{name!r} is {value.dtype}, which has lost digits; give it in float64")
    try:
        array = np.array(value, dtype=float)
    except TypeError, ValueError:
        raise ModelError(f"{name!r} must be a number or an array of numbers, not {value!r}") from None
    if not np.isfinite(array).all():
        raise ModelError(f"{name!r} must be finite, not {value!r}")
    return array
