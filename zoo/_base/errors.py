"""The errors that users see. Each message says what is wrong and what to do."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral


class LatentzooError(Exception):
    """Base of every error that the package raises on purpose."""


class DataError(LatentzooError, ValueError):
    """A file, table or option cannot be used as given."""


class ModelError(LatentzooError, ValueError):
    """A model is declared wrongly, or its parameters are invalid."""


class NotApplicableError(ModelError):
    """A method or sampler cannot run on a model of this structure.

    Args:
        reason: Why it cannot.
        context: What cannot run on which model, to precede `reason` in the message.
    """

    def __init__(self, reason: str, context: str | None = None) -> None:
        super().__init__(f"{context}: {reason}" if context else reason)
        self.reason = reason


class InferenceError(LatentzooError, RuntimeError):
    """A method cannot give an answer of the accuracy that it promises."""


class ConvergenceWarning(UserWarning):
    """A fit was returned, but did not pass its method's checks."""


def format_choices(value: object, valid_names: Iterable[object], max_count: int = 12) -> str:
    """Return the end of a message about an unknown `value`: the nearest valid name, or the first few."""
    names = [str(name) for name in valid_names if str(name)]
    names_by_casefold = {name.casefold(): name for name in names}
    if matches := get_close_matches(str(value).casefold(), names_by_casefold, n=1):
        return f"did you mean {names_by_casefold[matches[0]]!r}?"
    ellipsis = ", ..." if len(names) > max_count else ""
    return f"the choices are {', '.join(names[:max_count]) or 'none'}{ellipsis}"


def require_count(name: str, value: object, min_value: int = 1, max_value: int = 10**9) -> None:
    """Raise a DataError unless the `value` of the parameter `name` is an integer within the limits."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not min_value <= int(value) <= max_value:
        raise DataError(f"{name} must be a whole number from {min_value:,} to {max_value:,}, not {value!r}")


def get_choice[T](option: str, value: object, choices: Mapping[str, T]) -> T:
    """Return `choices[value]`.

    Raises:
        DataError: `value` is not a key. The message names `option` and the valid keys.
    """
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"unknown {option} {value!r}; {format_choices(value, choices)}")
    return choices[value]
