"""What has been proved about a model's state. Filters are selected from this."""

from dataclasses import dataclass

import numpy as np

from .layout import Slot


@dataclass(frozen=True)
class Structure:
    """Properties of a state-space model. Each array named `is_` is a mask over the state's coordinates.

    Attributes:
        is_gaussian: Its initial and transition distributions are normal.
        is_linear: Linear and Gaussian given the others, so a Kalman filter integrates it out.
        is_sign_symmetric: Neither the data nor the other coordinates depend on its sign.
        is_diffuse: Its initial distribution is `Diffuse`.
        is_noise_free: Its initial or transition distribution has scale zero.
        has_noise_free_transition: Its transition does.
        has_within_step_dependence: Some component's transition reads another's new value.
        gaussian_groups: The observation groups that are normal.
        is_noise_free_series: Over the observed columns: normal with a scale of zero at all parameters.
        student_groups: Student-t observation groups whose location depends on the linear coordinates.
        outcome_count: The size of a scalar discrete state's support if it is enumerable, else zero.
        is_enumerated: Discrete, with so few outcomes that a filter can enumerate them.
        enumerated_states: Shape (combination, dimension): each combination of those outcomes, zero elsewhere.
        is_transient: Enumerated, and read by neither the observations nor the next transition.
        is_terminal: No other component's transition reads its new value.
        has_constant_transition: Normal, with a transition that reads nothing from the row.
        has_constant_covariance: Neither the linear coordinates' coefficients nor their noise, nor that of
            the normal observations, depend on the other coordinates.
        is_log_concave: The density of the state path given the data is log-concave, at any parameters.
        has_single_mode: `is_log_concave`, or the same in the squares of the sign-symmetric coordinates, as
            for a quadratic term structure. The path then has one mode, apart from those coordinates' signs.
    """

    is_gaussian: np.ndarray
    is_linear: np.ndarray
    is_sign_symmetric: np.ndarray
    is_diffuse: np.ndarray
    is_noise_free: np.ndarray
    has_noise_free_transition: np.ndarray
    has_within_step_dependence: bool
    gaussian_groups: tuple[Slot, ...]
    is_noise_free_series: np.ndarray
    student_groups: tuple[Slot, ...]
    outcome_count: int
    is_enumerated: np.ndarray
    enumerated_states: np.ndarray
    is_transient: np.ndarray
    is_terminal: np.ndarray
    has_constant_transition: np.ndarray
    has_constant_covariance: bool
    is_log_concave: bool
    has_single_mode: bool
