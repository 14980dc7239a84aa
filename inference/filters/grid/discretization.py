"""A grid over one state coordinate, and the transition of probability masses on it.

A bounded coordinate is gridded in its unconstrained form, and a lone discrete one on its own outcomes,
which is exact. Enumerated discrete components multiply the grid by their outcomes (branches). Such a
component is "transient" if nothing reads it on a later row, as with a jump, and "persistent" otherwise.
Transient components are summed out unless they are to be reported.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.transforms import IdentityTransform, biject_to
from scipy import special

from latentzoo.inference.model.distributions import as_gaussian, compute_log_density, nan_if_invalid
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace, ModelTrace
from latentzoo.inference.runtime.linalg import LOG_2PI

type TransformPair = tuple[Callable[[Array], Array], Callable[[Array], Array]]  # a map and its inverse

# A Gaussian that is too narrow for the grid is replaced by a Hermite distributed approximating
# functional (DAF: Hoffman, Nayar, Sharafeddin and Kouri 1991), a wider Gaussian times a polynomial.
DAF_ORDER = 12  # degree in the squared distance; preserves the first 2 * DAF_ORDER + 1 moments
DAF_WIDTH = 28**0.5 / np.pi  # grid spacings; with less, an oscillation would grow on every row
DAF_MAX_EXPONENT = 1000.0  # the Gaussian factor is zero beyond this, and the polynomial must not overflow
DAF_COEFFICIENTS = np.array(
    [np.pad(special.genlaguerre(order, -0.5).c, (DAF_ORDER - order, 0)) for order in range(DAF_ORDER + 1)]
)
# The standard deviation, in grid spacings, below which the DAF is used. Plain masses are more accurate
# far out in the tails, which matter unless the model has jumps.
DAF_THRESHOLD = 0.7
DAF_THRESHOLD_WITH_BRANCHES = 0.9


def get_grid_mask(problem: ModelTrace) -> np.ndarray:
    """Return a mask, shape (dimension,), of the coordinates that remain after enumerating the branches."""
    return ~problem.structure.is_enumerated | (problem.layout.dimension == 1)


def has_constant_kernel(problem: ModelTrace) -> bool:
    """Return whether the transition densities between grid values are the same on every row."""
    return problem.is_time_invariant or bool(
        problem.structure.has_constant_transition[get_grid_mask(problem)].all()
    )


def find_shared_support(system: FlatStateSpace) -> constraints.Constraint | None:
    """Return the transition's support if it is constant and contains the initial one; otherwise None."""
    axis = int(get_grid_mask(system.traced_model).argmax())
    if system.traced_model.structure.is_gaussian[axis]:
        return constraints.real
    zero_state = jnp.zeros(system.dimension)
    transition = system.get_transitions(zero_state, zero_state, system.first_row)[axis]
    initial = system.initial_distributions[system.layout.components[axis].name]
    support = _unwrap_support(transition.support)
    if system.dimension > 1:  # a sinh grid spans the real line, on the scale of a normal initial distribution
        return support if support is constraints.real and as_gaussian(initial) else None
    low, high = _get_bounds(support)
    initial_low, initial_high = _get_bounds(_unwrap_support(getattr(initial, "support", constraints.real)))
    # A traced bound is NaN, and fails either comparison.
    contains_initial = (low == -np.inf or low <= initial_low) and (high == np.inf or initial_high <= high)
    return support if contains_initial else None


def _unwrap_support(support: Any) -> constraints.Constraint:
    return support.base_constraint if isinstance(support, constraints.independent) else support


def _get_bounds(support: constraints.Constraint) -> list[float]:
    bounds = (getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf))
    return [np.nan if isinstance(bound, jax.core.Tracer) else np.asarray(bound).item() for bound in bounds]


def build_support_transform(system: FlatStateSpace) -> TransformPair:
    """Return the map from the real line onto the shared support, or else the identity, and its inverse."""
    support = find_shared_support(system)
    transform = IdentityTransform() if support is None else biject_to(support)
    return transform, transform.inv


