"""A pilot run that fits a proposal to the posterior, by adaptive multiple importance sampling.

Each round draws from the latest proposal and refits it to the points of all rounds, weighted against all
proposals together (Cornuet et al. 2012). Efficiency is the effective sample size (ESS) per draw.

The same points train a surrogate of the likelihood. If it is accurate, the proposal is refitted to many
draws that the surrogate weights, and the pilot ends as soon as screening by it passes a test on new points.
"""

import math
from typing import NamedTuple

import numpy as np

from latentzoo._base import progress
from latentzoo._base.errors import InferenceError
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.model.binding import BoundModel

from .density import PosteriorDensity
from .mixture import Mixture
from .mixture_fitting import fit_mixture
from .modes import find_modes
from .screening import ScreenedProposal
from .surrogate import EMPTY_SURROGATE, Evaluations, Surrogate, fit_surrogate
from .weights import compute_efficiency, compute_ess, compute_relative_weights

_MIN_ROUND_SIZE = 256  # points; enough to estimate an efficiency
_ROUND_POINTS_PER_COORDINATE = 32  # a higher dimension needs more points for its covariances
_TARGET_ESS_PER_ROUND_POINT = 12  # a longer run repays a longer pilot
_ROUND_SIZE_MULTIPLE = 64  # points; fills the batches of the likelihood kernels

_SMALL_ROUND_COUNT = 2  # one to train a surrogate, and one to test it
_SMALL_ROUND_POINTS_PER_COORDINATE = 12  # regression needs fewer points than moments do
_TARGET_SCREENED_EFFICIENCY = 0.6  # of what the likelihood's noise allows; the tested round then improves it
_MIN_TEST_ESS = 16  # effective points in a round, below which a test of the surrogate shows nothing
# The factor on the efficiency that justifies screening a noisy likelihood. The logarithm of an estimate is
# biased low where its noise is large, so the surrogate screens out the regions with the heaviest weights.
_MIN_NOISY_SCREEN_GAIN = 1.5
_MAX_UNWARPED_ERROR = 0.3  # nats beyond the likelihood's noise; less does not repay compiling the probes
_MIN_WARPED_DIMENSION = 6  # parameters; in fewer, more points mend a poor fit sooner than that compilation
_MAX_REFIT_ERROR = 1.0  # nats; a less accurate surrogate weights points worse than the evaluations do
_MIN_SURROGATE_SAMPLE_SIZE = 1536  # points; about what a mixture's fit uses
_MAX_SURROGATE_SAMPLE_SIZE = 20_000  # points; about a second of predictions
_SURROGATE_POINTS_PER_COVARIANCE = 60  # for each entry; enough for several components, which follow a ridge
_SCREENED_TAIL_SHARE = 0.4  # of the candidates; screening removes those that are not needed

_MAX_REUSE_GROWTH = 1.1  # of the row count; more new rows move the posterior too far to try the old proposal
_MIN_REUSE_EFFICIENCY_RATIO = 0.8  # of the old efficiency; a smaller loss costs less than a new pilot

_MAX_ROUND_COUNT = 10  # limits the cost where the efficiency stays low
_EXPLORATION_ROUND_COUNT = 2  # the first rounds, whose refits favor the tails to find funnels and ridges
_TARGET_EFFICIENCY = 0.5  # beyond it, another round costs more than it saves
_MIN_IMPROVEMENT_RATIO = 1.15  # over the best efficiency; a round with less has stalled
_MIN_MEASURABLE_EFFICIENCY = 0.03  # below it a few points dominate, and the estimate cannot show a stall
_ACCEPTABLE_EFFICIENCY = 0.25  # above it, one stalled round ends the pilot
_MAX_STALLED_ROUND_COUNT = 4  # consecutive rounds, below that efficiency

_INITIAL_SCALE = 1.1  # times that of the modes, since a normal approximation tends to be too narrow
_INITIAL_DEGREES_OF_FREEDOM = 8.0  # plus the dimension; tails heavier than those of the modes

_EXPLORATION_TAIL_SHARE = 0.7  # of the draws that follow the tempered posterior, while exploring
_TAIL_SHARE = 0.2  # the same afterwards; it costs at most that much efficiency
_HIGH_EFFICIENCY = 0.8  # from here, the tail share is most of the remaining loss
_REDUCED_TAIL_SHARE = 0.08  # the tail share at high efficiency
_TAIL_TEMPERATURE_EXCESS = (
    3.5  # over the root of the dimension; tempering moves mass faster in more dimensions
)
_TAIL_DEFENSIVE_SHARE = 0.3  # of the tail draws; their fit is the least reliable
_MODE_SHARE = 0.05  # of the draws, from the original modes, so that a refit cannot lose a mode
_MODE_DEGREES_OF_FREEDOM = 4.0  # heavy tails, since those components are never refitted

