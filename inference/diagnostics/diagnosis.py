"""`fit.diagnose()`: the outcomes of a fit's checks."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from latentzoo._base.display import render_fragment


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check.

    Attributes:
        name: Identifies the check.
        passed: Whether it passed.
        summary: What was measured, in a sentence.
        advice: What to do if it failed.
    """

    name: str
    passed: bool
    summary: str
    advice: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The result of `diagnose`.

    Attributes:
        table: By check, whether it `passed`, the measurement `finding`, and `advice` if it failed.
    """

    table: pd.DataFrame

    @property
    def problems(self) -> list[str]:
        """The names of the checks that failed."""
        return list(self.table.index[~self.table["passed"]])

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.problems

    def _format_headline(self) -> str:
        if self.ok:
            return f"All {len(self.table)} checks passed."
        return f"{len(self.problems)} of {len(self.table)} checks failed."

    def _repr_html_(self) -> str:
        return render_fragment([self._format_headline()], self.table.sort_values("passed", kind="stable"))

    def __repr__(self) -> str:
        lines = [self._format_headline()]
        for name, row in self.table.loc[self.problems].iterrows():
            lines.append(f"FAILED {name}: {row['finding']} {row['advice']}")
        for name, row in self.table.drop(self.problems).iterrows():
            lines.append(f"ok     {name}: {row['finding']}")
        return "\n".join(lines)


def tabulate_checks(checks: Iterable[CheckResult]) -> pd.DataFrame:
    """Return the table of a `Diagnosis`, with advice only for the `checks` that failed."""
    rows = [
        (check.name, bool(check.passed), check.summary, "" if check.passed else check.advice)
        for check in checks
    ]
    return pd.DataFrame(rows, columns=["check", "passed", "finding", "advice"]).set_index("check")


def format_names(names: Iterable[object], max_count: int = 6) -> str:
    """Return the first `max_count` of `names` separated by commas, and the number of any others."""
    texts = [str(name) for name in names]
    listing = ", ".join(texts[:max_count])
    return f"{listing} and {len(texts) - max_count} more" if len(texts) > max_count else listing
