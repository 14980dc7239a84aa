"""Proves a model's `Structure` from its jaxpr and its distributions' types.

The arguments of the model's distributions are traced once, as functions of the previous state and the new
one. Each property is then a statement about the kinds of term in those arguments (see `dependence`).
"""

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.extend import core
from numpyro.distributions import Distribution

from latentzoo._base.errors import ModelError

from . import concavity
from .declaration import Diffuse, Key, Stationary
from .dependence import ANY, CONSTANT, EVEN, LINEAR, ODD, analyze_dependence, has_only_terms
from .distributions import Gaussian, StudentT, as_gaussian, as_student_t, unwrap_distribution
from .inputs import ModelInputs, build_blank_inputs
from .layout import Slot, build_slots, count_elements, flatten_arrays
from .state_space import FlatStateSpace, ModelTrace
from .structure import Structure

_MAX_SIGN_SYMMETRIC_COUNT = 4  # coordinates; each doubles the cost of a guided step
_MAX_ENUMERATED_STATES = 16  # combinations of discrete outcomes; a filter's cost is proportional
_ENUMERABLE_TYPES = (dist.BernoulliProbs, dist.BernoulliLogits, dist.CategoricalProbs, dist.CategoricalLogits)


class _Arguments(NamedTuple):
    """The arguments of a model's distributions, or their kinds of term, by role."""

    transition_loc: Any
    transition_scale: Any
    transition_other: Any
    observation_loc: Any
    observation_other: Any
    gaussian_observation_scale: Any
    derived: Any
    initial_scale: Any
    concavity_arguments: Any  # those that `concavity` has rules for, of the transitions and the observations
    series_scale: Any  # by observed column: zero only if it is normal and has no noise

    @property
    def transition(self) -> tuple[Any, ...]:
        return self.transition_loc, self.transition_scale, self.transition_other

    @property
    def observation(self) -> tuple[Any, ...]:
        return self.observation_loc, self.observation_other


class _DistributionTypes(NamedTuple):
    """What follows from the distributions' types alone."""

    is_gaussian: np.ndarray
    is_diffuse: np.ndarray
    is_stationary: np.ndarray
    gaussian_groups: tuple[Slot, ...]
    student_spans: dict[Slot, slice]  # each Student-t group's position in `observation_loc`
    support_sizes: dict[int, int]  # of the enumerable scalar components, by coordinate
    outcome_count: int


