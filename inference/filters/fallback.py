"""Passes what one filter fails to compute to the next."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from latentzoo._base.errors import InferenceError

from .base import BatchLoglik, Filter, LoglikEvaluator


def run_with_fallback[T](filters: Sequence[Filter], operation: Callable[[Filter], T]) -> tuple[Filter, T]:
    """Apply `operation` to each filter in turn, until it does not raise `InferenceError`.

    Args:
        filters: The filters, in order of preference.
        operation: What to compute with a filter.

    Returns:
        The first filter that succeeds, and its result.

    Raises:
        InferenceError: Every filter failed. The message lists each failure.
    """
    failures = []
    for state_filter in filters:
        try:
            return state_filter, operation(state_filter)
        except InferenceError as error:
            failures.append(str(error))
    raise InferenceError("; ".join(failures))


def list_fallback_filters(filters: Sequence[Filter], state_filter: Filter) -> list[Filter]:
    """List the filters that may replace `state_filter` where it fails after it has been selected.

    Args:
        filters: The filters, in order of preference.
        state_filter: The selected one.

    Returns:
        The later filters, or none unless it `allows_fallback`.
    """
    return list(filters[filters.index(state_filter) + 1 :]) if state_filter.allows_fallback else []


def compute_with_fallback(
    compute_logliks: BatchLoglik, fallback: BatchLoglik, thetas: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Return `compute_logliks(thetas, seeds)`, with `fallback`'s result for each item that ends in NaN."""
    logliks = np.array(compute_logliks(thetas, seeds))
    has_failed = np.isnan(logliks.reshape(len(logliks), -1)[:, -1])
    if has_failed.any():
        logliks[has_failed] = fallback(thetas[has_failed], seeds[has_failed])
    return logliks


class FallbackEvaluator:
    """Batched log-likelihoods from the first usable filter, with its failures passed to the next one.

    Args:
        filters: The filters, in order of preference.
        build_evaluator: Builds a filter's evaluator, or raises `InferenceError`.

    Attributes:
        filter, evaluator: The first usable filter, and its evaluator.

    Raises:
        InferenceError: No filter is usable.
    """

    def __init__(
        self, filters: Sequence[Filter], build_evaluator: Callable[[Filter], LoglikEvaluator]
    ) -> None:
        self.filter, self.evaluator = run_with_fallback(filters, build_evaluator)
        self._build_evaluator = build_evaluator
        self._fallback_filters = list_fallback_filters(filters, self.filter)
        self._fallback: FallbackEvaluator | None = None  # built on first use
        self._lock = threading.Lock()

    def __call__(self, thetas: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Map parameters (batch, parameters) and seeds (batch,) to values (batch,) or (batch, rows)."""
        if not self._fallback_filters:
            return np.array(self.evaluator.compute_logliks(thetas, seeds))
        return compute_with_fallback(self.evaluator.compute_logliks, self._run_fallback, thetas, seeds)

    def _run_fallback(self, thetas: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        with self._lock:
            if self._fallback is None:
                self._fallback = FallbackEvaluator(self._fallback_filters, self._build_evaluator)
        return self._fallback(thetas, seeds)
