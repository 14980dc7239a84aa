"""The bijection between a model's parameters and the unconstrained space in which estimators work.

`u` is an unconstrained vector, and `theta` holds the free parameters' declared values, flattened. The
reported values are `theta` followed by the program's deterministic sites.
"""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, ImproperUniform
from numpyro.distributions.transforms import biject_to

from latentzoo._base.errors import ModelError
from latentzoo.inference.runtime.numpy_program import join_elements

from .distributions import unwrap_distribution
from .layout import build_slots, count_elements, flatten_arrays, list_labels
from .prior_function import PriorFunction
from .program import ParameterSource, StateSpaceTrace
from .traced_model import TracedModel

_SAMPLE_BLOCK_SIZE = 512  # prior draws for each seed; another size would change seeded results
_BATCH_SIZE = 2048  # points; bounds the memory of intermediate values
_MAX_UNCONSTRAINED = 700.0  # exp of this is still finite in float64
_SATURATED_DISTANCE = 1e4  # in u; this far out, a transform onto a bounded support has reached its bound
_SATURATION_TOLERANCE = 1e-3  # change in theta beyond that distance that still counts as none


class PriorDensity(IntEnum):
    """Which log-density of the prior is meant. The value is its index among a function's outputs."""

    UNCONSTRAINED = 0  # of u, with the Jacobian
    DECLARED = 1  # of theta
    PENALIZED = 2  # of the penalized parameters alone


_REPORTED_OUTPUT = len(PriorDensity)  # the index of the reported values
_TANGENT_OFFSET = _REPORTED_OUTPUT + 1  # from an output to its tangent


class Linearization(NamedTuple):
    """The reported values and the log-prior at one point, with their derivatives in `u`."""

    reported: np.ndarray  # (reported,)
    jacobian: np.ndarray  # (reported, dimension)
    log_prior: float
    log_prior_gradient: np.ndarray  # (dimension,)


class ConstrainedPoints(NamedTuple):
    """A batch of points, along the first axis of every field."""

    theta: np.ndarray
    reported: np.ndarray
    log_prior: np.ndarray  # of u
    declared_log_prior: np.ndarray  # of theta


