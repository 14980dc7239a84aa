"""The Kalman filter, as a `Filter`: exact for a linear Gaussian model."""

import math
from collections.abc import Callable

import numpy as np
from jax import Array

from latentzoo.inference.filters.base import ColumnSubsets, FilterOutput, GaussianMoments, LoglikEvaluator
from latentzoo.inference.filters.deterministic import DeterministicFilter, TraceableLoglik
from latentzoo.inference.model.traced_model import TracedModel

from . import loglik
from .blocks import BlockRunner
from .forward import KalmanForm


class KalmanFilter(DeterministicFilter):
    """Tries each `KalmanForm` in turn, so a slower one is compiled only if some parameters need it."""

    name = "kalman"
    summary = "exact and differentiable"

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        if not traced_model.structure.is_linear.all() or traced_model.structure.student_groups:
            return "the model is not linear and Gaussian"
        return None

    def _evaluate(self, theta: np.ndarray, with_gradient: bool) -> np.ndarray:
        for form in KalmanForm:
            traceable = TraceableLoglik(loglik.compute_loglik, (form, self.bound_model.is_complete))
            result = self._call_kernel(traceable, theta, with_gradient)
            if result.item(0) != math.inf:
                break
        return result

    def _evaluate_batch(
        self, function: Callable[..., Array], thetas: np.ndarray
    ) -> tuple[np.ndarray, KalmanForm]:
        """The values of a function of `loglik` at each of `thetas`, and the slowest form that one needed."""

        def evaluate_form(form: KalmanForm, thetas: np.ndarray) -> np.ndarray:
            return self._run_batched(function, (form, self.bound_model.is_complete), thetas)

        form, *slower_forms = KalmanForm
        values = np.array(evaluate_form(form, thetas))
        for slower_form in slower_forms:
            is_imprecise = values.reshape(len(thetas), -1)[:, -1] == np.inf
            if is_imprecise.any():
                form = slower_form
                values[is_imprecise] = evaluate_form(form, thetas[is_imprecise])
        return values, form

    def build_traceable_loglik(self, thetas: np.ndarray, logliks: np.ndarray) -> TraceableLoglik:
        _, form = self._evaluate_batch(loglik.compute_loglik, thetas)
        return TraceableLoglik(loglik.compute_unchecked_loglik, (form, self.bound_model.is_complete))

    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        return LoglikEvaluator(lambda thetas, seeds: self._evaluate_batch(loglik.compute_loglik, thetas)[0])

    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        return LoglikEvaluator(
            lambda thetas, seeds: self._evaluate_batch(loglik.compute_cumulative_logliks, thetas)[0]
        )

    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        return BlockRunner(self.bound_model, theta).run_filter(subsets)

    def run_smoother(self, theta: np.ndarray, seed: int) -> GaussianMoments:
        return BlockRunner(self.bound_model, theta).run_smoother()
