"""The factors of a two-coordinate model's density, and a proof of what each one reads.

The transition density is a product of two factors, one for each coordinate. A factor's table has four
dimensions: the two old coordinates (0 and 1) and the two new ones (2 and 3). Every dimension that it does
not read has length one, and saves a factor of the axis length in time and memory.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import Distribution

from latentzoo.inference.model.dependence import ANY, CONSTANT, LINEAR, analyze_dependence, has_only_terms
from latentzoo.inference.model.distributions import (
    as_gaussian,
    as_student_t,
    compute_log_density,
    has_marginals,
    unwrap_distribution,
)
from latentzoo.inference.model.inputs import ModelInputs, build_blank_inputs
from latentzoo.inference.model.layout import Slot, count_elements, flatten_arrays
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.model.traced_model import TracedModel
from latentzoo.inference.runtime.linalg import LOG_2PI

COORDINATES = (0, 1)
OLD_DIMENSIONS = frozenset({0, 1})
NEW_DIMENSIONS = frozenset({2, 3})
MAX_OUTCOME_COUNT = 64  # of a discrete coordinate; about the length of a coarse continuous axis
_SOFT_BOUND_TYPES = (
    dist.LeftTruncatedDistribution,
    dist.RightTruncatedDistribution,
    dist.TwoSidedTruncatedDistribution,
    dist.Uniform,
)

type Dimensions = frozenset[int]


class Dependencies(NamedTuple):
    """What has been proved about the factors. Each tuple has an entry for each coordinate.

    Attributes:
        unsupported_reason: Why the model cannot be tabulated, or None.
        factor_dimensions: The dimensions that the transition factor reads.
        is_time_varying: Whether the transition factor reads the row.
        has_constant_support: Whether the transition's support is the same for all states and rows.
        has_light_tails: Whether the coordinate is normal, with steps of one scale at all states and rows.
        has_soft_bounds: Whether the support is an argument of the initial distribution and of the
            transition, as with truncation, and not a property of their types. Shape (2, coordinate).
        column_reads: Shape (observed column, coordinate): the column's distribution reads the coordinate.
        has_linear_locations: Whether the steps are normal, the observations normal or Student-t, and all
            their locations linear in the state. Only outliers can then give the path a second mode.
    """

    unsupported_reason: str | None
    factor_dimensions: tuple[Dimensions, ...]
    is_time_varying: tuple[bool, ...]
    has_constant_support: tuple[bool, ...]
    has_light_tails: tuple[bool, ...]
    has_soft_bounds: np.ndarray
    column_reads: np.ndarray
    has_linear_locations: bool


def select_coordinate[T](per_component: list[T], coordinate: int) -> T:
    """Return the entry of the state component that holds `coordinate`."""
    return per_component[coordinate if len(per_component) == len(COORDINATES) else 0]


def compute_factor_log_density(distributions: list[Distribution], state: Array, coordinate: int) -> Array:
    """Return the log-density of one coordinate of `state`, shape (2,), under its component's distribution.

    In a component that holds both coordinates, the second is conditional on the first.
    """
    distribution = select_coordinate(distributions, coordinate)
    if len(distributions) == len(COORDINATES):
        return compute_log_density(distribution, state[coordinate].reshape(distribution.shape()))
    if gaussian := as_gaussian(distribution):
        return compute_gaussian_factor(gaussian.loc, gaussian.scale_tril, state, coordinate)
    shape = distribution.shape()
    if coordinate == 1 and unwrap_distribution(distribution).event_shape:
        marginal = compute_factor_log_density(distributions, state, 0)
        joint = compute_log_density(distribution, state.reshape(shape))
        return jnp.where(marginal == -jnp.inf, marginal, joint - marginal)
    is_selected = np.arange(len(COORDINATES)) == coordinate
    return compute_log_density(distribution, jnp.where(is_selected, state, jnp.nan).reshape(shape))


def compute_gaussian_factor(loc: Array, scale_tril: Array, state: Array, coordinate: int) -> Array:
    """Return the log-density of the first coordinate of a normal vector, or of the second given the first."""
    deviation = state[coordinate] - loc[coordinate]
    if coordinate == 1:
        deviation -= scale_tril[1, 0] * (state[0] - loc[0]) / scale_tril[0, 0]
    scale = scale_tril[coordinate, coordinate]
    return -((deviation / scale) ** 2) / 2 - jnp.log(scale) - LOG_2PI / 2


def get_bounds(distribution: Any, coordinate: int) -> Array:
    """Return the lower and upper bound of a coordinate's support, which are infinite if it has none."""
    support = getattr(distribution, "support", None)
    while hasattr(support, "base_constraint"):
        support = support.base_constraint  # type: ignore[union-attr]
    bounds = (getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf))
    return jnp.stack(
        [jnp.resize(jnp.asarray(bound, float), (len(COORDINATES),))[coordinate] for bound in bounds]
    )


