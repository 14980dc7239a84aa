"""Plots of the central bank study."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib import color_sequences, rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import plot_tree

from latentzoo.central_bank.scoring import NO_CHANGE
from latentzoo.text.keywords import KeywordGraph

from .style import BLACK, BLUE, FONTS, GRAY, ORANGE, create_panel_grid, create_panels, label_panel

_MAX_TREE_DEPTH = 2  # three levels of splits; a fourth would make the text too small
_MAX_EDGES_PER_KEYWORD = 3  # the strongest; more would hide the words
_COMMUNITY_COLORS = color_sequences["Dark2"][:-1]  # the last is the grey of a lone word


def plot_scores(tables: Mapping[str, pd.DataFrame], unit: str) -> Figure:
    """Draw each window's table from `build_score_table`. `unit` is that of the change in rates."""
    figure, axes = create_panels(
        "Predictions of the change in rates, with 95% intervals", len(tables), 3, 2.2
    )
    names = {"mae": f"MAE, {unit}", "rmse": f"RMSE, {unit}", "rho": "Spearman's ρ"}
    cells = [(window, table, score) for window, table in tables.items() for score in names]
    for panel, (window, table, score) in zip(axes, cells, strict=True):
        rows = np.arange(len(table))
        panel.hlines(rows, table[f"{score}_lower"], table[f"{score}_upper"], color=BLUE)
        panel.plot(table[score], rows, "o", color=BLUE)
        panel.axvline(0 if score == "rho" else table.loc[NO_CHANGE, score], color=GRAY, linewidth=0.8)
        panel.set_yticks(rows, table.index if score == "mae" else [""] * len(rows))
        panel.set_ylim(len(rows) - 0.5, -0.5)
        label_panel(panel, f"{window.capitalize()}: {names[score]}", is_dated=False)
    return figure


def plot_keywords(keywords: KeywordGraph, source: str) -> Figure:
    """Draw the keyword graph by community. `source` names the texts in the title."""
    figure, (panel,) = create_panels(
        f"Keywords of {source}: area is TextRank, colour is community", 1, height=7
    )
    graph = keywords.graph_
    communities = list(keywords.aspects_.values())
    colors = {word: color for words, color in zip(communities, cycle(_COMMUNITY_COLORS)) for word in words}
    positions = _compute_ring_layout([*communities, *([word] for word in graph if word not in colors)])
    max_weight = max(nx.get_edge_attributes(graph, "weight").values(), default=1)
    for word, position in positions.items():
        edges = sorted(graph.edges(word, data="weight"), key=lambda edge: -edge[2])[:_MAX_EDGES_PER_KEYWORD]
        for _, neighbor, weight in edges:
            ends = np.array([position, positions[neighbor]])
            line_width = 4 * (weight / max_weight) ** 0.5
            panel.plot(ends.real, ends.imag, color=GRAY, alpha=0.4, linewidth=line_width, zorder=1)
        area = 2500 * keywords.scores_[word] / keywords.scores_.iloc[0]
        color = colors.get(word, GRAY)
        panel.scatter(position.real, position.imag, area, color=color, alpha=0.55, linewidth=0)
        panel.text(position.real, position.imag, word, ha="center", va="center", parse_math=False)
    panel.margins(0.07)
    panel.set_axis_off()
    return figure


def _compute_ring_layout(groups: Sequence[Sequence[str]]) -> dict[str, complex]:
    """Place each group on a small ring along the unit circle. A force layout would pile up a dense graph."""
    padded_sizes = np.array([len(words) + 2 for words in groups])
    arcs = 2 * np.pi * padded_sizes / padded_sizes.sum()
    positions = {}
    for words, arc, angle in zip(groups, arcs, arcs.cumsum() - arcs / 2, strict=True):
        radius = 0.8 * np.sin(arc / 2.6)  # leaves a gap between neighbouring rings
        for index, word in enumerate(words):
            positions[word] = np.exp(1j * angle) * (1 - radius * np.exp(2j * np.pi * index / len(words)))
    return positions


def plot_tone(features: pd.DataFrame, aspects: Sequence[str]) -> Figure:
    """Draw the overall tone and that of each aspect, from `DocumentFeatures` indexed by date."""
    figure, axes = create_panel_grid(
        "Tone of each release: (positive − negative) / (positive + negative)", len(aspects) + 1, 1, 1.6
    )
    for panel, name in zip(axes, ["", *aspects], strict=True):
        panel.plot(features[f"tone_{name}" if name else "tone"], color=BLUE if name else BLACK, linewidth=1.1)
        panel.axhline(0, color=GRAY, linewidth=0.8)
        label_panel(panel, name or "overall")
    return figure


def plot_direction(features: pd.DataFrame, aspects: Sequence[str]) -> Figure:
    """Draw each aspect's up and down shares, from `DocumentFeatures` indexed by date."""
    figure, axes = create_panel_grid(
        "Direction of each release: its sentences' mean share of each topic", len(aspects), 1, 1.8
    )
    for panel, name in zip(axes, aspects, strict=True):
        for direction, color in (("up", BLUE), ("down", ORANGE)):
            label = direction if panel is axes[0] else None
            panel.plot(100 * features[f"{direction}_{name}"], color=color, linewidth=1.1, label=label)
        label_panel(panel, name, "%")
    return figure


def plot_first_tree(forest: RandomForestRegressor, unit: str) -> Figure:
    """Draw the top levels of the forest's first tree. `unit` is that of the change in rates."""
    title = f"The top of one of the joint model's trees: value is the next day's change, in {unit}"
    figure, (panel,) = create_panels(title, 1, height=4.6)
    FigureCanvasAgg(figure)  # plot_tree measures its text with the canvas's renderer
    with rc_context({"font.family": FONTS, "text.parse_math": False}):  # feature names hold users' words
        plot_tree(
            forest.estimators_[0],
            max_depth=_MAX_TREE_DEPTH,
            feature_names=[f"{name}\n" for name in forest.feature_names_in_],  # narrower nodes
            impurity=False,
            rounded=True,
            ax=panel,
        )
    return figure
