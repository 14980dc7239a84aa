"""Options and groups of options that several commands take. A field's name is its flag."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_MAX_SEED = 2**31 - 1  # a signed 32-bit integer, which every random number generator accepts

Files = Annotated[list[Path], Argument(help="Data files, or a directory of them.", show_default=False)]
OptionalFiles = Annotated[
    list[Path] | None,
    Argument(help="Data files or a directory, unless a TOML file names them.", show_default=False),
]
Seed = Annotated[int, Option(min=0, max=_MAX_SEED, help="One seed gives one result.")]
Events = Annotated[Path | None, Option(help="A file of dates and the kinds of events at which beta jumps.")]
Drivers = Annotated[
    Path | None, Option(help="A file of series, such as a news index, that drive jumps or volatility.")
]
Close = Annotated[str | None, Option(help="When the market closes, as in '15:00 Asia/Tokyo'.")]
TestFrom = Annotated[str | None, Option(help="The first date to test on; by default, the last quarter.")]
Cluster = Annotated[str | None, Option(help="Run on the Dask scheduler at this address.")]
Level = Annotated[float, Option(help="The intervals' probability.")]
Horizon = Annotated[int, Option(help="The number of rows ahead.")]
Language = Annotated[str | None, Option(help="en or ja; by default it is detected from the script.")]
MissingCodes = Annotated[list[str] | None, Option(help="A cell value that means missing. Repeatable.")]
ValueType = Annotated[str | None, Option(help="What it holds: prices, or simple or log returns.")]


@dataclass(frozen=True)
class OutputOptions:
    out: Annotated[Path | None, Option(help="Write report.html, tables and plots to this directory.")] = None
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False


@dataclass(frozen=True)
class ParseOptions:
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="For dates like 01/02/2024.")] = (
        None
    )
    decimal: Annotated[str | None, Option(help="The decimal mark, for numbers like 1,234.")] = None
    encoding: Annotated[str | None, Option(help="The files' text encoding, if it is an unusual one.")] = None


@dataclass(frozen=True)
class LayoutOptions:
    """For the first data file, or for every file of a curve or a corpus."""

    header_row: Annotated[int | None, Option(min=0, help="The header's line number; 0 if there is none.")] = (
        None
    )
    label_column: Annotated[
        str | None, Option(help="In a long table, the column that names each row's series.")
    ] = None
    value_column: Annotated[str | None, Option(help="In a long table, the column of values.")] = None
    use_columns: Annotated[list[str] | None, Option(help="A column or label to read. Repeatable.")] = None
    missing_codes: MissingCodes = None


@dataclass(frozen=True)
class DateRange:
    start: Annotated[str | None, Option(help="The first year, month or day, as in 2008 or 2008-09-15.")] = (
        None
    )
    end: Annotated[str | None, Option(help="The last year, month or day.")] = None


@dataclass(frozen=True)
class PublicationOptions:
    zone: Annotated[str | None, Option(help="The time zone of publication times that state none.")] = None
    lag: Annotated[
        str | None, Option(help="Days from a date or period's end to its publication, as in 10D.")
    ] = None


@dataclass(frozen=True)
class YieldOptions:
    maturities: Annotated[str | None, Option(help="Maturities in years, as in 2,5,10,30.")] = None
    kind: Annotated[str | None, Option(help="par, zero or forward, for a file that does not show which.")] = (
        None
    )
    compounding: Annotated[str | None, Option(help="continuous, semiannual or annual.")] = None
    close: Close = None
    unit: Annotated[str | None, Option(help="years or months, for maturities written as bare numbers.")] = (
        None
    )
    yield_unit: Annotated[str | None, Option(help="percent, decimal or bp, for yields of unusual size.")] = (
        None
    )


@dataclass(frozen=True)
class ReturnOptions:
    column: Annotated[str | None, Option(help="The column of prices or returns.")] = None
    values: ValueType = None
    returns_unit: Annotated[str | None, Option(help="percent, decimal or bp, for a file of returns.")] = None
    factors_unit: Annotated[str | None, Option(help="The same, for a file of factors.")] = None
    stamp: Annotated[
        str | None, Option(help="start or end: what dates each weekly, monthly or intraday row.")
    ] = None
    match: Annotated[
        str | None, Option(help="close or date: how to pair factors whose market closes after the asset's.")
    ] = None


@dataclass(frozen=True)
class ColumnOptions:
    read_as: Annotated[
        str | None,
        Option(help="yields, returns, factors, series or documents, where no zoo model determines it."),
    ] = None
    text_column: Annotated[str | None, Option(help="The column that holds documents' text.")] = None
    date_column: Annotated[str | None, Option(help="The column of dates.")] = None


@dataclass(frozen=True)
class DocumentColumnOptions:
    text_column: Annotated[str | None, Option(help="The column that holds the text.")] = None
    date_column: Annotated[str | None, Option(help="The column that holds the date of publication.")] = None


@dataclass(frozen=True)
class ModelOverrides:
    option: Annotated[
        list[str] | None, Option("--option", "--set", help="A model option, as in topics=20. Repeatable.")
    ] = None
    prior: Annotated[
        list[str] | None, Option(help="Replace a prior, as in 'sigma=HalfNormal(0.5)'. Repeatable.")
    ] = None
    fix: Annotated[list[str] | None, Option(help="Fix a parameter, as in kappa1=0.129. Repeatable.")] = None


@dataclass(frozen=True)
class AuxiliaryFiles:
    series: Annotated[
        list[Path] | None, Option(help="A file of series to observe too, such as a news index.")
    ] = None
    known_at: Annotated[
        str | None,
        Option(help="close, or a time and zone: when on their own date the --series values are known."),
    ] = None
    events: Events = None
    drivers: Drivers = None


@dataclass(frozen=True)
class InputOptions:
    """The options that turn data files and a model's name into a model and its data."""

    overrides: ModelOverrides
    auxiliary: AuxiliaryFiles
    date_range: DateRange
    yields: YieldOptions
    returns: ReturnOptions
    columns: ColumnOptions
    publication: PublicationOptions
    parsing: ParseOptions
    layout: LayoutOptions


@dataclass(frozen=True)
class FilterOptions:
    filter: Annotated[str | None, Option(help="The filter; by default, the best that applies.")] = None
    particles: Annotated[int | None, Option(help="A fixed number of particles.")] = None
    seed: Annotated[
        int | None, Option(min=0, max=_MAX_SEED, help="One seed gives one result; by default 0.")
    ] = None


@dataclass(frozen=True)
class MethodOptions:
    method: Annotated[str | None, Option(help="mle, map, mcmc or smc; by default mle.")] = None
    sampler: Annotated[str | None, Option(help="For mcmc or smc, as in nuts or smc2.")] = None
    starts: Annotated[int | None, Option(help="The number of searches for modes.")] = None
    ess: Annotated[int | None, Option(help="The target effective sample size.")] = None
    chains: Annotated[int | None, Option(help="The number of chains, for mcmc.")] = None
    draws: Annotated[int | None, Option(help="The maximum number of draws in a chain.")] = None
    population: Annotated[int | None, Option(help="The number of parameter particles, for smc.")] = None
