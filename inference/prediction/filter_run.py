"""`run_filter` and `FilterRun`: states, scores and forecasts at one value of the parameters, as tables."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from latentzoo.inference.filters.base import Estimate, GaussianMoments, WeightedSamples
from latentzoo.inference.likelihood import Likelihood, resolve_filter
from latentzoo.inference.model.declaration import StateSpace, Step
from latentzoo.inference.model.model import Model

from . import summaries
from .forecasting import DEFAULT_PATH_COUNT, simulate_future_paths
from .future import build_future_rows
from .state_posterior import StatePosterior
from .state_sampling import iterate_weighted_samples


class FilterRun:
    """States, scores and forecasts at fixed parameters, from `run_filter` or `Fit.run`.

    Each is computed on first use, and raises `InferenceError` if the filter fails. Predicted states are
    given the earlier rows, filtered states the current row too, and smoothed states all rows. Only the
    first two are free of look-ahead.

    Attributes:
        filter: The name of the filter that ran.
        data: The table as the model observed it.
        loglik: The log-likelihood.
        loglik_error: Its Monte Carlo standard error; zero for a deterministic filter.
    """

    def __init__(self, posterior: StatePosterior, estimate: Estimate) -> None:
        self._posterior = posterior
        self.filter = posterior.state_filter.name
        self.data = posterior.bound_model.data
        self.loglik = estimate.value
        self.loglik_error = estimate.error

    @property
    def observed(self) -> tuple[Hashable, ...]:
        """The columns that the model observes."""
        return self._posterior.observed_columns

    @property
    def names(self) -> list[str]:
        """The labels of the state's coordinates, then those of the derived quantities."""
        return self._posterior.state_names

    @property
    def params(self) -> dict[str, Any]:
        """The value of each free parameter, by name."""
        return self._posterior.traced_model.unpack_params(self._posterior.theta)

    @cached_property
    def state_space(self) -> StateSpace:
        """The `StateSpace` that the model's program returns at these parameters."""
        return self._posterior.traced_model.run_program(lambda name, prior: self.params[name]).return_value

    @property
    def scores(self) -> pd.DataFrame:
        """Each series' marginal one-step log predictive density, by row; NaN where it is not observed."""
        return pd.DataFrame(self._posterior.marginal_scores, self.data.index, list(self.observed))

    @property
    def ess(self) -> pd.Series | None:
        """The particles' effective sample size on each row; None for a filter without particles."""
        ess = self._posterior.ess
        return None if ess is None else pd.Series(ess, self.data.index, name="ess")

    def joint_scores(self, series: Sequence[Hashable] | None = None) -> pd.Series:
        """Compute the joint one-step log predictive density of several series.

        Args:
            series: Observed columns; by default, all.

        Returns:
            The density by row; NaN where none of `series` is observed.

        Raises:
            DataError: The model does not observe one of `series`.
        """
        return pd.Series(self._posterior.compute_joint_scores(series), self.data.index, name="score")

    def states(self, kind: str = "smoothed", level: float = 0.95) -> pd.DataFrame:
        """Summarize each coordinate of the state, and each derived quantity, on each row.

        A coordinate whose sign is not identified is reported as its magnitude, and named `|x|`.

        Args:
            kind: `"predicted"`, `"filtered"` or `"smoothed"`.
            level: The probability of the intervals.

        Returns:
            For each of `names`, the columns `mean`, `sd`, `lower` and `upper`.

        Raises:
            DataError: `kind` or `level` is invalid.
        """
        posterior = self._posterior
        distribution = posterior.get_distribution(kind)
        if isinstance(distribution, GaussianMoments):
            statistics = summaries.summarize_gaussians(distribution, level)
        else:
            statistics = summaries.summarize_weighted_samples(distribution, level, posterior.discrete_mask)
        if posterior.traced_model.layout.derived:
            blocks = []
            for rows, samples in iterate_weighted_samples(distribution):
                derived = WeightedSamples(posterior.compute_derived(samples.points, rows), samples.weights)
                blocks.append(summaries.summarize_weighted_samples(derived, level))
            statistics = np.concatenate([statistics, np.concatenate(blocks)], axis=1)
        return summaries.build_summary_table(statistics, self.data.index, self.names)

    def expect(
        self, function: Callable[[StateSpace, Any, Step], Array], kind: str = "smoothed"
    ) -> np.ndarray:
        """Compute the mean of a function of the state on each row.

        Args:
            function: Called as `function(state_space, state, step)`. JAX must be able to trace it.
            kind: `"predicted"`, `"filtered"` or `"smoothed"`.

        Returns:
            Shape (rows, ...), with the shape of the function's value after the first axis.

        Raises:
            DataError: `kind` is invalid.
            ModelError: `function` cannot be traced.
        """
        return self._posterior.compute_expectation(function, kind)

    def forecast(
        self,
        horizon: int,
        future: pd.DataFrame | None = None,
        level: float = 0.95,
        draws: int = DEFAULT_PATH_COUNT,
    ) -> pd.DataFrame:
        """Forecast the observations and states of the next rows, by simulation.

        Args:
            horizon: The number of rows.
            future: The covariates on those rows, if the model reads any. Its dates, if any, label the rows.
            level: The probability of the intervals.
            draws: The number of simulated paths.

        Returns:
            For each of `observed` and `names`, the columns `mean`, `sd`, `lower` and `upper`.

        Raises:
            DataError: An argument is invalid, or a covariate is missing from `future`.
            InferenceError: The simulated paths are not finite.
        """
        names = [*self.observed, *self.names]
        inputs, index = build_future_rows(self._posterior.bound_model, horizon, future, draws * len(names))
        last_state = self._posterior.extract_last_state("filtered")
        paths = simulate_future_paths(self._posterior, last_state, inputs, draws)
        return summaries.summarize_paths(paths, index, names, level)


def run_filter(
    model: Model,
    data: pd.DataFrame,
    params: Mapping[str, Any],
    *,
    filter: str = "auto",
    particles: int | None = None,
    seed: int = 0,
) -> FilterRun:
    """Filter the data at given parameters.

    Args:
        model: A state-space model.
        data: One row per time step, with the columns that the model reads.
        params: A value for each free parameter, by name.
        filter: As for `Likelihood`.
        particles: As for `Likelihood`.
        seed: Determines all random numbers.

    Returns:
        The run of the first filter that reaches its stated accuracy.

    Raises:
        DataError: `data` or `particles` is invalid.
        ModelError: `params` is incomplete or invalid, or `filter` does not support the model.
        InferenceError: No filter gives a finite log-likelihood of its stated accuracy.
    """
    likelihood = Likelihood(model, data, filter=filter, particles=particles)
    theta = likelihood.traced_model.pack_params(params)
    state_filter, estimate = resolve_filter(likelihood, theta, seed, with_error=True)
    return FilterRun(StatePosterior(state_filter, theta, seed), estimate)
