"""A link for a series that comes with standard errors, such as a survey's means."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from latentzoo.inference.model.declaration import Link, Step
from latentzoo.inference.model.specification import register_model

from .links import linear_link

__all__ = ["measured_link"]


@register_model
def measured_link(name: str, on: Callable[[Any], Array] | None = None) -> Link:
    """As `linear_link`, with each row's standard error, from the column `<name>_se`, added to the noise.

    Args:
        name: The prefix of the parameters, and of the column of standard errors.
        on: Maps the state to the regressors; by default, to all of its coordinates.

    Returns:
        A link for `Model.observe`.
    """
    base_link = linear_link(name) if on is None else linear_link(name, on)

    def build_distribution(state: Any, step: Step) -> dist.Normal:
        base = base_link(state, step)
        return dist.Normal(base.loc, jnp.sqrt(base.scale**2 + step.data[f"{name}_se"] ** 2))

    return build_distribution
