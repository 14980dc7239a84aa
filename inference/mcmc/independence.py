"""An independence sampler, whose proposals come from a fitted mixture and are screened by a surrogate.

The proposals do not depend on the chain, so all their likelihoods are computed in one batch. Each block is
a step of iterated sampling importance resampling: the chain's current point joins the proposals, and all
are resampled by their weights. The current point removes the bias of normalizing those weights, so the
draws' average is exact at any block length, also with an unbiased estimate in place of the likelihood.
Metropolis-Hastings would hold a heavy point for a geometric time, which doubles the variance that it adds.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from latentzoo.inference.posterior.adaptation import ProposalFit, extend_proposal
from latentzoo.inference.posterior.screening import ScreenedProposal
from latentzoo.inference.posterior.surrogate import Evaluations
from latentzoo.inference.posterior.weights import compute_relative_weights, diagnose_weights
from latentzoo.inference.runtime.compilation import has_accelerator
from latentzoo.inference.runtime.sampling import resample_systematic

from .base import RANDOM_WALK_SCALE, Sampler, Trace, TraceDiagnostics, concatenate_draws, slice_draws

_PASS_RATE_SAMPLE_SIZE = 4096  # candidates; adds about 0.01 nats to the evidence's standard error
_BLOCK_GROWTH = 0.25  # of the draws so far; the most by which a long chain overshoots a convergence check
_MIN_BLOCK_LENGTH = 32  # draws; repeating the current point adds about 2 / 32 to the variance
_BURN_IN_LENGTH = 8  # proposals; a start in the tails has a low weight, so the chain leaves it at once
_MAX_COPY_COUNT = 40  # draws at one point; more show a region that the proposal seldom reaches
# A point's copies, squared, over all draws. It adds that much to the autocorrelation time, and ten times as
# much for a parameter in whose tail it lies. Beyond it, diluting that point costs more than a new attempt.
_MAX_SQUARED_COPY_RATIO = 0.5
_RANDOM_WALK_INTERVAL = 4  # proposals between random-walk steps, which then add a quarter to the cost


class WeightedPoints(NamedTuple):
    """Points with their densities. Each field has the shape (chains, points, ...)."""

    positions: np.ndarray  # unconstrained
    log_densities: np.ndarray  # of the unnormalized posterior
    logliks: np.ndarray
    log_weights: np.ndarray  # log_densities, less those of the proposal


class IndependenceState(NamedTuple):
    current: WeightedPoints  # one point for each chain
    draw_count: np.ndarray  # of the chain so far
    copy_count: np.ndarray  # draws of the current point so far
    is_stuck: np.ndarray  # whether the chain has ever drawn one point _MAX_COPY_COUNT times


class IndependenceInfo(NamedTuple):
    lp: np.ndarray
    marginal_loglik: np.ndarray
    log_weight: np.ndarray  # of one proposal, drawn or not, so that their mean estimates the evidence
    accepted: np.ndarray  # whether the draw is a new point


class IndependenceSampler(Sampler[IndependenceState, IndependenceInfo]):
    """A dominant draw extends the proposal for a new attempt. In the last, it adds random-walk steps."""

    name = "independent"
    state_type = IndependenceState
    info_type = IndependenceInfo
    block_length = 128
    warmup_block_count = 0
    max_draws_per_ess = 20
    attempt_count = 3

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        modes, mixture, _, surrogate = self.proposal_fit
        rng = self.context.create_rng("screen")
        bound_model = self.context.likelihood.bound_model
        self._proposal = ScreenedProposal(bound_model, modes, mixture, surrogate).calibrate_bound(rng)
        pass_rate, self._pass_rate_error = self._proposal.estimate_pass_rate(rng, _PASS_RATE_SAMPLE_SIZE)
        self._log_pass_rate = math.log(pass_rate)  # cancels in the chain, but not in the evidence

    def initialize_chains(self, positions: np.ndarray, rng: np.random.Generator) -> IndependenceState:
        chain_count = len(positions)
        zeros = np.zeros(chain_count, int)
        state = IndependenceState(self._evaluate_points(positions[:, None], rng), zeros, zeros, zeros > 0)
        proposals = self._sample_proposals(chain_count, _BURN_IN_LENGTH, rng)
        return state._replace(current=resample_block(state, proposals, rng)[0].current)

    def sample_block(
        self, state: IndependenceState, rng: np.random.Generator, is_warmup: bool
    ) -> tuple[IndependenceState, Trace[IndependenceInfo]]:
        length = self._choose_block_length(state.draw_count.item(0))
        proposals = self._sample_proposals(len(state.is_stuck), length, rng)
        if not state.is_stuck.any():
            return resample_block(state, proposals, rng)
        traces = []
        for start in range(0, length, _RANDOM_WALK_INTERVAL):
            segment = slice_draws(proposals, start, start + _RANDOM_WALK_INTERVAL)
            state, trace = resample_block(state, segment, rng)
            state = state._replace(current=self._take_random_walk_step(state.current, rng))
            traces.append(trace)
        return state, concatenate_draws(*traces)

    @staticmethod
    def arrange_trace(trace: Trace[IndependenceInfo]) -> Trace[IndependenceInfo]:
        """Make the copies of a point adjacent, so that the ESS sees every repetition as autocorrelation."""
        first_indices = np.array([_find_first_occurrences(positions) for positions in trace.positions])
        order = (np.arange(len(first_indices))[:, None], first_indices.argsort(axis=1, stable=True))
        info = trace.info._replace(
            lp=trace.info.lp[order],
            marginal_loglik=trace.info.marginal_loglik[order],
            accepted=trace.info.accepted[order],
        )
        return Trace(trace.positions[order], info)

    def diagnose_trace(self, trace: Trace[IndependenceInfo]) -> TraceDiagnostics:
        weights = diagnose_weights(trace.info.log_weight.ravel())
        evidence_error = math.hypot(weights.evidence.standard_error, self._pass_rate_error)
        weights = weights._replace(evidence=replace(weights.evidence, standard_error=evidence_error))
        statistics = replace(self.create_statistics(), acceptance_rate=float(trace.info.accepted.mean()))
        failures = []
        if weights.has_heavy_weights:
            failures.append(f"the proposal's tails are too light (Pareto k {weights.pareto_k:.2f})")
        return TraceDiagnostics(statistics, transient_failures=failures, weights=weights)

    def revise_proposal(self, trace: Trace[IndependenceInfo]) -> ProposalFit | None:
        points = trace.positions.reshape(-1, self.space.dimension)
        indices, copy_counts = np.unique(_find_first_occurrences(points), return_counts=True)
        if copy_counts.max() ** 2 < _MAX_SQUARED_COPY_RATIO * len(points):
            return None
        logliks = trace.info.marginal_loglik.ravel()[indices]
        evaluations = Evaluations(points[indices], trace.info.lp.ravel()[indices] - logliks, logliks)
        return extend_proposal(
            self.context.likelihood.bound_model, self.proposal_fit, evaluations, copy_counts
        )

    def _choose_block_length(self, draw_count: int) -> int:
        """Short blocks stop soon after convergence, and long ones amortize their overhead or fill a GPU."""
        if draw_count == 0 or has_accelerator():
            return self.block_length
        multiple = max(1, int(_BLOCK_GROWTH * draw_count / _MIN_BLOCK_LENGTH))
        return min(multiple * _MIN_BLOCK_LENGTH, self.block_length)

    def _evaluate_points(
        self,
        positions: np.ndarray,
        rng: np.random.Generator,
        proposal_log_densities: np.ndarray | None = None,
    ) -> WeightedPoints:
        points = positions.reshape(-1, self.space.dimension)
        if proposal_log_densities is None:
            proposal_log_densities = self._proposal.compute_log_density(points)
        log_priors, logliks = self.posterior(points, rng)
        log_densities = log_priors + logliks
        log_weights = log_densities - proposal_log_densities + self._log_pass_rate
        shape = positions.shape[:2]
        return WeightedPoints(
            positions, log_densities.reshape(shape), logliks.reshape(shape), log_weights.reshape(shape)
        )

    def _sample_proposals(
        self, chain_count: int, draw_count: int, rng: np.random.Generator
    ) -> WeightedPoints:
        points, log_densities = self._proposal.sample_points(rng, chain_count * draw_count)
        return self._evaluate_points(points.reshape(chain_count, draw_count, -1), rng, log_densities)

    def _take_random_walk_step(self, current: WeightedPoints, rng: np.random.Generator) -> WeightedPoints:
        step_scale = RANDOM_WALK_SCALE / self.space.dimension**0.5
        steps = rng.standard_normal(current.positions.shape) @ self.preconditioner.factor.T * step_scale
        proposal = self._evaluate_points(current.positions + steps, rng)
        thresholds = proposal.log_densities + rng.standard_exponential(proposal.log_densities.shape)
        is_accepted = thresholds > current.log_densities
        # The transposes put the chain axis last, where it broadcasts against every field.
        return jax.tree.map(lambda new, old: np.where(is_accepted.T, new.T, old.T).T, proposal, current)


def resample_block(
    state: IndependenceState, proposals: WeightedPoints, rng: np.random.Generator
) -> tuple[IndependenceState, Trace[IndependenceInfo]]:
    """Resample each chain's current point and proposals together.

    Args:
        state: Of the chains.
        proposals: Independent draws of the proposal, whose fields have the shape (chains, draws, ...).
        rng: The random stream.

    Returns:
        The next state, and a trace with as many draws as there are proposals.
    """
    chain_count, draw_count = proposals.log_weights.shape
    candidates = concatenate_draws(state.current, proposals)
    log_weights = candidates.log_weights.copy()
    log_weights[np.isneginf(log_weights).all(axis=1), 0] = 0.0  # a chain without a valid candidate stays
    weights = compute_relative_weights(log_weights.T).T
    indices = resample_systematic(weights, draw_count, rng.random((chain_count, 1)))
    next_indices = resample_systematic(weights, 1, rng.random((chain_count, 1)))
    chain_indices = np.arange(chain_count)[:, None]

    copy_counts = np.zeros(weights.shape, int)
    copy_counts[:, 0] = state.copy_count
    np.add.at(copy_counts, (chain_indices, indices), 1)
    next_state = IndependenceState(
        current=jax.tree.map(lambda field: field[chain_indices, next_indices], candidates),
        draw_count=state.draw_count + draw_count,
        copy_count=copy_counts[chain_indices, next_indices][:, 0],
        is_stuck=state.is_stuck | (copy_counts.max(axis=1) >= _MAX_COPY_COUNT),
    )
    draws = jax.tree.map(lambda field: field[chain_indices, indices], candidates)
    info = IndependenceInfo(
        lp=draws.log_densities,
        marginal_loglik=draws.logliks,
        log_weight=proposals.log_weights,
        accepted=np.diff(indices, prepend=0) != 0,
    )
    return next_state, Trace(draws.positions, info)


def _find_first_occurrences(points: np.ndarray) -> np.ndarray:
    """For each of `points`, of shape (draws, dimension), return the index of the first equal one."""
    rows = np.ascontiguousarray(points).view(f"V{points[0].nbytes}")[:, 0]  # far faster to sort than `axis=0`
    _, first_indices, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return first_indices[inverse]
