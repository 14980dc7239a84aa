"""`latentzoo study` and `latentzoo demo`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import latentzoo as lz

from .. import reading
from ..option_groups import collect_provided
from ..options import (
    Close,
    DateRange,
    DocumentColumnOptions,
    Drivers,
    Events,
    Files,
    Language,
    LayoutOptions,
    OutputOptions,
    ParseOptions,
    PublicationOptions,
    ReturnOptions,
    Seed,
    TestFrom,
    YieldOptions,
)
from ..output import manage_output
from .compare import BACKTEST_FILES
from .fit import SERIES_FIT_FILES

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class AssetOptions:
    """How the beta and volatility studies read an asset's returns and their covariates."""

    date_range: DateRange
    returns: ReturnOptions
    publication: PublicationOptions
    parsing: ParseOptions
    layout: LayoutOptions
    drivers: Drivers = None
    close: Close = None
    date_column: Annotated[str | None, Option(help="The first file's column of dates.")] = None


@dataclass(frozen=True)
class EvaluationOptions:
    """The keyword arguments that the beta and volatility studies share."""

    method: Annotated[str, Option(help="mcmc, smc, mle or map.")] = "mcmc"
    test_from: TestFrom = None
    seed: Seed = 0


def run_demo(output: OutputOptions, seed: Seed = 0) -> None:
    """Fit a simulated yield curve with news, and a real beta and volatility, by default into demo/."""
    with manage_output(replace(output, out=output.out or Path("demo"))) as write_report:
        write_report(lz.studies.demo(seed))


def run_yield_curve_study(
    files: Files,
    date_range: DateRange,
    yields: YieldOptions,
    columns: DocumentColumnOptions,
    publication: PublicationOptions,
    parsing: ParseOptions,
    layout: LayoutOptions,
    output: OutputOptions,
    text: Annotated[Path | None, Option(help="A file of dated documents.")] = None,
    text_likelihood: Annotated[str, Option(help="counts, or the paper's log frequencies.")] = "counts",
    screen: Annotated[
        str, Option(help="Match words to the two-factor fits, or the three-factor one.")
    ] = "two-factor",
    language: Language = None,
    holdout: Annotated[
        float, Option(help="The last share of rows on which to test; 0 skips the test.")
    ] = 0.25,
    seed: Seed = 0,
) -> None:
    """Screen word pairs, and fit the sentiment yield curve with and without them."""
    with manage_output(output, "estimates.csv", "loadings.csv") as write_report:
        table, maturities = reading.read_curve(files, yields, date_range, parsing, **collect_provided(layout))
        documents = reading.read_documents(text, parsing, columns, publication) if text else None
        report = lz.studies.yield_curve(
            table,
            documents,
            maturities=maturities,
            text_likelihood=text_likelihood,
            screen=screen,
            holdout=holdout,
            language=language,
            seed=seed,
        )
        write_report(report)


def run_beta_study(
    files: Files,
    asset: AssetOptions,
    evaluation: EvaluationOptions,
    output: OutputOptions,
    factors: Annotated[str, Option(help="capm or ff3.")] = "capm",
    noise: Annotated[str, Option(help="t, sv or gaussian.")] = "t",
    kinds: Annotated[int, Option(help="The number of latent kinds of jump.")] = 1,
    events: Events = None,
) -> None:
    """Fit PMR beta to an asset's file and a file of factors, and test its hedge against baselines."""
    with manage_output(output, "hedging.csv", *SERIES_FIT_FILES) as write_report:
        data, covariate_options = _read_study_data(files, asset, is_beta=True, events=events)
        report = lz.studies.beta(
            data, factors=factors, noise=noise, kinds=kinds, **vars(evaluation), **covariate_options
        )
        write_report(report)


def run_volatility_study(
    files: Files,
    asset: AssetOptions,
    evaluation: EvaluationOptions,
    output: OutputOptions,
    realized: Annotated[
        Path | None, Option(help="A file of realized variances, of decimal or percent returns.")
    ] = None,
    realized_column: Annotated[
        str | None, Option(help="Its column; by default rv5, or the only one.")
    ] = None,
    refit: Annotated[int | None, Option(help="Rows between fits; by default there is one fit.")] = None,
) -> None:
    """Fit GPRSV to a file of prices or returns, and test its forecasts against SV's and GARCH's."""
    with manage_output(output, "risk_tests.csv", *BACKTEST_FILES, *SERIES_FIT_FILES) as write_report:
        data, covariate_options = _read_study_data(files, asset, is_beta=False)
        variances = None
        if realized:
            variances = reading.read_realized_variances(realized, realized_column, data, asset.parsing)
        report = lz.studies.volatility(
            data, realized=variances, refit=refit, **vars(evaluation), **covariate_options
        )
        write_report(report)


def _read_study_data(
    files: list[Path], asset: AssetOptions, *, is_beta: bool, events: Path | None = None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the returns with their covariates, and the model options that name the covariates."""
    data = reading.read_asset(
        files,
        asset.returns,
        asset.date_range,
        asset.parsing,
        has_factors=is_beta,
        close=asset.close,
        date_column=asset.date_column,
        **collect_provided(asset.layout),
    )
    return reading.join_covariates(
        data, asset.publication, asset.parsing, events=events, drivers=asset.drivers, has_jumps=is_beta
    )
