"""`latentzoo study horizons`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import latentzoo as lz
from latentzoo._base.errors import DataError

from .. import reading
from ..option_groups import collect_provided
from ..options import (
    DateRange,
    Files,
    Language,
    MissingCodes,
    OutputOptions,
    ParseOptions,
    PublicationOptions,
    Seed,
    YieldOptions,
)
from ..output import manage_output

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SurveyLayoutOptions:
    month: Annotated[str | None, Option(help="The month of Cabinet Office files whose names lack it.")] = None
    columns: Annotated[
        str | None, Option(help="Unusual column names, as in period=wave,kind=topic,rank=score,text=why.")
    ] = None
    kinds: Annotated[
        str | None, Option(help="The labels of current and future answers, as in now,outlook.")
    ] = None
    header_row: Annotated[int | None, Option(min=1, help="The line number of a table's header.")] = None
    missing_codes: MissingCodes = None


@dataclass(frozen=True)
class ClassifierOptions:
    prior: Annotated[
        float | None, Option(help="The share of future answers taken to be near; by default 0.2.")
    ] = None
    risk: Annotated[str, Option(help="non-negative or unbiased.")] = "non-negative"
    loss: Annotated[str, Option(help="logistic or sigmoid.")] = "logistic"
    epochs: Annotated[int | None, Option(help="Passes over the answers.")] = None
    seeds: Annotated[int | None, Option(help="Further seeds with which to repeat the split.")] = None
    language: Language = None


def _read_answers(
    files: list[Path],
    layout: SurveyLayoutOptions,
    date_range: DateRange,
    publication: PublicationOptions,
    parsing: ParseOptions,
) -> pd.DataFrame:
    options = collect_provided(layout, publication, parsing)
    if layout.kinds:
        options["kinds"] = layout.kinds.split(",")
    if layout.columns:
        assignments = [item.partition("=") for item in layout.columns.split(",")]
        if not all(name for _, _, name in assignments):
            raise DataError(f"--columns must be written like period=wave,text=why, not {layout.columns!r}")
        options["columns"] = {role.strip(): name for role, _, name in assignments}
    answers = reading.record_reader_notes(lz.datasets.read_watchers(*files, **options), files[0])
    answers_by_month = answers.set_axis(answers["month"].dt.to_timestamp().rename(None))
    return reading.select_date_range(answers_by_month, date_range, files[0]).reset_index(drop=True)


def run_horizons_study(
    files: Files,
    date_range: DateRange,
    classifier: ClassifierOptions,
    layout: SurveyLayoutOptions,
    publication: PublicationOptions,
    parsing: ParseOptions,
    output: OutputOptions,
    curve: YieldOptions,
    network: Annotated[
        list[str] | None, Option(help="A month whose words to draw, as in 2016-06. Repeatable.")
    ] = None,
    yields: Annotated[
        Path | None, Option(help="A file of yields, to fit with the survey's sentiments and word pairs.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Split a survey's answers about the future into near and distant, by PU learning."""
    with manage_output(output) as write_report:
        answers = _read_answers(files, layout, date_range, publication, parsing)
        yield_table = None
        maturities = None
        if yields:
            survey_range = DateRange(str(answers["month"].iloc[0]), str(answers["month"].iloc[-1]))
            yield_table, maturities = reading.read_curve([yields], curve, survey_range, parsing)
        report = lz.studies.horizons(
            answers,
            yield_table,
            networks=network,
            maturities=maturities,
            seed=seed,
            **collect_provided(classifier),
        )
        write_report(report)
