"""Recognizes the files of a report that has no manifest, as release 0.1.0 wrote them, from its page."""

import base64
import re
from pathlib import Path
from urllib.parse import unquote

_PAGE_NAME = "report.html"
_PAGE_MARKER = "Made with latentzoo "
# A table that the page links to, and the saved fits that the same report writes.
_FIT_PATTERNS = {
    "variants.csv": "fits/[0-9]*_*.nc",
    "smoothed_states.csv": "fit.nc",
    "shares.csv": "fit.nc",
    "topics_shares.csv": "topics_fit.nc",
}


def list_legacy_files(directory: Path) -> list[str]:
    """Return the relative paths that belong to the report in `directory`, or none if it has no report."""
    page_path = directory / _PAGE_NAME
    if not page_path.is_file():
        return []
    page = page_path.read_text(encoding="utf-8", errors="replace")
    if _PAGE_MARKER not in page:
        return []
    tables = [unquote(link) for link in re.findall(r'<a href="\./([^"]+\.csv)">', page)]
    embedded_images = set(re.findall(r'src="data:image/png;base64,([^"]+)"', page))
    plots = [
        path.name
        for path in directory.glob("*.png")
        if path.is_file() and base64.b64encode(path.read_bytes()).decode() in embedded_images
    ]
    fits = [
        path.relative_to(directory).as_posix()
        for table, pattern in _FIT_PATTERNS.items()
        if table in tables
        for path in directory.glob(pattern)
    ]
    return list(dict.fromkeys([*fits, "summary.txt", "summary.json", *tables, *plots, _PAGE_NAME]))
