"""The commands that fit one model, and use the fit."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import latentzoo as lz
from latentzoo._base.errors import DataError, LatentzooError
from latentzoo._base.signatures import get_parameters

from ..model_building import build_model
from ..option_groups import collect_provided
from ..options import (
    Cluster,
    FilterOptions,
    Horizon,
    InputOptions,
    Level,
    MethodOptions,
    ModelOverrides,
    OptionalFiles,
    OutputOptions,
    ParseOptions,
)
from ..output import check_output, manage_output
from ..reading import read_future
from ..registry import MODEL_SUMMARIES, get_builder
from ..tasks import TaskSet, build_tasks

if TYPE_CHECKING:
    from latentzoo.report.output import Report

_ESTIMATE_FILES = ("estimates.csv", "diagnosis.csv")
SERIES_FIT_FILES = (*_ESTIMATE_FILES, "fit.nc", "scores.csv", "filtered_states.csv", "smoothed_states.csv")

ModelName = Annotated[
    str,
    Argument(
        help=f"One of {', '.join(MODEL_SUMMARIES)}; a TOML file; or my_model.py:name.", show_default=False
    ),
]


def list_models(output: OutputOptions) -> None:
    """List the models and their options."""
    from latentzoo.report.output import Report

    record: dict[str, Any] = {}
    lines = []
    for name, summary in MODEL_SUMMARIES.items():
        defaults = {key: parameter.default for key, parameter in get_parameters(get_builder(name)).items()}
        record[name] = {"about": summary, "options": defaults}
        assignments = " ".join(f"{key}={json.dumps(value)}" for key, value in defaults.items())
        lines += [f"{name}: {summary}", f"    {assignments}"]
    with manage_output(output) as write_report:
        write_report(Report("\n".join(lines), record))


def fit_model(
    model: ModelName,
    method: MethodOptions,
    filtering: FilterOptions,
    inputs: InputOptions,
    output: OutputOptions,
    files: OptionalFiles = None,
    seconds: Annotated[float | None, Option(help="Stop as soon as possible after this many seconds.")] = None,
    cluster: Cluster = None,
) -> None:
    """Fit a model, or a TOML file's variants, to files. Run again, an interrupted fit resumes."""
    settings = collect_provided(method, filtering)
    if seconds is not None:
        settings["seconds"] = seconds
    with manage_output(output) as write_report, lz.cluster(cluster):
        task_set = build_tasks(model, files, inputs, settings)
        check_output(output, *_list_fit_files(task_set))
        write_report(_run_tasks(task_set))


def _list_fit_files(task_set: TaskSet) -> tuple[str, ...]:
    """Return the result files whose names are known before the fit."""
    if len(task_set.tasks) > 1:
        return (*_ESTIMATE_FILES, "variants.csv")
    if isinstance(task_set.first_task.model, lz.TopicModel):
        return (*_ESTIMATE_FILES, "fit.nc", "topics.csv", "shares.csv")
    return SERIES_FIT_FILES


def _run_tasks(task_set: TaskSet) -> Report:
    """Return the report of one fit, or of several and their comparison."""
    from latentzoo.inference.evaluation.panel import run_panel_tasks
    from latentzoo.report.variants import build_variants_report

    first_task = task_set.first_task
    if len(task_set.tasks) == 1:
        return lz.report_of(lz.fit(first_task.model, first_task.data, **first_task.settings))
    panel = run_panel_tasks(task_set.tasks)
    outcomes = {label: panel.fits.get(label) or panel.failures[label] for label in task_set.tasks}
    if len(panel.fits) < 2:
        return build_variants_report(outcomes, "There is nothing to compare.")
    options = {"seed": first_task.settings.get("seed", 0)} | task_set.comparison_options
    try:
        return build_variants_report(outcomes, lz.compare(panel.fits, **options))
    except LatentzooError as error:
        return build_variants_report(outcomes, f"They are not compared: {error}.")


def run_forecast(
    saved: Annotated[
        Path, Argument(help="A saved fit, or the directory that `fit --out` wrote.", show_default=False)
    ],
    overrides: ModelOverrides,
    parsing: ParseOptions,
    output: OutputOptions,
    model: Annotated[str | None, Option(help="my_model.py:name, for a fit of your own model.")] = None,
    horizon: Horizon = 10,
    future: Annotated[Path | None, Option(help="A file of the covariates' next values.")] = None,
    level: Level = 0.95,
) -> None:
    """Forecast from a saved fit."""
    from latentzoo.report.fits import build_forecast_report

    with manage_output(output, "forecast.csv", "forecast.png") as write_report:
        if collect_provided(overrides) and not model:
            raise DataError("--option, --prior and --fix describe the model that --model names")
        result = load_saved_fit(saved, build_model(model, overrides) if model else None)
        if not isinstance(result, lz.Fit):
            raise DataError(f"{saved}: only a model of time series can forecast")
        if result.model is None:
            raise DataError(f"{saved}: a forecast needs the model's code; give --model FILE.py:{result.name}")
        future_rows = read_future(future, result.source, parsing) if future else None
        write_report(build_forecast_report(result, result.forecast(horizon, future_rows, level)))


def load_saved_fit(path: Path, model: lz.Model | None = None) -> lz.Result:
    """Load the fit at `path`: a file, or a directory that `fit --out` wrote."""
    return lz.load(path / "fit.nc" if path.is_dir() else path, model)