class ParameterSpace:
    """A traced model's free parameters. `get_parameter_space` gives the cached instance.

    Attributes:
        dimension: The length of `u`.
        unconstrained_slots: Each parameter's position in `u`.
        labels: Of the elements of `theta`.
        reported_labels: Of the reported values.
        has_proper_prior: Whether every prior integrates to one.
    """

    def __init__(self, traced_model: TracedModel) -> None:
        self.traced_model = traced_model
        self.layout = traced_model.layout
        self.has_proper_prior = True
        shapes: dict[str, tuple[int, ...]] = {}

        def record_shapes(tracer: Array) -> None:
            def get_value(name: str, prior: Distribution) -> Array:
                shapes[name] = tuple(biject_to(prior.support).inverse_shape(prior.shape()))
                self.has_proper_prior &= not isinstance(unwrap_distribution(prior), ImproperUniform)
                return jnp.broadcast_to(tracer, prior.shape())

            traced_model.run_program(get_value)

        jax.eval_shape(record_shapes, np.zeros(()))
        slots = build_slots(shapes)
        self.unconstrained_slots = {slot.name: slot for slot in slots}
        self.dimension = count_elements(slots)
        self.labels = list_labels(self.layout.parameters)
        self.reported_labels = self.labels + list_labels(self.layout.deterministic_sites)
        u = np.zeros(self.dimension)
        seed = np.zeros((), np.int64)
        self._inverse = PriorFunction(traced_model, self._unconstrain_theta, np.zeros(len(self.labels)))
        self._values = PriorFunction(traced_model, self._compute_values, u)
        self._derivatives = PriorFunction(
            traced_model, self._compute_values_and_tangents, u, u, batch_size=self.dimension
        )
        self._sampler = PriorFunction(traced_model, self._sample_from_seed, seed, seed)

    @property
    def coordinate_indices(self) -> list[list[int]]:
        """For each element of `theta`, the coordinates of `u` on which it depends."""
        indices = []
        for slot in self.layout.parameters:
            coordinates = list(range(self.dimension))[self.unconstrained_slots[slot.name].span]
            if len(coordinates) == len(slot.labels):
                indices += [[coordinate] for coordinate in coordinates]
            else:
                indices += [coordinates] * len(slot.labels)
        return indices

    def transform_point(self, u: Array) -> tuple[Array, Array, StateSpaceTrace]:
        """Constrain one point, inside traced code.

        Args:
            u: Shape (dimension,).

        Returns:
            `theta`, the prior's log-density of `u`, and the run of the program.
        """
        log_priors = [jnp.zeros(())]

        def constrain_value(name: str, prior: Distribution) -> Array:
            unconstrained = self.unconstrained_slots[name].extract_array(u)
            transform = biject_to(prior.support)
            value = transform(unconstrained)
            log_prior = prior.log_prob(value).sum()
            log_priors.append(log_prior + transform.log_abs_det_jacobian(unconstrained, value).sum())
            return value

        program = self.traced_model.run_program(constrain_value)
        theta = flatten_arrays([program.values[name] for name in self.unconstrained_slots])
        return theta, jnp.stack(log_priors).sum(), program

    def compute_reported(self, u: Array) -> Array:
        """Return the reported values at `u`, of shape (dimension,), inside traced code."""
        theta, _, program = self.transform_point(u)
        return self._append_deterministic(theta, program)

    def _append_deterministic(self, theta: Array, program: StateSpaceTrace) -> Array:
        values = [program.deterministic_values[slot.name] for slot in self.layout.deterministic_sites]
        return flatten_arrays([theta, *values])

    def _compute_values(self, u: Array) -> list[Array]:
        """Each `PriorDensity`, followed by the reported values."""
        theta, log_prior, program = self.transform_point(u)
        terms = {name: prior.log_prob(program.values[name]).sum() for name, prior in program.priors.items()}
        declared = sum(terms.values(), jnp.zeros(()))
        penalized = sum((terms[name] for name in self.layout.penalized_names), jnp.zeros(()))
        return [log_prior, declared, penalized, self._append_deterministic(theta, program)]

    def _compute_values_and_tangents(self, u: Array, tangent: Array) -> list[Array]:
        values, tangents = jax.jvp(self._compute_values, (u,), (tangent,))
        return [*values, *tangents]

    def constrain_points(self, points: np.ndarray) -> ConstrainedPoints:
        """Return the values and log-priors at unconstrained `points`, of shape (point, dimension)."""
        outputs = (PriorDensity.UNCONSTRAINED, PriorDensity.DECLARED, _REPORTED_OUTPUT)
        values = np.empty((len(points), 2 + len(self.reported_labels)))
        for start in range(0, len(points), _BATCH_SIZE):
            batch = np.ascontiguousarray(points[start : start + _BATCH_SIZE].T, float)
            values[start : start + _BATCH_SIZE] = join_elements(*self._values(outputs, batch)).T
        reported = values[:, 2:]
        return ConstrainedPoints(reported[:, : len(self.labels)], reported, values[:, 0], values[:, 1])

    def constrain_point(self, u: np.ndarray) -> np.ndarray:
        """Return `theta` at `u`, of shape (dimension,)."""
        (reported,) = self._values((_REPORTED_OUTPUT,), np.array(u, float)[:, None])
        return reported[: len(self.labels), 0].copy()

    def linearize_at(self, u: np.ndarray, prior: PriorDensity | None = None) -> Linearization:
        """Return values and derivatives at `u`, of shape (dimension,). `prior=None` is a flat prior."""
        outputs: tuple[int, ...] = (_REPORTED_OUTPUT, _TANGENT_OFFSET + _REPORTED_OUTPUT)
        if prior is not None:
            outputs += (prior, _TANGENT_OFFSET + prior)
        arguments = (np.asarray(u, float)[:, None], np.eye(self.dimension))
        reported, tangents, *density = self._derivatives(outputs, *arguments)
        gradient = np.zeros(self.dimension)
        jacobian = tangents + gradient  # a tangent that is always zero has one column
        if density:
            gradient += density[1][0]
        return Linearization(
            reported[:, 0].copy(), jacobian, density[0].item(0) if density else 0.0, gradient
        )

    def unconstrain(self, theta: np.ndarray) -> np.ndarray:
        """Return `u` at `theta`, of shape (parameters,)."""
        return self._inverse((0,), np.asarray(theta, float)[:, None])[0][:, 0].copy()

    def _unconstrain_values(self, get_value: ParameterSource) -> Array:
        program = self.traced_model.run_program(get_value)
        return flatten_arrays(
            [
                biject_to(program.priors[name].support).inv(program.values[name])
                for name in self.unconstrained_slots
            ]
        )

    def _unconstrain_theta(self, theta: Array) -> list[Array]:
        values = {slot.name: slot.extract_array(theta) for slot in self.layout.parameters}
        return [self._unconstrain_values(lambda name, prior: values[name])]

    def sample_point(self, key: Array) -> Array:
        """Return one `u` from the prior, inside traced code. An improper prior gives a standard normal."""
        subkeys = jax.random.split(key, max(self.dimension, 1))
        keys = dict(zip(self.unconstrained_slots, subkeys, strict=False))

        def sample_value(name: str, prior: Distribution) -> Array:
            try:
                return prior.sample(keys[name])
            except NotImplementedError:
                noise = jax.random.normal(keys[name], self.unconstrained_slots[name].shape)
                return biject_to(prior.support)(noise)

        return self._unconstrain_values(sample_value)

    def sample_points(self, seed: int, point_count: int) -> np.ndarray:
        """Return prior draws of shape (point_count, dimension). One that rounds to a bound is infinite."""
        (points,) = self._sampler((0,), np.array([[seed]], np.int64), np.arange(point_count)[None])
        return np.broadcast_to(points.T, (point_count, self.dimension)).copy()

    def _sample_from_seed(self, seed: Array, index: Array) -> list[Array]:
        return [self.sample_point(jax.random.fold_in(jax.random.key(seed), index))]

    def sample_finite_points(self, seed: int, point_count: int) -> np.ndarray:
        """Return finite prior draws of shape (point_count, dimension), independent of `sample_points(seed)`.

        Raises:
            ModelError: A prior gives NaN.
        """
        block_count = -(-point_count // _SAMPLE_BLOCK_SIZE)
        block_seeds = np.random.default_rng(seed).integers(2**62, size=block_count)
        blocks = [self.sample_points(int(block_seed), _SAMPLE_BLOCK_SIZE) for block_seed in block_seeds]
        points = np.concatenate(blocks)[:point_count]
        if np.isnan(points).any():
            raise ModelError("the priors give invalid draws (NaN); check their arguments")
        return np.nan_to_num(points, posinf=_MAX_UNCONSTRAINED, neginf=-_MAX_UNCONSTRAINED)

    @cached_property
    def bound_mask(self) -> np.ndarray:
        """Shape (dimension, 2): whether each coordinate's support is bounded below, and above."""
        mask = np.empty((self.dimension, 2), bool)
        for declared_slot in self.layout.parameters:
            slot = self.unconstrained_slots[declared_slot.name]
            for element, side in np.ndindex(len(slot.labels), 2):
                u = np.zeros(self.dimension)
                u[slot.offset + element] = _SATURATED_DISTANCE if side else -_SATURATED_DISTANCE
                far, farther = (self.constrain_point(point)[declared_slot.span] for point in (u, 2 * u))
                is_saturated = np.isfinite(farther).all() and np.allclose(
                    far, farther, atol=_SATURATION_TOLERANCE
                )
                mask[slot.offset + element, side] = is_saturated
        return mask


def get_parameter_space(traced_model: TracedModel) -> ParameterSpace:
    """Return the parameter space of `traced_model`, which is built once and cached on its model."""
    cache = traced_model.model.cache
    key = (ParameterSpace, traced_model)
    if key not in cache:
        cache[key] = ParameterSpace(traced_model)
    return cache[key]
