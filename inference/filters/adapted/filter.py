"""The adapted particle filter, as a `Filter`."""

import numpy as np

from latentzoo.inference.filters.base import ObjectiveFunction
from latentzoo.inference.filters.extended.filter import ExtendedFilter
from latentzoo.inference.filters.particle.bootstrap import BootstrapFilter
from latentzoo.inference.filters.particle.filter import ParticleFilter
from latentzoo.inference.model.traced_model import TracedModel

from .model import AdaptedModel

POOL_PARTICLES_PER_ROW = 2  # a run's variance is about rows / (3 · particles) on a yield curve
MAX_POOL_PARTICLE_COUNT = 2048  # beyond it a row's arrays leave the processor's cache


class AdaptedFilter(ParticleFilter):
    """The particle filter of `AdaptedModel`."""

    name = "adapted"
    summary = "unbiased; particles are proposed given the current row, and linear coordinates integrated out"
    model_class = AdaptedModel
    min_particle_count = 128

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        structure = traced_model.structure
        if not structure.is_gaussian.all():
            return "the initial distribution and the transition are not Gaussian"
        if not structure.gaussian_groups or structure.student_groups:
            return "no observation is Gaussian, or one of a linear coordinate is Student-t"
        return BootstrapFilter.get_unsupported_reason(traced_model)

    @property
    def pool_particle_count(self) -> int:
        """With error states, start at the size that the estimate needs, which saves compiling another."""
        if not has_error_states(self.traced_model):
            return self.min_particle_count
        particle_count = 2 ** int(np.ceil(np.log2(POOL_PARTICLES_PER_ROW * len(self.bound_model.data))))
        return int(np.clip(particle_count, self.min_particle_count, MAX_POOL_PARTICLE_COUNT))

    def build_objective(self, anchor_theta: np.ndarray | None = None) -> ObjectiveFunction | None:
        surrogate = self._build_surrogate()
        return surrogate.build_objective(anchor_theta) if surrogate else None

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        if surrogate := self._build_surrogate():
            return surrogate.approximate_loglik(theta, seed)
        return super().approximate_loglik(theta, seed)

    def _build_surrogate(self) -> ExtendedFilter | None:
        """The extended filter cannot learn from a covariance that depends on the state."""
        is_supported = not ExtendedFilter.get_unsupported_reason(self.traced_model)
        if is_supported and self.traced_model.structure.has_constant_covariance:
            return ExtendedFilter(self.bound_model)
        return None


def has_error_states(traced_model: TracedModel) -> bool:
    """Whether most coordinates are linear, with one for each series, as with autoregressive errors.

    They cost the adapted filter little. The guided filter must draw them all, often under tight observations.
    """
    structure = traced_model.structure
    linear_count = structure.is_linear.sum()
    series_count = sum(len(group.labels) for group in structure.gaussian_groups)
    return bool(
        structure.has_constant_covariance
        and 0 < (~structure.is_linear).sum() < linear_count
        and linear_count >= series_count
    )
