"""`latentzoo data`: describe how a file is read, and download publishers' files."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..option_groups import collect_provided
from ..options import ColumnOptions, LayoutOptions, OutputOptions, ParseOptions, PublicationOptions, ValueType
from ..output import manage_output


def describe_file(
    file: Annotated[Path, Argument(help="A file or directory. Name a sheet as in book.xlsx#Sheet2.")],
    columns: ColumnOptions,
    parsing: ParseOptions,
    layout: LayoutOptions,
    publication: PublicationOptions,
    output: OutputOptions,
    column: Annotated[str | None, Option(help="The one column of prices, returns or a series.")] = None,
    values: ValueType = None,
    kind: Annotated[str | None, Option(help="par, zero or forward yields; log or simple returns.")] = None,
    unit: Annotated[
        str | None, Option(help="years or months for maturities; percent, decimal or bp for returns.")
    ] = None,
    yield_unit: Annotated[str | None, Option(help="percent, decimal or bp.")] = None,
    month: Annotated[str | None, Option(help="Of a survey file whose name does not give it.")] = None,
) -> None:
    """Describe how a file is read."""
    from latentzoo.datasets.inspection import describe
    from latentzoo.report.file_descriptions import build_file_report

    reader_options = {
        "column": column,
        "values": values,
        "kind": kind,
        "unit": unit,
        "yield_unit": yield_unit,
        "month": month,
    }
    options = {name: value for name, value in reader_options.items() if value}
    options |= collect_provided(columns, parsing, layout, publication)
    with manage_output(output) as write_report:
        write_report(build_file_report(describe(file, **options)))


def download_files(
    output: OutputOptions,
    names: Annotated[
        list[str] | None, Argument(help="As in jgb or fred:DGS10. Without any, they are listed.")
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Download even if the copy is recent.")] = False,
    mirror: Annotated[str | None, Option(help="A server that has the publishers' paths.")] = None,
    timeout: Annotated[
        float, Option(min=0.1, max=3600, help="Seconds to wait for the server to send data.")
    ] = 60,
) -> None:
    """Download a publisher's files into the cache, or into --out, and print their paths."""
    from latentzoo.datasets.publishers import DESCRIPTIONS, fetch, get_publication
    from latentzoo.report.output import Report

    with manage_output(replace(output, out=None)) as write_report:
        if not names:
            lines = [f"{name:<16}{description}" for name, description in DESCRIPTIONS.items()]
            write_report(Report("\n".join(lines), dict(DESCRIPTIONS)))
            return
        for name in names:
            get_publication(name)  # a misspelt name is reported before any download
        paths = {
            name: str(fetch(name, output.out, refresh=refresh, mirror=mirror, timeout=timeout))
            for name in names
        }
        write_report(Report("\n".join(paths.values()), paths))
