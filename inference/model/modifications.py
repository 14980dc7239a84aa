"""Changes to the `StateSpace` that a model's program returns, which `Model`'s `with_` methods record.

Each one wraps the state space before it. Its functions see the state as it was declared up to that point:
without later components, without the states of autoregressive errors, and unnamed if it still has one
unnamed component. So a model and its links keep working whatever is added after them.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import Distribution

from latentzoo._base.errors import ModelError, format_choices

from .declaration import Key, Link, StateSpace, Step, list_columns
from .distributions import Gaussian, as_gaussian
from .layout import UNNAMED_STATE

type Observations = dict[Key, Distribution]
type UserCall = Callable[..., Any]  # as `ProgramTrace.call_user_function`

_ERROR_COMPONENT = "error"


class Composition(NamedTuple):
    """A state space under modification.

    Attributes:
        space: With the modifications so far.
        call: Calls a user's function, given its description, and reports its failure.
        is_unnamed: Whether the program declared its state without names.
        hidden_names: The components that users' functions do not see.
    """

    space: StateSpace
    call: UserCall
    is_unnamed: bool
    hidden_names: tuple[str, ...] = ()

    def present_state(self, state: Any) -> Any:
        """Return a state of `space` in the form that users' functions see."""
        if not isinstance(self.space.initial, dict):
            return state
        visible = {name: value for name, value in state.items() if name not in self.hidden_names}
        return visible[UNNAMED_STATE] if self.is_unnamed and len(visible) == 1 else visible

    def replace_fields(self, **fields: Any) -> Composition:
        return self._replace(space=replace(self.space, **fields))

    def add_component(self, name: str, initial: Any) -> tuple[Composition, Callable[[Any, Step], Any]]:
        """Return the composition with one more component, and the transition of the earlier ones."""
        space = self.space
        has_names = isinstance(space.initial, dict)
        initials = space.initial if has_names else {UNNAMED_STATE: space.initial}
        if name in initials:
            raise ModelError(f"the state already has a component {name!r}; change it with with_transition()")

        def restrict(function: Callable[[Any, Step], Any], state: Any, step: Step) -> Any:
            return function(
                {key: state[key] for key in initials} if has_names else state[UNNAMED_STATE], step
            )

        def transition(state: Any, step: Step) -> Any:
            result = restrict(space.transition, state, step)
            return result if has_names else {UNNAMED_STATE: result}

        extended = self.replace_fields(
            initial=initials | {name: initial},
            observe=partial(restrict, space.observe),
            derived=partial(restrict, space.derived),
        )
        return extended, transition

    def edit_observations(self, edit: Callable[[Observations, Any, Step], Observations]) -> Composition:
        """Return the composition whose `observe` gives `edit(observations, state, step)`."""
        return self.replace_fields(
            observe=lambda state, step: edit(dict(self.space.observe(state, step)), state, step)
        )

    def call_link(self, key: Key, link: Link, state: Any, step: Step) -> Distribution:
        return self.call(f"the link of {key!r}", link, self.present_state(state), step)


@dataclass(frozen=True)
class Modification:
    """One call of a `Model` method, whose arguments are the fields of a subclass.

    Attributes:
        link_count: How many series `Model.observe` had added before.
    """

    method_name: ClassVar[str]
    link_count: int

    def apply(self, composition: Composition) -> Composition:
        raise NotImplementedError


@dataclass(frozen=True)
class ReplacedObservation(Modification):
    method_name = "with_observation"
    column: Key
    link: Link

    def apply(self, composition: Composition) -> Composition:
        def replace_columns(observations: Observations, state: Any, step: Step) -> Observations:
            _, others = _split_observations(observations, list_columns(self.column), self.method_name)
            replacement = {self.column: composition.call_link(self.column, self.link, state, step)}
            return _restore_order(others | replacement, observations)

        return composition.edit_observations(replace_columns)


@dataclass(frozen=True)
class AddedState(Modification):
    method_name = "with_state"
    name: str
    initial: Any
    transition: Callable[[Any, Step], Any]

    def apply(self, composition: Composition) -> Composition:
        initial = self.initial
        if is_function(initial):
            initial = composition.call(f"the initial distribution of {self.name!r}", initial)
        extended, earlier_transition = composition.add_component(self.name, initial)

        def transition(state: Any, step: Step) -> Any:
            description = f"the transition of {self.name!r}"
            added = extended.call(description, self.transition, extended.present_state(state), step)
            return earlier_transition(state, step) | {self.name: added}

        return extended.replace_fields(transition=transition)


@dataclass(frozen=True)
class ChangedTransition(Modification):
    method_name = "with_transition"
    name: str
    function: Callable[[Distribution, Any, Step], Distribution]

    def apply(self, composition: Composition) -> Composition:
        space = composition.space
        has_names = isinstance(space.initial, dict)
        names = list(space.initial) if has_names else [UNNAMED_STATE]
        if self.name not in names:
            raise ModelError(f"the state has no component {self.name!r}; {format_choices(self.name, names)}")

        def change_entry(entry: Any, state: Any, step: Step) -> Any:
            if is_function(entry):  # of the components that are drawn before it
                return lambda new: change_entry(entry(new), state, step)
            description = f"the transition of {self.name!r}"
            return composition.call(description, self.function, entry, composition.present_state(state), step)

        def transition(state: Any, step: Step) -> Any:
            result = space.transition(state, step)
            if not has_names:
                return change_entry(result, state, step)
            return result | {self.name: change_entry(result[self.name], state, step)}

        return composition.replace_fields(transition=transition)