_EXTENSION_COMPONENT_COUNT = 4  # draws; a posterior seldom has more tails that its proposal misses
_EXTENSION_SHARE = 0.15  # of the candidates; without screening, it costs at most that much efficiency

_BASE_FIT_ESS = 16  # effective points that a refit needs in any dimension
_FIT_ESS_PER_COORDINATE = 4.0  # further effective points, for a well-conditioned covariance
_WEIGHT_EXPONENTS = 0.7 ** np.arange(60)  # from 1 to 7e-10, which evens out log-weights of any usual range


class ProposalFit(NamedTuple):
    """The result of the pilot run."""

    modes: Mixture
    proposal: Mixture
    log_weights: np.ndarray  # (points,): the importance weights of the last round
    surrogate: Surrogate = EMPTY_SURROGATE  # screens the proposal; a saved fit does not hold it

    @property
    def efficiency(self) -> float:
        return compute_efficiency(self.log_weights)


class _Round(NamedTuple):
    """The draws of one proposal."""

    proposal: Mixture
    evaluations: Evaluations

    def compute_log_weights(self) -> np.ndarray:
        return self.evaluations.log_densities - self.proposal.compute_log_density(self.evaluations.points)


def adapt_proposal(
    context: EstimationContext, starts: int | None, ess: int, with_surrogate: bool
) -> tuple[ProposalFit, PosteriorDensity]:
    """Fit a proposal, starting from that of the previous fit if it is still efficient.

    Args:
        context: The model, data, seed and any previous fit.
        starts: The number of searches for modes; None for the default.
        ess: The ESS that the sampler is to reach.
        with_surrogate: Whether the sampler can screen its proposals. If not, it needs the pilot's weights
            for its evidence, so every round has the full size.

    Returns:
        The proposal, and the posterior density that it approximates.

    Raises:
        InferenceError: The posterior density is not finite, or the time limit has passed.
    """
    dimension = context.space.dimension
    round_sizes = _list_round_sizes(dimension, ess, with_surrogate)
    first_round = None
    if reused := _try_previous_proposal(context, round_sizes[0]):
        first_round, posterior = reused
    else:
        posterior = PosteriorDensity(context.likelihood, find_modes(context, starts), context.seed)
    proposal_fit = context.checkpoint.load_or_compute(
        "proposal",
        ProposalFit,
        lambda: _run_pilot(context, posterior, round_sizes, first_round, with_surrogate),
    )
    return proposal_fit, posterior


def ensure_evidence_weights(
    context: EstimationContext, proposal_fit: ProposalFit, posterior: PosteriorDensity
) -> ProposalFit:
    """Return `proposal_fit`, with new weights if its last round was too small to estimate the evidence."""
    if len(proposal_fit.log_weights) >= _MIN_ROUND_SIZE:
        return proposal_fit
    extra_round = _evaluate_round(
        posterior, proposal_fit.proposal, _MIN_ROUND_SIZE, context.create_rng("evidence")
    )
    return proposal_fit._replace(log_weights=extra_round.compute_log_weights())


def extend_proposal(
    bound_model: BoundModel, proposal_fit: ProposalFit, evaluations: Evaluations, copy_counts: np.ndarray
) -> ProposalFit:
    """Cover the regions in which a sampler has found the proposal too light. No likelihood is evaluated.

    Args:
        bound_model: The model and the data.
        proposal_fit: The proposal that was sampled.
        evaluations: The sampler's distinct draws.
        copy_counts: How often each was drawn, shape (points,).

    Returns:
        The proposal with a component at each of the most repeated draws, and a surrogate that has seen them.
    """
    modes, proposal, log_weights, surrogate = proposal_fit
    order = copy_counts.argsort(stable=True)
    evaluations = Evaluations._make(field[order] for field in evaluations)
    centers = evaluations.points[-_EXTENSION_COMPONENT_COUNT:]
    factors = modes.cholesky_factor[modes.find_nearest_component(centers)]
    extension = Mixture.from_gaussians(centers, factors @ factors.mT, copy_counts[order][-len(centers) :])
    proposal = proposal.blend_with(
        extension.add_defensive_components(_TAIL_DEFENSIVE_SHARE), _EXTENSION_SHARE
    )
    if not surrogate.is_empty:
        max_unwarped_error = 0.0 if surrogate.probe_weights.size else math.inf
        surrogate = fit_surrogate(bound_model, modes, evaluations, max_unwarped_error)
    return ProposalFit(modes, proposal, log_weights, surrogate)


