"""The report of several variants' fits."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from latentzoo._base.errors import InferenceError, LatentzooError
from latentzoo._base.files import sanitize_file_name
from latentzoo.inference.diagnostics.diagnosis import CheckResult, tabulate_checks
from latentzoo.inference.evaluation.model_comparison import Comparison
from latentzoo.inference.fitting.result import Result

from .comparisons import build_comparison_report
from .output import Report, format_table
from .style import BLUE, create_panel_grid, label_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Limits that keep the plot legible.
_MAX_PARAMETER_PANELS = 12
_MAX_PLOTTED_VARIANTS = 30
_MAX_LABEL_LENGTH = 45  # characters
_COLUMN_COUNT = 3
_MAX_FILE_STEM_LENGTH = 80  # characters, so that a file name stays within file systems' limits


def build_variants_report(
    outcomes: Mapping[str, Result | LatentzooError], comparison: Comparison | str
) -> Report:
    """Return the variants' comparison, followed by each one's status, estimates and saved fit.

    Args:
        outcomes: Each variant's fit or error, by label. At least one is a fit.
        comparison: The comparison of the fits, or a sentence that says why there is none.
    """
    fits = {name: fit for name, fit in outcomes.items() if isinstance(fit, Result)}
    failures = {name: str(error) for name, error in outcomes.items() if name not in fits}
    file_names = {name: _format_file_name(number, name) for number, name in enumerate(fits, 1)}
    rows = [(name, fit.converged, fit.status, file_names[name]) for name, fit in fits.items()]
    rows += [(name, False, f"failed: {message}", "") for name, message in failures.items()]
    statuses = pd.DataFrame(rows, columns=["variant", "converged", "status", "file"]).set_index("variant")
    estimates = pd.concat({name: fit.summary() for name, fit in fits.items()}, names=["variant"])
    checks = pd.concat({name: _tabulate_diagnosis(fit) for name, fit in fits.items()}, names=["variant"])
    estimates_by_variant = estimates["estimate"].unstack("variant", sort=False)
    status_text = "\n".join(f"{name}: {status}" for name, status in statuses["status"].items())
    fits_report = Report(
        f"{status_text}\n\nEstimates\n{format_table(estimates_by_variant, 3)}",
        {"fits": {name: fit.record() for name, fit in fits.items()}, "failed": failures},
        {"variants": statuses, "estimates": estimates, "diagnosis": checks},
        {"estimates": partial(_plot_estimates, estimates)},
        {file_names[name]: fit.save for name, fit in fits.items()},
    )
    if isinstance(comparison, Comparison):
        return build_comparison_report(comparison) + fits_report
    return Report(f"{len(fits)} of {len(outcomes)} variants were fitted. {comparison}", {}) + fits_report


def _format_file_name(number: int, label: str) -> str:
    stem = sanitize_file_name(label)[:_MAX_FILE_STEM_LENGTH].replace(" ", "_")
    return f"fits/{number}_{stem}.nc"


def _tabulate_diagnosis(fit: Result) -> pd.DataFrame:
    """Report an error in one fit's checks as a failed check, so that the other results are written."""
    try:
        return fit.diagnose().table
    except InferenceError as error:
        return tabulate_checks([CheckResult("checks", False, f"They could not be run: {error}.", "")])


def _plot_estimates(estimates: pd.DataFrame) -> Figure:
    variants = estimates.index.unique(0)[:_MAX_PLOTTED_VARIANTS]
    variant_counts = estimates.loc[variants].index.get_level_values(1).value_counts(sort=False)
    names = variant_counts.sort_values(ascending=False, kind="stable").index[:_MAX_PARAMETER_PANELS]
    figure, axes = create_panel_grid(
        "Estimates and 95% intervals", len(names), _COLUMN_COUNT, 0.8 + 0.22 * len(variants)
    )
    for index, (panel, name) in enumerate(zip(axes, names, strict=True)):
        rows = estimates.xs(name, level=1).reindex(variants).reset_index(drop=True)
        panel.hlines(rows.index, rows["lower"], rows["upper"], color=BLUE, linewidth=1.2)
        panel.plot(rows["estimate"], rows.index, "o", color=BLUE, markersize=4)
        is_first_column = index % _COLUMN_COUNT == 0
        labels = [label[:_MAX_LABEL_LENGTH] if is_first_column else "" for label in variants]
        panel.set_yticks(rows.index, labels, fontsize=8, parse_math=False)
        panel.set_ylim(len(variants) - 0.5, -0.5)
        panel.locator_params(axis="x", nbins=4)
        label_panel(panel, name, is_dated=False)
    return figure
