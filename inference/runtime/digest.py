"""Digests of values and of traced code, which are equal in two processes only if their meanings are."""

import dataclasses
import hashlib
import weakref
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from types import FunctionType
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, Literal, subjaxprs

# A class or function of these packages is identified by its name, since the cache's keys hold their versions.
_VERSIONED_PACKAGES = ("latentzoo", "jax", "jaxlib", "numpyro", "numpy", "builtins")
_PLAIN_TYPES = (type(None), bool, int, float, complex, str, bytes, slice, range, np.dtype, Enum)
_JVP_RULE_PARAMETER = "jvp_jaxpr_fun"  # Python code; `digest_function` traces it instead


class OpaqueValueError(Exception):
    """A value holds code or state that no digest covers, such as a closure or a user's class."""


class _Describer:
    """Converts values to tokens. A traced array is collected in `tracers`, and only its position counts."""

    def __init__(self) -> None:
        self.tracers: list[Any] = []

    def describe(self, value: Any) -> Iterator[str]:
        yield type(value).__qualname__
        if isinstance(value, jax.core.Tracer):
            self.tracers.append(value)
        elif isinstance(value, np.ndarray | np.generic | jax.Array):
            yield _describe_array(value)
        elif isinstance(value, _PLAIN_TYPES):
            yield repr(value)
        elif isinstance(value, type | FunctionType):
            yield _get_versioned_name(value)
        elif isinstance(value, Jaxpr):
            yield from self._describe_jaxpr(value)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(digest_value, value))
        elif not isinstance(value, weakref.ref):  # such as a transform's cached inverse
            for item in _list_contents(value):
                yield from self.describe(item)
        yield "end"

    def _describe_jaxpr(self, jaxpr: Jaxpr) -> Iterator[str]:
        numbers: dict[Any, int] = {}

        def describe_variables(variables: Any) -> str:
            return " ".join(
                f"{variable.aval}={_describe_array(variable.val)}"
                if isinstance(variable, Literal)
                else f"{variable.aval}#{numbers.setdefault(variable, len(numbers))}"
                for variable in variables
            )

        yield from self.describe(list(jaxpr.consts))
        yield describe_variables([*jaxpr.constvars, *jaxpr.invars])
        for equation in jaxpr.eqns:
            yield f"{equation.primitive} {describe_variables([*equation.invars, *equation.outvars])}"
            yield from self.describe({k: v for k, v in equation.params.items() if k != _JVP_RULE_PARAMETER})
        yield describe_variables(jaxpr.outvars)


def _describe_array(value: Any) -> str:
    array = np.asarray(value)
    if array.dtype == object:
        raise OpaqueValueError
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


def _get_versioned_name(definition: Any) -> str:
    is_module_level = "<" not in definition.__qualname__
    if not is_module_level or definition.__module__.partition(".")[0] not in _VERSIONED_PACKAGES:
        raise OpaqueValueError
    return f"{definition.__module__}.{definition.__qualname__}"


def _list_contents(value: Any) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, tuple | list):
        return [type(value), *value]
    if isinstance(value, dict):
        return list(value.items())
    if dataclasses.is_dataclass(value):  # its `__dict__` may also hold cached properties
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]
    if type(value).__module__.startswith("jax") and " at 0x" not in (text := repr(value)):
        return [text]  # a primitive's setting, such as a sharding
    if type(value).__module__ == "builtins" or not hasattr(value, "__dict__"):
        raise OpaqueValueError
    return [type(value), vars(value)]


def _digest_tokens(tokens: Iterator[str]) -> str:
    return hashlib.sha256("\0".join(tokens).encode(errors="backslashreplace")).hexdigest()


def digest_value(value: Any) -> str:
    """Return a SHA-256 digest of nested containers, arrays, and this package's named functions and objects.

    Raises:
        OpaqueValueError: `value` holds anything else.
    """
    return _digest_tokens(_Describer().describe(value))


def digest_function(function: Callable[..., Any], point: Any, *arguments: Any) -> str:
    """Digest what `function(point, *arguments)` computes, and its derivative in `point`, without running it.

    Args:
        function: May return anything that `digest_value` accepts, with traced arrays inside.
        point: A pytree of float arrays.
        arguments: Pytrees of arrays. Only shapes and types matter, here and in `point`.

    Returns:
        A SHA-256 digest, which covers constants, closures and custom derivative rules.

    Raises:
        OpaqueValueError: The function calls back into Python, or its result cannot be digested.
    """
    digests = []

    def compute_tangents(point: Any, tangent: Any, *arguments: Any) -> Any:
        def collect_tracers(point: Any) -> list[Any]:
            describer = _Describer()
            digests.append(_digest_tokens(describer.describe(function(point, *arguments))))
            return describer.tracers

        return jax.jvp(collect_tracers, (point,), (tangent,))

    jaxpr = jax.make_jaxpr(compute_tangents)(point, point, *arguments)
    return digest_value((digests, jaxpr))


def digest_lowered_code(text: str, jaxpr: Jaxpr) -> str:
    """Return a SHA-256 digest of a function's lowered `text`, and of the constants of its `jaxpr`."""
    # JAX passes large constants as arguments, so the lowered text does not hold their values.
    return _digest_tokens(iter([text, *map(_describe_array, _iterate_constants(jaxpr))]))


def _iterate_constants(jaxpr: Jaxpr) -> Iterator[Any]:
    yield from jaxpr.consts
    for subjaxpr in subjaxprs(jaxpr):
        yield from _iterate_constants(subjaxpr)
