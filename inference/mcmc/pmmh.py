"""Particle marginal Metropolis-Hastings (PMMH) with correlated likelihood estimates.

The chain's state holds a seed for each row, and each proposal redraws a few of them. Most of the
estimate's noise then cancels between the current and the proposed parameters, so far fewer particles are
needed (Deligiannidis, Doucet and Pitt 2018; Tran et al. 2016).
"""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.inference.estimation.context import draw_seeds
from latentzoo.inference.estimation.statistics import SamplerStatistics
from latentzoo.inference.filters.particle.tuning import find_particle_count
from latentzoo.inference.likelihood import Likelihood, rank_particle_filters

from .base import RANDOM_WALK_SCALE, PerChainSampler, Trace, TraceDiagnostics

_SEED_REFRESH_PROBABILITY = 0.1  # per row and proposal: successive estimates stay strongly correlated
_TARGET_RATIO_SD = 1.0  # of a log-likelihood ratio; balances a pass's cost against the acceptance rate
_MAX_INITIAL_PARTICLE_COUNT = 32  # correlated estimates often need no more
_NOISE_REPLICATE_COUNT = 16  # ratios: gives their standard deviation to about 20%
_TARGET_ACCEPTANCE_RATE = 0.2  # of the random walk: noise lowers the optimum from 0.23
_ADAPTATION_TIME = 15  # random-walk steps, a tenth of those in warmup
_MIN_RANDOM_WALK_SCALE = 0.3  # as RANDOM_WALK_SCALE; rejections due to noise must not shrink the step to zero


class PmmhState(NamedTuple):
    position: np.ndarray  # unconstrained
    row_seeds: np.ndarray
    log_density: np.ndarray  # as estimated with those seeds
    step_scale: np.ndarray  # of the random walk


class PmmhInfo(NamedTuple):
    accepted: np.ndarray
    lp: np.ndarray


class PmmhSampler(PerChainSampler[PmmhState, PmmhInfo]):
    """Random-walk steps alternate with proposals from the fitted mixture, which can change mode."""

    name = "pmmh"
    state_type = PmmhState
    info_type = PmmhInfo
    block_length = 100
    warmup_block_count = 3
    max_draws_per_ess = 50

    @staticmethod
    def get_unsupported_reason(likelihood: Likelihood) -> str | None:
        if any(candidate.is_stochastic for candidate in likelihood.filters):
            return None
        return "it needs a particle filter, but none applies or filter= names another kind"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        mode_thetas = self.space.constrain_points(self.proposal_fit.modes.center).theta
        particle_filter = rank_particle_filters(self.context.likelihood, mode_thetas[0], self.context.seed)[0]

        def try_particle_count(particle_count: int) -> float:
            self.context.check_timeout()
            self._mode_estimators = [
                particle_filter.build_correlated_estimator(theta, particle_count) for theta in mode_thetas
            ]
            return self._measure_ratio_sd()

        initial_count = min(particle_filter.min_particle_count, _MAX_INITIAL_PARTICLE_COUNT)
        self._filter_name = particle_filter.name
        self._particle_count, self._ratio_sd = find_particle_count(
            try_particle_count, _TARGET_RATIO_SD, initial_count, particle_filter.particle_count
        )

    def initialize_chain(self, position: np.ndarray, rng: np.random.Generator) -> PmmhState:
        row_seeds = draw_seeds(rng, len(self.inputs.is_valid_step))
        log_density = self._estimate_log_density(position, row_seeds)
        step_scale = RANDOM_WALK_SCALE / self.space.dimension**0.5
        return PmmhState(position, row_seeds, np.array(log_density), np.array(step_scale))

    def sample_chain_block(
        self, state: PmmhState, rng: np.random.Generator, is_warmup: bool
    ) -> tuple[PmmhState, Trace[PmmhInfo]]:
        mixture = self.proposal_fit.proposal
        dimension = self.space.dimension
        position = state.position
        row_seeds = state.row_seeds
        log_density = float(state.log_density)
        step_scale = float(state.step_scale)
        positions = np.empty((self.block_length, dimension))
        info = PmmhInfo(accepted=np.empty(self.block_length, bool), lp=np.empty(self.block_length))
        for index, mixture_point in enumerate(mixture.sample_points(rng, self.block_length)):
            is_random_walk = index % 2 == 0
            if is_random_walk:
                proposal = position + step_scale * self.preconditioner.factor @ rng.standard_normal(dimension)
                log_proposal_ratio = 0.0
            else:
                proposal = mixture_point
                forward, backward = mixture.compute_log_density(np.array([proposal, position]))
                log_proposal_ratio = backward - forward
            proposed_seeds = _refresh_seeds(row_seeds, rng)
            proposed_log_density = self._estimate_log_density(proposal, proposed_seeds)
            is_accepted = proposed_log_density + log_proposal_ratio + rng.standard_exponential() > log_density
            if is_accepted:
                position = proposal
                row_seeds = proposed_seeds
                log_density = proposed_log_density
            if is_warmup and is_random_walk:
                step_scale *= np.exp((is_accepted - _TARGET_ACCEPTANCE_RATE) / _ADAPTATION_TIME)
                step_scale = max(step_scale, _MIN_RANDOM_WALK_SCALE / dimension**0.5)
            positions[index] = position
            info.accepted[index] = is_accepted
            info.lp[index] = log_density
        return PmmhState(position, row_seeds, np.array(log_density), np.array(step_scale)), Trace(
            positions, info
        )

    def diagnose_trace(self, trace: Trace[PmmhInfo]) -> TraceDiagnostics:
        statistics = SamplerStatistics(
            name=self.name,
            particle_count=self._particle_count,
            likelihood_noise=self._ratio_sd / 2**0.5,  # a log-ratio is a difference of two estimates
            filter_name=self._filter_name,
            acceptance_rate=float(trace.info.accepted.mean()),
        )
        return TraceDiagnostics(statistics)

    def _estimate_log_density(self, position: np.ndarray, row_seeds: np.ndarray) -> float:
        constrained = self.space.constrain_points(position[None])
        log_prior = constrained.log_prior[0]
        if not np.isfinite(log_prior):
            return -np.inf
        mode_index = self.proposal_fit.modes.find_nearest_component(position[None])[0]
        log_density = log_prior + self._mode_estimators[mode_index](constrained.theta[0], row_seeds)
        return log_density if np.isfinite(log_density) else -np.inf

    def _measure_ratio_sd(self) -> float:
        """Return the standard deviation, over the seeds, of the log-density ratio across a typical step."""
        rng = self.context.create_rng("tuning")
        mean, factor = self.preconditioner
        neighbor = mean + factor @ np.full(self.space.dimension, self.space.dimension**-0.5)
        log_ratios = []
        for row_seeds in draw_seeds(rng, (_NOISE_REPLICATE_COUNT, len(self.inputs.is_valid_step))):
            neighbor_log_density = self._estimate_log_density(neighbor, _refresh_seeds(row_seeds, rng))
            log_ratios.append(neighbor_log_density - self._estimate_log_density(mean, row_seeds))
        return float(np.std(log_ratios, ddof=1)) if np.isfinite(log_ratios).all() else np.inf


def _refresh_seeds(row_seeds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_refreshed = rng.random(len(row_seeds)) < _SEED_REFRESH_PROBABILITY
    return np.where(is_refreshed, draw_seeds(rng, len(row_seeds)), row_seeds)
