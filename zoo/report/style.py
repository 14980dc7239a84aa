"""The colors, fonts and layout that all plots share.

Matplotlib is imported when the first figure is created, because a report that is only printed has none.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLACK = "#222222"
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
GRAY = "#999999"
COLORS = (BLUE, ORANGE, GREEN, GRAY, BLACK, "#CC79A7", "#E69F00", "#56B4E9", "#7B3294", "#8C510A")
FONTS = ["DejaVu Sans", "IPAexGothic"]

_FIGURE_WIDTH = 11  # inches, which fill the page's width
_TITLE_HEIGHT = 0.6  # inches
_MIN_WIDE_PANEL_SHARE = 0.3  # of the figure's width; a narrower panel has room for fewer date labels
_BURN_IN_DIVISOR = 50  # the first 1/50 of the rows have intervals near the prior's width


def _create_figure(size: tuple[float, float]) -> Figure:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context():  # the import registers the font, but would also make it the global default
        import matplotlib_fontja  # noqa: F401

    return Figure(figsize=size, layout="constrained")


def create_panels(
    title: str, row_count: int, column_count: int = 1, height: float = 2.6
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a full grid of panels.

    Args:
        title: The figure's title.
        rows, columns: The grid's shape.
        height: The height of each row, in inches.

    Returns:
        The figure, and its panels in row-major order.
    """
    figure = _create_figure((_FIGURE_WIDTH, _TITLE_HEIGHT + height * row_count))
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", parse_math=False)
    axes = list(figure.subplots(row_count, column_count, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, axes


def create_panel_grid(
    title: str, panel_count: int, column_count: int = 4, height: float = 2.3
) -> tuple[Figure, list[Axes]]:
    """Create a figure with exactly `panel_count` panels, in rows of at most `columns`.

    Returns:
        The figure, and its panels in row-major order.
    """
    figure, axes = create_panels(
        title, math.ceil(panel_count / column_count), min(panel_count, column_count), height
    )
    for panel in axes[panel_count:]:
        panel.remove()
    return figure, axes[:panel_count]


def label_panel(panel: Axes, title: str, unit: str = "", is_dated: bool = True) -> None:
    """Add a panel's title, axis label and legend. Users' text is not parsed as mathematics.

    Args:
        panel: A panel whose data are already drawn.
        title: The panel's title.
        unit: The label of the y-axis.
        dated: Whether the x-axis holds dates.
    """
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    text_style = {"parse_math": False, "fontfamily": FONTS}
    panel.set_title(title, loc="left", fontsize=10).set(**text_style)
    panel.set_ylabel(unit)
    if is_dated:
        is_wide = panel.get_position().width > _MIN_WIDE_PANEL_SHARE
        locator = AutoDateLocator(minticks=3, maxticks=9 if is_wide else 5)
        panel.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    if panel.get_legend_handles_labels()[0]:
        for text in panel.legend(fontsize=8, framealpha=0.7, edgecolor="none").get_texts():
            text.set(**text_style)


def draw_interval_band(panel: Axes, summary: pd.DataFrame, label: str | None, color: str = BLUE) -> None:
    """Draw a mean and its interval. The wide intervals of the first rows do not set the y-axis limits.

    Args:
        panel: Where to draw.
        summary: Columns `mean`, `lower` and `upper`, indexed by the x values.
        label: The legend entry, if any.
        color: The color of the line and the interval.
    """
    finite = summary.replace([np.inf, -np.inf], np.nan)
    panel.fill_between(summary.index, finite["lower"], finite["upper"], color=color, alpha=0.2, linewidth=0)
    panel.plot(summary.index, summary["mean"], color=color, linewidth=1.1, label=label)
    later_rows = finite.iloc[len(summary) // _BURN_IN_DIVISOR :]
    lower = later_rows["lower"].min()
    upper = later_rows["upper"].max()
    if upper > lower:
        margin = (upper - lower) / 10
        panel.set_ylim(lower - margin, upper + margin)
