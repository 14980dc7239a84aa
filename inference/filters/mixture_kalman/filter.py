"""The Rao-Blackwellised and collapsed filters, as `Filter` classes.

Each uses the other: the collapsed filter is the particle filter's differentiable surrogate, and the
particle filter is the collapsed filter's smoother.
"""

import jax
import numpy as np

from latentzoo.inference.filters.base import (
    ColumnSubsets,
    FilterOutput,
    ObjectiveFunction,
    StateDistribution,
)
from latentzoo.inference.filters.deterministic import ApproximateFilter
from latentzoo.inference.filters.particle.bootstrap import BootstrapFilter
from latentzoo.inference.filters.particle.filter import ParticleFilter
from latentzoo.inference.model.traced_model import TracedModel

from . import collapsed
from .rao_blackwell import RaoBlackwellModel


class RaoBlackwellFilter(ParticleFilter):
    """The particle filter of `RaoBlackwellModel`."""

    name = "rao-blackwell"
    summary = "unbiased; each particle carries a Kalman filter for the linear coordinates"
    model_class = RaoBlackwellModel
    min_particle_count = 64
    # A rare branch occasionally gives a high estimate, at which a chain would stay for a long time.
    target_sampling_noise_sd = 0.7

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        if not traced_model.structure.is_linear.any():
            return "no coordinate is linear and Gaussian given the others"
        return BootstrapFilter.get_unsupported_reason(traced_model)

    def build_objective(self, anchor_theta: np.ndarray | None = None) -> ObjectiveFunction | None:
        if CollapsedFilter.get_unsupported_reason(self.traced_model):
            return None
        return CollapsedFilter(self.bound_model).build_objective(anchor_theta)

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        if CollapsedFilter.get_unsupported_reason(self.traced_model):
            return super().approximate_loglik(theta, seed)
        return CollapsedFilter(self.bound_model).approximate_loglik(theta, seed)


class CollapsedFilter(ApproximateFilter):
    """Compiles and calls the functions of `collapsed`."""

    name = "collapsed"
    summary = "APPROXIMATE and differentiable; it merges the mixture of Kalman filters on every row"
    loglik_function = staticmethod(collapsed.compute_loglik)
    cumulative_function = staticmethod(collapsed.compute_cumulative_logliks)

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        structure = traced_model.structure
        if not structure.is_linear.any() or structure.is_diffuse.any():
            return "no coordinate is linear and Gaussian given the others, or the initial state is Diffuse"
        grid_mask = ~structure.is_linear & ~structure.is_enumerated
        if (
            grid_mask.sum() > 1
            or not structure.is_gaussian[grid_mask].all()
            or structure.is_noise_free[grid_mask].any()
        ):
            return "the non-linear state is more than a few discrete components and one Gaussian coordinate"
        return None

    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        kernel = self.traced_model.get_kernel(collapsed.run_filter, subsets)
        regimes, predicted, filtered, scores = jax.device_get(kernel(theta, self.bound_model.inputs))
        linear_mask = self.traced_model.structure.is_linear
        return FilterOutput(
            collapsed.discretize_mixture(predicted, regimes, linear_mask),
            collapsed.discretize_mixture(filtered, regimes, linear_mask),
            scores,
        )

    def run_smoother(self, theta: np.ndarray, seed: int) -> StateDistribution:
        """Use the particle smoother, because moment matching discards what a smoother needs."""
        return RaoBlackwellFilter(self.bound_model).run_smoother(theta, seed)
