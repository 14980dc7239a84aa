"""Loads a user's model from a Python file, named as in `my_model.py:name`."""

import runpy
import sys
import traceback
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import latentzoo as lz
from latentzoo._base.errors import DataError, LatentzooError, ModelError, format_choices

from . import provenance

_DECORATOR_ADVICE = "a function that samples parameters needs @lz.model above it"


def is_user_model(name: str) -> bool:
    """Return whether a command's model argument names a model in a Python file."""
    return name.endswith(".py") or name.rpartition(":")[0].endswith(".py")


def load_user_builder(name: str) -> Callable[..., lz.Model]:
    """Return a function that builds a user's model from its options.

    Args:
        name: FILE.py:NAME, where NAME is a model or a function that returns one; or FILE.py alone,
            if the file defines exactly one model.

    Raises:
        DataError: If the file or the name does not exist.
        ModelError: If executing the file fails.
    """
    file_name, _, variable_name = (name, "", "") if name.endswith(".py") else name.rpartition(":")
    path = Path(file_name)
    if not path.is_file():
        raise DataError(f"{path}: No such file")
    provenance.record_inputs(path)
    namespace = _execute_file(path.resolve(), path.stat().st_mtime_ns)
    model_names = [key for key, value in namespace.items() if isinstance(value, lz.Model)]
    if not variable_name:
        if len(model_names) != 1:
            choices = format_choices("", model_names)
            raise DataError(f"{path} has {len(model_names)} models; name one as in {path}:NAME; {choices}")
        variable_name = model_names[0]
    definition = namespace.get(variable_name)
    if isinstance(definition, lz.Model):
        return lambda: definition
    if not callable(definition):
        raise DataError(
            f"{path} has no model {variable_name!r}; {format_choices(variable_name, model_names)}"
        )

    @wraps(definition)
    def build_model(**options: Any) -> lz.Model:
        try:
            model = definition(**options)
        except LatentzooError:
            raise
        except Exception as error:
            raise ModelError(f"{_format_failure(path, error)}; {_DECORATOR_ADVICE}") from None
        if not isinstance(model, lz.Model):
            raise ModelError(f"{name} returned a {type(model).__name__}, not a model; {_DECORATOR_ADVICE}")
        return model

    return build_model


@cache
def _execute_file(path: Path, modification_time: int) -> dict[str, Any]:
    """Return the file's globals. `modification_time` is part of the cache key."""
    sys.path.append(str(path.parent))  # as for a script, the modules beside it can be imported
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        raise ModelError(_format_failure(path, error)) from None


def _format_failure(path: Path, error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    line_numbers = [frame.lineno for frame in frames if Path(frame.filename) == path.resolve()]
    line_number = line_numbers[-1] if line_numbers else getattr(error, "lineno", None)
    location = f"{path.name}, line {line_number}" if line_number else path.name
    return f"{location}: {type(error).__name__}: {error}"
