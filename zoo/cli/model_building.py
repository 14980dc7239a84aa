"""Builds models from a command's arguments, and reads the data that they need."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import latentzoo as lz
from latentzoo._base.errors import DataError, get_choice
from latentzoo._base.signatures import get_parameters
from latentzoo.models._registry import DATA_TYPES

from . import provenance, reading
from .options import InputOptions, ModelOverrides
from .registry import BASELINES, get_builder, get_data_type, list_option_names, require_valid_options
from .variants import VariantSpec

if TYPE_CHECKING:
    import pandas as pd

type TableCache = dict[str, tuple[pd.DataFrame, dict[str, Any]]]  # a table and the model options it implies

_SINGLE_FILE_TYPES = {"factors": "series", "cells": "series", "watchers": "documents"}  # by detected content


def build_models(
    names: Sequence[str],
    files: list[Path],
    inputs: InputOptions,
    variant: VariantSpec | None = None,
    table_cache: TableCache | None = None,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Build the named models and read the data that they share. An option goes to each model that has it.

    Args:
        names: Zoo models, baselines, or FILE.py:NAME.
        files: The data files.
        inputs: The command's options for the models and the readers.
        variant: A TOML file's changes to the models, which the command's override.
        table_cache: The tables that earlier calls have read. This call adds to it.

    Returns:
        The models by name, and the table.

    Raises:
        DataError: If a name, an option or a file is invalid.
    """
    model_names = [name for name in names if name not in BASELINES]
    options = _collect_options(model_names, inputs.overrides, variant)
    if not files:
        raise DataError("no data are named; give a file after the model, or files = [...] under [data]")
    data_type = _select_data_type(model_names, files, inputs)
    if table_cache is None:
        table_cache = {}
    cache_key = repr((data_type, files, replace(inputs, overrides=ModelOverrides())))
    if cache_key not in table_cache:
        table_cache[cache_key] = _read_data(data_type, files, inputs)
    data, implied_options = table_cache[cache_key]

    auxiliary = inputs.auxiliary
    option_names = list_option_names(model_names)
    takes_drivers = not option_names.isdisjoint({"inputs", "driver"})
    if (auxiliary.events and "events" not in option_names) or (auxiliary.drivers and not takes_drivers):
        raise DataError(
            f"{' or '.join(names)} has no use for --events or --drivers; --series observes a series"
        )
    if data_type == "documents" and auxiliary.series:
        raise DataError("a model of documents observes only words, so it has no use for --series")
    linked_columns: list[str] = []
    if data_type != "documents":
        data, covariate_options = reading.join_covariates(
            data,
            inputs.publication,
            inputs.parsing,
            events=auxiliary.events,
            drivers=auxiliary.drivers,
            has_jumps="driver" in option_names,
        )
        data, linked_columns = reading.join_series(
            data, auxiliary.series or [], inputs.publication, inputs.parsing, auxiliary.known_at
        )
        options = covariate_options | implied_options | options

    models: dict[str, Any] = {name: lz.Garch(*BASELINES[name]) for name in names if name in BASELINES}
    for name in model_names:
        model = _call_builder(name, options)
        for column in linked_columns:
            features = (lz.models.curve_factors,) if get_builder(name) is lz.models.yield_curve else ()
            model = model.observe(column, lz.models.linear_link(column, *features))
        models[name] = _apply_overrides(model, inputs.overrides, variant)
    return models, data


def build_model(name: str, overrides: ModelOverrides) -> lz.Model:
    """Build the model `name` with the command's options, priors and fixed values, and read no data."""
    model = _call_builder(name, _collect_options([name], overrides, None))
    return _apply_overrides(model, overrides, None)


def _parse_assignments(assignments: list[str] | None, flag: str) -> dict[str, Any]:
    """Parse NAME=VALUE options. A value is JSON if it parses as such, and otherwise text."""
    values = {}
    for assignment in assignments or ():
        name, separator, text = assignment.partition("=")
        if not separator:
            raise DataError(f"{flag} takes NAME=VALUE, not {assignment!r}")
        try:
            values[name.strip()] = json.loads(text.lower() if text.lower() in ("true", "false") else text)
        except ValueError:
            values[name.strip()] = text
    return values


