"""`latentzoo study central-bank`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import latentzoo as lz

from .. import reading
from ..option_groups import collect_provided
from ..options import DateRange, DocumentColumnOptions, OutputOptions, ParseOptions, PublicationOptions, Seed
from ..output import manage_output

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TargetOptions:
    maturity: Annotated[float, Option(help="In years; the nearest that the rates have is used.")] = 1.0
    change: Annotated[str, Option(help="bp, or the paper's percent of the rate.")] = "bp"
    close: Annotated[str | None, Option(help="When the market closes, as in '16:15 Europe/London'.")] = None


@dataclass(frozen=True)
class ValidationOptions:
    history: Annotated[int, Option(help="Releases before the first prediction.")] = 40
    refit: Annotated[int | None, Option(help="Releases between fits; by default, 15% of those so far.")] = (
        None
    )
    folds: Annotated[int | None, Option(help="Shuffled folds, such as the paper's 5, which ignore time.")] = (
        None
    )


@dataclass(frozen=True)
class DirectionOptions:
    up: Annotated[str | None, Option(help="Seed words for the topic of rises, as in rose,higher.")] = None
    down: Annotated[str | None, Option(help="Seed words for the topic of falls.")] = None
    seed_weight: Annotated[
        float | None, Option(min=0, help="How far seed words shape their topics; with 0 they only pick two.")
    ] = None


def run_central_bank_study(
    documents: Annotated[
        Path, Argument(help="A table of dated documents, or a directory of text or PDF files.")
    ],
    rates: Annotated[list[Path], Argument(help="Files of daily rates; each may cover other years.")],
    date_range: DateRange,
    target: TargetOptions,
    validation: ValidationOptions,
    directions: DirectionOptions,
    columns: DocumentColumnOptions,
    publication: PublicationOptions,
    parsing: ParseOptions,
    output: OutputOptions,
    rate_column: Annotated[str | None, Option(help="The rates' column, if no maturity names it.")] = None,
    lexicon: Annotated[
        str | None, Option(help="A file of words' tones, general-inquirer or loughran-mcdonald.")
    ] = None,
    background: Annotated[
        list[Path] | None, Option(help="A text or PDF file in which to find the aspects. Repeatable.")
    ] = None,
    labels: Annotated[Path | None, Option(help="A file of hawkish and dovish sentences to score.")] = None,
    predict: Annotated[Path | None, Option(help="A text or PDF file whose effect to predict.")] = None,
    seed: Seed = 0,
) -> None:
    """Test whether a central bank's documents predict the change in rates after their release."""
    with manage_output(output) as write_report:
        encoding = parsing.encoding
        releases = reading.read_documents(documents, parsing, columns, publication)
        direction_options: dict[str, Any] = {
            name: value.replace(",", " ").split() if isinstance(value, str) else value
            for name, value in collect_provided(directions).items()
        }
        report = lz.studies.central_bank(
            _select_releases(releases, date_range, documents),
            [_read_rates(path, rate_column, parsing) for path in rates],
            lexicon=lz.datasets.read_lexicon(lexicon, encoding=encoding) if lexicon else None,
            background=[lz.datasets.read_text(path, encoding) for path in background or ()],
            direction=lz.central_bank.DirectionalTopics(**direction_options),
            labelled=lz.datasets.read_stances(labels, encoding=encoding) if labels else None,
            seed=seed,
            **collect_provided(target, validation),
            **(_read_new_document(predict, encoding) if predict else {}),
        )
        write_report(report)


def _select_releases(releases: pd.DataFrame, date_range: DateRange, path: Path) -> pd.DataFrame:
    local_dates = releases["date"].dt.tz_localize(None).array
    return reading.select_date_range(
        releases.set_axis(local_dates).sort_index(kind="stable"), date_range, path
    )


def _read_rates(path: Path, column: str | None, parsing: ParseOptions) -> pd.DataFrame:
    if column:
        return reading.read_unlagged_series(path, column, parsing)
    return lz.datasets.read_yields(path, **collect_provided(parsing))


def _read_new_document(path: Path, encoding: str | None) -> dict[str, Any]:
    """Return the study's keyword arguments for the document of --predict."""
    from latentzoo.datasets.readers.prose import find_stated_date  # imports pandas

    text = lz.datasets.read_text(path, encoding)
    return {"new": text, "new_date": find_stated_date(path, text)}
