"""The fit of a state-space model, by any method."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from latentzoo._base.errors import DataError, InferenceError, ModelError, require_count
from latentzoo.inference.diagnostics.diagnosis import CheckResult
from latentzoo.inference.diagnostics.idata import build_data_tree, build_state_space_groups
from latentzoo.inference.diagnostics.predictive import PredictiveCheck, check_posterior_predictive
from latentzoo.inference.diagnostics.state_space import run_state_space_checks
from latentzoo.inference.estimation.results import SequentialHistory, StateSpaceResult
from latentzoo.inference.estimation.schema import StateSpaceSchema
from latentzoo.inference.estimation.statistics import LikelihoodStatistics
from latentzoo.inference.filters.base import Estimate
from latentzoo.inference.likelihood import Likelihood, LikelihoodOptions, find_filter
from latentzoo.inference.mcmc.estimator import MIN_ESS_OPTION
from latentzoo.inference.model.identity import compute_fingerprint, compute_signature
from latentzoo.inference.model.layout import list_labels
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.posterior.continuation import continue_or_estimate, has_same_earlier_rows
from latentzoo.inference.posterior.reweighting import reweight_or_estimate
from latentzoo.inference.prediction import summaries
from latentzoo.inference.prediction.ensemble import Ensemble
from latentzoo.inference.prediction.filter_run import FilterRun
from latentzoo.inference.prediction.forecasting import DEFAULT_PATH_COUNT
from latentzoo.inference.prediction.state_posterior import STATE_KINDS, StatePosterior, validate_state_kind
from latentzoo.inference.timeseries.appending import append_rows

from .family import FitSettings
from .result import Result
from .runner import fit_problem, update_fit, warn_if_not_converged
from .state_space_family import StateSpaceFamily

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Fit(Result):
    """The fit of a state-space model: its estimates, states, forecasts and checks.

    On a fit that was loaded without its model, whatever was not saved raises `ModelError`.

    Attributes:
        source: The table that was passed to `fit`.
        data: The table as the model observed it.
        schema: The model's variables, columns and sizes.
        likelihood_options: The keywords of the `Likelihood` that was fitted.
        likelihood_statistics: The filter and the log-likelihood at the central point.
    """

    family = StateSpaceFamily()

    estimation: StateSpaceResult
    source: pd.DataFrame
    data: pd.DataFrame
    schema: StateSpaceSchema
    likelihood_options: LikelihoodOptions
    likelihood_statistics: LikelihoodStatistics

    @property
    def bayesian(self) -> bool:
        """Whether the fit holds posterior draws."""
        return self.estimation.posterior is not None

    @property
    def observed(self) -> tuple[Hashable, ...]:
        """The columns that the model observes."""
        return tuple(self.schema.observed_columns)

    @property
    def dimension(self) -> int:
        """The number of free parameters."""
        return self.schema.parameter_count

    @property
    def fingerprint(self) -> str:
        """A digest of `source`."""
        return compute_fingerprint(self.source)

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimates; for a Bayesian fit, at a central point of the posterior."""
        return self.likelihood_statistics.loglik

    @property
    def loglik_error(self) -> float:
        """The Monte Carlo standard error of `loglik`."""
        return self.likelihood_statistics.loglik_error

    @property
    def aic(self) -> float:
        """Akaike's information criterion; NaN unless the fit maximizes the likelihood alone."""
        if self.method != "mle" or self._is_penalized:
            return math.nan
        return 2 * self.dimension - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. The sample size is the number of rows with an observation."""
        return self.aic + self.dimension * (math.log(self.schema.observed_row_count) - 2)

    @property
    def dic(self) -> float:
        """The deviance information criterion of a Bayesian fit, with the states integrated out."""
        posterior = self.estimation.posterior
        return 2 * self.loglik - 4 * posterior.statistics.mean_loglik if posterior else math.nan

    @property
    def boundary(self) -> list[str]:
        """The parameters whose estimate is at an end of their support."""
        optimization = self.estimation.optimization
        return list(optimization.boundary_labels) if optimization else []

    @property
    def starts(self) -> pd.DataFrame:
        """The objective value and the parameters at which each of the optimizer's starts ended.

        Raises:
            DataError: Unless the method is `"mle"` or `"map"`.
        """
        if self.estimation.optimization is None:
            raise DataError(f"Fit.starts requires method='mle' or 'map', got {self.method!r}")
        return self.estimation.optimization.starts.copy()

    @property
    def modes(self) -> pd.DataFrame:
        """Each mode of the posterior: its share of the draws, and its parameters.

        Raises:
            DataError: Unless the method is `"mcmc"` or `"smc"`.
        """
        if self.estimation.posterior is None:
            raise DataError(f"Fit.modes requires method='mcmc' or 'smc', got {self.method!r}")
        return self.estimation.posterior.modes.copy()

    @property
    def history(self) -> pd.DataFrame:
        """The posterior of each parameter given the rows up to each date.

        Raises:
            DataError: Unless the sampler is `"smc2"` or `"online"`.
        """
        return self._require_history("history").posteriors.copy()

    @property
    def sequential_scores(self) -> pd.Series:
        """Each row's log predictive density, with parameters learned from the earlier rows alone.

        Raises:
            DataError: Unless the sampler is `"smc2"` or `"online"`.
        """
        return self._require_history("sequential_scores").scores["score"].copy()

    @cached_property
    def idata(self) -> DataTree:
        """The draws and the data as an ArviZ DataTree."""
        groups = build_state_space_groups(self.estimation, self.schema, self.data)
        return build_data_tree(groups, self.name, self.method, self.seed, self.status)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The model bound to the fitted data."""
        return self.likelihood_options.build_likelihood(self.declared(), self.source)

    @cached_property
    def run(self) -> FilterRun:
        """The filter at the parameters of `loglik`, with scores and effective sample sizes."""
        return FilterRun(self._state_posterior, Estimate(self.loglik, self.loglik_error))

    @property
    def scores(self) -> pd.Series:
        """Each row's one-step log predictive density, at the parameters of `loglik`."""
        return self._get_or_compute_table("scores", lambda: self.run.joint_scores().to_frame())["score"]

    def states(self, kind: str = "smoothed", level: float = 0.95) -> pd.DataFrame:
        """Summarize the states on each row. A Bayesian fit averages them over its posterior.

        Args:
            kind: `"predicted"`, `"filtered"` or `"smoothed"`.
            level: Probability of the intervals.

        Returns:
            The mean, sd and interval of each coordinate and derived quantity, by row.

        Raises:
            DataError: If `kind` or `level` is invalid.
        """
        validate_state_kind(kind)
        if self.bayesian and f"{kind} {level}" not in self.cached_tables:
            # One pass of the filter gives both the predicted and the filtered states.
            kinds = [kind] if kind == "smoothed" else ["predicted", "filtered"]
            tables = self._ensemble.summarize_states(kinds, level)
            for computed_kind, table in zip(kinds, tables, strict=True):
                self.cached_tables[f"{computed_kind} {level}"] = table
        return self._get_or_compute_table(f"{kind} {level}", lambda: self.run.states(kind, level))

    def forecast(self, horizon: int, future: pd.DataFrame | None = None, level: float = 0.95) -> pd.DataFrame:
        """Forecast the next rows. A Bayesian fit averages over its posterior.

        Args:
            horizon: Number of rows.
            future: The covariates on those rows, if the model reads any.
            level: Probability of the intervals.

        Returns:
            The mean, sd and interval of each series and state, by row.

        Raises:
            DataError: If an argument is invalid, or a covariate is missing from `future`.
        """
        if not self.bayesian:
            return self.run.forecast(horizon, future, level)
        values, index, names = self._ensemble.simulate_paths(horizon, future, DEFAULT_PATH_COUNT)
        return summaries.summarize_paths(values, index, names, level)

    def paths(
        self, horizon: int, future: pd.DataFrame | None = None, draws: int = DEFAULT_PATH_COUNT
    ) -> dict[Hashable, pd.DataFrame]:
        """Simulate futures of each series and state.

        Args:
            horizon: Number of rows.
            future: The covariates on those rows, if the model reads any.
            draws: Number of paths.

        Returns:
            A table of shape (horizon, draws) for each series and state, by name.

        Raises:
            DataError: If an argument is invalid, or a covariate is missing from `future`.
        """
        require_count("draws", draws)
        values, index, names = self._ensemble.simulate_paths(horizon, future, draws)
        return {name: pd.DataFrame(values[..., column], index) for column, name in enumerate(names)}

    def predictive_check(self, draws: int = 400) -> PredictiveCheck:
        """Compare features of the data, such as kurtosis, with those of data simulated from the fit.

        Args:
            draws: Number of simulated data sets.

        Returns:
            The comparison, and the simulations.

        Raises:
            DataError: If `draws` is too small, or the simulations would not fit in memory.
        """
        return check_posterior_predictive(
            self.estimation, self._state_posterior, self.idata, draws, self.seed
        )

    def update(self, new_rows: pd.DataFrame, *, seconds: float | None = None) -> Self:
        """Fit these data and later rows together, starting from this fit.

        Args:
            new_rows: Rows that follow the fitted ones, with the same columns.
            seconds: Time limit, as for `fit`.

        Returns:
            A new fit by the same method and options.

        Raises:
            DataError: If `new_rows` do not continue the fitted data.
        """
        source = append_rows(self.source, new_rows)
        likelihood = self.likelihood_options.build_likelihood(self.declared(), source)
        can_continue = self.method == "mcmc" and has_same_earlier_rows(likelihood, self.likelihood)
        return update_fit(self, likelihood, seconds, continue_or_estimate if can_continue else None)

    def reweight(
        self, priors: Mapping[str, Distribution], *, ess: int | None = None, seconds: float | None = None
    ) -> Self:
        """Fit these data under other priors, by reweighting this fit's draws where that is reliable.

        Args:
            priors: A NumPyro distribution by parameter name, as for `Model.with_priors`.
            ess: The required effective sample size; by default, this fit's. If the reweighted draws
                fail any convergence check, the sampler runs again.
            seconds: Time limit, as for `fit`.

        Returns:
            A new fit by the same sampler and options.

        Raises:
            DataError: If this fit is not by `method="mcmc"`, or `ess` is invalid.
            ModelError: If a prior is invalid.
        """
        if self.method != "mcmc":
            raise DataError(f"Fit.reweight requires method='mcmc', got a fit by {self._format_method()}")
        options = dict(self.options)
        if ess is not None:
            require_count("ess", ess, MIN_ESS_OPTION)
            options["ess"] = ess
        likelihood = self.likelihood_options.build_likelihood(
            self.declared().with_priors(**priors), self.source
        )
        settings = FitSettings(method=self.method, seed=self.seed, options=options, seconds=seconds)
        wrapper = partial(reweight_or_estimate, get_parameter_space(self.likelihood.traced_model))
        new_fit = fit_problem(type(self), likelihood, settings, self.estimation, wrapper=wrapper)
        warn_if_not_converged(new_fit)
        return new_fit

    def record(self) -> dict[str, Any]:
        """Return the row count, information criteria, run statistics and estimates, ready for JSON."""
        criteria = {"dic": self.dic} if self.bayesian else {"aic": self.aic, "bic": self.bic}
        return {"model": self.name, "rows": self.schema.observed_row_count, **criteria, **super().record()}

    @property
    def _is_penalized(self) -> bool:
        optimization = self.estimation.optimization
        return optimization is not None and optimization.is_penalized

    @cached_property
    def _state_posterior(self) -> StatePosterior:
        return _build_state_posterior(self, self.likelihood, self.seed)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.likelihood, self._state_posterior, self.estimation.unconstrained_draws)

    def _require_history(self, attribute_name: str) -> SequentialHistory:
        if self.estimation.history is None:
            raise DataError(
                f"Fit.{attribute_name} requires method='smc' with sampler='smc2' or 'online', "
                f"got a fit by {self._format_method()}"
            )
        return self.estimation.history

    def _run_checks(self) -> Iterable[CheckResult]:
        return run_state_space_checks(
            self.estimation, self.likelihood_statistics, self._state_posterior, self.seed
        )

    def _compute_signature(self) -> np.ndarray:
        bound_model = self.likelihood.bound_model
        layout = bound_model.traced_model.layout
        labels = list_labels(layout.parameters) + list_labels(layout.deterministic_sites)
        fitted_labels = list(self.estimates.index)
        if labels != fitted_labels:
            raise ModelError(
                f"fitted with the parameters {fitted_labels}, but "
                f"{bound_model.traced_model.model.name} has {labels}"
            )
        return compute_signature(bound_model, self.estimation.central_point)

    def _prepare_for_saving(self) -> Self:
        """Compute the tables that a fit loaded without its model could not, and drop columns of text."""
        if self.model is not None:
            computations: list[Callable[[], Any]] = [partial(self.states, kind) for kind in STATE_KINDS]
            for compute in (*computations, lambda: self.scores, self.diagnose):
                with suppress(InferenceError):  # one failure must not prevent saving the other results
                    compute()
        # Text is no part of any result, and may be private.
        numeric_types = ["number", "bool"]
        return replace(
            self, source=self.source.select_dtypes(numeric_types), data=self.data.select_dtypes(numeric_types)
        )

    def _format_method(self) -> str:
        if self.estimation.posterior is not None:
            return f"{self.method} ({self.estimation.posterior.sampler.name})"
        return "penalised mle" if self.method == "mle" and self._is_penalized else self.method

    def __repr__(self) -> str:
        figures = [_format_estimate("log-likelihood", self.loglik, self.loglik_error)]
        if math.isfinite(self.log_evidence):
            figures.append(_format_estimate("log-evidence", self.log_evidence, self.log_evidence_error))
        criteria = {"AIC": self.aic, "BIC": self.bic, "DIC": self.dic}
        figures += [f"{name} {value:.1f}" for name, value in criteria.items() if math.isfinite(value)]
        return (
            f"{self.name} by {self._format_method()}, {self.likelihood_statistics.filter_name} filter, "
            f"{self.schema.observed_row_count:,} rows: {self.status}\n"
            f"{', '.join(figures)}\n{self.estimates.to_string(float_format='{:.4g}'.format, na_rep='-')}"
        )


def build_ensemble(fit: Fit, likelihood: Likelihood, seed: int) -> Ensemble:
    """Return the runs of a filter at the parameters of `fit`, on the rows that `likelihood` is bound to."""
    return Ensemble(
        likelihood, _build_state_posterior(fit, likelihood, seed), fit.estimation.unconstrained_draws
    )


def _build_state_posterior(fit: Fit, likelihood: Likelihood, seed: int) -> StatePosterior:
    state_filter = find_filter(likelihood, fit.likelihood_statistics.filter_name)
    theta = get_parameter_space(likelihood.traced_model).constrain_point(fit.estimation.central_point)
    return StatePosterior(state_filter, theta, seed)


def get_state_posterior(fit: Fit) -> StatePosterior:
    """Return the states at the parameters of `fit.loglik`, which `fit` caches."""
    return fit._state_posterior


def get_ensemble(fit: Fit) -> Ensemble:
    """Return the ensemble on the fitted rows, which `fit` caches."""
    return fit._ensemble


def _format_estimate(name: str, value: float, standard_error: float) -> str:
    text = f"{name} {value:.2f}"
    return f"{text} ± {standard_error:.2f}" if standard_error else text
