"""The interface of a Markov chain sampler.

A sampler advances all chains by one block of draws at a time. Its *state* is what the next block starts
from, and its *info* holds the diagnostics of each draw. Both are named tuples of arrays whose first axis is
the chain. The fields of an info are named as in ArviZ's `sample_stats`, under which users see them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import numpy as np

from latentzoo._base.parallel import parallel_map
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.statistics import SamplerStatistics
from latentzoo.inference.likelihood import Likelihood
from latentzoo.inference.posterior.adaptation import ProposalFit
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.posterior.draws import create_sampler_statistics
from latentzoo.inference.posterior.weights import WeightDiagnostics

# In standard deviations times sqrt(dimension): a little under the 2.38 that is optimal for a normal target.
RANDOM_WALK_SCALE = 2.0
_PRECONDITIONER_SAMPLE_SIZE = 4096  # points: gives the covariance to a few percent, without a likelihood call
_OUTLIER_THRESHOLD = 6  # median absolute deviations; the proposal's heavy tails would inflate the covariance


class Trace[I](NamedTuple):
    """Consecutive draws of the chains.

    Attributes:
        positions: Unconstrained parameters, of shape (chains, draws, dimension).
        info: Diagnostics of each draw, in fields of shape (chains, draws).
    """

    positions: np.ndarray
    info: I


@dataclass(frozen=True)
class TraceDiagnostics:
    """The checks that are specific to one sampler.

    Attributes:
        statistics: The statistics of its run.
        transient_failures: A message for each failed check that more draws may pass.
        persistent_failures: A message for each failed check that needs other settings or another sampler.
        weights: Diagnostics of the sampler's importance weights, if it computes any.
    """

    statistics: SamplerStatistics
    transient_failures: Sequence[str] = ()
    persistent_failures: Sequence[str] = ()
    weights: WeightDiagnostics | None = None


class Preconditioner(NamedTuple):
    """The mean and the Cholesky factor of the covariance of the main mode, which scale local moves."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def from_proposal(cls, proposal_fit: ProposalFit, rng: np.random.Generator) -> Preconditioner:
        points = proposal_fit.proposal.sample_points(rng, _PRECONDITIONER_SAMPLE_SIZE)
        mode_points = points[proposal_fit.modes.find_nearest_component(points) == 0]
        deviations = np.abs(mode_points - np.median(mode_points, axis=0))
        is_inlier = (deviations < _OUTLIER_THRESHOLD * np.median(deviations, axis=0)).all(axis=1)
        inliers = mode_points[is_inlier]
        return cls(inliers.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(inliers.T))))

    def whiten_points(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.factor, (points - self.mean).T).T

    def unwhiten_points(self, whitened_points: np.ndarray) -> np.ndarray:
        return self.mean + whitened_points @ self.factor.T


class Sampler[S, I](ABC):
    """A Markov kernel with state `S` and info `I`.

    Args:
        context: The model, data and seed.
        proposal_fit: The pilot run's approximation of the posterior.
        posterior: The target density.
        attempt_index: Which of the `attempt_count` settings to use.

    Attributes:
        name: The value of `sampler=` that selects it.
        block_length: Draws of each chain between checkpoints.
        warmup_block_count: Blocks that tune the sampler and are discarded.
        max_draws_per_ess: Default limit on a chain's draws, for each effective draw that is required.
        attempt_count: Limit on the runs. Each follows a persistent failure, or a revision of the proposal.
    """

    name: ClassVar[str]
    state_type: ClassVar[type]
    info_type: ClassVar[type[NamedTuple]]
    block_length: ClassVar[int]
    warmup_block_count: ClassVar[int]
    max_draws_per_ess: ClassVar[int]
    attempt_count: ClassVar[int] = 1

    def __init__(
        self,
        context: EstimationContext,
        proposal_fit: ProposalFit,
        posterior: PosteriorDensity,
        attempt_index: int,
    ) -> None:
        self.context = context
        self.proposal_fit = proposal_fit
        self.posterior = posterior
        self.attempt_index = attempt_index
        self.space = context.space
        self.traced_model = context.traced_model
        self.inputs = context.likelihood.bound_model.inputs
        self.preconditioner = Preconditioner.from_proposal(proposal_fit, context.create_rng("shape"))

    @staticmethod
    def get_unsupported_reason(likelihood: Likelihood) -> str | None:
        """Return why this sampler cannot run on `likelihood`, or None if it can."""
        return None

    @abstractmethod
    def initialize_chains(self, positions: np.ndarray, rng: np.random.Generator) -> S:
        """Return the state of chains at the unconstrained `positions`, of shape (chains, dimension)."""

    @abstractmethod
    def sample_block(self, state: S, rng: np.random.Generator, is_warmup: bool) -> tuple[S, Trace[I]]:
        """Return the state after `block_length` draws of each chain, and the trace of those draws."""

    @staticmethod
    def arrange_trace(trace: Trace[I]) -> Trace[I]:
        """Return all draws after warmup, in the order in which they are checked and reported."""
        return trace

    @abstractmethod
    def diagnose_trace(self, trace: Trace[I]) -> TraceDiagnostics:
        """Run this sampler's specific checks on all draws after warmup."""

    def revise_proposal(self, trace: Trace[I]) -> ProposalFit | None:
        """Return a proposal with which to start again, if that is quicker than extending `trace`."""
        return None

    def create_rng(self, block_number: int) -> np.random.Generator:
        """Return a block's random stream. It differs between attempts, whose settings depend on the last."""
        name = f"{self.name} {self.attempt_index}" if self.attempt_index else self.name
        return self.context.create_rng(name, block_number)

    def create_statistics(self) -> SamplerStatistics:
        """Return the statistics that every sampler reports."""
        return create_sampler_statistics(self.name, self.posterior)


class PerChainSampler[S, I](Sampler[S, I]):
    """A sampler whose chains run on separate threads. Its abstract methods have no chain axis."""

    @abstractmethod
    def initialize_chain(self, position: np.ndarray, rng: np.random.Generator) -> S:
        """Return the state of one chain at the unconstrained `position`, of shape (dimension,)."""

    @abstractmethod
    def sample_chain_block(self, state: S, rng: np.random.Generator, is_warmup: bool) -> tuple[S, Trace[I]]:
        """Return the state of one chain after `block_length` draws, and their trace."""

    def initialize_chains(self, positions: np.ndarray, rng: np.random.Generator) -> S:
        chain_rngs = rng.spawn(len(positions))
        return stack_records(list(map(self.initialize_chain, positions, chain_rngs, strict=True)))

    def sample_block(self, state: S, rng: np.random.Generator, is_warmup: bool) -> tuple[S, Trace[I]]:
        chain_count = len(jax.tree.leaves(state)[0])
        chain_rngs = rng.spawn(chain_count)

        def advance_chain(index: int) -> tuple[S, Trace[I]]:
            chain_state = jax.tree.map(lambda array: array[index], state)
            return self.sample_chain_block(chain_state, chain_rngs[index], is_warmup)

        return stack_records(parallel_map(advance_chain, range(chain_count)))


def stack_records[T](records: list[T]) -> T:
    """Stack the matching arrays of nested tuples along a new first axis."""
    return jax.tree.map(lambda *arrays: np.stack(arrays), *records)


def concatenate_draws[T](*records: T) -> T:
    """Concatenate the matching arrays, of shape (chains, draws, ...), of nested tuples."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *records)


def slice_draws[T](record: T, start: int, stop: int | None) -> T:
    """Select draws `start:stop` from each array, of shape (chains, draws, ...), of a nested tuple."""
    return jax.tree.map(lambda array: array[:, start:stop], record)
