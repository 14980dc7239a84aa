"""How a command's results, warnings and exit code reach the user."""

import os
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from latentzoo._base import progress
from latentzoo._base.errors import ConvergenceWarning, DataError
from latentzoo.report.provenance import Provenance

from . import provenance
from .options import OutputOptions

if TYPE_CHECKING:
    from latentzoo.report.output import Report

_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)  # a terminal would execute those in a document
_MAX_TITLE_ARGUMENTS = 4  # a command, a subcommand or model, and two files


def check_output(output: OutputOptions, *file_names: str) -> None:
    """Refuse, before any long computation, an `--out` directory in which the results cannot be written.

    Args:
        output: The command's output options.
        file_names: Files that the command writes, besides those of every report.

    Raises:
        DataError: If writing them would replace an input, an edited result or a file of the user's.
    """
    from latentzoo.report.directory import COMMON_FILE_NAMES, check_output_directory  # filelock is slow

    if output.out:
        check_output_directory(output.out, [*file_names, *COMMON_FILE_NAMES], provenance.input_paths)


@contextmanager
def manage_output(output: OutputOptions, *file_names: str) -> Iterator[Callable[[Report], None]]:
    """Check the output directory and show progress; then write and print the command's report.

    The report is printed even if it cannot be written. Checkpoints are deleted only after both.

    Args:
        output, file_names: As for `check_output`.

    Yields:
        A function that takes the report, which is written when the block ends.

    Raises:
        DataError: If the report cannot be written or printed.
        typer.Exit: With code 1, if a fit did not converge.
    """
    from latentzoo.inference.runtime.checkpoint import defer_checkpoint_deletion  # imports pandas

    check_output(output, *file_names)
    reports: list[Report] = []
    caught_warnings: list[warnings.WarningMessage] = []
    with defer_checkpoint_deletion():
        try:
            with (
                progress.show_progress(sys.stderr.isatty()),
                warnings.catch_warnings(record=True) as caught_warnings,
            ):
                warnings.simplefilter("always", ConvergenceWarning)
                yield reports.append
                if output.out:
                    with progress.track_progress("Writing results"):
                        replace(reports[0], provenance=_build_provenance(caught_warnings)).write(output.out)
        finally:
            if reports:
                _print_report(reports[0], output.as_json)
                for message in _list_warning_messages(caught_warnings):
                    print(f"warning: {message}", file=sys.stderr)
    if output.out:
        print(f"Results are in {output.out}; open {output.out / 'report.html'}", file=sys.stderr)
    if any(warning.category is ConvergenceWarning for warning in caught_warnings):
        raise typer.Exit(1)


def _print_report(report: Report, as_json: bool) -> None:
    text = report.json(ensure_ascii=True) if as_json else _CONTROL_CHARACTERS.sub("", report.text)
    try:
        print(text, flush=True)
    except BrokenPipeError:
        raise  # Typer exits quietly
    except OSError as error:
        # Python flushes the stream again at exit, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise DataError(f"standard output cannot be written ({error.strerror})") from None


def _list_warning_messages(caught_warnings: list[warnings.WarningMessage]) -> list[str]:
    return list(dict.fromkeys(str(warning.message) for warning in caught_warnings))


def _build_provenance(caught_warnings: list[warnings.WarningMessage]) -> Provenance:
    arguments = sys.argv[1:]
    positional = takewhile(lambda argument: not argument.startswith("-"), arguments[:_MAX_TITLE_ARGUMENTS])
    return Provenance(
        title=" ".join(["latentzoo", *(Path(argument).name for argument in positional)]),
        command=shlex.join(["latentzoo", *arguments]),
        digests=dict(provenance.digests),
        sources=dict(provenance.sources),
        notes=list(provenance.notes),
        warnings=_list_warning_messages(caught_warnings),
        input_paths=list(provenance.input_paths),
    )