def build_grid_transform(system: FlatStateSpace) -> TransformPair:
    """Return the map from the evenly spaced grid coordinate to the state's coordinate, and its inverse."""
    axis = get_grid_mask(system.traced_model).argmax()
    if system.dimension > 1:  # a sinh grid: jumps reach far, but the state seldom stays there
        centre, scale = jax.lax.stop_gradient(
            (system.initial_gaussian.loc[axis], 2 * system.initial_gaussian.scale_tril[axis, axis])
        )
        # XLA's own sinh takes far longer to compile, for an accuracy near zero that is not needed.
        return (
            lambda position: centre + scale * (jnp.exp(position) - jnp.exp(-position)) / 2,
            lambda value: jnp.arcsinh((value - centre) / scale),
        )
    return build_support_transform(system)


def list_outcomes(system: FlatStateSpace) -> Array:
    """Return the values of a lone discrete coordinate, shape (outcomes,)."""
    transition = system.get_transitions(jnp.zeros(1), jnp.zeros(1), system.first_row)[0]
    return transition.enumerate_support(expand=False).astype(float).ravel()


def list_branches(traced_model: ModelTrace) -> np.ndarray:
    """Return the enumerated coordinates' values, shape (transient, persistent, dimension)."""
    structure = traced_model.structure
    states = structure.enumerated_states * ~get_grid_mask(traced_model)
    transient = np.unique(states * structure.is_transient, axis=0)
    persistent = np.unique(states * ~structure.is_transient, axis=0)
    return transient[:, None] + persistent


def build_states(traced_model: ModelTrace, values: Array) -> Array:
    """Combine the branches with `values`, as shape (transient, persistent, values, dimension)."""
    return jnp.where(get_grid_mask(traced_model), values[:, None], list_branches(traced_model)[:, :, None])


def compute_initial_log_densities(system: FlatStateSpace, values: Array) -> Array:
    """Return the gridded coordinate's initial log-density at `values`, shape (values,)."""
    axis = int(get_grid_mask(system.traced_model).argmax())
    initial = system.initial_distributions[system.layout.components[axis].name]

    def evaluate_initial(value: Array) -> Array:
        if isinstance(initial, Distribution):
            return compute_log_density(initial, value.reshape(initial.shape()))
        return jax.scipy.stats.norm.logpdf(
            value, system.initial_gaussian.loc[axis], system.initial_gaussian.scale_tril[axis, axis]
        )

    return jax.vmap(evaluate_initial)(values)


def compute_initial_branch_log_probabilities(system: FlatStateSpace) -> Array:
    """Return shape (transient, persistent)."""
    if system.dimension == 1:
        return jnp.zeros((1, 1))
    branches = jnp.asarray(list_branches(system.traced_model))
    return jax.vmap(jax.vmap(system.compute_enumerated_log_prob))(branches)


def compute_branch_log_probabilities(system: FlatStateSpace, sources: Array, row: ModelInputs) -> Array:
    """Map `sources`, shape (sources, dimension), to shape (sources, transient, persistent)."""
    if system.dimension == 1:
        return jnp.zeros((len(sources), 1, 1))
    indices = np.flatnonzero(~get_grid_mask(system.traced_model))

    def compute_log_probability(source: Array, branch: Array) -> Array:
        transitions = system.get_transitions(source, branch, row)
        return sum(
            (
                compute_log_density(transitions[index], branch[index]) + nan_if_invalid(transitions[index])
                for index in indices
            ),
            jnp.zeros(()),
        )

    vectorized = jnp.vectorize(compute_log_probability, signature="(d),(d)->()")
    return vectorized(sources[:, None, None], list_branches(system.traced_model))


def compute_value_log_densities(
    system: FlatStateSpace, sources: Array, values: Array, row: ModelInputs
) -> Array:
    """Return log-densities given the source and branch, shape (sources, transient, persistent, values)."""
    axis = int(get_grid_mask(system.traced_model).argmax())

    def compute_log_densities(source: Array, branch: Array) -> Array:
        if not system.traced_model.structure.is_gaussian[axis]:
            distribution = system.get_transitions(source, branch, row)[axis]
            log_densities = jax.vmap(
                lambda value: compute_log_density(distribution, value.reshape(distribution.shape()))
            )(values)
            return log_densities + nan_if_invalid(distribution)
        transition = system.get_gaussian_transition(source, branch, row)
        scale = transition.scale_tril[axis, axis]
        return -(((values - transition.loc[axis]) / scale) ** 2) / 2 - (jnp.log(scale) + LOG_2PI / 2)

    vectorized = jnp.vectorize(compute_log_densities, signature="(d),(d)->(v)")
    return vectorized(sources[:, None, None], list_branches(system.traced_model))