def _list_round_sizes(dimension: int, ess: int, with_surrogate: bool) -> list[int]:
    def round_up(size: int) -> int:
        return _ROUND_SIZE_MULTIPLE * math.ceil(size / _ROUND_SIZE_MULTIPLE)

    ess_size = ess // _TARGET_ESS_PER_ROUND_POINT
    full_size = round_up(max(_MIN_ROUND_SIZE, _ROUND_POINTS_PER_COORDINATE * dimension, ess_size))
    if not with_surrogate:
        return [full_size] * _MAX_ROUND_COUNT
    small_size = round_up(max(_SMALL_ROUND_POINTS_PER_COORDINATE * dimension, ess_size))
    return [small_size] * _SMALL_ROUND_COUNT + [full_size] * (_MAX_ROUND_COUNT - 1)


def _evaluate_round(
    posterior: PosteriorDensity, proposal: Mixture, point_count: int, rng: np.random.Generator
) -> _Round:
    points = proposal.sample_points(rng, point_count)
    return _Round(proposal, Evaluations(points, *posterior(points, rng)))


def _try_previous_proposal(
    context: EstimationContext, point_count: int
) -> tuple[_Round, PosteriorDensity] | None:
    row_count = len(context.likelihood.bound_model.data)
    if not context.previous or row_count > _MAX_REUSE_GROWTH * context.previous.data_length:
        return None
    previous_fit = context.previous.get_sampler_state(ProposalFit)
    posterior = PosteriorDensity(context.likelihood, previous_fit.modes, context.seed)
    first_round = _evaluate_round(
        posterior, previous_fit.proposal, point_count, context.create_rng("resurvey")
    )
    log_weights = first_round.compute_log_weights()
    min_efficiency = min(_TARGET_EFFICIENCY, _MIN_REUSE_EFFICIENCY_RATIO * previous_fit.efficiency)
    if np.isfinite(log_weights).any() and compute_efficiency(log_weights) > min_efficiency:
        return first_round, posterior
    return None


def _run_pilot(
    context: EstimationContext,
    posterior: PosteriorDensity,
    round_sizes: list[int],
    first_round: _Round | None,
    with_surrogate: bool,
) -> ProposalFit:
    """Explore for some rounds, then continue until the proposal is efficient or stops improving."""
    bound_model = context.likelihood.bound_model
    modes = posterior.modes
    if first_round and not with_surrogate:
        return ProposalFit(modes, first_round.proposal, first_round.compute_log_weights())
    widened_modes = modes.inflate_scale(_INITIAL_SCALE, _INITIAL_DEGREES_OF_FREEDOM + context.space.dimension)
    proposal = widened_modes.add_defensive_components()
    surrogate = EMPTY_SURROGATE
    rounds: list[_Round] = []
    efficiencies: list[float] = []
    target_screened_efficiency = _TARGET_SCREENED_EFFICIENCY * math.exp(-(posterior.evaluator.noise_sd**2))
    max_unwarped_error = _get_max_unwarped_error(posterior)
    min_screen_gain = _MIN_NOISY_SCREEN_GAIN if posterior.filter.is_stochastic else 1.0
    with progress.track_progress("Fitting a proposal") as advance_progress:
        for round_index, round_size in enumerate(round_sizes):
            context.check_timeout()
            rng = context.create_rng("survey", round_index)
            latest = first_round or _evaluate_round(posterior, proposal, round_size, rng)
            first_round = None
            rounds.append(latest)
            log_weights = latest.compute_log_weights()
            if not np.isfinite(log_weights).any():
                raise InferenceError(
                    f"the likelihood is undefined at all {round_size} points around the posterior's mode"
                )
            efficiency = compute_efficiency(log_weights)
            # The surrogate has not seen this round, so this is an out-of-sample test.
            screen = ScreenedProposal(bound_model, modes, latest.proposal, surrogate).calibrate_bound(rng)
            screened_efficiency = screen.estimate_efficiency(
                latest.evaluations.points, compute_relative_weights(log_weights)
            )
            efficiencies.append(max(efficiency, screened_efficiency))
            is_screen_useful = not surrogate.is_empty and screened_efficiency > min_screen_gain * efficiency
            is_screen_sufficient = (
                is_screen_useful
                and screened_efficiency >= target_screened_efficiency
                and efficiency * round_size >= _MIN_TEST_ESS
            )

            evaluations, proposal_log_densities = _pool_rounds(rounds)
            with_surrogate &= is_screen_useful or round_index <= _EXPLORATION_ROUND_COUNT
            if surrogate.probe_weights.size:  # the probes are compiled, so warping costs little
                max_unwarped_error = 0.0
            surrogate = EMPTY_SURROGATE
            if with_surrogate:
                surrogate = fit_surrogate(bound_model, modes, evaluations, max_unwarped_error)
            is_trusted = (is_screen_useful or round_index == 0) and surrogate.error <= _MAX_REFIT_ERROR
            if is_trusted and modes.component_count == 1:
                sample = _sample_surrogate(bound_model, surrogate, latest.proposal, rng)
            else:
                sample = (evaluations.points, evaluations.log_densities, proposal_log_densities)
            is_finished = is_screen_sufficient or _has_stopped_improving(efficiencies)
            tail_share = _select_tail_share(round_index, efficiency)
            if is_finished and is_screen_useful:
                tail_share = _SCREENED_TAIL_SHARE
            proposal = _refit_proposal(*sample, modes, tail_share)
            advance_progress()
            if is_finished:
                break
    return ProposalFit(modes, proposal, log_weights, surrogate if is_screen_useful else EMPTY_SURROGATE)


