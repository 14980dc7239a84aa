"""Adaptive quadrature in logarithms, for the parameters at which no single evenly spaced grid suffices.

Each row has its own mesh. A panel is bisected if the smoothed density is rough on it, or if paths with any
mass pass through an unresolved transition or peak there. Sparse regions are treated optimistically, so a
distant mode attracts nodes until it is either resolved or negligible, as in coarse-to-fine dynamic
programming.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

from latentzoo._base.errors import InferenceError
from latentzoo.inference.filters.base import ColumnSubsets, FilterOutput, WeightedSamples, build_subset_masks
from latentzoo.inference.filters.deterministic import TraceableLoglik
from latentzoo.inference.model.binding import BoundModel

from . import log_quadrature
from .discretization import list_branches
from .log_quadrature import LOG_ZERO, LogPass, Nodes
from .mesh import PANEL_COUNTS, PANEL_NODE_COUNT, Mesh, build_initial_mesh, sum_by_panel
from .peaks import get_neighbours, limit_raised_peaks, raise_unresolved_peaks
from .refinement import estimate_range

# The likelihood.
MAX_ROUGHNESS = 0.03  # mass, on one panel; a discontinuity then costs about 0.002 nats on its row
ROUGHNESS_DIVISOR = 4  # between the successive meshes that are compared
MAX_MESH_DIFFERENCE = 0.01  # nats, between those meshes
MAX_UNRESOLVED_MASS = 2e-3  # optimistic smoothed mass on one panel, times the number of rows
MAX_INVALID_MASS = 1e-6  # where the model's arguments are invalid; with more, the parameters are invalid
MIN_GRADIENT_LOG_MASS = -25.0  # nodes with a lower smoothed mass are left out of the gradient
MIN_LOGLIK_DROP = 1.0  # nats; a refinement that costs more has removed an optimistic path
MIN_SHARING_DROP_COUNT = 3  # such refinements in succession, after which neighbouring rows are refined too
MAX_PASS_COUNT = 150  # each halves a panel, and float64 has 53 bits
MAX_PAIR_COUNT = 2e9  # pairs of nodes over all rows; about half a minute for one pass

# Reported states and scores, which need more than the likelihood does.
MAX_UNRESOLVED_STATE_MASS = 1e-3
MIN_REPORTED_MASS = 1e-30  # a node with less has no effect on any summary
MAX_QUANTILE_STEP = 1.2  # normal scores across a panel; quantiles are interpolated between its nodes
MIN_QUANTILE_PROBABILITY = 0.002
MAX_ADDED_PANEL_COUNT = 40  # ends the refinement of a row whose transition is far narrower than its state


class MeshEvaluation(NamedTuple):
    """An optimistic pass over a mesh."""

    mesh: Mesh
    result: LogPass
    log_likelihoods: np.ndarray  # (rows, persistent, nodes), with unresolved peaks raised
    raised_fractions: np.ndarray  # the part of each of those densities that is due to raising
    cumulative_logliks: np.ndarray  # (rows,)


class MeshQuadrature:
    """Selects meshes for a model and its data, and runs `log_quadrature` on them. It keeps no state."""

    def __init__(self, bound_model: BoundModel) -> None:
        self.bound_model = bound_model
        self.traced_model = bound_model.traced_model
        self.outcome_count = self.traced_model.structure.outcome_count
        inputs = bound_model.host_inputs
        self.row_count = int(inputs.is_valid_step.sum())
        is_observed = ~np.isnan(inputs.observed).all(axis=1)
        self.is_scored = np.logical_or.accumulate(is_observed[::-1])[::-1]  # later rows integrate to one

    def select_mesh(self, theta: np.ndarray, mesh: Mesh | None, is_strict: bool) -> MeshEvaluation:
        """Refine a mesh until it gives the log-likelihood.

        Args:
            theta: Parameters, shape (parameters,).
            mesh: Where to start; None to start from the model's initial distribution and transition.
            is_strict: Refine further, until two meshes agree within `MAX_MESH_DIFFERENCE`.

        Returns:
            The last mesh's evaluation, whose log-likelihood is NaN if the parameters are invalid.

        Raises:
            InferenceError: The mesh would be too large.
        """
        if mesh is None:
            low, high = estimate_range(self.bound_model, theta).mesh_limits
            mesh = build_initial_mesh(low, high, len(self.is_scored))
        evaluation = self._evaluate_mesh(theta, mesh)
        max_roughness = MAX_ROUGHNESS
        previous_logliks = None
        drop_count = 0
        for _ in range(MAX_PASS_COUNT):
            logliks = evaluation.cumulative_logliks
            if self.outcome_count or np.isnan(logliks[-1]):
                return evaluation
            should_split, should_extend = self._find_errors(evaluation, max_roughness)
            if refined_mesh := self._refine_mesh(evaluation, should_split, should_extend):
                # A path that crosses a sparse region moves to the next sparse row after each pass.
                if drop_count >= MIN_SHARING_DROP_COUNT and should_split.any():
                    max_distance = 2 ** (drop_count - MIN_SHARING_DROP_COUNT)
                    refined_mesh = refined_mesh.share_panels(should_split.any(axis=1), max_distance)
                evaluation = self._evaluate_mesh(theta, refined_mesh)
                has_dropped = evaluation.cumulative_logliks[-1] < logliks[-1] - MIN_LOGLIK_DROP
                drop_count = drop_count + 1 if has_dropped else 0
                continue
            if not is_strict or logliks[-1] == -np.inf:
                return evaluation
            if (
                previous_logliks is not None
                and np.abs(logliks - previous_logliks).max() < MAX_MESH_DIFFERENCE
            ):
                return evaluation
            previous_logliks = logliks
            max_roughness /= ROUGHNESS_DIVISOR
        raise InferenceError(f"filter='grid': the mesh has not converged after {MAX_PASS_COUNT} refinements")

    def compute_cumulative_logliks(self, theta: np.ndarray, mesh: Mesh | None) -> np.ndarray:
        """Return the loosely checked log-likelihood up to each row, or NaN if refining `mesh` fails."""
        try:
            return self.select_mesh(theta, mesh, is_strict=False).cumulative_logliks
        except InferenceError:
            return np.full(len(self.is_scored), np.nan)

    def build_loglik(self, evaluations: Sequence[MeshEvaluation]) -> TraceableLoglik:
        """Return the log-likelihood on the nodes that carry mass in any of `evaluations`, of one mesh."""
        positions, weights = self._build_nodes(evaluations[0].mesh)
        if self.outcome_count:
            return TraceableLoglik(
                log_quadrature.compute_loglik, (), (Nodes(positions, weights), self.is_scored)
            )
        masses: np.ndarray = np.max(
            [_normalize(item.result.smoothed).sum(axis=(1, 2)) for item in evaluations], axis=0
        )
        has_mass = masses > np.exp(MIN_GRADIENT_LOG_MASS)
        node_count = has_mass[self.is_scored].sum(axis=1).max(initial=1)
        size = min(2 ** int(np.ceil(np.log2(node_count))), masses.shape[1])
        indices = np.argsort(-masses)[:, :size]
        is_selected = np.take_along_axis(has_mass, indices, axis=1)
        indices = np.where(is_selected, indices, indices[:, :1])  # the model is valid at the largest mass
        nodes = Nodes(
            np.take_along_axis(positions, indices, 1), np.take_along_axis(weights, indices, 1) * is_selected
        )
        return TraceableLoglik(log_quadrature.compute_loglik, (), (nodes, self.is_scored))

    def build_shared_loglik(self, thetas: np.ndarray) -> TraceableLoglik:
        """Return the log-likelihood on one mesh that suits all `thetas`, shape (batch, parameters)."""
        mesh = self.select_mesh(thetas[0], None, is_strict=True).mesh
        for theta in thetas[1:]:
            mesh = self.select_mesh(theta, mesh, is_strict=False).mesh
        return self.build_loglik([self._evaluate_mesh(theta, mesh) for theta in thetas])

    def run_filter(
        self, theta: np.ndarray, evaluation: MeshEvaluation, subsets: ColumnSubsets
    ) -> FilterOutput:
        """Return the states and scores, after refining the mesh of `evaluation` for them."""
        nodes, result, log_likelihoods = self._run_report_pass(theta, evaluation.mesh, is_filter=True)
        log_predicted = logsumexp(result.predicted, axis=1)
        inputs = self.bound_model.host_inputs
        scores = []
        for mask in build_subset_masks(subsets, inputs.observed.shape[1]):
            subset_inputs = inputs._replace(observed=np.where(mask, inputs.observed, np.nan))
            subset_log_likelihoods = _replace_invalid(
                self._compute_log_likelihoods(theta, nodes, subset_inputs)
            )
            scores.append(logsumexp(log_predicted + subset_log_likelihoods, axis=(1, 2)))
        return FilterOutput(
            self._build_samples(theta, nodes, result.predicted),
            self._build_samples(theta, nodes, result.predicted + log_likelihoods[:, None]),
            np.column_stack(scores),
        )

    def run_smoother(self, theta: np.ndarray, evaluation: MeshEvaluation) -> WeightedSamples:
        """Return the smoothed states, after refining the mesh of `evaluation` for them."""
        nodes, result, _ = self._run_report_pass(theta, evaluation.mesh, is_filter=False)
        return self._build_samples(theta, nodes, result.smoothed)

    def _build_nodes(self, mesh: Mesh) -> Nodes:
        if self.outcome_count:
            ones = np.ones((len(self.is_scored), self.outcome_count))
            return Nodes(ones, ones)
        # Padding rows restart from the first row's masses.
        return Mesh(
            np.where(self.bound_model.host_inputs.is_valid_step[:, None], mesh.edges, mesh.edges[0])
        ).build_nodes()

    def _compute_log_likelihoods(self, theta: np.ndarray, nodes: Nodes, inputs: object) -> np.ndarray:
        kernel = self.traced_model.get_kernel(log_quadrature.compute_log_likelihoods)
        return np.where(nodes.weights[:, None] > 0, kernel(theta, inputs, nodes.positions), -np.inf)

    def _run_passes(self, theta: np.ndarray, *arguments: object) -> LogPass:
        kernel = self.traced_model.get_kernel(log_quadrature.run_passes)
        return jax.device_get(kernel(theta, self.bound_model.inputs, *arguments))

    def _evaluate_mesh(self, theta: np.ndarray, mesh: Mesh, sum_prefixes: bool = False) -> MeshEvaluation:
        nodes = self._build_nodes(mesh)
        raw_log_likelihoods = self._compute_log_likelihoods(theta, nodes, self.bound_model.inputs)
        exact = _replace_invalid(raw_log_likelihoods)
        raised = exact
        upper = exact
        if not self.outcome_count:
            raised = self._raise_peaks(theta, nodes, exact)
            # A bounded density may lie between two nodes. Its row counts as unobserved until it is found.
            is_lost = (exact == LOG_ZERO).all(axis=(1, 2), keepdims=True)
            raised = np.where(is_lost & (raw_log_likelihoods == -np.inf), 0.0, raised)
            upper = np.maximum(raised, np.maximum(*get_neighbours(raised)))
        result = self._run_passes(theta, nodes, raised, upper, True, sum_prefixes)
        scores = np.where(self.is_scored, result.scores, 0.0)
        logliks = np.where(scores < LOG_ZERO / 2, -np.inf, scores).cumsum()
        evaluation = MeshEvaluation(mesh, result, raised, -np.expm1(exact - raised), logliks)
        if self._has_invalid_mass(result, np.isnan(raw_log_likelihoods)):
            logliks[:] = np.nan
        return evaluation

    def _raise_peaks(self, theta: np.ndarray, nodes: Nodes, exact: np.ndarray) -> np.ndarray:
        """Return `exact`, the observations' log-densities, with optimistic values at unresolved peaks."""

        def evaluate_branch(branch: int, positions: np.ndarray) -> np.ndarray:
            moved = nodes._replace(positions=positions)
            return _replace_invalid(
                self._compute_log_likelihoods(theta, moved, self.bound_model.inputs)[:, branch]
            )

        raised = raise_unresolved_peaks(exact)
        finite = np.where(exact > LOG_ZERO, exact, -np.inf)
        for branch in range(exact.shape[1]):
            raised[:, branch] = limit_raised_peaks(
                partial(evaluate_branch, branch), nodes.positions, finite[:, branch], raised[:, branch]
            )
        return raised

    def _has_invalid_mass(self, result: LogPass, is_observation_invalid: np.ndarray) -> bool:
        """Whether a resolved transition leads to states at which a distribution's argument is invalid."""
        predicted = _normalize(result.predicted).sum(axis=1)
        flows = _normalize(result.filtered_flows)
        masses = (predicted * is_observation_invalid).sum(axis=(1, 2))
        masses[1:] += (flows * result.is_invalid).sum(axis=(1, 2, 3))[:-1]
        unresolved = np.r_[
            result.initial_mode >= 0,
            (flows * (result.modes >= 0) * ~result.is_invalid).sum(axis=(1, 2, 3))[:-1],
        ]
        return bool((masses > MAX_INVALID_MASS + np.maximum.accumulate(unresolved))[: self.row_count].any())

    def _find_errors(self, evaluation: MeshEvaluation, max_roughness: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of `Mesh.refine_panels` that the likelihood requires."""
        mesh, result = evaluation[:2]
        smoothed = _normalize(result.smoothed).sum(axis=1)
        unresolved = self._sum_unresolved_masses(evaluation, result.smoothed_flows, smoothed)
        max_mass = MAX_UNRESOLVED_MASS / self.row_count
        should_split = (unresolved > max_mass) | (mesh.measure_roughness(smoothed) > max_roughness)
        should_extend = mesh.get_end_values(sum_by_panel(smoothed)) > max_mass
        return should_split & self.is_scored[:, None], should_extend & self.is_scored[:, None]

    def _find_state_errors(
        self, evaluation: MeshEvaluation, is_filter: bool, max_panel_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of `Mesh.refine_panels` for the filter's output, or else the smoother's.

        A row with `max_panel_counts` panels is refined only for its quantiles, which take few panels.
        """
        mesh, result, log_likelihoods = evaluation[:3]
        smoothed = _normalize(result.smoothed).sum(axis=1)
        # The filter's evaluation sums one distribution for each prefix of the rows.
        prefix_counts = np.maximum(self.row_count - np.arange(len(smoothed)), 1)[:, None] if is_filter else 1
        unresolved = self._sum_unresolved_masses(evaluation, result.smoothed_flows, smoothed)
        max_roughness = MAX_ROUGHNESS * np.maximum(sum_by_panel(smoothed), 1 / prefix_counts)
        should_split = unresolved * prefix_counts > MAX_UNRESOLVED_STATE_MASS
        should_split |= mesh.measure_roughness(smoothed) > max_roughness
        should_extend = np.zeros((len(smoothed), 2), bool)
        has_wide_quantiles = np.zeros_like(should_split)
        reported = (
            (result.predicted, result.predicted + log_likelihoods[:, None])
            if is_filter
            else (result.smoothed,)
        )
        for log_masses in reported:
            masses = _normalize(log_masses).sum(axis=1)
            should_split |= mesh.measure_roughness(masses) > MAX_ROUGHNESS
            has_wide_quantiles |= (
                mesh.measure_quantile_steps(masses, MIN_QUANTILE_PROBABILITY) > MAX_QUANTILE_STEP
            )
            should_extend |= mesh.get_end_values(sum_by_panel(masses)) > MAX_UNRESOLVED_STATE_MASS
        should_split &= (mesh.panel_counts < max_panel_counts)[:, None]
        is_valid_step = self.bound_model.host_inputs.is_valid_step[:, None]
        return (should_split | has_wide_quantiles) & is_valid_step, should_extend & is_valid_step

    def _sum_unresolved_masses(
        self, evaluation: MeshEvaluation, log_flows: np.ndarray, masses: np.ndarray
    ) -> np.ndarray:
        """Return the mass on raised peaks, and of unresolved transitions at their modes, by (row, panel)."""
        result = evaluation.result
        totals = sum_by_panel(masses * evaluation.raised_fractions)
        is_unresolved = (result.modes >= 0) & ~result.is_invalid
        is_unresolved[self.row_count - 1 :] = False
        panels = result.modes[is_unresolved].astype(int) // PANEL_NODE_COUNT
        np.add.at(totals, (np.nonzero(is_unresolved)[0] + 1, panels), _normalize(log_flows)[is_unresolved])
        if result.initial_mode >= 0:
            totals[0, int(result.initial_mode) // PANEL_NODE_COUNT] += 1
        return totals

    def _refine_mesh(
        self, evaluation: MeshEvaluation, should_split: np.ndarray, should_extend: np.ndarray
    ) -> Mesh | None:
        """Return the refined mesh, or None if both masks are empty."""
        if not (should_split.any() or should_extend.any()):
            return None
        mesh = evaluation.mesh.refine_panels(should_split, should_extend)
        transient_count, persistent_count = list_branches(self.traced_model).shape[:2]
        row_count, panel_count = mesh.widths.shape
        pair_count = row_count * transient_count * (persistent_count * panel_count * PANEL_NODE_COUNT) ** 2
        if panel_count > PANEL_COUNTS[-1] or pair_count > MAX_PAIR_COUNT:
            node_count = evaluation.mesh.widths.shape[1] * PANEL_NODE_COUNT
            raise InferenceError(
                f"filter='grid': no grid of up to {node_count} adaptive points "
                "on each row resolves the state at these parameters"
            )
        return mesh

    def _run_report_pass(
        self, theta: np.ndarray, mesh: Mesh, is_filter: bool
    ) -> tuple[Nodes, LogPass, np.ndarray]:
        """Return the refined nodes, a pass without optimism, and the observations' log-densities."""
        max_panel_counts = mesh.panel_counts + MAX_ADDED_PANEL_COUNT
        for _ in range(0 if self.outcome_count else MAX_PASS_COUNT):
            evaluation = self._evaluate_mesh(theta, mesh, sum_prefixes=is_filter)
            masks = self._find_state_errors(evaluation, is_filter, max_panel_counts)
            refined_mesh = self._refine_mesh(evaluation, *masks)
            if refined_mesh is None:
                break
            mesh = refined_mesh
        nodes = self._build_nodes(mesh)
        log_likelihoods = _replace_invalid(
            self._compute_log_likelihoods(theta, nodes, self.bound_model.inputs)
        )
        result = self._run_passes(theta, nodes, log_likelihoods, log_likelihoods, False, False)
        return nodes, result, log_likelihoods

    def _build_samples(self, theta: np.ndarray, nodes: Nodes, log_masses: np.ndarray) -> WeightedSamples:
        kernel = self.traced_model.get_kernel(log_quadrature.compute_states, skip_optimization=True)
        weights = _normalize(log_masses).reshape(len(log_masses), -1)
        points = np.asarray(kernel(theta, self.bound_model.inputs, nodes.positions)).reshape(
            *weights.shape, -1
        )
        # A node without mass may lie where a derived quantity overflows, so it moves to the row's mode.
        modes = points[np.arange(len(points)), weights.argmax(axis=1)][:, None]
        has_mass = weights > MIN_REPORTED_MASS
        return WeightedSamples(np.where(has_mass[..., None], points, modes), weights * has_mass)


def _replace_invalid(log_values: np.ndarray) -> np.ndarray:
    return np.where((log_values > LOG_ZERO) & (log_values < np.inf), log_values, LOG_ZERO)


def _normalize(log_masses: np.ndarray) -> np.ndarray:
    """Return masses that sum to one on each row, the first axis."""
    axes = tuple(range(1, log_masses.ndim))
    masses = np.exp(log_masses - log_masses.max(axis=axes, keepdims=True))
    return masses / masses.sum(axis=axes, keepdims=True)