def _collect_options(
    names: Sequence[str], overrides: ModelOverrides, variant: VariantSpec | None
) -> dict[str, Any]:
    options = dict(variant.options) if variant else {}
    options |= _parse_assignments(overrides.option, "--option")
    require_valid_options(names, options)
    return options


def _call_builder(name: str, options: dict[str, Any]) -> lz.Model:
    builder = get_builder(name)
    parameters = get_parameters(builder)
    arguments = {key: value for key, value in options.items() if key in parameters}
    for key, value in arguments.items():
        if isinstance(parameters[key].default, bool) and value not in (True, False):
            raise DataError(f"{key} must be true or false, not {value!r}")  # "no" would count as true
    try:
        return builder(**arguments)
    except TypeError, AttributeError:
        raise DataError(f"a value in {arguments} has the wrong type; see `latentzoo models`") from None


def _apply_overrides(model: lz.Model, overrides: ModelOverrides, variant: VariantSpec | None) -> lz.Model:
    from .priors import parse_prior  # imports JAX

    layers = [(variant.priors, variant.fix)] if variant else []
    layers.append(
        (_parse_assignments(overrides.prior, "--prior"), _parse_assignments(overrides.fix, "--fix"))
    )
    for prior_texts, fixed_values in layers:
        priors = {name: parse_prior(str(text)) for name, text in prior_texts.items()}
        model = model.with_priors(**priors).fix(**fixed_values)
    return model


def _select_data_type(names: Sequence[str], files: list[Path], inputs: InputOptions) -> str:
    """Return the data type that the registry states, or for a user's model that of the files."""
    stated_types = {name: get_data_type(name) for name in names}
    if None in stated_types.values():
        return inputs.columns.read_as or _detect_data_type(files, inputs)
    distinct_types = set(stated_types.values())
    if "factors" in distinct_types:
        distinct_types.discard("returns")  # a table of factors holds the returns too
    if len(distinct_types) > 1:
        listing = ", ".join(f"{name} reads {data_type}" for name, data_type in stated_types.items())
        raise DataError(f"the models must read one type of data, but {listing}")
    return next(iter(distinct_types), None) or "returns"  # baselines alone read returns


def _detect_data_type(files: list[Path], inputs: InputOptions) -> str:
    from latentzoo.datasets.inspection import infer_content_type  # imports pandas

    contents = [infer_content_type(files[0], inputs.parsing.encoding, **_get_layout(inputs))]
    contents += [infer_content_type(path, inputs.parsing.encoding) for path in files[1:2]]
    if contents == ["returns", "factors"]:
        data_type = "factors"
    else:
        data_type = _SINGLE_FILE_TYPES.get(contents[0], contents[0])
    provenance.record_note(f"{files[0]} is read as {data_type}; --read-as changes that")
    return data_type


def _get_layout(inputs: InputOptions) -> dict[str, Any]:
    return {"date_column": inputs.columns.date_column, **vars(inputs.layout)}


def _read_data(
    data_type: str, files: list[Path], inputs: InputOptions
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the table, and the model options that follow from reading it."""
    get_choice("kind of data", data_type, dict.fromkeys(DATA_TYPES))
    layout = _get_layout(inputs)
    if data_type == "yields":
        data, maturities = reading.read_curve(
            files, inputs.yields, inputs.date_range, inputs.parsing, **layout
        )
        return data, {"maturities": maturities}
    if data_type == "documents":
        return reading.read_corpus(files, inputs), {}
    if data_type == "series":
        return reading.read_series(files, inputs), {}
    data = reading.read_asset(
        files,
        inputs.returns,
        inputs.date_range,
        inputs.parsing,
        has_factors=data_type == "factors",
        close=inputs.yields.close,
        **layout,
    )
    return data, {}
