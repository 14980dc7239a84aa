"""A set of results: its text, JSON, tables, plots and page."""

import html
import io
import itertools
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo._base.files import sanitize_file_name

from .directory import FileWriter, replace_run
from .page import render_page
from .provenance import Provenance
from .tables import format_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOT_DPI = 110  # an 11-inch figure then fills the page's width


@dataclass(frozen=True, repr=False)
class Report:
    """Results as text, as plain values, as tables, and as plots that are drawn on demand.

    The text starts with the conclusion. A title line may precede it, followed by a blank line.

    Attributes:
        text: The summary that a command prints.
        record: The values that `--json` prints.
        tables: The tables, by the stem of their CSV file.
        figures: Functions that draw the plots, by the stem of their PNG file.
        files: Functions that write further files, by relative path.
        provenance: How to reproduce the report.
    """

    text: str
    record: dict[str, Any]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    files: dict[str, FileWriter] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)

    def __add__(self, other: Report) -> Report:
        """Join two reports and lose nothing.

        Entries of `other` whose names are in use go under `part2` in the record, and get the prefix
        `part2_` elsewhere. If that is in use too, the number is incremented.
        """
        used_names = [str(name) for report in (self, other) for name in report._list_names()]
        prefix = next(
            candidate
            for candidate in map("part{}".format, itertools.count(2))
            if not any(name.partition("_")[0] == candidate for name in used_names)
        )
        record = self.record | {key: value for key, value in other.record.items() if key not in self.record}
        if duplicates := {key: value for key, value in other.record.items() if key in self.record}:
            record[prefix] = duplicates
        return Report(
            f"{self.text}\n\n{other.text}",
            record,
            _merge_entries(self.tables, other.tables, prefix),
            _merge_entries(self.figures, other.figures, prefix),
            _merge_entries(self.files, other.files, prefix),
        )

    def _list_names(self) -> list[str]:
        return [*self.record, *self.tables, *self.figures, *self.files]

    def add_prefix(self, name: str) -> Report:
        """Return this report as the part `name` of a larger one."""

        def add_prefix[T](entries: dict[str, T]) -> dict[str, T]:
            return {key if key == name else f"{name}_{key}": entry for key, entry in entries.items()}

        return Report(
            self.text,
            {name: self.record},
            add_prefix(self.tables),
            add_prefix(self.figures),
            add_prefix(self.files),
        )

    def json(self, *, ensure_ascii: bool = False) -> str:
        """Return the record as JSON, with null for a number that is not finite.

        Args:
            ensure_ascii: Escape all other characters, so that the text is valid in any encoding.
        """
        return json.dumps(
            _convert_for_json(self.record), indent=2, ensure_ascii=ensure_ascii, allow_nan=False
        )

    def html(self) -> str:
        """Return one page that holds everything but the long tables."""
        return self._render_page(self._render_images(), link_tables=False)

    def _render_page(self, images: dict[str, bytes], link_tables: bool) -> str:
        return render_page(self.text, self.record, self.tables, images, self.provenance, link_tables)

    def _render_images(self) -> dict[str, bytes]:
        images = {}
        for name, draw_figure in self.figures.items():
            buffer = io.BytesIO()
            draw_figure().savefig(buffer, format="png", dpi=_PLOT_DPI)
            images[name] = buffer.getvalue()
        return images

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write `report.html`, `summary.txt`, `summary.json`, each table as CSV and each plot as PNG.

        They replace all the files of the report that was last written there, and no other file.

        Args:
            folder: The output directory, which is created if it is missing.

        Raises:
            DataError: If a file cannot be written, or if writing would replace an input, an edited
                result or a file of the user's. The directory's files are then unchanged.
        """
        images = self._render_images()
        contents: dict[str, str | bytes] = {
            "summary.txt": f"{self.text}\n",
            "summary.json": f"{self.json()}\n",
        }
        contents |= {f"{name}.csv": format_csv(table) for name, table in self.tables.items()}
        contents |= {f"{name}.png": image for name, image in images.items()}
        contents["report.html"] = self._render_page(images, link_tables=True)  # last, so that its links work
        writers = {sanitize_file_name(name): _build_writer(content) for name, content in contents.items()}
        replace_run(folder, self.files | writers, self.provenance.input_paths)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook's.
        escaped_page = html.escape(self.html().replace("<head>", '<head><base href="about:srcdoc">', 1))
        return (
            f'<iframe srcdoc="{escaped_page}" sandbox style="width: 100%; height: 45rem; border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        return self.text


def format_table(table: pd.DataFrame, digits: int = 2) -> str:
    """Return `table` as aligned text, with `digits` decimal places and a dash for a missing value."""
    return table.to_string(float_format=f"{{:.{digits}f}}".format, na_rep="-")


def _merge_entries[T](first: dict[str, T], second: dict[str, T], prefix: str) -> dict[str, T]:
    return first | {f"{prefix}_{name}" if name in first else name: entry for name, entry in second.items()}


def _build_writer(content: str | bytes) -> FileWriter:
    encoded = content.encode(errors="replace") if isinstance(content, str) else content
    return lambda path: path.write_bytes(encoded)


def _convert_for_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _convert_for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_for_json(item) for item in value]
    if isinstance(value, pd.Timestamp | pd.Period | Path):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
