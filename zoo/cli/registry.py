"""Looks up models, their options and their data types by the names that the command line uses."""

from collections.abc import Callable, Iterable, Sequence

import latentzoo as lz
from latentzoo._base.errors import DataError, format_choices
from latentzoo._base.signatures import get_parameters
from latentzoo.models._registry import RegistryEntry, list_entries

from .user_models import is_user_model, load_user_builder

_ENTRIES = {entry.name.replace("_", "-"): entry for entry in list_entries() if entry.is_model}

MODEL_SUMMARIES = {name: entry.summary for name, entry in _ENTRIES.items()}
BASELINES = {  # the arguments of `Garch`, by name
    f"{kind}{suffix}": (kind, noise)
    for kind in ("garch", "gjr", "egarch")
    for suffix, noise in (("", "gaussian"), ("-t", "t"))
}


def get_builder(name: str) -> Callable[..., lz.Model]:
    """Return the function that builds the model `name`: a zoo model, or FILE.py:NAME.

    Raises:
        DataError: If there is no such model.
    """
    return load_user_builder(name) if is_user_model(name) else getattr(lz.models, _get_entry(name).name)


def get_data_type(name: str) -> str | None:
    """Return the type of data that the model `name` reads, or None for a user's model."""
    return None if is_user_model(name) else _get_entry(name).data_type


def list_option_names(model_names: Sequence[str]) -> set[str]:
    """Return the options that at least one of the models has."""
    return {option for name in model_names for option in get_parameters(get_builder(name))}


def require_valid_options(model_names: Sequence[str], option_names: Iterable[str]) -> None:
    """Raise a DataError if one of `option_names` belongs to none of the models."""
    valid_names = sorted(list_option_names(model_names))
    for name in option_names:
        if name not in valid_names:
            raise DataError(
                f"{' or '.join(model_names)} has no option {name!r}; {format_choices(name, valid_names)}"
            )


def _get_entry(name: str) -> RegistryEntry:
    normalized_name = name.strip().lower().replace("_", "-")
    if normalized_name not in _ENTRIES:
        raise DataError(f"unknown model {normalized_name!r}; {format_choices(normalized_name, _ENTRIES)}")
    return _ENTRIES[normalized_name]
