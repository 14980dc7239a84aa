"""Reads a TOML file that specifies a model, its options, priors, data and method, or a grid of them."""

import itertools
import math
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from latentzoo._base import limits
from latentzoo._base.errors import DataError, format_choices

_SCALAR_KEYS = ("model", "method")
_TABLE_KEYS = ("options", "priors", "fix", "data", "fit")
_COMPARE_TYPES = {"holdout": int | float, "refit": int}
_MAX_LISTED_KEYS = 30  # in a message: enough for the keys of [data]
_MAX_REPORTED_COUNT = 10**18  # a larger grid size would be too long for a message

type _Settings = dict[tuple[str, ...], Any]  # by (scalar key,) or (table, key)


@dataclass(frozen=True)
class VariantSpec:
    """The specification of one fit. Each field is the TOML key or table of that name."""

    model: str
    method: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    priors: Mapping[str, str] = field(default_factory=dict)
    fix: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    fit: Mapping[str, Any] = field(default_factory=dict)

    def list_values(self, key: str) -> list[Any]:
        """Return the value of `key` in each table, or None where it is absent."""
        tables = ({"method": self.method}, self.options, self.priors, self.fix, self.data, self.fit)
        return [table.get(key) for table in tables]


class VariantsFile(NamedTuple):
    variants: dict[str, VariantSpec]  # each variant at each point of the grid, by label
    comparison_options: dict[str, Any]  # keyword arguments of `compare`


def read_variants(path: Path) -> VariantsFile:
    """Read and validate the TOML file at `path`.

    Raises:
        DataError: If the file is unreadable, invalid or too large, or its grid has too many points.
    """
    try:
        limits.require_within(path.stat().st_size, limits.MAX_TOML_BYTES, "bytes")
        return _parse_document(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def require_valid_keys(keys: Iterable[str], valid_keys: Collection[str], location: str) -> None:
    """Raise a DataError that names `location` if one of `keys` is not among `valid_keys`."""
    for key in keys:
        if key not in valid_keys:
            choices = format_choices(key, valid_keys, _MAX_LISTED_KEYS)
            raise DataError(f"unknown key {key!r} in {location}; {choices}")


def _parse_document(document: dict[str, Any]) -> VariantsFile:
    require_valid_keys(document, (*_SCALAR_KEYS, *_TABLE_KEYS, "grid", "variants", "compare"), "the file")
    grid = _require_table(document.pop("grid", {}), "grid")
    variant_tables = _require_table(document.pop("variants", {}), "variants")
    comparison_options = _require_table(document.pop("compare", {}), "compare")
    _validate_comparison_options(comparison_options)
    base_settings = _flatten_settings(document, "the file")
    axes = _flatten_settings(grid, "[grid]")
    for key, values in axes.items():
        if not isinstance(values, list) or not values:
            raise DataError(f"grid.{'.'.join(key)} must be a list of the values to try, not {values!r}")
    fit_count = max(len(variant_tables), 1) * math.prod(map(len, axes.values()))
    limits.require_within(min(fit_count, _MAX_REPORTED_COUNT), limits.MAX_VARIANTS, "fits in the grid")
    return VariantsFile(_expand_grid(base_settings, variant_tables or {"": {}}, axes), comparison_options)


def _validate_comparison_options(options: dict[str, Any]) -> None:
    require_valid_keys(options, _COMPARE_TYPES, "[compare]")
    for name, value in options.items():
        if not isinstance(value, _COMPARE_TYPES[name]):
            raise DataError(f"compare.{name} must be a number, not {value!r}")
    holdout = options.get("holdout", 0)
    if not 0 <= holdout < 1:
        raise DataError(f"compare.holdout must be a share of the rows, as in 0.25, not {holdout!r}")


def _expand_grid(
    base_settings: _Settings, variant_tables: Mapping[str, Any], axes: _Settings
) -> dict[str, VariantSpec]:
    variants = {}
    for name, table in variant_tables.items():
        overrides = _flatten_settings(_require_table(table, f"variants.{name}"), f"[variants.{name}]")
        if shared_keys := overrides.keys() & axes.keys():
            raise DataError(f"{'.'.join(min(shared_keys))} is set both in [variants.{name}] and in [grid]")
        settings = _override_settings(base_settings, overrides)
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            variant = _build_variant(_override_settings(settings, point))
            terms = [name, *itertools.starmap(_format_label, point.items())]
            label = " ".join(filter(None, terms)) or variant.model
            if label in variants:
                raise DataError(f"the grid has {label} twice")
            variants[label] = variant
    return variants


def _require_table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DataError(f"{name} must be a table, headed [{name}]")
    return value


def _flatten_settings(table: Mapping[str, Any], location: str) -> _Settings:
    settings: _Settings = {}
    for name, value in table.items():
        prefix, _, key = name.partition(".")  # a dotted key means the same in quotes
        require_valid_keys([prefix], (*_SCALAR_KEYS, *_TABLE_KEYS), location)
        if prefix in _SCALAR_KEYS:
            settings[name,] = value
        elif prefix == "data" and not key and not isinstance(value, dict):
            settings["data", "files"] = value
        else:
            entries = {key: value} if key else _require_table(value, name)
            if prefix != "options":
                entries = _join_nested_keys(entries)  # the parameters of a link have dots in their names
            settings |= {(prefix, entry_key): entry for entry_key, entry in entries.items()}
    return settings


def _join_nested_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    flat_table: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat_table |= {f"{name}.{key}": entry for key, entry in _join_nested_keys(value).items()}
        else:
            flat_table[name] = value.isoformat() if isinstance(value, date) else value
    return flat_table


def _override_settings(settings: _Settings, overrides: _Settings) -> _Settings:
    """Apply `overrides`. A new prior frees a parameter that was fixed."""
    freed_keys = {("fix", *key[1:]) for key in overrides if key[0] == "priors"}
    return {key: value for key, value in settings.items() if key not in freed_keys} | overrides


def _build_variant(settings: _Settings) -> VariantSpec:
    if ("model",) not in settings:
        raise DataError('no model is named; start the file with a line such as model = "sv"')
    arguments: dict[str, Any] = {name: {} for name in _TABLE_KEYS}
    for key, value in settings.items():
        prefix = key[0]
        if prefix in (*_SCALAR_KEYS, "priors") and not isinstance(value, str):
            advice = "; to try several, move the list to [grid]" if isinstance(value, list) else ""
            raise DataError(f"{'.'.join(key)} must be text in quotes, not {value!r}{advice}")
        if prefix in _TABLE_KEYS:
            arguments[prefix][key[1]] = value
        else:
            require_valid_keys([prefix], _SCALAR_KEYS, "the file")
            arguments[prefix] = value
    return VariantSpec(**arguments)


def _format_label(key: tuple[str, ...], value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    if key == ("data", "files"):
        return "+".join(Path(str(item)).stem for item in items)
    text = ",".join(str(item).lower() if isinstance(item, bool) else str(item) for item in items)
    if len(key) == 1:
        return text
    separator = "~" if key[0] == "priors" else "="
    return f"{key[1]}{separator}{text}"
