"""`pymc_loglik`: a model's likelihood as a function of PyMC's variables."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from latentzoo._base.errors import ConvergenceWarning, InferenceError, ModelError
from latentzoo.inference.filters.deterministic import DeterministicFilter
from latentzoo.inference.filters.fallback import list_fallback_filters
from latentzoo.inference.likelihood import Likelihood, resolve_filter
from latentzoo.inference.model.model import Model

_SURROGATE_TOLERANCE = 1e-2  # nats; an error in the gradient only lowers the acceptance rate


class _LoglikFunction:
    """The log-likelihood and its gradient at `theta`. It is pickled as its arguments alone."""

    def __init__(self, model: Model, data: pd.DataFrame, settings: dict[str, Any], seed: int) -> None:
        self._arguments = (model, data, settings, seed)
        self._seed = seed
        self._has_warned = False
        self.likelihood = Likelihood(model, data, **settings)
        filters = self.likelihood.filters
        self.is_differentiable = any(candidate.build_objective() for candidate in filters)
        # A grid and its mesh can take many seconds to fail, so they are not tried twice.
        self._fallback = copy(self.likelihood)
        if isinstance(filters[0], DeterministicFilter):
            self._fallback.filters = list_fallback_filters(filters, filters[0]) or filters
        self._gradient_filter = next(
            (candidate for candidate in self._fallback.filters if candidate.build_objective()), None
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return _LoglikFunction, self._arguments

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        first_filter = self.likelihood.filters[0]
        if isinstance(first_filter, DeterministicFilter):
            # A grid starts from the last call's, which is three times as fast and passes the same checks.
            with suppress(InferenceError):
                return first_filter.compute_value_and_gradient(theta)
        gradient = np.zeros_like(theta)
        try:
            value = resolve_filter(self._fallback, theta, self._seed)[1].value
        except ModelError:
            return np.nan, gradient
        except InferenceError as error:
            self._warn_once(error)
            return np.nan, gradient
        # A Hamiltonian sampler stays exact with any deterministic gradient, so the surrogate's will do.
        surrogate = self._gradient_filter.build_objective() if self._gradient_filter else None
        with suppress(InferenceError):
            gradient = surrogate(theta, _SURROGATE_TOLERANCE)[1] if surrogate else gradient
        return value, np.where(np.isfinite(gradient), gradient, 0.0)

    def _warn_once(self, error: InferenceError) -> None:
        """An exception would end the user's chain at a point that its warmup merely tried."""
        if not self._has_warned:
            self._has_warned = True
            message = f"pymc_loglik is minus infinity wherever no filter is accurate, as here: {error}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)


def pymc_loglik(
    model: Model,
    data: pd.DataFrame,
    params: Mapping[str, Any],
    *,
    filter: str = "auto",
    particles: int | None = None,
    seed: int = 0,
) -> Any:
    """The log-likelihood as a PyTensor scalar, for `pm.Potential`. It excludes the model's priors.

    Args:
        model: A state-space model.
        data: As for `fit`.
        params: A PyMC variable or a number for each free parameter.
        filter: As for `fit`.
        particles: The particle count of one run. By default the accuracy is that of `loglik`.
        seed: Fixes a particle filter's random numbers, so that its value is a deterministic function.

    Returns:
        A scalar variable, which is minus infinity where the likelihood is undefined.

    Raises:
        ModelError: If PyMC is not installed, or `params` lacks a free parameter or has any other name.
    """
    if not find_spec("pymc"):
        raise ModelError("PyMC is not installed; install the extra latentzoo[pymc]")
    import pytensor.tensor as pt

    from .op import LogDensityOp

    function = _LoglikFunction(model, data, {"filter": filter, "particles": particles}, seed)
    traced_model = function.likelihood.traced_model
    # Packing placeholder values raises an error for an unknown or a missing name.
    traced_model.pack_params({name: model.fixed.get(name, 0.0) for name in params})
    fixed_names = [name for name in params if name in model.fixed]
    if fixed_names:
        raise ModelError(
            f"{fixed_names[0]!r} is fixed in {model.name}; omit it from params, or free it by with_priors()"
        )
    slots = traced_model.layout.parameters
    theta = pt.concatenate([pt.broadcast_to(params[slot.name], slot.shape).ravel() for slot in slots])
    return LogDensityOp(function, function.is_differentiable)(theta)[0]
