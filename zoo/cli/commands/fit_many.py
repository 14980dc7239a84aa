"""The command that fits one model to many series."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import latentzoo as lz
from latentzoo._base.errors import DataError, LatentzooError

from ..model_building import build_models
from ..option_groups import collect_provided
from ..options import Cluster, FilterOptions, InputOptions, MethodOptions, OutputOptions
from ..output import manage_output
from ..registry import get_builder


def fit_panel(
    model: Annotated[str, Argument(help="A model's name, or my_model.py:name.", show_default=False)],
    files: Annotated[
        list[Path], Argument(help="A file for each series, or their directory.", show_default=False)
    ],
    method: MethodOptions,
    filtering: FilterOptions,
    inputs: InputOptions,
    output: OutputOptions,
    shared: Annotated[
        list[Path] | None, Option("--with", help="A file that every fit reads too, such as the factors.")
    ] = None,
    states: Annotated[str | None, Option(help="Also write smoothed, filtered or predicted states.")] = None,
    cluster: Cluster = None,
) -> None:
    """Fit one model to each of many files. A failure does not stop the others, and a rerun resumes."""
    from latentzoo.inference.evaluation.panel import PanelTask, run_panel_tasks
    from latentzoo.report.panels import build_panel_report

    with manage_output(output, "fits.csv", "estimates.csv") as write_report, lz.cluster(cluster):
        get_builder(model)  # an unknown model is one error, not a failure of every file
        tasks: dict[str, PanelTask] = {}
        read_errors: dict[str, LatentzooError] = {}
        for name, file in _name_series_files(files, shared or []).items():
            try:
                models, data = build_models([model], [file, *(shared or [])], inputs)
            except DataError as error:
                read_errors[name] = error
            else:
                # One model for all, so that it is compiled once.
                shared_model = next(iter(tasks.values())).model if tasks else models[model]
                tasks[name] = PanelTask(shared_model, data, collect_provided(method, filtering))
        panel = run_panel_tasks(tasks, [states] if states else [], earlier_failures=read_errors)
        write_report(build_panel_report(panel, states))


def _name_series_files(files: list[Path], shared: list[Path]) -> dict[str, Path]:
    """Name each series by its file's stem, or by its path if two stems are equal."""
    candidates = [
        file for path in files for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])
    ]
    shared_paths = {path.resolve() for path in shared}
    paths = [path for path in candidates if path.resolve() not in shared_paths]
    if not paths:
        raise DataError(f"{files[0]}: there is no series to fit")
    paths_by_stem = {path.stem: path for path in paths}
    return paths_by_stem if len(paths_by_stem) == len(paths) else {str(path): path for path in paths}
