"""Identifies the publisher of a file of yields, and with it the kind of rate."""

import re
from typing import NamedTuple

from latentzoo.datasets.parsing.maturities import FED_PREFIXES
from latentzoo.datasets.parsing.names import normalize_name
from latentzoo.datasets.parsing.table import Table

_TOKYO_CLOSE = "15:00 Asia/Tokyo"
_NEW_YORK_CLOSE = "15:30 America/New_York"
_LONDON_CLOSE = "16:15 Europe/London"
_JGB_NAMES = {f"{years}y" for years in (*range(1, 11), 15, 20, 25, 30, 40)}
_TREASURY_CODE = re.compile(r"[dw]?gs\d+(mo?)?|riflgfc[my]\d+_n\..+|bc_\d+(month|year)")
# The names under which the Treasury and the Ministry of Finance publish their files.
_TREASURY_FILE = r"(daily_treasury_(par_yield_curve_)?rates|(par_)?yield_curve_rates_\d{4}_\d{4})[\d_()]*\."
_JGB_FILE = r"jgbcme?(_all)?[\d_()]*\."


class YieldConventions(NamedTuple):
    """The values of the `read_yields` options of the same names; None where unknown."""

    kind: str | None = None
    compounding: str | None = None
    close: str | None = None


def get_default_compounding(kind: str) -> str:
    """Return the usual compounding of a kind of rate."""
    return "semiannual" if kind == "par" else "continuous"


def identify_conventions(table: Table, names: list[str], kind: str | None) -> YieldConventions | None:
    """Return the conventions of the publisher that a title, a series code or the file's name identifies.

    Args:
        table: The table.
        names: The normalized names of its columns of yields. A name such as `10 Yr` identifies nobody.
        kind: The kind of rate that was selected from a Federal Reserve file, if any.
    """
    title = normalize_name(" ".join(cell for cells in table.header_rows for cell in cells))
    for rate_kind, prefix in FED_PREFIXES.items():
        if re.search(rf"_{prefix}\d", title):
            kind = kind or rate_kind
            return YieldConventions(kind, get_default_compounding(kind), _NEW_YORK_CLOSE)
    if match := re.search(r"(?:^|_)uk_.*?(spot|forward)_curve", title):
        return YieldConventions("zero" if match[1] == "spot" else "forward", "continuous", _LONDON_CLOSE)
    if re.search(r"(?:^|_)(zero|spot|forward)s?(_|$)|ゼロ|スポット", title):
        return None
    file_name = normalize_name(table.path.name)
    has_english_title = (
        title.startswith("interest_rate") and "(unit_:_%)" in title and set(names) <= _JGB_NAMES
    )
    if "国債金利情報" in title or has_english_title or re.match(_JGB_FILE, file_name):
        return YieldConventions("par", "semiannual", _TOKYO_CLOSE)
    has_codes = all(map(_TREASURY_CODE.fullmatch, names))
    if has_codes or "treasury_par_yield_curve" in title or re.match(_TREASURY_FILE, file_name):
        return YieldConventions("par", "semiannual", _NEW_YORK_CLOSE)
    return None
