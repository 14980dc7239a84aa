"""The commands that compare models and methods."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import latentzoo as lz
from latentzoo._base.errors import DataError

from ..model_building import build_models
from ..option_groups import collect_provided
from ..options import (
    Cluster,
    FilterOptions,
    Horizon,
    InputOptions,
    Level,
    MethodOptions,
    OptionalFiles,
    OutputOptions,
    Seed,
    TestFrom,
)
from ..output import check_output, manage_output
from ..registry import BASELINES, MODEL_SUMMARIES
from ..tasks import build_tasks, is_variants_file
from ..user_models import is_user_model
from .fit import ModelName, load_saved_fit

BACKTEST_FILES = ("backtest.csv", "scores.csv", "forecasts.csv", "refits.csv")
Refit = Annotated[int | None, Option(help="Rows between fits; by default there are five.")]


def compare_fits(
    saved: Annotated[
        list[Path],
        Argument(help="Saved fits, or the directories that `fit --out` wrote.", show_default=False),
    ],
    output: OutputOptions,
    holdout: Annotated[float, Option(help="The last share of rows to forecast; 0 skips that.")] = 0.25,
    refit: Refit = None,
    seed: Seed = 0,
    cluster: Cluster = None,
) -> None:
    """Compare saved fits by leave-future-out score, evidence and information criteria."""
    from latentzoo.report.comparisons import build_comparison_report

    file_names = ("comparison.csv", *(BACKTEST_FILES if holdout else ()))
    with manage_output(output, *file_names) as write_report, lz.cluster(cluster):
        for path in saved:
            if is_variants_file(str(path)):
                raise DataError(f"{path}: `latentzoo fit {path}` fits and compares a TOML file's variants")
        fits = {str(path): load_saved_fit(path) for path in saved}
        write_report(build_comparison_report(lz.compare(fits, holdout=holdout, refit=refit, seed=seed)))


def compare_methods(
    model: ModelName,
    filtering: FilterOptions,
    inputs: InputOptions,
    output: OutputOptions,
    files: OptionalFiles = None,
    methods: Annotated[str | None, Option(help="As in mle,independent,tempered; by default, all.")] = None,
    seconds: Annotated[float, Option(help="The time limit of each method.")] = 60,
) -> None:
    """Fit one model by every method that applies, and compare the answers and their cost."""
    from latentzoo.report.comparisons import build_methods_report

    with manage_output(output) as write_report:
        task_set = build_tasks(model, files, inputs, collect_provided(filtering))
        if len(task_set.tasks) > 1:
            raise DataError(
                f"{model}: this command takes one model, but the file has {len(task_set.tasks)} variants"
            )
        check_output(output, "methods.csv")
        task = task_set.first_task
        settings = {name: value for name, value in task.settings.items() if name in vars(filtering)}
        method_names = [name.strip().lower() for name in methods.split(",")] if methods else None
        comparison = lz.compare_methods(task.model, task.data, method_names, seconds=seconds, **settings)
        write_report(build_methods_report(comparison))


def run_backtest(
    models: Annotated[
        str,
        Argument(
            help=f"Some of {', '.join(MODEL_SUMMARIES | BASELINES)}, with commas between; or a TOML file.",
            show_default=False,
        ),
    ],
    method: MethodOptions,
    filtering: FilterOptions,
    inputs: InputOptions,
    output: OutputOptions,
    files: OptionalFiles = None,
    test_from: TestFrom = None,
    horizon: Horizon = 1,
    refit: Refit = None,
    window: Annotated[
        int | None, Option(help="Fit on this many of the latest rows; by default, all.")
    ] = None,
    level: Level = 0.95,
    cluster: Cluster = None,
) -> None:
    """Forecast from the past alone, again and again, and score the forecasts."""
    from latentzoo.report.comparisons import build_backtest_report

    with manage_output(output) as write_report, lz.cluster(cluster):
        forecasters, data, settings = _build_forecasters(
            models, files, inputs, collect_provided(method, filtering)
        )
        check_output(output, *BACKTEST_FILES)
        if any(isinstance(model, lz.TopicModel) for model in forecasters.values()):
            raise DataError("a topic model makes no forecasts; `compare` scores it on later documents")
        options: dict[str, Any] = {
            "start": test_from,
            "horizon": horizon,
            "refit": refit,
            "window": window,
            "level": level,
        }
        write_report(build_backtest_report(lz.backtest(forecasters, data, **options | settings)))


def _build_forecasters(
    models: str, files: list[Path] | None, inputs: InputOptions, settings: dict[str, Any]
) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    """Return the models by name, and the data and settings that they share."""
    if not is_variants_file(models):
        names = [name if is_user_model(name) else name.lower() for name in map(str.strip, models.split(","))]
        return *build_models(names, files or [], inputs), settings
    task_set = build_tasks(models, files, inputs, settings)
    first_task = task_set.first_task
    for task in task_set.tasks.values():
        if task.settings != first_task.settings or not task.data.equals(first_task.data):
            raise DataError(f"{models}: the variants of a backtest must share their data, method and [fit]")
    return {label: task.model for label, task in task_set.tasks.items()}, first_task.data, first_task.settings
