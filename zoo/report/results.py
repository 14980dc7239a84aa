"""The report of any result."""

from dataclasses import replace
from functools import singledispatch
from typing import TYPE_CHECKING

from latentzoo._base.errors import DataError
from latentzoo.inference.fitting.result import Result

from .comparisons import build_backtest_report, build_comparison_report, build_methods_report
from .fits import build_fit_provenance, build_fit_report
from .output import Report
from .panels import build_panel_report
from .topics import build_topic_report

if TYPE_CHECKING:
    from latentzoo.inference.fitting.topic_fit import TopicFit


@singledispatch
def report_of(result: object) -> Report:
    """The report of a fit, panel, comparison or backtest. `write(folder)` saves it; a notebook shows it.

    Args:
        result: What `fit`, `fit_many`, `compare`, `compare_methods` or `backtest` returned.

    Returns:
        The summary text, values, tables and plots.

    Raises:
        DataError: If `result` has another type.
    """
    raise DataError(
        f"there is no report of a {type(result).__name__}; expected a fit, panel, comparison or backtest"
    )


@report_of.register(Result)  # importing TopicFit would import Numba for every report
def _build_topic_fit_report(fit: TopicFit) -> Report:
    return replace(build_topic_report(fit), provenance=build_fit_provenance(fit))


report_of.register(build_fit_report)
report_of.register(build_comparison_report)
report_of.register(build_methods_report)
report_of.register(build_backtest_report)
report_of.register(build_panel_report)
