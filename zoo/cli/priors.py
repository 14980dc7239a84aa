"""Parses a prior from text, such as `HalfNormal(0.5)`. The text is read as data and never executed."""

import ast
import inspect
from typing import Any

import numpy as np
import numpyro.distributions as dist

from latentzoo._base.errors import DataError, format_choices

_DISTRIBUTION_NAMES = (
    *("Normal", "HalfNormal", "LogNormal", "TruncatedNormal", "StudentT", "Cauchy", "HalfCauchy", "Laplace"),
    *("Logistic", "Uniform", "LogUniform", "Beta", "Gamma", "InverseGamma", "Exponential", "Chi2", "Weibull"),
    *("Pareto", "Dirichlet"),
)
_NAMES_BY_LOWERCASE = {name.lower(): name for name in _DISTRIBUTION_NAMES}
_MAX_QUOTED_LENGTH = 80  # characters of invalid text in a message, so that it stays one line


def parse_prior(text: str) -> dist.Distribution:
    """Return the NumPyro distribution that `text` specifies.

    Args:
        text: A call whose arguments are finite numbers or lists of them, as in `Normal(0, 1)`.

    Raises:
        DataError: If `text` is no such call, or the distribution or its arguments are invalid.
    """
    name, arguments, keywords = _parse_call(text)
    class_name = _NAMES_BY_LOWERCASE.get(name.lower().replace("_", ""))
    if class_name is None:
        choices = format_choices(name, _DISTRIBUTION_NAMES, len(_DISTRIBUTION_NAMES))
        raise DataError(f"unknown distribution {name[:_MAX_QUOTED_LENGTH]!r}; {choices}")
    family = getattr(dist, class_name)
    try:
        prior = family(*arguments, **keywords, validate_args=True)
    except TypeError:
        expected = ", ".join(key for key in inspect.signature(family).parameters if key != "validate_args")
        raise DataError(f"{text!r} has the wrong arguments; {class_name} takes {expected}") from None
    except ValueError as error:
        raise DataError(f"{text!r} is not a distribution: {error}") from None
    if np.any(getattr(prior, "low", -np.inf) >= getattr(prior, "high", np.inf)):
        raise DataError(f"{text!r} is not a distribution: low must be below high")
    return family(*arguments, **keywords)  # with validation, it would warn of every value outside its support


def _parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    try:
        call = ast.parse(text.strip(), mode="eval").body
        if not isinstance(call, ast.Call):
            raise ValueError(text)
        arguments = [_parse_numbers(node) for node in call.args]
        keywords = {str(keyword.arg): _parse_numbers(keyword.value) for keyword in call.keywords}
        return ast.unparse(call.func).removeprefix("dist."), arguments, keywords
    except SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError:
        raise DataError(
            f"a prior is a name with numbers, as in 'Normal(0, 1)', not {text[:_MAX_QUOTED_LENGTH]!r}"
        ) from None


def _parse_numbers(node: ast.expr) -> Any:
    numbers = np.asarray(ast.literal_eval(node))
    if numbers.dtype.kind not in "if" or not numbers.size or not np.isfinite(numbers).all():
        raise ValueError(numbers)
    return numbers.astype(float) if numbers.ndim else float(numbers)
