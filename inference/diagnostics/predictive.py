"""Prior and posterior predictive checks (Gelman, Meng and Stern 1996).

Data sets are simulated from the model on the rows of the real one. A feature of a series, such as its
kurtosis, is flagged if its real value lies far in a tail of its simulated values.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd

from latentzoo._base import limits
from latentzoo._base.errors import ModelError, require_count
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.model.binding import BoundModel, bind_data
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.model.paths import simulate_paths
from latentzoo.inference.prediction.state_posterior import StatePosterior
from latentzoo.inference.runtime.sampling import thin_draws

from .idata import build_replicates_group, build_series_group

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

_MIN_TAIL_PROBABILITY = 0.01  # two-sided; below it a feature is flagged
_MIN_DRAWS = 20  # fewer cannot outline a 95% range
_MIN_OBSERVATIONS = 3  # of a series, for its skewness and autocorrelation


@dataclass(frozen=True, repr=False)
class PredictiveCheck:
    """The result of a prior or posterior predictive check.

    Attributes:
        table: By series and feature, the `observed` value, the simulations' `lower`, `median` and `upper`
            quantiles (2.5%, 50% and 97.5%), and the two-sided p-value `tail`.
        idata: An ArviZ DataTree with the data and the simulations.
    """

    table: pd.DataFrame
    idata: DataTree

    @property
    def problems(self) -> list[tuple[object, str]]:
        """The (series, feature) pairs whose `tail` is below 0.01."""
        return list(self.table.index[self.table["tail"] < _MIN_TAIL_PROBABILITY])

    def __repr__(self) -> str:
        if self.problems:
            features = "; ".join(f"the {feature} of {name}" for name, feature in self.problems)
            summary = f"Simulated data almost never match {features}."
        else:
            summary = "The data look like the simulations."
        return f"{summary}\n{self.table.to_string(float_format='{:.3g}'.format)}"


def prior_predictive(model: Model, data: pd.DataFrame, *, draws: int = 400, seed: int = 0) -> PredictiveCheck:
    """Compare features of the data with those of data simulated from the priors, on the same rows.

    Args:
        model: A state-space model.
        data: The table that it would be fitted to.
        draws: Number of simulated data sets.
        seed: Determines all random numbers.

    Returns:
        The comparison, and the simulations.

    Raises:
        ModelError: If a prior is improper or the initial state is diffuse.
        DataError: If `draws` is too small, or the simulations would not fit in memory.
    """
    from xarray import DataTree  # slow to import, and a fit does not need it

    bound_model = bind_data(model, data)
    _validate_draw_count(bound_model, draws)
    space = get_parameter_space(bound_model.traced_model)
    if bound_model.traced_model.structure.is_diffuse.any() or not space.has_proper_prior:
        raise ModelError(
            "a Diffuse start or an improper prior cannot be simulated; give the model a proper one"
        )
    table, replicates = _compare_with_simulations(
        bound_model, space.sample_finite_points(seed, draws), None, seed
    )
    observed_data = build_series_group(bound_model.data, bound_model.traced_model.layout.observed_columns)
    groups = {"observed_data": observed_data, "prior_predictive": replicates}
    return PredictiveCheck(table, DataTree.from_dict(groups))


def check_posterior_predictive(
    result: StateSpaceResult,
    state_posterior: StatePosterior,
    idata: DataTree,
    draw_count: int,
    seed: int,
) -> PredictiveCheck:
    """Compare features of the data with those of data simulated from a result.

    Simulations begin at the smoothed first state, since a vague start would say nothing of the data.

    Args:
        result: What the estimator returned.
        state_posterior: The states at the result's central point.
        idata: The result's tree, to a copy of which the simulations are added.
        draw_count: Number of simulated data sets.
        seed: Determines all random numbers.

    Returns:
        The comparison, and the simulations.

    Raises:
        DataError: If `draw_count` is too small, or the simulations would not fit in memory.
    """
    bound_model = state_posterior.bound_model
    _validate_draw_count(bound_model, draw_count)
    points = result.posterior.unconstrained_draws if result.posterior else result.central_point
    (stratified_states,) = state_posterior.sample_states("smoothed", draw_count, slice(1))
    initial_states = np.random.default_rng(seed).permutation(stratified_states)
    table, replicates = _compare_with_simulations(
        bound_model, thin_draws(points, draw_count), initial_states, seed
    )
    tree = idata.copy()
    tree["posterior_predictive"] = replicates
    return PredictiveCheck(table, tree)


def _validate_draw_count(bound_model: BoundModel, draw_count: int) -> None:
    require_count("draws", draw_count, _MIN_DRAWS)
    # The simulations, and a masked copy.
    number_count = 2 * draw_count * bound_model.host_inputs.observed.size
    limits.require_within(number_count, limits.MAX_STORED_VALUES, "numbers in the simulations")


def _simulate_replicates(
    bound_model: BoundModel, points: np.ndarray, initial_states: np.ndarray | None, seed: int
) -> np.ndarray:
    """Return one data set for each unconstrained point, as (rows, points, series)."""
    traced_model = bound_model.traced_model
    has_initial_states = initial_states is not None
    simulate = traced_model.make_traceable(simulate_paths, has_initial_states)
    kernel = traced_model.compile_once(
        (simulate_paths, has_initial_states, "replicates"),
        jax.vmap(
            lambda theta, rows, state, seed: simulate(theta, rows, state[None], seed)[1][:, 0],
            in_axes=(0, None, 0, 0),
            out_axes=1,
        ),
    )
    if initial_states is None:
        initial_states = np.zeros((len(points), traced_model.layout.dimension))
    thetas = get_parameter_space(traced_model).constrain_points(points).theta
    seeds = np.random.default_rng(seed).integers(2**62, size=len(points))
    return np.array(kernel(thetas, bound_model.inputs, initial_states, seeds))[: len(bound_model.data)]


def _compare_with_simulations(
    bound_model: BoundModel, points: np.ndarray, initial_states: np.ndarray | None, seed: int
) -> tuple[pd.DataFrame, Dataset]:
    names = bound_model.traced_model.layout.observed_columns
    replicates = _simulate_replicates(bound_model, points, initial_states, seed)
    observed = bound_model.host_inputs.observed[: len(bound_model.data)]
    rows = {}
    for column, name in enumerate(names):
        observed_mask = ~np.isnan(observed[:, column])
        if observed_mask.sum() < _MIN_OBSERVATIONS:
            continue
        series = np.column_stack([observed[observed_mask, column], replicates[observed_mask, :, column]])
        for feature, values in _compute_features(series).items():
            actual = values[0]
            simulated = values[1:][np.isfinite(values[1:])]
            if len(simulated) and np.isfinite(actual):
                quantiles = np.quantile(simulated, [0.025, 0.5, 0.975])
                rows[name, feature] = [actual, *quantiles, _compute_tail_probability(actual, simulated)]
    if not rows:
        raise ModelError(
            "there is nothing to compare: the series are too short, or every simulation overflows"
        )
    index = pd.MultiIndex.from_tuples(rows, names=["series", "feature"])
    table = pd.DataFrame(rows.values(), index, ["observed", "lower", "median", "upper", "tail"])
    masked_replicates = np.where(np.isnan(observed)[:, None], np.nan, replicates)
    return table, build_replicates_group(masked_replicates, bound_model.data.index, names)


def _compute_tail_probability(actual: float, simulated: np.ndarray) -> float:
    """Return the two-sided Monte Carlo p-value."""
    extreme_count = min((simulated <= actual).sum(), (simulated >= actual).sum())
    return min(2 * (extreme_count + 1) / (len(simulated) + 1), 1.0)


def _compute_features(series: np.ndarray) -> dict[str, np.ndarray]:
    """Return the features of each column of `series`, which has shape (rows, data sets)."""
    with np.errstate(all="ignore"):
        standardized = (series - series.mean(axis=0)) / series.std(axis=0)
        magnitudes = np.abs(standardized)
        return {
            "mean": series.mean(axis=0),
            "standard deviation": series.std(axis=0),
            "skewness": (standardized**3).mean(axis=0),
            "kurtosis": (standardized**4).mean(axis=0),
            "minimum": series.min(axis=0),
            "maximum": series.max(axis=0),
            "size of changes": np.diff(series, axis=0).std(axis=0),
            "autocorrelation": _compute_autocorrelation(standardized),
            "clustering": _compute_autocorrelation(magnitudes - magnitudes.mean(axis=0)),
        }


def _compute_autocorrelation(centered: np.ndarray) -> np.ndarray:
    return (centered[1:] * centered[:-1]).sum(axis=0) / (centered**2).sum(axis=0)