def prove_dependencies(traced_model: TracedModel) -> Dependencies:
    """Trace the factors of a model with two coordinates, and find the inputs of each."""
    layout = traced_model.layout
    reasons: list[str] = []
    has_soft_bounds = np.zeros((2, len(COORDINATES)), bool)

    def collect_terms(states: Array, theta: Array, inputs: ModelInputs) -> list[Array]:
        system = FlatStateSpace(traced_model, theta, inputs)
        old_state, new_state = states[:2], states[2:]
        transitions = system.get_transitions(old_state, new_state, system.first_row)
        initials = [system.initial_distributions[component.name] for component in layout.components]
        for declaration in zip(layout.components, initials, transitions, strict=True):
            if reason := _find_unsupported_reason(*declaration):
                reasons.append(reason)
        for stage, distributions in enumerate((initials, transitions)):
            has_soft_bounds[stage] = [
                _has_soft_bounds(select_coordinate(distributions, k)) for k in COORDINATES
            ]
        observations = system.get_observations(new_state, system.first_row)
        forms = [as_gaussian(value) or as_student_t(value) for value in observations.values()]
        # A product of the coordinates stands for a distribution that has no location.
        locations = [form.loc if form else new_state.prod() for form in forms]
        return [
            flatten_arrays([system.join_gaussians(transitions).loc, *locations]),
            *(_trace_factor(transitions, new_state, k) for k in COORDINATES),
            *(get_bounds(select_coordinate(transitions, k), k) for k in COORDINATES),
            *system.join_gaussians(transitions).scale_tril,
            *(
                compute_log_density(observations[group.name], group.extract_array(system.first_row.observed))
                for group in layout.observation_groups
            ),
        ]

    theta = np.zeros(count_elements(layout.parameters))
    inputs = build_blank_inputs(layout)
    traced = jax.make_jaxpr(collect_terms)(np.zeros(4), theta, inputs)

    def analyze_outputs(state_terms: np.ndarray, row_kinds: int) -> list[np.ndarray]:
        row_terms = jax.tree.map(lambda field: np.full(field.shape, row_kinds), inputs)
        if traced_model.has_constant_dt:
            row_terms = row_terms._replace(dt=np.full(1, CONSTANT))
        return analyze_dependence(traced, [state_terms, np.full(theta.shape, CONSTANT), *row_terms])

    def find_varying_outputs(dimension: int | None) -> np.ndarray:
        """Vary one dimension, or the row if that is None."""
        state_terms = np.where(np.arange(4) == dimension, ANY, CONSTANT)
        outputs = analyze_outputs(state_terms, ANY if dimension is None else CONSTANT)[1:]
        return np.array([not has_only_terms(terms, CONSTANT) for terms in outputs])

    location_terms = analyze_outputs(np.full(4, LINEAR), CONSTANT)[0]
    reads_state = np.array([find_varying_outputs(dimension) for dimension in range(4)]).T
    reads_row = find_varying_outputs(None)
    factor_reads, _, group_reads = np.split(reads_state, [2, 6])
    has_constant_support, has_constant_scale = np.split(~(reads_state.any(axis=1) | reads_row)[2:6], 2)
    for k in COORDINATES:
        factor_reads[k, 2 + k] = True
        factor_reads[k, k] |= not factor_reads[1 - k, k]  # some factor must sum the old coordinate out
    group_sizes = [len(group.labels) for group in layout.observation_groups]
    return Dependencies(
        unsupported_reason=next(iter(reasons), None),
        factor_dimensions=tuple(frozenset(np.flatnonzero(reads).tolist()) for reads in factor_reads),
        is_time_varying=tuple(reads_row[:2].tolist()),
        has_constant_support=tuple(has_constant_support.tolist()),
        has_light_tails=tuple((traced_model.structure.is_gaussian & has_constant_scale).tolist()),
        has_soft_bounds=has_soft_bounds,
        column_reads=np.repeat(group_reads[:, 2:], group_sizes, axis=0),
        has_linear_locations=bool(traced_model.structure.is_gaussian.all())
        and has_only_terms(location_terms, CONSTANT | LINEAR),
    )


def _trace_factor(transitions: list[Distribution], new_state: Array, coordinate: int) -> Array:
    """A value with the factor's inputs. The proof cannot see through the NaN that selects an element."""
    base = unwrap_distribution(transitions[0])
    if len(transitions) == 1 and not base.event_shape and not as_gaussian(base):
        values = new_state.reshape(transitions[0].shape())
        return base.log_prob(values.astype(int) if base.is_discrete else values).ravel()[coordinate]
    return compute_factor_log_density(transitions, new_state, coordinate)


def _has_soft_bounds(distribution: Any) -> bool:
    return isinstance(distribution, Distribution) and isinstance(
        unwrap_distribution(distribution), _SOFT_BOUND_TYPES
    )


def _find_unsupported_reason(component: Slot, initial: Any, transition: Distribution) -> str | None:
    bases = [unwrap_distribution(value) for value in (initial, transition) if isinstance(value, Distribution)]
    for base in bases:
        if base.event_shape and not has_marginals(base):
            return f"{type(base).__name__} has no known marginal to factor it with"
    if not component.is_discrete and not any(base.is_discrete for base in bases):
        return None
    outcome_count = count_outcomes(transition)
    if not 0 < outcome_count <= MAX_OUTCOME_COUNT:
        name = type(bases[-1]).__name__
        return f"{name} does not have a fixed support of at most {MAX_OUTCOME_COUNT} outcomes"
    if not isinstance(bases[0], dist.Delta) and not 0 < count_outcomes(bases[0]) <= outcome_count:
        return f"the initial distribution of {component.name!r} has outcomes that its transition lacks"
    return None


def count_outcomes(distribution: Distribution) -> int:
    """Return the size of a discrete support, or zero if it is infinite or depends on a traced argument."""
    try:
        return len(unwrap_distribution(distribution).enumerate_support(expand=False))
    except NotImplementedError, jax.errors.JAXTypeError:
        return 0
