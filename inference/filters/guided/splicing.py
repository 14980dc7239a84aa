"""Scores every path that can be spliced from the guides of several modes, by dynamic programming.

Where two modes of the state path come close, a path can switch from one to the other, so a few guides stand
for exponentially many modes. A "node" is one guide on one row. Scores are approximate: they decide where
particles go, and never enter a reported value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .variational import GuideFit


class NodeScores(NamedTuple):
    """Each field has shape (rows, guides). It is in nats, relative to the best path, and so at most zero.

    Attributes:
        smoothed: Of the best path through the node.
        filtered: The same on the rows up to the node's, or up to any later one, whichever is highest.
    """

    smoothed: np.ndarray
    filtered: np.ndarray


class GuideTrellis:
    """The nodes of several guides, and the score of a step between any two on consecutive rows.

    Args:
        fits: Guides for the same rows and parameters, as NumPy arrays.

    Attributes:
        means: Shape (rows, guides, dimension).
        covariances: Shape (rows, guides, dimension, dimension).
    """

    def __init__(self, fits: Sequence[GuideFit]) -> None:
        self.means = np.stack([fit.guide.mean for fit in fits], axis=1)
        self.covariances = np.stack([fit.guide.covariance for fit in fits], axis=1)
        self._row_elbos = np.stack([fit.row_elbos for fit in fits], axis=1)
        self._prior_means = np.stack([fit.prior.mean for fit in fits], axis=1)
        self._variances = np.diagonal(self.covariances, axis1=2, axis2=3)
        precisions = np.stack([fit.prior.precision for fit in fits], axis=1)
        # Both guides can bend towards a splice, so their variances add to the transition's.
        self._departure_variances = 1 / np.diagonal(precisions, axis1=2, axis2=3)
        self._departure_variances[1:] += self._variances[:-1]

    def score_nodes(self) -> NodeScores:
        """Return the max-marginal score of every node."""
        forward, increments, _ = self._run_forward_pass(1.0)
        backward = np.zeros((2, *forward.shape))  # to the last row, and to the best of all later rows
        for row in range(len(forward) - 1, 0, -1):
            steps = self._score_steps(row, 1.0) - increments[row]
            backward[:, row - 1] = (steps + backward[:, row, None]).max(axis=2)
            backward[1, row - 1] = np.maximum(backward[1, row - 1], 0.0)
        return NodeScores(*(forward + backward))

    def find_best_path(self, splice_weight: float = 1.0) -> np.ndarray:
        """Find the best spliced path, by the Viterbi algorithm.

        Args:
            splice_weight: Factor on the cost of a splice. A value below one allows for a path that spreads
                the change over several rows.

        Returns:
            The index of the guide on each row, shape (rows,).
        """
        forward, _, predecessors = self._run_forward_pass(splice_weight)
        path = np.full(len(forward), forward[-1].argmax())
        for row in range(len(forward) - 1, 0, -1):
            path[row - 1] = predecessors[row, path[row]]
        return path

    def _run_forward_pass(self, splice_weight: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each node's score less its row's best, the rise of that best, and the best predecessors."""
        forward = np.empty(self._row_elbos.shape)
        increments = np.empty(len(forward))
        predecessors = np.empty(forward.shape, int)
        previous = np.zeros(forward.shape[1])
        for row in range(len(forward)):
            totals = previous[:, None] + self._score_steps(row, splice_weight)
            predecessors[row] = totals.argmax(axis=0)
            increments[row] = totals.max()
            previous = forward[row] = totals.max(axis=0) - increments[row]
        return forward, increments, predecessors

    def _score_steps(self, row: int, splice_weight: float) -> np.ndarray:
        """Return the score of each step into `row`, shape (guide before, guide on the row)."""
        innovations = self.means[row] - self._prior_means[row][:, None]
        own_innovations = self.means[row] - self._prior_means[row]
        variances = self._departure_variances[row][:, None] + self._variances[row]
        costs = ((innovations**2 - own_innovations**2) / variances).sum(axis=2) / 2
        return self._row_elbos[row] - np.minimum(costs, splice_weight * costs)


def compute_squared_distances(points: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Compute squared Mahalanobis distances on each row.

    Args:
        points: Shape (rows, points, dimension).
        means: Shape (rows, dimension).
        covariances: Shape (rows, dimension, dimension).

    Returns:
        Shape (rows, points).
    """
    deviations = points - means[:, None]
    return (deviations @ np.linalg.inv(covariances) * deviations).sum(axis=2)