class _DependenceAnalysis:
    """A model's traced arguments, to be queried for their dependence on selected coordinates."""

    types: _DistributionTypes
    has_log_concave_initial: bool
    _concavity_rules: list[tuple[concavity.ArgumentForms, ...]]  # the transitions', then the observations'
    _concavity_slots: tuple[Slot, ...]  # each named by its distribution's index and its argument's name

    def __init__(self, trace: ModelTrace) -> None:
        self._trace = trace
        layout = trace.layout
        self._constants = (np.zeros(count_elements(layout.parameters)), build_blank_inputs(layout))
        state = np.zeros(layout.dimension)
        self.traced = jax.make_jaxpr(self._collect_arguments)(state, state, *self._constants)

    def _collect_arguments(
        self, state: Array, new_state: Array, theta: Array, inputs: ModelInputs
    ) -> _Arguments:
        system = FlatStateSpace(self._trace, theta, inputs)
        transitions = system.get_transitions(state, new_state, system.first_row)
        observations = system.get_observations(state, system.first_row)
        self.types = _inspect_types(system, transitions, observations)
        gaussian = system.join_gaussians(transitions)
        forms = [as_gaussian(value) or as_student_t(value) or value for value in observations.values()]
        other_transitions = [transition for transition in transitions if as_gaussian(transition) is None]
        other_arguments = [form[1:] if isinstance(form, Gaussian | StudentT) else form for form in forms]
        return _Arguments(
            transition_loc=gaussian.loc,
            transition_scale=gaussian.scale_tril,
            transition_other=flatten_arrays(jax.tree.leaves(other_transitions)),
            observation_loc=flatten_arrays(
                [form.loc for form in forms if isinstance(form, Gaussian | StudentT)]
            ),
            observation_other=flatten_arrays(jax.tree.leaves(other_arguments)),
            gaussian_observation_scale=flatten_arrays(
                [form.scale for form in forms if isinstance(form, Gaussian)]
            ),
            derived=system.compute_derived(state, system.first_row),
            initial_scale=system.initial_gaussian.scale_tril,
            concavity_arguments=self._collect_concavity_arguments(system, transitions, observations),
            series_scale=flatten_arrays(
                [
                    form.scale_tril.sum(axis=1) if isinstance(form, Gaussian) else np.ones(group.shape)
                    for group, form in zip(system.layout.observation_groups, forms, strict=True)
                ]
            ),
        )

    def _collect_concavity_arguments(
        self, system: FlatStateSpace, transitions: list[Distribution], observations: dict[Key, Distribution]
    ) -> Array:
        self.has_log_concave_initial = all(
            concavity.list_concavity_rules(initial, is_observation=False)[1]
            for initial in system.initial_distributions.values()
            if isinstance(initial, Distribution)
        )
        self._concavity_rules = []
        arguments = {}
        for index, distribution in enumerate([*transitions, *observations.values()]):
            values, rules = concavity.list_concavity_rules(distribution, index >= len(transitions))
            self._concavity_rules.append(rules)
            arguments.update({(index, name): value for name, value in values.items()})
        self._concavity_slots = build_slots({key: np.shape(value) for key, value in arguments.items()})
        return flatten_arrays(list(arguments.values()))

    def find_log_concave(self, is_squared: np.ndarray) -> tuple[bool, bool]:
        """Return whether all transitions, and whether all observations, are log-concave in the state.

        Args:
            is_squared: Mask of sign-symmetric coordinates whose squares replace them as variables.
        """
        state_forms = np.where(is_squared, concavity.ROOT, concavity.AFFINE)
        other_forms = [
            np.full(np.shape(leaf), concavity.INVARIANT) for leaf in jax.tree.leaves(self._constants)
        ]
        outputs = concavity.analyze_forms(self.traced, [state_forms, state_forms, *other_forms])
        elements = _Arguments(*outputs).concavity_arguments
        results = []
        for index, rules in enumerate(self._concavity_rules):
            slots = [slot for slot in self._concavity_slots if slot.name[0] == index]
            forms = {slot.name[1]: elements[slot.span] for slot in slots}
            results.append(concavity.satisfies_any_rule(forms, rules))
        transition_count = len(self._trace.layout.components)
        return all(results[:transition_count]), all(results[transition_count:])

    def find_terms(
        self, state: Any = False, new_state: Any = False, data_terms: int = CONSTANT, even: Any = False
    ) -> _Arguments:
        """Return the kinds of term in each argument.

        Args:
            state: Mask of the previous state's coordinates that vary.
            new_state: Mask of the new state's coordinates that vary.
            data_terms: `ANY` to let the row's data vary too.
            even: Mask of coordinates that are `EVEN` terms in both states, as is then any function of them.
        """
        shape = (self._trace.layout.dimension,)
        other_state_terms = np.where(even, EVEN, CONSTANT)
        state_terms = np.where(np.broadcast_to(state, shape), LINEAR, other_state_terms)
        new_state_terms = np.where(np.broadcast_to(new_state, shape), ANY, other_state_terms)
        row_terms = ModelInputs(
            observed=data_terms,
            covariates=data_terms,
            lagged=data_terms,
            dt=CONSTANT if self._trace.has_constant_dt else data_terms,
            is_initial_step=CONSTANT,
            is_valid_step=CONSTANT,
            previous_missing=data_terms,
        )
        other_terms = jax.tree.map(
            lambda leaf, terms: np.full(np.shape(leaf), terms), self._constants, (CONSTANT, row_terms)
        )
        input_terms = [state_terms, new_state_terms, *jax.tree.leaves(other_terms)]
        return _Arguments(*analyze_dependence(self.traced, input_terms))


