"""Builds the fitting tasks that a command's model, or its TOML file of variants, specifies."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from latentzoo._base.errors import DataError, ModelError

from . import provenance
from .model_building import TableCache, build_models
from .option_groups import call_with_groups, collect_provided, flatten_values, list_flat_options
from .options import InputOptions, ModelOverrides
from .registry import get_builder, list_option_names, require_valid_options
from .user_models import is_user_model
from .variants import VariantSpec, read_variants, require_valid_keys

if TYPE_CHECKING:
    from latentzoo.inference.evaluation.panel import PanelTask

_TYPE_DESCRIPTIONS: dict[Any, str] = {
    bool: "true or false",
    int: "an integer",
    str: "a string",
    list[str]: "a list of strings",
    Path: "one file name",
    list[Path]: "names of files",
}


@dataclass(frozen=True)
class TaskSet:
    """The fits that a command runs.

    Attributes:
        tasks: The model, data and settings of each fit, by label.
        comparison_options: Keyword arguments of `compare`, from the TOML file's [compare] table.
    """

    tasks: dict[str, PanelTask]
    comparison_options: dict[str, Any] = field(default_factory=dict)

    @property
    def first_task(self) -> PanelTask:
        return next(iter(self.tasks.values()))


def is_variants_file(name: str) -> bool:
    """Return whether a command's model argument names a TOML file."""
    return name.lower().endswith(".toml")


def build_tasks(
    name: str, files: list[Path] | None, inputs: InputOptions, settings: Mapping[str, Any]
) -> TaskSet:
    """Build the models and read their data. The command's options override a TOML file's.

    Args:
        name: A zoo model, FILE.py:NAME, or the path of a TOML file.
        files: The data files on the command line.
        inputs: The command's options for the models and the readers.
        settings: The command's keyword arguments of `fit`.

    Raises:
        DataError: If a name, an option or a file is invalid.
        ModelError: If a model is invalid.
    """
    from latentzoo.inference.evaluation.panel import PanelTask  # imports JAX

    if not is_variants_file(name):
        get_builder(name)  # rejects a baseline, which can only be backtested
        models, data = build_models([name], files or [], inputs)
        return TaskSet({name: PanelTask(models[name], data, dict(settings))})

    path = Path(name)
    variants, comparison_options = read_variants(path)
    provenance.record_inputs(path)
    tasks = {}
    table_cache: TableCache = {}
    with _prefix_errors(path):
        _require_variants_stay_distinct(variants.values(), files, inputs, settings)
        for label, variant in _resolve_variants(variants, path.parent).items():
            variant_files, variant_inputs = _merge_data_options(variant, path.parent, files, inputs)
            models, data = build_models([variant.model], variant_files, variant_inputs, variant, table_cache)
            method = {"method": variant.method} if variant.method else {}
            tasks[label] = PanelTask(models[variant.model], data, {**variant.fit, **method, **settings})
    return TaskSet(tasks, comparison_options)


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (DataError, ModelError) as error:
        raise type(error)(f"{path}: {error}") from None


def _require_variants_stay_distinct(
    variants: Collection[VariantSpec],
    files: list[Path] | None,
    inputs: InputOptions,
    settings: Mapping[str, Any],
) -> None:
    """Reject a flag that overrides what the variants vary: it would give one fit under several labels."""
    command_values = {"files": files or None, **flatten_values(inputs), **settings}
    overridden_names = {name for name, value in command_values.items() if value is not None}
    for assignments in collect_provided(inputs.overrides).values():
        overridden_names |= {assignment.partition("=")[0].strip() for assignment in assignments}
    for name in sorted(overridden_names):
        if len({repr(variant.list_values(name)) for variant in variants}) > 1:
            raise DataError(f"its variants differ in {name}, so the command cannot set that for all")


def _resolve_variants(variants: Mapping[str, VariantSpec], directory: Path) -> dict[str, VariantSpec]:
    """Locate users' models, drop options that a model lacks, and merge variants that then are equal."""
    located_variants = {
        label: replace(variant, model=str(directory / variant.model))
        if is_user_model(variant.model)
        else variant
        for label, variant in variants.items()
    }
    model_names = list(dict.fromkeys(variant.model for variant in located_variants.values()))
    require_valid_options(model_names, [name for variant in variants.values() for name in variant.options])
    option_names = {model_name: list_option_names([model_name]) for model_name in model_names}
    resolved_variants: dict[str, VariantSpec] = {}
    for label, variant in located_variants.items():
        if misplaced_keys := variant.fit.keys() & {"model", "data"}:
            raise DataError(f"{min(misplaced_keys)} does not belong in [fit]")
        dropped_names = variant.options.keys() - option_names[variant.model]
        if not dropped_names:
            resolved_variants[label] = variant
            continue
        listing = ", ".join(sorted(dropped_names))
        provenance.record_note(f"{variant.model} has no option {listing}, and is fitted without")
        options = {name: value for name, value in variant.options.items() if name not in dropped_names}
        reduced_variant = replace(variant, options=options)
        if reduced_variant not in resolved_variants.values():
            terms = [term for term in label.split(" ") if term.partition("=")[0] not in dropped_names]
            resolved_variants[" ".join(terms) or label] = reduced_variant
    return resolved_variants


def _merge_data_options(
    variant: VariantSpec, directory: Path, files: list[Path] | None, inputs: InputOptions
) -> tuple[list[Path], InputOptions]:
    """Return the data files and input options: the command's where provided, else those of [data]."""
    option_types = _get_data_option_types()
    entries = {key.replace("-", "_"): value for key, value in variant.data.items()}
    require_valid_keys(entries, option_types, "[data]")
    values = dict.fromkeys(flatten_values(inputs))
    values |= {
        key: _convert_value(key, value, option_types[key], directory) for key, value in entries.items()
    }
    values |= collect_provided(*vars(inputs).values())
    data_files = files or values.get("files") or []
    values["files"] = data_files
    provenance.record_inputs(*values.values())
    return data_files, call_with_groups(InputOptions, values)


def _get_data_option_types() -> dict[str, Any]:
    """Return the type of each key of [data]. They are the command's options for the readers."""
    override_names = {override.name for override in fields(ModelOverrides)}
    option_types: dict[str, Any] = {"files": list[Path]}
    for option in list_flat_options(InputOptions):
        if option.name not in override_names:
            optional_type = get_args(option.annotation)[0]  # of Annotated[T | None, Option(...)]
            option_types[option.name] = get_args(optional_type)[0]
    return option_types


def _convert_value(key: str, value: Any, option_type: Any, directory: Path) -> Any:
    """Convert a TOML value to `option_type`. A relative path starts from `directory`."""
    items = value if isinstance(value, list) else [value]
    if option_type in (bool, int) and type(value) is option_type:
        return value
    if option_type in (str, list[str]) and not any(isinstance(item, bool | list | dict) for item in items):
        strings = list(map(str, items))
        return ",".join(strings) if option_type is str else strings
    if option_type in (Path, list[Path]) and all(isinstance(item, str) for item in items):
        paths = [directory / Path(item).expanduser() for item in items]
        if option_type is not Path:
            return paths
        if len(paths) == 1:
            return paths[0]
    raise DataError(f"data.{key} must be {_TYPE_DESCRIPTIONS[option_type]}, not {value!r}")
