"""The plots of the horizons study."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy import sparse

import latentzoo as lz
from latentzoo.report.horizon_plots import plot_networks
from latentzoo.text.bag import Bag


@pytest.mark.filterwarnings("error:Glyph")
def test_plot_networks_with_japanese_labels_has_glyphs_and_no_overlap():
    words = [a + b for a in ("景気", "プレミアム", "$x^", "消費", "英国") for b in "円高安株客数"]
    rng = np.random.default_rng(0)
    bag = Bag(sparse.csr_array(rng.random((200, 30)) < 0.1), pd.Index(words))
    figure = plot_networks(
        "", {"near": lz.text.cooccurrence_network(bag, words, rng.integers(0, 5, 200))}, (0, 4)
    )
    FigureCanvasAgg(figure).draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].texts]
    assert len(boxes) == 30
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
