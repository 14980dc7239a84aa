"""The `Filter` that selects a node count for `quadrature`, and runs it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from latentzoo._base import limits
from latentzoo._base.errors import InferenceError
from latentzoo.inference.filters.base import (
    ColumnSubsets,
    FilterOutput,
    LoglikEvaluator,
    WeightedSamples,
)
from latentzoo.inference.filters.deterministic import DeterministicFilter, TraceableLoglik
from latentzoo.inference.filters.fallback import compute_with_fallback
from latentzoo.inference.model.traced_model import TracedModel

from . import quadrature

_NODES_PER_ROOT_ROW = 64  # the posterior narrows with the square root of the row count
_REFINEMENT_FACTOR = 4  # of the one larger count that is tried


class InitialStateFilter(DeterministicFilter):
    """For a scalar state without transition noise, such as a constant coefficient under t noise."""

    name = "initial-state"
    summary = f"differentiable, and checked against half its nodes to within {quadrature.MAX_DIFFERENCE}"
    allows_fallback = True

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        structure = traced_model.structure
        is_scalar_normal = traced_model.layout.dimension == 1 and structure.is_gaussian.all()
        if (
            not is_scalar_normal
            or not structure.has_noise_free_transition.all()
            or structure.is_diffuse.any()
        ):
            return "the state is not one coordinate with a normal start and a transition without noise"
        if structure.is_noise_free_series.any():
            return "an observation has no noise"
        return None

    @property
    def _node_counts(self) -> tuple[int, int]:
        row_count = len(self.bound_model.host_inputs.is_valid_step)
        node_count = 2 ** int(np.ceil(np.log2(_NODES_PER_ROOT_ROW * row_count**0.5)))
        return node_count, _REFINEMENT_FACTOR * node_count

    def _evaluate(self, theta: np.ndarray, with_gradient: bool) -> np.ndarray:
        return self._select_nodes(theta, with_gradient)[1]

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        loglik = TraceableLoglik(quadrature.compute_loglik, self._node_counts[:1])
        return self._call_kernel(loglik, theta, with_gradient=True).item(0)

    def build_traceable_loglik(self, thetas: np.ndarray, logliks: np.ndarray) -> TraceableLoglik:
        node_count = max(self._select_nodes(theta)[0] for theta in thetas)
        return TraceableLoglik(quadrature.compute_loglik, (node_count,))

    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        return self._build_refining_evaluator(quadrature.compute_loglik, centre)

    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        return self._build_refining_evaluator(quadrature.compute_cumulative_logliks, centre)

    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        kernel = self.traced_model.get_kernel(
            quadrature.run_filter, self._select_stored_nodes(theta), subsets
        )
        return FilterOutput(*kernel(theta, self.bound_model.inputs))

    def run_smoother(self, theta: np.ndarray, seed: int) -> WeightedSamples:
        kernel = self.traced_model.get_kernel(quadrature.run_smoother, self._select_stored_nodes(theta))
        return kernel(theta, self.bound_model.inputs)

    def _build_refining_evaluator(self, function: Callable[..., Any], centre: np.ndarray) -> LoglikEvaluator:
        node_count = self._select_nodes(centre)[0]
        compute_coarse = self._build_batched_evaluator(function, node_count).compute_logliks
        compute_fine = self._build_batched_evaluator(
            function, _REFINEMENT_FACTOR * node_count
        ).compute_logliks
        return LoglikEvaluator(partial(compute_with_fallback, compute_coarse, compute_fine))

    def _select_nodes(self, theta: np.ndarray, with_gradient: bool = False) -> tuple[int, np.ndarray]:
        """Return the first node count that suffices, and the result of `_evaluate` with it."""
        for node_count in self._node_counts:
            loglik = TraceableLoglik(quadrature.compute_loglik, (node_count,))
            result = self._call_kernel(loglik, theta, with_gradient)
            if not np.isnan(result.item(0)):
                return node_count, result
        raise InferenceError(f"filter={self.name!r}: {node_count:,} nodes do not resolve the initial state")

    def _select_stored_nodes(self, theta: np.ndarray) -> int:
        node_count = self._select_nodes(theta)[0]
        value_count = 4 * node_count * len(self.bound_model.host_inputs.is_valid_step)
        limits.require_within(value_count, limits.MAX_STORED_VALUES, "numbers in the filter's history")
        return node_count
