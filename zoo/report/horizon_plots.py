"""Plots of a survey's near and distant future."""

from collections.abc import Mapping

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from .style import BLACK, BLUE, FONTS, GRAY, GREEN, ORANGE, create_panels, label_panel

_MAX_EDGES_PER_WORD = 2  # the strongest; more would hide the labels
_WIDTH = 660  # points; about the size of a network's panel
_HEIGHT = 300  # points
_FONT_SIZE = 10  # points
_MAX_DISTANCE = 7.0  # in edge lengths of 1 to 2; keeps disconnected words near the others
_OVERLAP_ITERATIONS = 200  # enough to separate the 30 labels of a network
_LUMA_WEIGHTS = (0.3, 0.59, 0.11)  # of red, green and blue, in perceived brightness


def plot_assessments(title: str, means: Mapping[str, pd.DataFrame], neutral_rank: float) -> Figure:
    """Draw the first model's monthly mean ranks and tests, then every model's gap.

    Args:
        title: The figure's title.
        means: Each model's table from `monthly_means`.
        neutral_rank: The middle of the scale of ranks.

    Returns:
        A figure of two panels.
    """
    figure, (top, bottom) = create_panels(title, 2, height=3.4)
    name, main_means = next(iter(means.items()))
    dates = pd.PeriodIndex(main_means.index, freq="M").to_timestamp()
    for group, color in (("near", BLUE), ("distant", ORANGE)):
        half_width = 1.96 * main_means[f"{group}_se"]
        top.fill_between(
            dates,
            main_means[group] - half_width,
            main_means[group] + half_width,
            color=color,
            alpha=0.15,
            linewidth=0,
        )
        top.plot(dates, main_means[group], ".-", color=color, label=f"{group} future, with 95% interval")
    top.plot(dates, main_means["current"], color=GREEN, linewidth=1, label="current")
    top.plot(dates, main_means["future"], color=BLACK, linewidth=1, label="all future")
    top.axhline(neutral_rank, color=GRAY, linestyle="--", linewidth=1)
    label_panel(top, f"The {name} split; the dashed line is the middle of the scale", "mean rank")

    for (model, table), color in zip(means.items(), (BLACK, BLUE, GRAY, ORANGE), strict=False):
        bottom.plot(
            dates, table["gap"], color=color, linewidth=1.8 if table is main_means else 0.9, label=model
        )
    for label, is_significant, marker_size, fill in (
        ("Welch's test, 5%", main_means["p_value"] < 0.05, 5, "white"),
        ("1%", main_means["p_value"] < 0.01, 5, BLACK),
        ("5% after Holm's correction", main_means["p_holm"] < 0.05, 11, "none"),
    ):
        bottom.plot(
            dates[is_significant],
            main_means["gap"][is_significant],
            "o",
            color=BLACK,
            ms=marker_size,
            mfc=fill,
            label=label,
        )
    bottom.axhline(0, color=GRAY, linewidth=1)
    label_panel(bottom, "Near less distant", "ranks")
    for panel in (top, bottom):
        panel.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def plot_networks(title: str, graphs: Mapping[str, nx.Graph], rank_range: tuple[float, float]) -> Figure:
    """Draw co-occurrence networks, with each word colored by the mean rank of its answers.

    Args:
        title: The figure's title.
        graphs: Results of `cooccurrence_network`, by panel title.
        rank_range: The minimum and the maximum rank.

    Returns:
        A figure with a panel for each graph.
    """
    figure, axes = create_panels(title, len(graphs), height=5)
    # Means seldom come near the ends of the scale, so the colours span its middle three quarters.
    margin = (rank_range[1] - rank_range[0]) / 8
    color_map = ScalarMappable(Normalize(rank_range[0] + margin, rank_range[1] - margin), "RdYlBu_r")
    for panel, (name, graph) in zip(axes, graphs.items(), strict=True):
        _draw_network(panel, _select_strongest_edges(graph), color_map)
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color=GRAY)
        note = "thicker lines have larger Jaccard coefficients" if graph else "it has no keywords"
        label_panel(panel, f"{name.capitalize()}: {note}", is_dated=False)
    figure.colorbar(
        color_map, ax=axes, label="mean rank of the answers with the word", shrink=0.5, extend="both"
    )
    return figure


def _select_strongest_edges(graph: nx.Graph) -> nx.Graph:
    """Return a copy of the graph with only the strongest edges of each word."""
    subgraph = nx.create_empty_copy(graph)
    for word in graph:
        edges = sorted(graph.edges(word, data="jaccard"), key=lambda edge: -edge[2])
        subgraph.add_weighted_edges_from(edges[:_MAX_EDGES_PER_WORD], "jaccard")
    return subgraph


def _compute_layout(graph: nx.Graph) -> np.ndarray:
    """Return positions in points. Stronger edges are shorter, and overlapping labels are moved apart."""
    path_lengths = dict(nx.shortest_path_length(graph, weight=lambda a, b, edge: 2 - edge["jaccard"] ** 0.5))
    distances = {a: {b: min(path_lengths[a].get(b, np.inf), _MAX_DISTANCE) for b in graph} for a in graph}
    positions = np.array(list(nx.kamada_kawai_layout(graph, dist=distances).values())) * [
        _WIDTH / 2,
        _HEIGHT / 2,
    ]
    label_sizes = np.array(
        [
            (_FONT_SIZE * (len(word) * (0.6 if word.isascii() else 1) + 2.5), 2.8 * _FONT_SIZE)
            for word in graph
        ]
    )
    for _ in range(_OVERLAP_ITERATIONS):
        offsets = positions[:, None] - positions
        overlap = np.maximum((label_sizes[:, None] + label_sizes) / 2 - np.abs(offsets), 0)
        displacements = np.sign(offsets) * overlap * (overlap == overlap.min(axis=2, keepdims=True))
        positions += displacements.sum(axis=1) / 4
    return positions


def _draw_network(panel: Axes, graph: nx.Graph, color_map: ScalarMappable) -> None:
    if not graph:
        return
    positions = dict(zip(graph, _compute_layout(graph), strict=True))
    for a, b, jaccard in graph.edges(data="jaccard"):
        panel.plot(*zip(positions[a], positions[b], strict=True), color=GRAY, linewidth=0.4 + 5 * jaccard)
    for word, mean in graph.nodes(data="mean"):
        fill = color_map.to_rgba(mean)
        panel.text(
            positions[word][0],
            positions[word][1],
            word,
            ha="center",
            va="center",
            color="white" if np.dot(fill[:3], _LUMA_WEIGHTS) < 0.5 else BLACK,
            fontsize=_FONT_SIZE,
            fontfamily=FONTS,
            parse_math=False,
            bbox={"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": GRAY, "linewidth": 0.5},
        )
    panel.update_datalim(list(positions.values()))
    panel.margins(0.1, 0.07)
