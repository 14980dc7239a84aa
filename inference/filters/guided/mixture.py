"""A Gaussian mixture on each row that covers the modes of the state path, for `marginal` to draw from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from latentzoo._base.errors import InferenceError

from .search import COVERED_DISTANCE, MIN_INCLUDED_SCORE, MIN_RELEVANT_SCORE
from .splicing import GuideTrellis, compute_squared_distances
from .variational import GuideFit

MAX_NODE_COUNT = 12  # guides that a row's mixture draws from
MERGING_DISTANCE = 2.0  # squared Mahalanobis distance within which a better node stands for another
SCORE_EXPONENT = 0.25  # on a node's probability, for its weight: an underrated node still gets particles
# A guide is narrower than the posterior. Its covariance is multiplied by one plus these over the dimension.
NARROW_INFLATION = 2.5
WIDE_INFLATION = 16.0
WIDE_SHARE = 0.2


class RowMixtures(NamedTuple):
    """A Gaussian mixture on each row."""

    means: Any  # (rows, components, dimension)
    scales: Any  # (rows, components, dimension, dimension): lower Cholesky factors
    weights: Any  # (rows, components); each row sums to one


class NodeSelection(NamedTuple):
    """The guides that each row's mixture draws from. Both fields have shape (rows, `MAX_NODE_COUNT`)."""

    guide_indices: np.ndarray
    weights: np.ndarray  # each row sums to one; a row with fewer nodes repeats its first at weight zero


def select_nodes(
    fits: Sequence[GuideFit], scores: np.ndarray, allow_omissions: bool = False
) -> NodeSelection:
    """Select the best distinct nodes of each row.

    Args:
        fits: The guides, as NumPy arrays.
        scores: A field of their `NodeScores`.
        allow_omissions: Whether to accept a row with more relevant nodes than `MAX_NODE_COUNT`.

    Returns:
        The selection.

    Raises:
        InferenceError: Some row has a relevant node that the selected ones do not cover.
    """
    trellis = GuideTrellis(fits)
    rows = np.arange(len(scores))
    guide_indices = np.zeros((len(scores), MAX_NODE_COUNT), int)
    weights = np.zeros(guide_indices.shape)
    distances = np.full(scores.shape, np.inf)  # to the nearest selected node
    for slot in range(MAX_NODE_COUNT):
        remaining = np.where((distances > MERGING_DISTANCE) & (scores > MIN_INCLUDED_SCORE), scores, -np.inf)
        weights[:, slot] = np.exp(SCORE_EXPONENT * remaining.max(axis=1))
        selected = np.where(weights[:, slot] > 0, remaining.argmax(axis=1), guide_indices[:, 0])
        guide_indices[:, slot] = selected
        node = trellis.means[rows, selected], trellis.covariances[rows, selected]
        distances = np.minimum(distances, compute_squared_distances(trellis.means, *node))
    if not allow_omissions and ((distances > COVERED_DISTANCE) & (scores > MIN_RELEVANT_SCORE)).any():
        raise InferenceError(f"filter='guided': the state has more than {MAX_NODE_COUNT} modes on one row")
    return NodeSelection(guide_indices, weights / weights.sum(axis=1, keepdims=True))


def build_mixtures(
    fits: Sequence[GuideFit], selection: NodeSelection, include_filtered: bool = False
) -> RowMixtures:
    """Build each row's mixture from the selected guides' marginal distributions.

    Args:
        fits: The guides that `selection` indexes, as NumPy arrays.
        selection: From `select_nodes`.
        include_filtered: Whether to add each guide's distribution given only the rows so far.

    Returns:
        NumPy arrays.
    """
    moments: list[list[tuple[Any, Any]]] = [[(fit.guide.mean, fit.guide.covariance) for fit in fits]]
    if include_filtered:
        moments.append(list(map(_remove_future_information, fits)))
    rows = np.arange(len(selection.weights))[:, None]
    components = []
    for guide_moments in moments:
        means, covariances = (
            np.stack(field, axis=1)[rows, selection.guide_indices]
            for field in zip(*guide_moments, strict=True)
        )
        scales = np.linalg.cholesky(covariances)
        for inflation, share in ((NARROW_INFLATION, 1 - WIDE_SHARE), (WIDE_INFLATION, WIDE_SHARE)):
            factor = (1 + inflation / means.shape[2]) ** 0.5
            components.append((means, factor * scales, share * selection.weights / len(moments)))
    return RowMixtures(*(np.concatenate(field, axis=1) for field in zip(*components, strict=True)))


def _remove_future_information(fit: GuideFit) -> tuple[np.ndarray, np.ndarray]:
    """Divide each marginal by its twisting function, on the rows where that leaves a proper Gaussian."""
    guide = fit.guide
    gradient = fit.prior.precision @ (guide.mean - fit.prior.mean)[:, :, None]
    future_gradient = np.roll(fit.prior.jacobian.mT @ gradient, -1, axis=0)
    scale = np.linalg.cholesky(guide.covariance)
    whitened_precision = np.eye(scale.shape[1]) - scale.mT @ guide.future_curvature @ scale
    is_proper = (np.linalg.eigvalsh(whitened_precision)[:, :1] > 1e-6)[:, :, None]
    covariance = (
        scale @ np.linalg.inv(np.where(is_proper, whitened_precision, np.eye(scale.shape[1]))) @ scale.mT
    )
    return guide.mean - (is_proper * covariance @ future_gradient)[:, :, 0], covariance
