"""The Cabinet Office's Economy Watchers files as tidy tables.

Their titles and header repeat for each region, and the header's wording differs between years: until July
2001 the column of comments on current conditions has no heading. So that column is found by its contents.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from latentzoo.datasets.parsing.dates import parse_date
from latentzoo.datasets.parsing.errors import ReadError
from latentzoo.datasets.parsing.formats import Row
from latentzoo.datasets.parsing.names import normalize_name
from latentzoo.datasets.parsing.table import Table

ASSESSMENT_RANKS = {
    **{"◎": 4, "○": 3, "〇": 3, "◯": 3, "□": 2, "▲": 1, "×": 0},
    **{"良くなっている": 4, "やや良くなっている": 3, "やや悪くなっている": 1, "悪くなっている": 0},
    **{"良くなる": 4, "やや良くなる": 3, "変わらない": 2, "やや悪くなる": 1, "悪くなる": 0},
}
BULLETS = "・･"
_BULLET_PREFIXES = tuple(BULLETS)
_ASSESSMENT_HEADING = re.compile(r"(?:景気の?)?(現状|先行き?)(?:に対する|の)?判断(?:\(.*\))?")
_COMMENT_HEADING = re.compile(r"追加説明|具体的状況|先行き.*理由")
_MONTH_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_]?(0[1-9]|1[0-2])(?![-_]?\d\d)")
_MAX_TITLE_ROWS = 50  # in which the first header is expected


def _match_heading(cell: str) -> re.Match[str] | None:
    return _ASSESSMENT_HEADING.fullmatch(normalize_name(cell).replace("_", "")) if "判" in cell else None


def find_official_header(rows: list[Row]) -> tuple[int, int] | None:
    """Return the row and column indices of the first heading of assessments, if there is one."""
    for index, (_, cells) in enumerate(rows):
        for position, cell in enumerate(cells):
            if _match_heading(cell) and sum(map(bool, cells)) > 1:
                return index, position
    return None


def parse_official_layout(path: Path, rows: Iterator[Row], month: str | None) -> Table | None:
    """Extract the answers from one of the Cabinet Office's files.

    Args:
        path: The file, whose name may give the month.
        rows: Its rows.
        month: The survey's month, as in `"2016-06"`.

    Returns:
        A table of `month`, `kind`, `assessment` and `text`; None if the file has another layout.

    Raises:
        DataError: If the month is unknown, or a row does not fit the header.
    """
    first_rows = list(islice(rows, _MAX_TITLE_ROWS))
    if (location := find_official_header(first_rows)) is None:
        return None
    header_index, assessment_position = location
    name_match = _MONTH_IN_NAME.search(path.name)
    month = month or (f"{name_match[1]}-{name_match[2]}" if name_match else "")
    if parse_date(month) is None:
        raise ReadError(
            path, "the Cabinet Office's files do not state their month; give it, as in month='2016-06'"
        )
    header = first_rows[header_index][1]
    kind = "current" if "現" in header[assessment_position] else "future"
    body_rows = [
        (line, cells)
        for line, cells in chain(first_rows[header_index + 1 :], rows)
        if len(cells) > assessment_position and not _match_heading(cells[assessment_position])
    ]
    comment_position = _find_comment_column(
        header, [cells for _, cells in body_rows if cells[assessment_position]]
    )
    if comment_position is None:
        raise ReadError(path, "there is no answer with a comment below the header")
    answers = []
    for line, cells in body_rows:
        if any(cells[max(len(header), comment_position + 1) :]):
            raise ReadError(path, "more cells than the header has; is a delimiter unquoted?", line)
        text = cells[comment_position] if comment_position < len(cells) else ""
        if cells[assessment_position] or text.startswith(_BULLET_PREFIXES):
            answers.append((line, month, kind, cells[assessment_position], text))
    if not answers:
        raise ReadError(path, "there is no answer below the header")
    lines, *columns = zip(*answers, strict=True)
    return Table(path, [], ["month", "kind", "assessment", "text"], list(lines), list(columns), 0)


def _find_comment_column(header: list[str], answers: list[list[str]]) -> int | None:
    """The column whose cells start with a bullet, or else the one that is headed as comments."""
    counts = Counter(
        position for cells in answers for position, cell in enumerate(cells) if cell and cell[0] in BULLETS
    )
    if counts:
        return counts.most_common(1)[0][0]
    headed_positions = [
        position for position, cell in enumerate(header) if _COMMENT_HEADING.search("".join(cell.split()))
    ]
    if headed_positions:
        return headed_positions[0]
    # The early layout: one heading of reasons spans a column of categories and one of comments.
    return next(
        (position + 1 for position, cell in enumerate(header) if "現状に対する判断理由" in cell), None
    )
