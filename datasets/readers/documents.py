"""The reader of dated documents."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from latentzoo._base import limits
from latentzoo._base.errors import format_choices
from latentzoo.datasets.parsing.errors import ReadError
from latentzoo.datasets.parsing.loading import read_table
from latentzoo.datasets.parsing.options import LayoutOptions
from latentzoo.datasets.parsing.table import Source, Table
from latentzoo.datasets.parsing.timestamps import TableDates

from . import prose

_TEXT_NAMES = ("text", "body", "content", "article", "本文", "words", "headline", "title", "sentence")


def read_documents(
    path: Source,
    text_column: str | None = None,
    *,
    date_column: str | None = None,
    zone: str | None = None,
    lag: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    **layout: Unpack[LayoutOptions],
) -> pd.DataFrame:
    """Read documents with the dates on which they became public.

    Args:
        path: A table with a row for each document, a PDF, or a directory of text and PDF files. A file is
            dated by the release date on its cover, or else by its name.
        text_column: The column of text; by default the first of text, body, content, article, words,
            headline, title and sentence.
        date_column: The name of the column of dates; by default a release date, or else the date.
        zone: The time zone of times that do not state theirs, as in `"America/New_York"`.
        lag: Days from a document's date to its publication, as in `"21D"`.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it.
        encoding: The codec of a text file; None to detect it.
        layout: `header_row` and `missing_codes`.

    Returns:
        The columns `date` and `text`, oldest first. `attrs["notes"]` lists what was assumed.

    Raises:
        DataError: If an option is invalid, a file is unreadable, or a text or a date is missing.
    """
    path = Path(path)
    if path.is_dir() or path.suffix.lower() == ".pdf":
        table = _read_document_files(path, lag is not None, encoding)
    else:
        table = read_table(path, encoding, date_column, **layout)
    table.options.reject_selection("documents")
    position = table.require_column(text_column) if text_column else table.find_column(_TEXT_NAMES)
    if position is None:
        raise table.build_error(
            f"no column is named like text; give text_column=, for which {format_choices('', table.names)}"
        )
    table_dates = TableDates(table, date_column, dayfirst)
    documents = pd.DataFrame(
        {
            "date": table_dates.compute_publication_times(zone, lag),
            "text": pd.array(table.columns[position], "str"),
        }
    )
    documents = documents.sort_values("date", kind="stable", ignore_index=True)
    documents.attrs = {"notes": [*table.notes, *table_dates.notes]}
    return documents


def _read_document_files(path: Path, has_lag: bool, encoding: str | None) -> Table:
    all_files = sorted(filter(Path.is_file, path.rglob("[!.]*"))) if path.is_dir() else [path]
    files = [file for file in all_files if file.suffix.lower() in prose.SUFFIXES]
    if not files:
        raise ReadError(path, f"the directory has no file that ends in {', '.join(prose.SUFFIXES)}")
    byte_count = sum(file.stat().st_size for file in files if file.exists())
    limits.require_within(byte_count, limits.MAX_FILE_BYTES, f"{path}: bytes")
    texts = [prose.read_text(file, encoding) for file in files]
    dates = [
        str(prose.require_release_date(file, text, has_lag)) for file, text in zip(files, texts, strict=True)
    ]
    skipped_suffixes = sorted({file.suffix or file.name for file in set(all_files) - set(files)})
    notes = (f"files that end in {', '.join(skipped_suffixes)} were not read",) if skipped_suffixes else ()
    names = ["date", "text"]
    return Table(path, [names], names, list(range(1, len(files) + 1)), [dates, texts], 0, notes=notes)
