"""The extended Kalman filter, as a `Filter`."""

import numpy as np

from latentzoo.inference.filters.base import ColumnSubsets, FilterOutput, GaussianMoments
from latentzoo.inference.filters.deterministic import ApproximateFilter
from latentzoo.inference.model.traced_model import TracedModel

from . import recursions


class ExtendedFilter(ApproximateFilter):
    """Compiles and calls the functions of `recursions`."""

    name = "extended"
    summary = "APPROXIMATE and differentiable; a Kalman filter that linearizes the model on every row"
    loglik_function = staticmethod(recursions.compute_loglik)
    cumulative_function = staticmethod(recursions.compute_cumulative_logliks)

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        structure = traced_model.structure
        if not structure.is_gaussian.all() or structure.is_diffuse.any():
            return "the initial distribution or the transition is not Gaussian"
        if structure.gaussian_groups != traced_model.layout.observation_groups:
            return "an observation is not Gaussian"
        return None

    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        kernel = self.traced_model.get_kernel(recursions.run_filter, subsets)
        return FilterOutput(*kernel(theta, self.bound_model.inputs))

    def run_smoother(self, theta: np.ndarray, seed: int) -> GaussianMoments:
        return self.traced_model.get_kernel(recursions.run_smoother)(theta, self.bound_model.inputs)