def multiply_in_lower_precision(left: Array, right: Array) -> Array:
    """Return `left @ right` as float64, computed in the lower of the operands' precisions."""
    dtype = min(left.dtype, right.dtype)
    return (left.astype(dtype) @ right.astype(dtype)).astype(float)


class StateGrid:
    """The states that carry a probability mass, with their initial masses and transition.

    Args:
        system: The state-space model.
        capacity: The number of values of the gridded coordinate. Ignored if that is discrete.
        limits: The first and last position in the evenly spaced coordinate, shape (2,).
        use_float32: Propagate the masses in single precision, which halves the time on a large grid.
        keep_transient: Keep the outcomes of transient components separate.
        floor: Added to every initial mass and transition probability.
        size: If given, only this many values span `limits`. The others repeat the last, and carry no mass.

    Attributes:
        values: Of the gridded coordinate, shape (values,).
        spacing: Around each value, shape (values,).
        weights: Of the quadrature, shape (values,): `spacing`, or zero beyond `size`.
        branches: Shape (transient outcomes, persistent outcomes, dimension).
        sources: The states that determine the next row, shape (sources, dimension).
        points: The states that carry a mass, shape (points, dimension): `sources`, repeated for each
            transient outcome if `keep_transient`.
    """

    def __init__(
        self,
        system: FlatStateSpace,
        capacity: int,
        limits: Array,
        use_float32: bool = False,
        keep_transient: bool = False,
        floor: Array | float = 0.0,
        size: Array | None = None,
    ) -> None:
        structure = system.traced_model.structure
        self.system = system
        self.keep_transient = keep_transient
        self.dtype = jnp.float32 if use_float32 else jnp.float64
        self.axis = int(get_grid_mask(system.traced_model).argmax())
        if structure.outcome_count:
            self.values = list_outcomes(system)
            self.spacing = jnp.ones(structure.outcome_count)
            is_used: Any = np.ones(structure.outcome_count, bool)
        else:
            last_index = (capacity if size is None else size) - 1
            is_used = np.arange(capacity) <= last_index
            step = (limits[1] - limits[0]) / last_index
            positions = limits[0] + step * jnp.minimum(np.arange(capacity), last_index)
            transform = build_grid_transform(system)[0]
            self.values, signed_spacing = jax.jvp(transform, (positions,), (jnp.full(capacity, step),))
            self.spacing = jnp.abs(signed_spacing)
        self.weights = self.spacing * is_used
        self.branches = list_branches(system.traced_model)
        states = build_states(system.traced_model, self.values)
        self.sources = states[0].reshape(-1, system.dimension)
        self.points = states.reshape(-1, system.dimension) if keep_transient else self.sources
        self._floors = floor * jnp.tile(is_used, len(self.points) // len(self.values))

    def compute_initial_masses(self) -> Array:
        """Return the initial distribution's mass at each point, shape (points,)."""
        masses = _cap_total_mass(
            jnp.exp(compute_initial_log_densities(self.system, self.values)) * self.weights
        )
        if self.system.dimension > 1:
            branch_probabilities = jnp.exp(compute_initial_branch_log_probabilities(self.system))
            masses = self._flatten_masses(branch_probabilities[..., None] * masses)
        return masses + self._floors

    def compute_transition_matrix(self, row: ModelInputs) -> Array:
        """Return the probabilities of the transition into `row`, shape (sources, points)."""
        masses = self._compute_branch_probabilities(row)[..., None] * self._compute_value_masses(row)
        return (self._flatten_masses(masses) + self._floors).astype(self.dtype)

    def build_propagator(self) -> Callable[[Array, ModelInputs], Array]:
        """Return the map from masses (points,) and the next row to that row's predicted masses.

        Whatever is the same on every row is computed once, here.
        """
        traced_model = self.system.traced_model
        matrix = None
        value_masses = None
        if traced_model.is_time_invariant:
            matrix = self.compute_transition_matrix(self.system.first_row)
        elif has_constant_kernel(traced_model):
            value_masses = self._compute_value_masses(self.system.first_row)
            value_masses = value_masses.transpose(1, 2, 0, 3).astype(self.dtype)
        elif traced_model.layout.dimension == 1 and traced_model.structure.is_gaussian.all():
            return self._propagate_gaussian

        def propagate(masses: Array, row: ModelInputs) -> Array:
            masses = masses.reshape(-1, len(self.sources)).sum(axis=0)
            if value_masses is None:
                row_matrix = self.compute_transition_matrix(row) if matrix is None else matrix
                return multiply_in_lower_precision(masses, row_matrix)
            outflows = masses * self._compute_branch_probabilities(row).transpose(1, 2, 0)
            inflows = [
                multiply_in_lower_precision(outflows[branch], value_masses[branch])
                for branch in np.ndindex(outflows.shape[:2])
            ]
            return (
                self._flatten_masses(jnp.stack(inflows).reshape(*outflows.shape[:2], -1))
                + self._floors * masses.sum()
            )

        return propagate

    def _propagate_gaussian(self, masses: Array, row: ModelInputs) -> Array:
        """Apply `compute_transition_matrix(row)`. Only vectors are scaled, so a pair costs one `exp`."""
        transitions = jax.vmap(lambda source: self.system.get_gaussian_transition(source, source, row))(
            self.sources
        )
        precisions = 1 / transitions.scale.reshape(-1)
        exponentials = jnp.exp(-(((self.values - transitions.loc) * precisions[:, None]) ** 2) / 2)
        heights = precisions / (2 * np.pi) ** 0.5
        totals = jnp.maximum(exponentials @ self.weights * heights, 1.0)  # as in `_cap_total_mass`
        return (masses * heights / totals) @ exponentials * self.weights + self._floors * masses.sum()

    def _flatten_masses(self, masses: Array) -> Array:
        """Reshape (..., transient, persistent, values) to (..., points)."""
        return (masses if self.keep_transient else masses.sum(axis=-3)).reshape(*masses.shape[:-3], -1)

    def _compute_branch_probabilities(self, row: ModelInputs) -> Array:
        """Return shape (sources, transient, persistent)."""
        return jnp.exp(compute_branch_log_probabilities(self.system, self.sources, row))

    def _compute_value_masses(self, row: ModelInputs) -> Array:
        """Return the masses given the source and branch, shape (sources, transient, persistent, values)."""
        system = self.system
        axis = self.axis
        if not system.traced_model.structure.is_gaussian[axis]:
            log_densities = compute_value_log_densities(system, self.sources, self.values, row)
            return _cap_total_mass(jnp.exp(log_densities) * self.weights)
        daf_threshold = None
        if has_constant_kernel(system.traced_model):
            daf_threshold = DAF_THRESHOLD_WITH_BRANCHES if system.dimension > 1 else DAF_THRESHOLD

        def compute_masses(source: Array, branch: Array) -> Array:
            transition = system.get_gaussian_transition(source, branch, row)
            deviations = self.values - transition.loc[axis]
            masses = _discretize_gaussian(
                deviations, transition.scale_tril[axis, axis], self.spacing, self.weights, daf_threshold
            )
            return masses if system.dimension > 1 else _cap_total_mass(masses)

        vectorized = jnp.vectorize(compute_masses, signature="(d),(d)->(v)")
        return vectorized(self.sources[:, None, None], self.branches)


def _cap_total_mass(masses: Array) -> Array:
    """On too coarse a grid the masses can sum to more than one, which would inflate the likelihood."""
    return masses * (1 / jnp.maximum(masses.sum(axis=-1, keepdims=True), 1.0))


def _discretize_gaussian(
    deviations: Array, scale: Array, spacing: Array, weights: Array, daf_threshold: float | None
) -> Array:
    """Return a Gaussian's masses, or its DAF's if `scale` is below `daf_threshold` spacings.

    The DAF propagates a smooth density as the Gaussian would, so the grid must resolve only the state's
    density and not the transition's. Some of its masses are negative.
    """
    width = jnp.where(scale < daf_threshold * spacing, DAF_WIDTH * spacing, scale) if daf_threshold else scale
    precision = 1 / width  # without the DAF it is a scalar, which spares each pair two divisions
    exponents = (deviations * precision) ** 2 / 2
    masses = jnp.exp(-exponents) * (weights * (precision / (2 * np.pi) ** 0.5))
    if daf_threshold:
        excess_variance = 1 - (scale * precision) ** 2
        coefficients = reduce(
            lambda total, terms: total * excess_variance + terms, DAF_COEFFICIENTS[::-1, :, None]
        )
        capped_exponents = jnp.minimum(exponents, DAF_MAX_EXPONENT)
        masses *= reduce(lambda total, term: total * capped_exponents + term, coefficients)
    return masses
