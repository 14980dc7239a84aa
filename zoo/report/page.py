"""A report as one HTML page that needs no other file, no network and no script."""

import base64
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata, resources
from platform import python_version
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup

from latentzoo._base.display import MAX_COLUMNS, extract_summary_lines, render_table
from latentzoo._base.files import sanitize_file_name

from .provenance import Provenance

if TYPE_CHECKING:
    import jinja2

_MAX_ROWS = 60  # a longer table is left to its CSV file, unless it holds estimates or checks
_MAX_UNFOLDED_ROWS = 15  # a longer table is folded, so that the plots are near the top
_MAX_LISTED_FAILURES = 8  # failed checks that the conclusion names; it counts the rest
_MAX_CONCLUSION_BLOCKS = 3  # paragraphs after the first in which to look for the conclusion
_PACKAGES = ("latentzoo", "jax", "numpyro", "numpy", "pandas")


class _TextBlock(NamedTuple):
    prose: list[str]
    aligned: str  # the preformatted text after the prose


class _RenderedTable(NamedTuple):
    title: str
    html: Markup
    is_folded: bool


class _CheckRow(NamedTuple):
    name: str
    passed: bool
    message: str
    advice: str


@cache
def _load_template() -> jinja2.Template:
    import jinja2  # a report that is only printed does not need it

    source = resources.files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(source)


def render_page(
    text: str,
    record: dict[str, Any],
    tables: Mapping[str, pd.DataFrame],
    images: Mapping[str, bytes],
    provenance: Provenance,
    link_tables: bool,
) -> str:
    """Render the conclusion, then estimates, plots, diagnostics and how to reproduce them.

    Args:
        text, record, tables, provenance: The fields of a `Report`.
        images: Each plot as PNG, by name.
        link_tables: Whether the tables are written beside the page as CSV files.

    Returns:
        The HTML document.
    """
    blocks = [_split_block(paragraph) for paragraph in re.split(r"\n\n+", text.strip("\n"))]
    title, conclusion = _extract_headline(blocks, provenance.title)
    checks = {}
    refits = {}
    estimates = {}
    for name, table in tables.items():
        if not len(table):
            continue
        if {"passed", "finding"} <= set(table.columns):
            checks[_format_title(name)] = _list_checks(table)
        elif name.endswith("refits"):
            refits[name] = table
        elif len(table) <= _MAX_ROWS or name.endswith("estimates"):
            estimates[name] = table
    if not checks:
        refits |= _tabulate_convergence(record)
    linked_files = [sanitize_file_name(f"{name}.csv") for name in tables] if link_tables else []
    return _load_template().render(
        title=title,
        conclusion=conclusion,
        convergence_flags=list(_find_values(record, "converged")),
        failed_checks=[row.name for rows in checks.values() for row in rows if not row.passed],
        warnings=provenance.warnings,
        estimates=_render_tables(estimates),
        plots={_format_title(name): base64.b64encode(image).decode() for name, image in images.items()},
        checks=checks,
        refits=_render_tables(refits),
        blocks=blocks,
        provenance=provenance,
        seeds=sorted(set(map(str, _find_values(record, "seed")))),
        versions={name: metadata.version(name) for name in _PACKAGES} | {"Python": python_version()},
        links={name: quote(name) for name in linked_files},
        max_columns=MAX_COLUMNS,
        max_listed_failures=_MAX_LISTED_FAILURES,
    )


def _split_block(text: str) -> _TextBlock:
    prose = extract_summary_lines(text)
    return _TextBlock(prose, "\n".join(text.splitlines()[len(prose) :]))


def _extract_headline(blocks: list[_TextBlock], default_title: str) -> tuple[str, list[str]]:
    """Return the title and the conclusion. The text starts with its conclusion, or a title line before it."""
    first, *others = blocks
    if len(first.prose) == 1 and not first.aligned and not first.prose[0].endswith(".") and others:
        return first.prose[0], others[0].prose
    # A text that starts by describing its data has its conclusions above its first tables.
    later_blocks = [] if first.aligned else others[:_MAX_CONCLUSION_BLOCKS]
    lines = [line for block in later_blocks if block.aligned for line in block.prose if line.endswith(".")]
    return default_title, lines + first.prose


def _find_values(record: dict[str, Any], key: str) -> Iterator[Any]:
    """Yield the values under `key`, at any depth."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _find_values(value, key)
        elif name == key:
            yield value


def _tabulate_convergence(record: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """Return the status of each fit in `record`, for a study that has no table of checks."""
    rows = list(_find_fit_statuses(record, ()))
    return {"convergence": pd.DataFrame(rows, columns=["fit", "converged", "status"])} if rows else {}


def _find_fit_statuses(record: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, bool, str]]:
    if {"converged", "status"} <= record.keys():
        label = " ".join(path).replace("_", " ") or record.get("model", "")
        yield label, record["converged"], record["status"]
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _find_fit_statuses(value, (*path, str(name)))


def _format_title(name: str) -> str:
    name = re.sub("estimates$", "parameters", name)
    return name[:1].upper() + name[1:].replace("_", " ")


def _render_tables(tables: Mapping[str, pd.DataFrame]) -> list[_RenderedTable]:
    return [
        _RenderedTable(
            _format_title(name),
            Markup(render_table(table)),
            is_folded=len(table) > _MAX_UNFOLDED_ROWS and name != "estimates",
        )
        for name, table in tables.items()
    ]


def _list_checks(table: pd.DataFrame) -> list[_CheckRow]:
    """Return the rows of a diagnosis table, with the failures first."""
    checks = []
    for label, row in zip(table.index, table.to_dict("records"), strict=True):
        name = ": ".join(map(str, label)) if isinstance(label, tuple) else label
        checks.append(_CheckRow(name, bool(row["passed"]), row["finding"], row.get("advice", "")))
    return sorted(checks, key=lambda check: check.passed)