@dataclass(frozen=True)
class AutoregressiveErrors(Modification):
    """The states are standardized, so each series keeps its declared distribution given the other states."""

    method_name = "with_ar_errors"
    columns: tuple[Hashable, ...]

    def apply(self, composition: Composition) -> Composition:
        name = _ERROR_COMPONENT + (str(len(composition.hidden_names) + 1) if composition.hidden_names else "")
        persistence = numpyro.sample(f"{name}.persistence", dist.Uniform(-1, 1))
        extended, earlier_transition = composition.add_component(
            name, dist.Normal(np.zeros(len(self.columns)), 1)
        )

        def transition(state: Any, step: Step) -> Any:
            errors = dist.Normal(persistence * state[name], jnp.sqrt(1 - persistence**2))
            return earlier_transition(state, step) | {name: errors}

        def replace_noise(observations: Observations, state: Any, step: Step) -> Observations:
            selected, others = _split_observations(observations, self.columns, self.method_name)
            for key, distribution in selected.items():
                indices = np.array([self.columns.index(column) for column in list_columns(key)])
                gaussian = _require_normal(distribution, key, self.method_name)
                values = gaussian.transform_noise(state[name][indices])
                others[key] = dist.Delta(values.reshape(distribution.shape()))
            return _restore_order(others, observations)

        extended = extended.replace_fields(transition=transition).edit_observations(replace_noise)
        return extended._replace(hidden_names=(*composition.hidden_names, name))


MODIFICATION_TYPES: Mapping[str, type[Modification]] = {
    modification_type.method_name: modification_type
    for modification_type in (ReplacedObservation, AddedState, ChangedTransition, AutoregressiveErrors)
}


def is_function(value: Any) -> bool:
    """Whether `value` is callable and not a distribution, which NumPyro makes callable too."""
    return callable(value) and not isinstance(value, Distribution)


def compose_state_space(
    space: StateSpace,
    links: Sequence[tuple[Key, Link]],
    modifications: Sequence[Modification],
    call: UserCall,
) -> StateSpace:
    """Apply a model's added series and modifications, in the order in which they were made.

    Args:
        space: What the program returned. Its `observe` must return a dict.
        links: `Model.added`.
        modifications: `Model.modifications`.
        call: Calls a user's function.

    Returns:
        A state space of the same class.

    Raises:
        ModelError: A modification names a component that is missing, or one that exists already.
    """
    composition = Composition(space, call, is_unnamed=not isinstance(space.initial, dict))
    applied_count = 0
    for modification in modifications:
        composition = modification.apply(
            _add_links(composition, links[applied_count : modification.link_count])
        )
        applied_count = modification.link_count
    return _add_links(composition, links[applied_count:]).space


def _add_links(composition: Composition, links: Sequence[tuple[Key, Link]]) -> Composition:
    def add_series(observations: Observations, state: Any, step: Step) -> Observations:
        names = [name for key in [*observations, *(key for key, _ in links)] for name in list_columns(key)]
        if repeated_names := [name for name in names if names.count(name) > 1]:
            raise ModelError(f"column {repeated_names[0]!r} is observed twice")
        return observations | {key: composition.call_link(key, link, state, step) for key, link in links}

    return composition.edit_observations(add_series)


def _split_observations(
    observations: Observations, columns: Sequence[Hashable], method_name: str
) -> tuple[Observations, Observations]:
    """Return the distributions of `columns`, and those of the other series."""
    observed_columns = [column for key in observations for column in list_columns(key)]
    for column in columns:
        if column not in observed_columns:
            choices = format_choices(column, observed_columns)
            raise ModelError(f"{method_name}() names {column!r}, which the model does not observe; {choices}")
    selected: Observations = {}
    others: Observations = {}
    for key, distribution in observations.items():
        is_selected = np.array([column in columns for column in list_columns(key)])
        if is_selected.all() or not is_selected.any():
            (selected if is_selected.all() else others)[key] = distribution
            continue
        gaussian = as_gaussian(distribution)
        if gaussian is None or gaussian.scale.ndim > 1:
            raise ModelError(
                f"{method_name}() names only some of {key!r}, which have one {type(distribution).__name__}; "
                "name them all, as only independent normal series can be separated"
            )
        for part, mask in ((selected, is_selected), (others, ~is_selected)):
            indices = np.flatnonzero(mask)
            part_key = tuple(list_columns(key)[index] for index in indices)
            part[part_key] = dist.Normal(gaussian.loc[indices], gaussian.scale[indices])
    return selected, others


def _require_normal(distribution: Distribution, key: Key, method_name: str) -> Gaussian:
    gaussian = as_gaussian(distribution)
    if gaussian is None or isinstance(distribution, dist.Delta):
        raise ModelError(
            f"{method_name}() needs normal errors, but {key!r} has a {type(distribution).__name__}"
        )
    return gaussian


def _restore_order(observations: Observations, original: Observations) -> Observations:
    columns = [column for key in original for column in list_columns(key)]
    return dict(sorted(observations.items(), key=lambda item: columns.index(list_columns(item[0])[0])))
