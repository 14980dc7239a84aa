"""The `latentzoo` command. Commands import slow libraries when they run, so that help is instant."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable

import typer

from latentzoo._base.errors import InferenceError, LatentzooError
from latentzoo._base.process import configure_process

from .commands import central_bank, compare, data, fit, fit_many, horizons, study
from .option_groups import build_command

# Allocations between garbage collections. At the default, collecting takes a tenth of JAX's tracing time.
_GC_THRESHOLD = 100_000

app = typer.Typer(
    help="Probabilistic models for markets and text.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_study_app = typer.Typer(help="Run a paper's study from end to end.", no_args_is_help=True)
_data_app = typer.Typer(help="See how a file is read, or download a publisher's.", no_args_is_help=True)


def _register_commands(parent: typer.Typer, commands: dict[str, Callable[..., None]]) -> None:
    for name, function in commands.items():
        parent.command(name)(build_command(function))


_register_commands(
    app,
    {
        "demo": study.run_demo,
        "models": fit.list_models,
        "fit": fit.fit_model,
        "fit-many": fit_many.fit_panel,
        "forecast": fit.run_forecast,
        "compare": compare.compare_fits,
        "compare-methods": compare.compare_methods,
        "backtest": compare.run_backtest,
    },
)
_register_commands(
    _study_app,
    {
        "yield-curve": study.run_yield_curve_study,
        "beta": study.run_beta_study,
        "volatility": study.run_volatility_study,
        "horizons": horizons.run_horizons_study,
        "central-bank": central_bank.run_central_bank_study,
    },
)
_register_commands(_data_app, {"show": data.describe_file, "get": data.download_files})
app.add_typer(_study_app, name="study")
app.add_typer(_data_app, name="data")


def main() -> None:
    """Run the command. Exit with 2 for bad input, and with 1 if inference fails or does not converge."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a pipe's encoding may lack a document's characters
    configure_process()
    # pypdf logs each defect that it repairs, and Matplotlib its fallback from an unwritable cache.
    for library in ("pypdf", "matplotlib"):
        logging.getLogger(library).setLevel(logging.ERROR)
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # collecting the imported libraries' objects would delay the exit by 0.3 s
    try:
        app()
    except LatentzooError as error:
        print(f"error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(1 if isinstance(error, InferenceError) else 2)