def analyze_structure(trace: ModelTrace) -> Structure:
    """Prove which coordinates of a model's state are linear, sign-symmetric, enumerable and so on.

    Args:
        trace: The model on given columns. Its `structure` is not read.

    Returns:
        The proved properties.

    Raises:
        ModelError: The program holds a float32 constant, or a `Stationary` component is not linear.
    """
    analysis = _DependenceAnalysis(trace)
    _reject_single_precision(analysis.traced.jaxpr, trace.model.name)
    types = analysis.types
    dimension = trace.layout.dimension
    unit_masks = np.eye(dimension, dtype=bool)

    new_state_terms = analysis.find_terms(new_state=True)
    has_within_step_dependence = not _are_constant(new_state_terms)
    _validate_stationary(analysis)
    is_linear = _find_linear_coordinates(analysis, trace.layout.components)

    is_sign_symmetric = np.zeros(dimension, bool)
    for i in np.flatnonzero(types.is_gaussian & ~is_linear & (not has_within_step_dependence)):
        if is_sign_symmetric.sum() < _MAX_SIGN_SYMMETRIC_COUNT:
            is_sign_symmetric[i] = _is_sign_symmetric(analysis.find_terms(unit_masks[i]), unit_masks[i])

    is_enumerated, enumerated_states = _enumerate_states(types.support_sizes, dimension)
    is_transient = np.zeros(dimension, bool)
    for i in np.flatnonzero(is_enumerated):
        terms = analysis.find_terms(unit_masks[i])
        is_transient[i] = _are_constant(terms.transition + terms.observation)
    is_terminal = np.full(dimension, not has_within_step_dependence)
    for i in np.flatnonzero(~is_enumerated & has_within_step_dependence):
        is_terminal[i] = _are_constant(analysis.find_terms(new_state=unit_masks[i]).transition)

    data_terms = analysis.find_terms(data_terms=ANY)
    ignores_data = [
        _are_constant(terms)
        for terms in zip(data_terms.transition_loc, data_terms.transition_scale, strict=True)
    ]
    is_log_concave, has_single_mode = _prove_log_concavity(analysis, is_sign_symmetric)
    return Structure(
        is_gaussian=types.is_gaussian,
        is_linear=is_linear,
        is_sign_symmetric=is_sign_symmetric,
        is_diffuse=types.is_diffuse,
        is_noise_free=(np.diag(new_state_terms.transition_scale) == 0)
        | (np.diag(new_state_terms.initial_scale) == 0),
        has_noise_free_transition=np.diag(new_state_terms.transition_scale) == 0,
        has_within_step_dependence=has_within_step_dependence,
        gaussian_groups=types.gaussian_groups,
        is_noise_free_series=new_state_terms.series_scale == 0,
        student_groups=_find_student_groups(analysis, is_linear),
        outcome_count=types.outcome_count,
        is_enumerated=is_enumerated,
        enumerated_states=enumerated_states,
        is_transient=is_transient,
        is_terminal=is_terminal,
        has_constant_transition=types.is_gaussian & ignores_data,
        has_constant_covariance=_has_constant_covariance(analysis, is_linear),
        is_log_concave=is_log_concave,
        has_single_mode=has_single_mode,
    )


def _prove_log_concavity(analysis: _DependenceAnalysis, is_sign_symmetric: np.ndarray) -> tuple[bool, bool]:
    """Return `Structure.is_log_concave` and `Structure.has_single_mode`.

    A sign-symmetric coordinate with a linear transition has the log-density -(√s' - |φ|√s)² / 2q in its
    squares s and s', on the branch of signs that dominates. That is concave, because √(ss') is.
    """
    has_concave_transitions, has_concave_observations = analysis.find_log_concave(
        np.zeros_like(is_sign_symmetric)
    )
    if not (has_concave_transitions and analysis.has_log_concave_initial):
        return False, False
    if has_concave_observations:
        return True, True
    return False, bool(is_sign_symmetric.any()) and analysis.find_log_concave(is_sign_symmetric)[1]


def _inspect_types(
    system: FlatStateSpace, transitions: list[Distribution], observations: dict[Key, Distribution]
) -> _DistributionTypes:
    components = system.layout.components
    groups = system.layout.observation_groups
    is_gaussian = []
    support_sizes = {}
    for component, transition in zip(components, transitions, strict=True):
        initial = system.initial_distributions[component.name]
        has_gaussian_initial = not isinstance(initial, Distribution) or as_gaussian(initial) is not None
        is_gaussian += [has_gaussian_initial and as_gaussian(transition) is not None] * len(component.labels)
        if not component.shape and isinstance(unwrap_distribution(transition), _ENUMERABLE_TYPES):
            support_sizes[component.offset] = len(transition.enumerate_support(expand=False))
    is_enumerable = (
        system.dimension == 1 and components[0].is_discrete and transitions[0].has_enumerate_support
    )

    gaussian_groups = tuple(group for group in groups if as_gaussian(observations[group.name]))
    student_groups = [group for group in groups if as_student_t(observations[group.name])]
    location_groups = [group for group in groups if group in gaussian_groups or group in student_groups]
    location_slots = build_slots({group: group.shape for group in location_groups})
    return _DistributionTypes(
        is_gaussian=np.array(is_gaussian),
        is_diffuse=system.find_initial_coordinates(Diffuse),
        is_stationary=system.find_initial_coordinates(Stationary),
        gaussian_groups=gaussian_groups,
        student_spans={slot.name: slot.span for slot in location_slots if slot.name in student_groups},
        support_sizes=support_sizes,
        outcome_count=len(transitions[0].enumerate_support(expand=False)) if is_enumerable else 0,
    )


