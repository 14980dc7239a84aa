"""The distribution of the states given the data, at one value of the parameters."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from latentzoo._base.errors import DataError, InferenceError, format_choices, get_choice
from latentzoo._base.tables import format_row_label
from latentzoo.inference.filters.base import (
    ColumnSubsets,
    Filter,
    FilterOutput,
    GaussianMoments,
    StateDistribution,
    WeightedSamples,
)
from latentzoo.inference.model.declaration import StateSpace, Step, list_columns
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.layout import list_labels
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.compilation import compile_kernel

from .state_sampling import SINGLE_SHARD, Shard, draw_stratified_states, iterate_weighted_samples

STATE_KINDS = ("predicted", "filtered", "smoothed")


class _ForwardPass(NamedTuple):
    output: FilterOutput
    scores: np.ndarray  # (data rows, subsets); NaN where no column of the subset is observed


def validate_state_kind(kind: str) -> None:
    """Raise a `DataError` unless `kind` is one of `STATE_KINDS`."""
    get_choice("kind of state", kind, dict.fromkeys(STATE_KINDS))


class StatePosterior:
    """Runs a filter and its smoother on first use, and caches their output.

    Every method that runs them raises `InferenceError` if the filter fails, and `DataError` for an
    unknown `kind`.

    Args:
        state_filter: The filter, which holds the model and the data.
        theta: The parameters, shape (parameters,).
        seed: Determines all random numbers.
    """

    def __init__(self, state_filter: Filter, theta: np.ndarray, seed: int) -> None:
        self.state_filter = state_filter
        self.theta = theta
        self.seed = seed
        self.bound_model = state_filter.bound_model
        self.traced_model = state_filter.traced_model
        self.observed_columns = self.traced_model.layout.observed_columns
        self.row_count = len(self.bound_model.data)

    @property
    def state_names(self) -> list[str]:
        """The labels of the coordinates, then those of the derived quantities."""
        layout = self.traced_model.layout
        coordinates = zip(
            list_labels(layout.components), self.traced_model.structure.is_sign_symmetric, strict=True
        )
        names = [f"|{label}|" if is_sign_symmetric else label for label, is_sign_symmetric in coordinates]
        return names + list_labels(layout.derived)

    @property
    def discrete_mask(self) -> list[bool]:
        """Whether each coordinate of the state is discrete."""
        components = self.traced_model.layout.components
        return [component.is_discrete for component in components for _ in component.labels]

    @property
    def marginal_scores(self) -> np.ndarray:
        """Each series' one-step log predictive density, shape (data rows, series)."""
        return self._forward_pass.scores[:, : len(self.observed_columns)]

    @property
    def ess(self) -> np.ndarray | None:
        """The effective sample size, shape (data rows,); None for a filter without particles."""
        ess = self._forward_pass.output.ess
        return None if ess is None else np.asarray(ess)[: self.row_count]

    def compute_joint_scores(self, series: Sequence[Hashable] | None) -> np.ndarray:
        """Return `FilterRun.joint_scores` as an array of shape (data rows,)."""
        series = series or self.observed_columns
        for name in series:
            if name not in self.observed_columns:
                raise DataError(f"{name!r} is not observed; {format_choices(name, self.observed_columns)}")
        subset = tuple(sorted(map(self.observed_columns.index, set(series))))
        if subset in self._default_subsets:
            return self._forward_pass.scores[:, self._default_subsets.index(subset)]
        return self._run_forward_pass((subset,)).scores[:, 0]

    def get_distribution(self, kind: str) -> StateDistribution:
        """Return the states of `kind` on all rows, padding included, with sign symmetries folded."""
        validate_state_kind(kind)
        distribution = self._smoothed if kind == "smoothed" else getattr(self._forward_pass.output, kind)
        if isinstance(distribution, GaussianMoments):
            return distribution
        return WeightedSamples(self.fold_signs(distribution.points), np.asarray(distribution.weights))

    def extract_last_state(self, kind: str) -> StateDistribution:
        """Return the last data row of `get_distribution(kind)`, as a copy that keeps no other row alive."""
        distribution = self.get_distribution(kind)
        rows = slice(self.row_count - 1, self.row_count)
        return type(distribution)(*(np.array(field[rows]) for field in distribution))

    def fold_signs(self, points: Array) -> np.ndarray:
        """Replace each sign-symmetric coordinate, on the last axis of `points`, by its magnitude."""
        indices = np.flatnonzero(self.traced_model.structure.is_sign_symmetric)
        if not len(indices):
            return np.asarray(points)
        folded = np.array(points)
        folded[..., indices] = np.abs(folded[..., indices])
        return folded

    def compute_derived(self, states: np.ndarray, rows: slice = slice(None)) -> Array:
        """Map states (rows, points, dimension) on a slice of the padded rows to (rows, points, values)."""
        return self.traced_model.get_kernel(_compute_derived)(self.theta, self._select_inputs(rows), states)

    def _select_inputs(self, rows: slice) -> ModelInputs:
        return jax.tree.map(lambda field: field[rows], self.bound_model.host_inputs)

    def compute_expectation(
        self, function: Callable[[StateSpace, Any, Step], Array], kind: str
    ) -> np.ndarray:
        """Return `FilterRun.expect`, of shape (data rows, ...)."""

        def compute_means(system: FlatStateSpace, samples: WeightedSamples) -> Array:
            def evaluate_function(state: Array, row: ModelInputs) -> Array:
                program = system.program
                return program.call_user_function(
                    "the function",
                    function,
                    program.return_value,
                    system.layout.unflatten_state(state),
                    system.build_step(row),
                )

            def compute_row_mean(inputs: tuple[Array, Array, ModelInputs]) -> Array:
                points, weights, row = inputs
                return jax.vmap(evaluate_function, (0, None), -1)(points, row) @ weights

            return jax.lax.map(compute_row_mean, (samples.points, samples.weights, system.inputs))

        blocks = iterate_weighted_samples(self.get_distribution(kind))
        kernel = compile_kernel(self.traced_model.make_traceable(compute_means))
        means = [
            np.asarray(kernel(self.theta, self._select_inputs(rows), samples)) for rows, samples in blocks
        ]
        return np.concatenate(means)[: self.row_count]

    def sample_states(
        self, kind: str, draw_count: int, rows: slice = slice(None), shard: Shard = SINGLE_SHARD
    ) -> np.ndarray:
        """Draw equally weighted states.

        Args:
            kind: One of `STATE_KINDS`.
            draw_count: Draws on each row.
            rows: Selects among the padded rows.
            shard: The position of these draws in a pooled sample.

        Returns:
            Shape (rows, draw_count, dimension).
        """
        rng = np.random.default_rng(self.seed)
        return draw_stratified_states(self.get_distribution(kind), draw_count, shard, rng, rows)

    def sample_states_with_derived(self, kind: str, draw_count: int, shard: Shard) -> np.ndarray:
        """As `sample_states`, with the result of shape (data rows, draw_count, len(state_names))."""
        states = self.sample_states(kind, draw_count, shard=shard)
        if self.traced_model.layout.derived:
            states = np.concatenate([states, self.compute_derived(states)], axis=-1)
        return states[: self.row_count]

    @cached_property
    def _default_subsets(self) -> ColumnSubsets:
        """Each series alone, all series, and all but those that `Model.observe` added."""
        all_columns = tuple(range(len(self.observed_columns)))
        added_names = {name for key, _ in self.traced_model.model.added for name in list_columns(key)}
        declared_columns = tuple(
            index for index in all_columns if self.observed_columns[index] not in added_names
        )
        single_columns = [(column,) for column in all_columns]
        return tuple(dict.fromkeys([*single_columns, all_columns, declared_columns or all_columns]))

    @cached_property
    def _forward_pass(self) -> _ForwardPass:
        return self._run_forward_pass(self._default_subsets)

    @cached_property
    def _smoothed(self) -> StateDistribution:
        return self.state_filter.run_smoother(self.theta, self.seed)

    def _run_forward_pass(self, subsets: ColumnSubsets) -> _ForwardPass:
        output = self.state_filter.run_filter(self.theta, self.seed, subsets)
        if isinstance(output.filtered, WeightedSamples):
            has_weight = np.asarray(output.filtered.weights)[: self.row_count].sum(axis=1) > 0
            if not has_weight.all():
                label = format_row_label(self.bound_model.data.index[has_weight.argmin()])
                raise InferenceError(f"filter={self.state_filter.name!r}: all weights are zero at {label}")
        observed_mask = ~np.isnan(self.bound_model.host_inputs.observed[: self.row_count])
        is_scored = np.column_stack([observed_mask[:, list(subset)].any(axis=1) for subset in subsets])
        return _ForwardPass(output, np.where(is_scored, np.asarray(output.scores)[: self.row_count], np.nan))


def _compute_derived(system: FlatStateSpace, states: Array) -> Array:
    compute_row = jax.vmap(system.compute_derived, (0, None))
    return jax.lax.map(lambda inputs: compute_row(*inputs), (states, system.inputs))
