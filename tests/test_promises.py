"""The two promises: documented names keep working, and saved fits open forever.

These tests use only `import latentzoo as lz` and documented names, so no refactoring may change them.
"""

import ast
import inspect
import json
import runpy
import sys
import typing
from annotationlib import Format, get_annotations
from collections import ChainMap
from functools import reduce
from inspect import Parameter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz

SAVED_DIRECTORY = Path(__file__).parent / "saved"
FIT_DIRECTORY = SAVED_DIRECTORY / "format-1"
GENERATOR = runpy.run_path(str(SAVED_DIRECTORY / "write_fits.py"))
ROW_COUNT = GENERATOR["ROW_COUNT"]
NEW_DATES = GENERATOR["DATES"][ROW_COUNT:]
FUTURE_DATES = pd.bdate_range(NEW_DATES[0], periods=GENERATOR["HORIZON"], name="date")
TOPIC_FITS = [name for name in GENERATOR["CASES"] if name.startswith("lda")]
SERIES_FITS = [name for name in GENERATOR["CASES"] if name not in TOPIC_FITS]
# Each compiles for half a minute or more. affine-mcmc, variant-map and gprsv-map update the same families.
SLOW_UPDATES = ("yield-curve-mle", "beta-mle", "gp-vol-map")
API_LINES = [
    line
    for line in (SAVED_DIRECTORY / "documented_api.txt").read_text(encoding="utf-8").splitlines()
    if line.startswith("lz.")
]
POSITIONAL_KINDS = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# Two independent means of 8,192 paths differ by 0.016 standard deviations. Averaging over another 128
# posterior draws adds up to about 0.03.
FORECAST_TOLERANCE_SD = 0.12

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")


def resolve_name(dotted_name):
    return reduce(getattr, dotted_name.split(".")[1:], lz)


def evaluate_annotation(function, key):
    """Evaluate an annotation, which may name a type that its module imports only for type checkers."""
    function = inspect.unwrap(function)
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("latentzoo")]
    namespace = ChainMap({}, function.__globals__, vars(typing), *map(vars, modules))
    return eval(get_annotations(function, format=Format.STRING)[key], {}, namespace)


def has_member(owner, name):
    """Also true of a dataclass field, and of an attribute that a method assigns."""
    return hasattr(owner, name) or any(
        name in get_annotations(base, format=Format.STRING)
        or name in getattr(base, "__static_attributes__", ())
        for base in getattr(owner, "__mro__", ())
    )


def list_parameters(function):
    """The parameters without `self`, and with `**options: Unpack[TypedDict]` expanded."""
    parameters = []
    for parameter in inspect.signature(function, annotation_format=Format.STRING).parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD and "Unpack[" in str(parameter.annotation):
            (options,) = typing.get_args(evaluate_annotation(function, parameter.name))
            for name in options.__required_keys__:
                parameters.append(Parameter(name, Parameter.KEYWORD_ONLY))
            for name in options.__optional_keys__:
                parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=...))
        elif parameter.name != "self":
            parameters.append(parameter)
    return parameters


def list_incompatibilities(documented_signature, function):
    """The ways in which a call that follows `documented_signature` could fail or change its meaning."""
    documented = ast.parse(f"def function{documented_signature}: ...").body[0].args
    parameters = list_parameters(function)
    kinds = {parameter.kind for parameter in parameters}
    positional = [parameter.name for parameter in parameters if parameter.kind in POSITIONAL_KINDS]
    named = {parameter.name: parameter for parameter in parameters if parameter.kind not in VARIADIC_KINDS}
    expected_positional = [argument.arg for argument in documented.args]
    expected_keywords = [argument.arg for argument in documented.kwonlyargs]
    required = expected_positional[: len(expected_positional) - len(documented.defaults)]
    required += [
        name for name, default in zip(expected_keywords, documented.kw_defaults, strict=True) if not default
    ]

    problems = []
    if positional[: None if documented.vararg else len(expected_positional)] != expected_positional:
        problems.append(f"positional parameters are {positional}, expected {expected_positional}")
    if documented.vararg and Parameter.VAR_POSITIONAL not in kinds:
        problems.append(f"*{documented.vararg.arg} is missing")
    if documented.kwarg and not inspect.getfullargspec(inspect.unwrap(function)).varkw:
        problems.append(f"**{documented.kwarg.arg} is missing")
    for name in expected_positional + expected_keywords:
        if name not in named or named[name].kind is Parameter.POSITIONAL_ONLY:
            problems.append(f"{name} is not accepted as a keyword")
    for name, parameter in named.items():
        if parameter.default is Parameter.empty and name not in required:
            problems.append(f"{name} is required")
    return problems