def _find_linear_coordinates(analysis: _DependenceAnalysis, components: tuple[Slot, ...]) -> np.ndarray:
    """Grow a linear set greedily: all normal coordinates, then whole components, then one at a time."""
    is_gaussian = analysis.types.is_gaussian
    unit_masks = np.eye(len(is_gaussian), dtype=bool)
    component_masks = [unit_masks[component.span].any(axis=0) for component in components]
    is_linear = np.zeros(len(is_gaussian), bool)
    # A coordinate may become linear only once a later one has, hence the second pass.
    for candidate in (is_gaussian, *component_masks, *unit_masks, *unit_masks):
        extended = is_linear | candidate
        is_extension = is_gaussian[candidate].all() and extended.sum() > is_linear.sum()
        if is_extension and _is_linear(analysis.find_terms(extended, extended), extended):
            is_linear = extended
    return is_linear


def _has_constant_covariance(analysis: _DependenceAnalysis, is_linear: np.ndarray) -> bool:
    """With the other coordinates as `EVEN` terms, a coefficient that depends on them gives an `ODD` one."""
    if is_linear.all():
        return True
    terms = analysis.find_terms(is_linear, even=~is_linear)
    means = (terms.transition_loc[is_linear], terms.observation_loc)
    return all(has_only_terms(mean, CONSTANT | LINEAR | EVEN) for mean in means) and _are_constant(
        (terms.transition_scale[is_linear], terms.gaussian_observation_scale)
    )


def _find_student_groups(analysis: _DependenceAnalysis, is_linear: np.ndarray) -> tuple[Slot, ...]:
    spans = analysis.types.student_spans
    if not spans:
        return ()
    location_terms = analysis.find_terms(is_linear).observation_loc
    return tuple(group for group, span in spans.items() if not has_only_terms(location_terms[span], CONSTANT))


def _enumerate_states(support_sizes: dict[int, int], dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading discrete coordinates whose outcomes have few combinations, and those combinations."""
    coordinate_count = int((np.cumprod(list(support_sizes.values())) <= _MAX_ENUMERATED_STATES).sum())
    coordinates = list(support_sizes)[:coordinate_count]
    combinations = list(product(*(range(support_sizes[coordinate]) for coordinate in coordinates)))
    states = np.zeros((len(combinations), dimension))
    states[:, coordinates] = combinations
    return np.isin(np.arange(dimension), coordinates), states


def _are_constant(arguments: Iterable[np.ndarray]) -> bool:
    return all(has_only_terms(terms, CONSTANT) for terms in arguments)


def _has_independent_noise(terms: _Arguments, mask: np.ndarray) -> bool:
    """Whether the masked coordinates' initial and transition noise is independent of the others'."""
    return not any(
        scale[np.ix_(mask, ~mask)].any() or scale[np.ix_(~mask, mask)].any()
        for scale in (terms.transition_scale, terms.initial_scale)
    )


def _is_linear(terms: _Arguments, mask: np.ndarray) -> bool:
    others = (
        terms.transition_loc[~mask],
        terms.transition_scale,
        terms.transition_other,
        terms.observation_other,
    )
    return (
        _are_constant(others)
        and has_only_terms(terms.transition_loc, CONSTANT | LINEAR)
        and has_only_terms(terms.observation_loc, CONSTANT | LINEAR)
        and _has_independent_noise(terms, mask)
    )


def _is_sign_symmetric(terms: _Arguments, mask: np.ndarray) -> bool:
    others = (terms.transition_loc[~mask], terms.transition_scale, terms.transition_other, terms.derived)
    return (
        all(has_only_terms(argument, CONSTANT | EVEN) for argument in others + terms.observation)
        and not _are_constant(terms.observation)
        and has_only_terms(terms.transition_loc[mask], LINEAR | ODD)
        and _has_independent_noise(terms, mask)
    )


def _validate_stationary(analysis: _DependenceAnalysis) -> None:
    mask = analysis.types.is_stationary
    if not mask.any():
        return
    on_itself = analysis.find_terms(mask, new_state=True)
    on_others = analysis.find_terms(~mask)
    if not (
        analysis.types.is_gaussian[mask].all()
        and has_only_terms(on_itself.transition_loc[mask], CONSTANT | LINEAR)
        and _are_constant(
            (
                on_itself.transition_scale[mask],
                on_others.transition_scale[mask],
                on_others.transition_loc[mask],
            )
        )
    ):
        raise ModelError(
            "Stationary needs a component whose transition is linear, normal and independent of the others"
        )


def _reject_single_precision(jaxpr: Any, model_name: str) -> None:
    for equation in jaxpr.eqns:
        if any(getattr(variable.aval, "dtype", None) == np.float32 for variable in equation.invars):
            raise ModelError(
                f"{model_name} uses a float32 constant, in which 0.99999999 is 1; create JAX arrays after "
                "importing latentzoo, which turns on float64"
            )
    for subjaxpr in core.subjaxprs(jaxpr):
        _reject_single_precision(subjaxpr, model_name)
