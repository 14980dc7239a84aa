"""The signature of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the function's parameters by name. Its annotations may name types that are never imported."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