@pytest.mark.parametrize("line", API_LINES, ids=lambda line: line.partition("(")[0])
def test_documented_name_exists_with_compatible_signature(line):
    path, parenthesis, arguments = line.partition("(")
    if " -> " in path:
        function_name, name = path.split(" -> ")
        owner = evaluate_annotation(resolve_name(function_name), "return")
    else:
        owner_name, _, name = path.rpartition(".")
        owner = resolve_name(owner_name)
    assert has_member(owner, name)
    if parenthesis:
        assert list_incompatibilities(parenthesis + arguments, getattr(owner, name)) == []


class Options(typing.TypedDict, total=False):
    c: int


def accept_unpacked_options(a, b=0, **options: typing.Unpack[Options]): ...


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, b=0, added=0, *, c=0, d=0: None, True),
        (accept_unpacked_options, True),
        (lambda b=0, a=0, *, c=0: None, False),
        (lambda a, renamed=0, *, c=0: None, False),
        (lambda a, added=0, b=0, *, c=0: None, False),
        (lambda a, *, b=0, c=0: None, False),
        (lambda a, b, *, c=0: None, False),
        (lambda a, b=0, *, c=0, added: None, False),
        (lambda a, b=0, **options: None, False),
    ],
)
def test_list_incompatibilities_allows_only_added_optional_parameters(function, is_compatible):
    assert (list_incompatibilities("(a, b=..., *, c=...)", function) == []) == is_compatible


def load_fit(name, with_model=True):
    """Return the fit, and the values that it had before it was saved."""
    model = GENERATOR["noisy_autoregression"] if with_model and name.startswith("own") else None
    expected = json.loads((FIT_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))
    return lz.load(FIT_DIRECTORY / f"{name}.nc", model=model), expected


def select_columns(table, recorded):
    """The values of the recorded columns. A later release may add others."""
    columns = [str(name) for name in table.columns]
    return table.iloc[:, [columns.index(name) for name in recorded["columns"]]].to_numpy(float)


def assert_table_equal(table, recorded):
    np.testing.assert_allclose(select_columns(table, recorded), recorded["values"], rtol=1e-12)


def assert_estimates_equal(fit, expected):
    assert fit.converged == expected["converged"]
    assert fit.fingerprint == expected["fingerprint"]
    assert fit.params.keys() == expected["params"].keys()
    for name, value in expected["params"].items():
        np.testing.assert_array_equal(fit.params[name], value)
    assert_table_equal(fit.summary(), expected["summary"])
    assert len(fit.diagnose().table) > 0


def build_new_rows(name, expected):
    """The held-out rows, as a user of the current release would provide them."""
    if name == "sv-map":
        return lz.datasets.read_returns(FIT_DIRECTORY / "simulated_prices.csv").iloc[ROW_COUNT:]
    if name == "affine-mcmc":
        path = FIT_DIRECTORY / "simulated_yields.csv"
        return lz.datasets.read_yields(path, kind="zero", unit="years", yield_unit="percent").iloc[ROW_COUNT:]
    index = None if name == "own-mle" else NEW_DATES
    return pd.DataFrame(expected["new_rows"]["values"], index, expected["new_rows"]["columns"])


