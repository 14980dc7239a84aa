"""Dynamic Nelson-Siegel, as a state space (Diebold, Rudebusch and Aruoba 2006).

y(τ) = x₁ + x₂·(1 − e^(−λτ))/(λτ) + x₃·((1 − e^(−λτ))/(λτ) − e^(−λτ))      xₜ = μ + A(xₜ₋₁ − μ) + ηₜ
"""

from collections.abc import Hashable, Sequence

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from latentzoo.inference.model.declaration import Stationary
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.specification import register_model

from .bonds import compute_mean_decay
from .conventions import select_maturities
from .term_structure import TermStructure, build_curve_model, build_term_structure

__all__ = ["nelson_siegel"]
DATA_TYPE = "yields"


@register_model
def nelson_siegel(*, maturities: Sequence[float] | None = None, noise: str = "each") -> Model:
    """Level, slope and curvature, following a full VAR(1) from row to row. `decay` is per year.

    Args:
        maturities: the years to observe; by default, all in the data.
        noise: one noise level `"shared"` by all maturities, or one for `"each"`.

    Returns:
        A model that observes the maturities' columns.

    Raises:
        ModelError: `noise` is unknown.
    """

    def program(columns: Sequence[Hashable]) -> TermStructure:
        decay = numpyro.sample("decay", dist.LogNormal(-0.5, 0.7))
        with numpyro.plate("factor", 3):
            mean = numpyro.sample("mean", dist.Normal(np.array([4.0, -1.0, 0.0]), 3))
        persistence = numpyro.sample("persistence", dist.Normal(0.93 * np.eye(3), 0.04))
        with numpyro.plate("factor", 3):
            shock = numpyro.sample("shock", dist.LogNormal(-1.5, 1))
        scale_tril = shock[:, None] * numpyro.sample("correlation", dist.LKJCholesky(3, 2.0))

        def compute_rate_coefficients(years: np.ndarray) -> tuple[Array, Array]:
            level = jnp.ones(len(years))
            slope = compute_mean_decay(decay * years)
            curvature = slope - jnp.exp(-decay * years)
            return jnp.zeros(len(years)), jnp.stack([level, slope, curvature], axis=1)

        return build_term_structure(
            select_maturities(columns, maturities),
            noise,
            initial=Stationary(3),
            transition=lambda x, step: dist.MultivariateNormal(
                mean + persistence @ (x - mean), scale_tril=scale_tril
            ),
            factor_names=("level", "slope", "curvature"),
            factors=lambda x: x,
            pricing=compute_rate_coefficients,
        )

    return build_curve_model(program, "nelson_siegel", noise)
