"""What a model's program returns, and what its functions are given."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from jax import Array
from numpyro.distributions import Distribution

type Key = Hashable  # a column's name, or a tuple of names for one vector-valued distribution
type Link = Callable[[Any, Step], Distribution]


class Columns(Protocol):
    def __getitem__(self, name: Hashable, /) -> Array: ...


@dataclass(frozen=True)
class Step:
    """One row of the data, as `transition` and `observe` see it.

    Attributes:
        data: This row's covariates, by column.
        previous: Each column's latest value before this row, however long ago that was.
        dt: Years since the row before.
        previous_missing: Whether each column has no value on the row before, so that `previous` is older.
    """

    data: Columns
    previous: Columns
    dt: Array
    previous_missing: Columns = field(default_factory=dict[Hashable, Array])


@dataclass(frozen=True)
class Diffuse:
    """An improper flat initial distribution, with density one.

    Attributes:
        shape: Of the state component.
    """

    shape: int | tuple[int, ...] = ()


@dataclass(frozen=True)
class Stationary:
    """The stationary distribution of a linear Gaussian transition, as the initial distribution.

    Attributes:
        shape: Of the state component.
    """

    shape: int | tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StateSpace:
    """A latent Markov state and the series that are observed through it.

    Attributes:
        initial: The state at the first row: a distribution, `Diffuse` or `Stationary`, or a dict of these
            for a state with named components.
        transition: Maps `(state, step)` to the next state's distribution, or to a dict of them. A
            component's entry may be a function of the dict of components drawn before it on the same row.
        observe: Maps `(state, step)` to a dict from column names to distributions.
        derived: Maps `(state, step)` to a dict of quantities to report beside the state.
    """

    initial: Any
    transition: Callable[[Any, Step], Any]
    observe: Callable[[Any, Step], Mapping[Any, Distribution]]
    derived: Callable[[Any, Step], Mapping[str, Array]] = lambda state, step: {}


def list_columns(key: Key) -> tuple[Hashable, ...]:
    """Return the column names in a key of `observe`."""
    return key if isinstance(key, tuple) else (key,)