def _get_max_unwarped_error(posterior: PosteriorDensity) -> float:
    if posterior.space.dimension < _MIN_WARPED_DIMENSION:
        return math.inf
    return _MAX_UNWARPED_ERROR + posterior.evaluator.noise_sd


def _pool_rounds(rounds: list[_Round]) -> tuple[Evaluations, np.ndarray]:
    """Return all evaluations, and their unnormalized log-density under all proposals together."""
    evaluations = Evaluations._make(
        map(np.concatenate, zip(*(item.evaluations for item in rounds), strict=True))
    )
    log_densities = [
        item.proposal.compute_log_density(evaluations.points) + math.log(len(item.evaluations.points))
        for item in rounds
    ]
    return evaluations, np.logaddexp.reduce(log_densities)


def _sample_surrogate(
    bound_model: BoundModel, surrogate: Surrogate, proposal: Mixture, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return many points, with their log-densities under the surrogate and under their own distribution."""
    dimension = len(surrogate.center)
    mixture = proposal.add_defensive_components(_TAIL_DEFENSIVE_SHARE)
    point_count = max(_MIN_SURROGATE_SAMPLE_SIZE, _SURROGATE_POINTS_PER_COVARIANCE * dimension**2)
    points = mixture.sample_points(rng, min(point_count, _MAX_SURROGATE_SAMPLE_SIZE))
    log_densities = surrogate.predict_log_densities(bound_model, points).lower
    return points, log_densities, mixture.compute_log_density(points)


def _has_stopped_improving(efficiencies: list[float]) -> bool:
    """Return whether the pilot may end, given the efficiency of each round so far."""
    best_efficiency = 0.0
    stalled_round_count = 0
    for efficiency in efficiencies:
        is_stalled = _MIN_MEASURABLE_EFFICIENCY < efficiency < _MIN_IMPROVEMENT_RATIO * best_efficiency
        stalled_round_count = stalled_round_count + 1 if is_stalled else 0
        best_efficiency = max(best_efficiency, efficiency)
    max_stalled_count = 1 if best_efficiency > _ACCEPTABLE_EFFICIENCY else _MAX_STALLED_ROUND_COUNT
    has_explored = len(efficiencies) > _EXPLORATION_ROUND_COUNT + 1
    return has_explored and (
        efficiencies[-1] >= _TARGET_EFFICIENCY or stalled_round_count >= max_stalled_count
    )


def _select_tail_share(round_index: int, efficiency: float) -> float:
    if round_index < _EXPLORATION_ROUND_COUNT:
        return _EXPLORATION_TAIL_SHARE
    return _TAIL_SHARE if efficiency < _HIGH_EFFICIENCY else _REDUCED_TAIL_SHARE


def _refit_proposal(
    points: np.ndarray,
    log_densities: np.ndarray,
    proposal_log_densities: np.ndarray,
    modes: Mixture,
    tail_share: float,
) -> Mixture:
    """Blend fits to the posterior and to a tempered posterior, which extends along funnels and ridges."""
    dimension = points.shape[1]
    min_ess = _FIT_ESS_PER_COORDINATE * dimension + _BASE_FIT_ESS

    def fit_tempered(exponent: float) -> Mixture:
        log_weights = exponent * log_densities - proposal_log_densities
        return fit_mixture(points, _temper_weights(log_weights, min_ess), modes)

    bulk = fit_tempered(1.0)
    tails = fit_tempered(1 / (1 + _TAIL_TEMPERATURE_EXCESS / dimension**0.5))
    proposal = bulk.blend_with(tails.add_defensive_components(_TAIL_DEFENSIVE_SHARE), tail_share)
    if modes.component_count == 1:
        return proposal
    return proposal.blend_with(modes.inflate_scale(1.0, _MODE_DEGREES_OF_FREEDOM), _MODE_SHARE)


def _temper_weights(log_weights: np.ndarray, min_ess: float) -> np.ndarray:
    """Return the weights raised to the largest exponent that leaves an ESS of `min_ess`."""
    tempered_weights = compute_relative_weights(log_weights[:, None] * _WEIGHT_EXPONENTS)
    is_sufficient = compute_ess(tempered_weights) >= min_ess
    return tempered_weights[:, is_sufficient.argmax() if is_sufficient.any() else -1]
