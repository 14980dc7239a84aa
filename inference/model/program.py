"""Runs a user's NumPyro program at given parameter values, and reports its failures in the user's terms."""

import sysconfig
import threading
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Distribution
from numpyro.distributions.transforms import biject_to
from numpyro.primitives import Messenger

from latentzoo._base.errors import LatentzooError, ModelError
from latentzoo._base.signatures import get_parameters

from .declaration import Key, StateSpace, Step
from .layout import ModelLayout, build_probe_step, key_by_component
from .model import Model
from .modifications import compose_state_space, is_function

type ParameterSource = Callable[
    [str, Distribution], Array
]  # from a free parameter's name and prior to its value

# NumPyro keeps its handlers in one global stack, so only one thread may run a program at a time.
_HANDLER_STACK_LOCK = threading.RLock()


class ProgramTrace(Messenger):
    """One run of a model's program, as a NumPyro effect handler that substitutes and records its sites.

    A parameter gets its value when it is first sampled, which for a link's parameters is the link's first
    call. Later calls see the same value.

    Args:
        model: The declaration, whose `priors` and `fixed` override the program's.
        arguments: Passed to the program, as far as its signature names them.
        get_value: Gives each free parameter its value.

    Attributes:
        values: Every parameter's value, the fixed ones included.
        priors: The free parameters' priors.
        deterministic_values: The `numpyro.deterministic` sites.
        penalized_names: Parameters whose prior also counts in maximum likelihood.
        plate_names: The plates around each parameter, by axis from the right.
        return_value: What the program returned.

    Raises:
        ModelError: The program failed, or used a NumPyro primitive that a model may not.
    """

    def __init__(self, model: Model, arguments: Mapping[str, Any], get_value: ParameterSource) -> None:
        super().__init__()
        self.model = model
        self._get_value = get_value
        self.values: dict[str, Array] = {}
        self.priors: dict[str, Distribution] = {}
        self.deterministic_values: dict[str, Array] = {}
        self.penalized_names: list[str] = []
        self.plate_names: dict[str, dict[int, str]] = {}
        accepted_names = get_parameters(model.program)
        arguments = {name: value for name, value in arguments.items() if name in accepted_names}
        self.return_value = self.call_user_function(f"model {model.name!r}", model.program, **arguments)

    def process_message(self, message: dict[str, Any]) -> None:
        name = message.get("name", "")
        if message["type"] == "deterministic":
            self.deterministic_values[name] = message["value"]
        elif message["type"] == "param":
            raise ModelError(f"declare {name!r} with numpyro.sample and a prior, not numpyro.param")
        elif message["type"] == "sample":
            if message["is_observed"]:
                raise ModelError(f"{name!r} is sampled with obs=; return its distribution from `observe`")
            if name not in self.values:
                self._record_site(name, message)
            message["value"] = self.values[name]

    def _record_site(self, name: str, message: dict[str, Any]) -> None:
        _validate_constant_arguments(message["fn"])
        self.values[name] = self._resolve_value(name, message["fn"])
        if message["infer"].get("penalised") and name in self.priors:
            self.penalized_names.append(name)
        event_ndim = len(message["fn"].event_shape)
        self.plate_names[name] = {plate.dim - event_ndim: plate.name for plate in message["cond_indep_stack"]}

    def _resolve_value(self, name: str, declared_prior: Distribution) -> Array:
        shape = declared_prior.shape()
        prior = self.model.priors.get(name, declared_prior)
        provided_shape = self.model.fixed[name].shape if name in self.model.fixed else prior.shape()
        if provided_shape not in (shape, ()):
            raise ModelError(
                f"{name!r} has shape {shape}, but its new value or prior has shape {provided_shape}"
            )
        if name in self.model.fixed:
            return jnp.broadcast_to(self.model.fixed[name], shape)
        self.priors[name] = prior if provided_shape == shape else prior.expand(shape)
        return self._get_value(name, self.priors[name])

    def call_user_function(
        self, description: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Any:
        """Return `function(*arguments, **keywords)`, called under this handler.

        Raises:
            ModelError: The function raised. The message has `description`, the user's line and the cause.
        """
        with _HANDLER_STACK_LOCK:
            try:
                # NumPyro would reject a constant zero scale or singular covariance, which are valid here.
                with self, numpyro.validation_enabled(False):
                    return function(*arguments, **keywords)
            except LatentzooError:
                raise
            except Exception as error:
                location = _format_user_frame(error)
                raise ModelError(f"{description} failed{location}: {_explain_error(error)}") from None


class StateSpaceTrace(ProgramTrace):
    """A run of a program that returns a `StateSpace`, which is kept, modified, as `state_space`."""

    def __init__(self, model: Model, arguments: Mapping[str, Any], get_value: ParameterSource) -> None:
        super().__init__(model, arguments, get_value)
        if not isinstance(self.return_value, StateSpace):
            actual = describe_type(self.return_value)
            raise ModelError(f"model {model.name!r} must return a StateSpace, not {actual}")
        declared = replace(
            self.return_value,
            transition=partial(self._call_declared_transition, self.return_value.transition),
            observe=self._call_declared_observe,
        )
        self.state_space: StateSpace = self.call_user_function(
            "a variant",
            compose_state_space,
            declared,
            model.added,
            model.modifications,
            self.call_user_function,
        )

    def call_transition(self, state: Any, step: Step) -> Any:
        """Return what the model's `transition` returns for a state in its declared form."""
        return self.call_user_function("`transition`", self.state_space.transition, state, step)

    def resolve_transitions(self, state: Any, step: Step) -> dict[str, Distribution]:
        """Return each component's transition, as if those drawn before it had kept their values."""
        has_names = isinstance(self.state_space.initial, dict)
        values = key_by_component(state, has_names)
        return {
            name: self.call_user_function("`transition`", entry, values) if is_function(entry) else entry
            for name, entry in key_by_component(self.call_transition(state, step), has_names).items()
        }

    def call_observe(self, state: Any, step: Step) -> dict[Key, Distribution]:
        """Return the distribution of every observed series, those of `Model.observe` last.

        Raises:
            ModelError: `observe` does not return a dict, or a column is observed twice.
        """
        return self.call_user_function("`observe`", self.state_space.observe, state, step)

    def _call_declared_transition(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the program's own transition, or an entry of its result. Neither may add a parameter."""
        declared_names = set(self.values)
        result = function(*arguments)
        if sampled_names := self.values.keys() - declared_names:
            raise ModelError(
                f"`transition` samples {min(sampled_names)!r}; sample parameters outside it, and return the "
                "distribution of the next state"
            )

        def guard_entry(entry: Any) -> Any:
            return partial(self._call_declared_transition, entry) if is_function(entry) else entry

        if isinstance(result, dict):
            return {name: guard_entry(entry) for name, entry in result.items()}
        return guard_entry(result)

    def _call_declared_observe(self, state: Any, step: Step) -> dict[Key, Distribution]:
        observations = self.return_value.observe(state, step)
        if not isinstance(observations, dict):
            actual = describe_type(observations)
            raise ModelError(f"`observe` must return a dict of column: distribution, not {actual}")
        return observations

    def call_derived(self, state: Any, step: Step) -> dict[str, Array]:
        """Return the model's derived quantities by name.

        Raises:
            ModelError: `derived` does not return a dict.
        """
        derived = self.call_user_function("`derived`", self.state_space.derived, state, step)
        if not isinstance(derived, dict):
            raise ModelError(f"`derived` must return a dict of name: array, not {describe_type(derived)}")
        return derived


def _validate_constant_arguments(prior: Distribution) -> None:
    """Apply NumPyro's own check, which raises a ValueError, to a prior and the distributions nested in it."""
    prior.validate_args(strict=False)
    for leaf in jax.tree.leaves(vars(prior), is_leaf=lambda node: isinstance(node, Distribution)):
        if isinstance(leaf, Distribution):
            _validate_constant_arguments(leaf)


def run_with_links(
    model: Model, layout: ModelLayout, arguments: Mapping[str, Any], get_value: ParameterSource
) -> StateSpaceTrace:
    """Return `StateSpaceTrace(model, arguments, get_value)`, after calling functions that have parameters."""
    program = StateSpaceTrace(model, arguments, get_value)
    if len(program.values) < len(layout.parameters) + len(model.fixed):
        ones = jnp.ones(layout.dimension)
        state = layout.unflatten_state(ones)
        step = build_probe_step(layout, ones[0])
        if model.modifications:
            program.resolve_transitions(state, step)
        program.call_observe(state, step)
    return program


def select_interior_value(name: str, prior: Distribution, position: float = 0.0) -> Array:
    """A `ParameterSource` that gives the value whose unconstrained coordinates all equal `position`."""
    transform = biject_to(prior.support)
    return transform(np.full(transform.inverse_shape(prior.shape()), position))


def describe_type(value: object) -> str:
    """Return a value's type with its article, for an error message."""
    return "an array" if isinstance(value, jax.Array | jax.core.Tracer) else f"a {type(value).__name__}"


def _format_user_frame(error: Exception) -> str:
    """The innermost line of the traceback that belongs to the user and not to a library."""
    library_paths = {sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib")}
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith((*library_paths, str(Path(__file__).parent))):
            return f" at {Path(frame.filename).name}:{frame.lineno} `{frame.line}`"
    return ""


def _explain_error(error: Exception) -> str:
    if isinstance(error, jax.errors.TracerBoolConversionError):
        return "a Python `if` cannot branch on a state or parameter; use jnp.where"
    if isinstance(error, jax.errors.TracerArrayConversionError | jax.errors.ConcretizationTypeError):
        return "NumPy and math functions cannot take a state or parameter; use jax.numpy"
    if isinstance(error, KeyError):
        return f"there is no entry {error}"
    return next(iter(str(error).splitlines()), type(error).__name__)
