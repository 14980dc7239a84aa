"""The central bank study's plots, on simulated features."""

import io
import itertools
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from latentzoo.report.central_bank_plots import plot_first_tree


def test_plot_first_tree_with_user_words_draws_literal_nodes_without_overlap():
    names = ["tone_$x^$", "up_景気", "down_economic_growth"]
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=names)
    forest = RandomForestRegressor(1, random_state=0).fit(features, features.sum(axis=1))
    with warnings.catch_warnings(action="error"):  # a missing glyph warns
        figure = plot_first_tree(forest, "basis points")
        figure.savefig(io.BytesIO())
    nodes = [label for label in figure.axes[0].texts if "samples" in label.get_text()]
    assert {node.get_text().partition("\n")[0] for node in nodes} == set(names)
    boxes = [node.get_bbox_patch().get_window_extent() for node in nodes]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
