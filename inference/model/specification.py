"""A zoo model and its variations as JSON values, from which it is rebuilt without running saved code.

The keys of a specification, and the names and options of the zoo's functions, are part of the file format.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from .model import BuilderCall, Model
from .modifications import MODIFICATION_TYPES, Modification

type Registry = Mapping[str, Callable[..., Any]]  # the only functions that a specification may name

_ZOO_PACKAGE = "latentzoo.models."


class _UserCodeError(Exception):
    """Part of the model is the user's code, which a file must not hold."""


def register_model[**P, R](builder: Callable[P, R]) -> Callable[P, R]:
    """Return `builder`, a zoo function, wrapped so that its model or link records the call that built it."""

    @functools.wraps(builder)
    def build_and_record(*arguments: P.args, **options: P.kwargs) -> R:
        result: Any = builder(*arguments, **options)
        if isinstance(result, Model):
            call = BuilderCall(builder, arguments, options, len(result.added), len(result.modifications))
            return replace(result, builder_call=call)  # type: ignore[return-value]
        result.builder_call = BuilderCall(builder, arguments, options)
        return result

    return build_and_record


def encode_specification(model: Model) -> dict[str, Any] | None:
    """Return the specification of `model`, or None unless the zoo and NumPyro's distributions express it."""
    if model.builder_call is None:
        return None
    modifications = model.modifications[model.builder_call.modification_count :]
    try:
        specification = {
            "made": _encode_call(model.builder_call),
            "priors": {name: _encode_value(prior) for name, prior in model.priors.items()},
            "fixed": {name: value.tolist() for name, value in model.fixed.items()},
            "added": _encode_value(model.added[model.builder_call.link_count :]),
            "clock": model.clock,
        }
        if modifications:
            specification["modifications"] = list(map(_encode_modification, modifications))
    except _UserCodeError:
        return None
    return specification


def decode_specification(specification: Mapping[str, Any], registry: Registry) -> Model:
    """Rebuild a model.

    Args:
        specification: From `encode_specification`.
        registry: The zoo's functions, by name.

    Returns:
        The model, with its priors, fixed values, added observations, modifications and clock.

    Raises:
        KeyError: The specification names a function or distribution that is not available.
    """
    model = _decode_value(specification["made"], registry)
    for column, link in _decode_value(specification["added"], registry):
        model = model.observe(column, link)
    modifications = [
        MODIFICATION_TYPES[encoded["method"]](**_decode_value(encoded["fields"], registry))
        for encoded in specification.get("modifications", ())
    ]
    model = replace(model, modifications=(*model.modifications, *modifications))
    priors = {name: _decode_value(prior, registry) for name, prior in specification["priors"].items()}
    return replace(model.with_priors(**priors).fix(**specification["fixed"]), clock=specification["clock"])


def _encode_modification(modification: Modification) -> dict[str, Any]:
    return {"method": modification.method_name, "fields": _encode_value(vars(modification))}


def _encode_call(call: BuilderCall) -> dict[str, Any]:
    options = {name: _encode_value(value) for name, value in call.options.items()}
    return {**_encode_value(call.function), "arguments": _encode_value(call.arguments), "options": options}


def _encode_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.tolist()
    if isinstance(value, Sequence | pd.Index):
        return [_encode_value(item) for item in value]
    if isinstance(value, Mapping):
        return {"entries": {str(key): _encode_value(item) for key, item in value.items()}}
    if isinstance(value, dist.Distribution):
        return _encode_distribution(value)
    if call := getattr(value, "builder_call", None):
        return _encode_call(call)
    if getattr(value, "__module__", "").startswith(_ZOO_PACKAGE) and value.__name__ == value.__qualname__:
        return {"function": value.__name__}
    raise _UserCodeError


def _encode_distribution(distribution: dist.Distribution) -> dict[str, Any]:
    """Accepted only if decoding it gives the same arrays in the same structure."""
    try:
        options = {name: _encode_value(value) for name, value in distribution.get_args().items()}
        encoded = {"law": type(distribution).__name__, "options": options}
        leaves, tree = jax.tree.flatten(distribution)
        decoded_leaves, decoded_tree = jax.tree.flatten(_decode_value(encoded, {}))
    except AttributeError, KeyError, TypeError, ValueError, NotImplementedError:
        raise _UserCodeError from None
    if str(tree) != str(decoded_tree) or not all(map(np.array_equal, leaves, decoded_leaves, strict=True)):
        raise _UserCodeError
    return encoded


def _decode_value(encoded: Any, registry: Registry) -> Any:
    if isinstance(encoded, list):
        return tuple(_decode_value(item, registry) for item in encoded)
    if not isinstance(encoded, dict):
        return encoded
    if "entries" in encoded:
        return {key: _decode_value(item, registry) for key, item in encoded["entries"].items()}
    if "law" in encoded:
        distribution_type = vars(dist)[encoded["law"]]
        if not (isinstance(distribution_type, type) and issubclass(distribution_type, dist.Distribution)):
            raise KeyError(encoded["law"])
        return distribution_type(
            **{name: np.asarray(value, float) for name, value in encoded["options"].items()}
        )
    function = registry[encoded["function"]]
    if "arguments" not in encoded:
        return function
    options = {name: _decode_value(value, registry) for name, value in encoded["options"].items()}
    return function(*_decode_value(encoded["arguments"], registry), **options)
