"""Option groups: dataclasses whose fields are command-line options, or further groups.

A command declares a group as one parameter. Typer sees each of the group's options as a parameter.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from latentzoo._base.errors import DataError

from . import provenance
from .messages import format_keywords_as_flags


def collect_provided(*groups: Any) -> dict[str, Any]:
    """Return the options of `groups` that are not None, by name."""
    return {name: value for group in groups for name, value in vars(group).items() if value is not None}


def flatten_values(nested_group: Any) -> dict[str, Any]:
    """Return every option of a group of groups, by name."""
    return {name: value for group in vars(nested_group).values() for name, value in vars(group).items()}


def list_flat_options(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return the parameters of a command or a group, with each group replaced by its options."""
    options = []
    for parameter in inspect.signature(function).parameters.values():
        if _is_group(parameter):
            options += list_flat_options(parameter.annotation)
        else:
            options.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    return options


def call_with_groups[T](function: Callable[..., T], values: Mapping[str, Any]) -> T:
    """Call a command or a group's constructor, building the groups that it takes from the flat `values`."""
    arguments = {
        name: call_with_groups(parameter.annotation, values) if _is_group(parameter) else values[name]
        for name, parameter in inspect.signature(function).parameters.items()
    }
    return function(**arguments)


def build_command(function: Callable[..., None]) -> Callable[..., None]:
    """Return a function for Typer that takes each option of the groups that `function` takes."""

    @functools.wraps(function, assigned=("__name__", "__doc__"))
    def run_command(**values: Any) -> None:
        provenance.start_command(values)
        if values.get("out"):
            provenance.record_inputs(*(value for name, value in values.items() if name != "out"))
        try:
            call_with_groups(function, values)
        except DataError as error:
            raise DataError(format_keywords_as_flags(str(error), values)) from None

    run_command.__signature__ = inspect.Signature(list_flat_options(function))  # type: ignore[attr-defined]
    del run_command.__wrapped__
    return run_command


def _is_group(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)