# A zoo model that cannot be rebuilt gives only a warning.
@pytest.mark.filterwarnings("error:.*rebuild")
@pytest.mark.parametrize("name", SERIES_FITS)
def test_load_series_fit_returns_recorded_values(name):
    fit, expected = load_fit(name, with_model=False)
    assert_estimates_equal(fit, expected)
    assert fit.loglik == expected["loglik"]
    np.testing.assert_equal(fit.log_evidence, expected["log_evidence"])
    np.testing.assert_array_equal(fit.scores, expected["scores"])
    for kind, recorded in expected["last_states"].items():
        assert len(fit.states(kind)) == ROW_COUNT
        assert_table_equal(fit.states(kind).tail(1), recorded)
    if "sequential_scores" in expected:
        np.testing.assert_array_equal(fit.sequential_scores, expected["sequential_scores"])
        assert len(fit.history) == ROW_COUNT
    assert expected["params"].keys() <= set(fit.idata["posterior"].data_vars)
    if not name.startswith("own"):
        assert isinstance(fit.declared(), lz.Model)


@pytest.mark.parametrize("name", TOPIC_FITS)
def test_load_topic_fit_returns_recorded_values(name):
    fit, expected = load_fit(name)
    assert_estimates_equal(fit, expected)
    assert_table_equal(fit.topics, expected["topics"])
    assert isinstance(fit.declared(), lz.TopicModel)


@pytest.mark.thorough
@pytest.mark.parametrize("name", SERIES_FITS)
def test_forecast_saved_series_fit_returns_recorded_values(name):
    fit, expected = load_fit(name)
    future = pd.DataFrame(1.0, FUTURE_DATES, expected["covariates"]) if expected["covariates"] else None
    forecast = fit.forecast(len(FUTURE_DATES), future)
    if name != "own-mle":
        assert list(forecast.index) == list(FUTURE_DATES)
    columns = expected["forecast"]["columns"]
    actual = pd.DataFrame(select_columns(forecast, expected["forecast"]), columns=columns)
    recorded = pd.DataFrame(expected["forecast"]["values"], columns=columns)
    mean_columns = [column for column in columns if column.endswith("'mean')")]
    assert mean_columns
    for mean_column in mean_columns:
        sd_column = mean_column.replace("'mean')", "'sd')")
        tolerance = FORECAST_TOLERANCE_SD * recorded[sd_column] + 1e-9
        if "jump" in mean_column:
            continue  # a rare event's standard deviation rests on a few paths
        for column in (mean_column, sd_column):
            assert ((actual[column] - recorded[column]).abs() <= tolerance).all(), column


@pytest.mark.thorough
@pytest.mark.parametrize("name", [name for name in SERIES_FITS if name not in SLOW_UPDATES])
def test_update_saved_series_fit_stays_near_estimates(name):
    fit, expected = load_fit(name)
    updated = fit.update(build_new_rows(name, expected))
    assert len(updated.scores) == ROW_COUNT + len(NEW_DATES)
    assert np.isfinite(updated.loglik)
    # Two rows in fifty move an estimate by about a fifth of its standard error.
    standard_errors = np.sqrt(np.diag(fit.covariance))
    for parameter, standard_error in zip(fit.params, standard_errors, strict=True):
        assert updated.params[parameter] == pytest.approx(fit.params[parameter], abs=standard_error)


@pytest.mark.thorough
@pytest.mark.parametrize("name", TOPIC_FITS)
def test_saved_topic_fit_predicts_recorded_values_and_updates(name):
    fit, expected = load_fit(name)
    documents = pd.DataFrame({"date": NEW_DATES, "text": expected["new_texts"]})
    shares = select_columns(fit.shares(documents), expected["shares"])
    np.testing.assert_allclose(shares, expected["shares"]["values"], atol=0.03)
    assert fit.perplexity(documents) == pytest.approx(expected["perplexity"], rel=0.03)

    updated = fit.update(documents)
    assert len(updated.shares()) == ROW_COUNT + len(NEW_DATES)
    for topics in (fit, updated):
        top_words = {frozenset(words) for words in topics.top_words(6).to_numpy()}
        assert top_words == set(map(frozenset, GENERATOR["TOPIC_WORDS"]))
