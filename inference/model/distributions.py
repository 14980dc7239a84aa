"""What the filters need from a NumPyro distribution: its normal form, marginals and argument checks."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import Distribution, constraints

from latentzoo.inference.runtime.linalg import (
    LOG_2PI,
    cholesky_semidefinite,
    is_positive_semidefinite,
    multiply_matrices,
    solve_lower,
    sum_log_diagonal,
    sum_products,
    symmetrize_matrix,
)

from .zero_probabilities import compute_unclamped_log_prob

_MIXTURE_TYPES = (dist.MixtureSameFamily, dist.MixtureGeneral)
_MULTIVARIATE_NORMAL_TYPES = (dist.MultivariateNormal, dist.LowRankMultivariateNormal)


class Gaussian(NamedTuple):
    """A normal vector.

    Attributes:
        loc: The mean, of shape (n,).
        scale: Standard deviations of shape (n,), or a lower Cholesky factor of shape (n, n). Its
            diagonal is zero for an element that the earlier ones determine, which has no density.
    """

    loc: Array
    scale: Array

    @property
    def scale_tril(self) -> Array:
        """The lower Cholesky factor, of shape (n, n)."""
        return jnp.diag(self.scale) if self.scale.ndim == 1 else self.scale

    @property
    def standard_deviations(self) -> Array:
        """Each element's marginal standard deviation, of shape (n,)."""
        return self.scale if self.scale.ndim == 1 else jnp.linalg.norm(self.scale, axis=1)

    def regularize(self) -> tuple[Gaussian, Array]:
        """Return the distribution with unit noise on the elements without a density, and their mask."""
        is_noise_free = jnp.diagonal(self.scale_tril) == 0
        unit_noise = is_noise_free if self.scale.ndim == 1 else jnp.diag(is_noise_free)
        return Gaussian(self.loc, self.scale + unit_noise), is_noise_free

    def transform_noise(self, noise: Array) -> Array:
        """Return the draw that standard normal `noise` of shape (n,) produces."""
        return self.loc + (self.scale * noise if self.scale.ndim == 1 else sum_products(self.scale, noise))

    def whiten(self, right: Array) -> Array:
        """Return scale⁻¹ · `right`, for `right` of shape (n,) or (n, k)."""
        return (right.T / self.scale).T if self.scale.ndim == 1 else solve_lower(self.scale, right)

    def compute_log_normalizer(self) -> Array:
        """Return the log-density at the mean."""
        log_scale = jnp.log(self.scale).sum() if self.scale.ndim == 1 else sum_log_diagonal(self.scale)
        return -log_scale - len(self.loc) * LOG_2PI / 2

    def compute_log_density(self, value: Array) -> Array:
        """Return the log-density at `value`, of shape (n,)."""
        whitened = self.whiten(value - self.loc)
        return self.compute_log_normalizer() - sum_products(whitened, whitened) / 2

    def select_marginal(self, mask: Array) -> Gaussian:
        """Return the marginal of the elements in `mask`, with independent standard normals elsewhere."""
        loc = jnp.where(mask, self.loc, 0.0)
        if self.scale.ndim == 1:
            return Gaussian(loc, jnp.where(mask, self.scale, 1.0))
        covariance = multiply_matrices(self.scale, self.scale.T)
        covariance = jnp.where(mask[:, None] & mask, covariance, jnp.eye(len(loc)))
        return Gaussian(loc, cholesky_semidefinite(covariance))


class StudentT(NamedTuple):
    """Independent Student-t values. Each field has shape (n,)."""

    loc: Array
    scale: Array
    df: Array


def unwrap_distribution(distribution: Distribution) -> Distribution:
    """Return the base distribution under `to_event` and `expand`, which change only shapes."""
    while type(distribution) in (dist.Independent, dist.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


def _flatten_argument(distribution: Distribution, argument: Array | float) -> Array:
    return jnp.broadcast_to(jnp.asarray(argument, float), distribution.shape()).ravel()


def as_gaussian(distribution: Distribution) -> Gaussian | None:
    """Return the distribution as a flat normal vector, or None for another type. A `Delta` has scale zero."""
    base = unwrap_distribution(distribution)
    if type(base) is dist.Normal:
        return Gaussian(
            _flatten_argument(distribution, base.loc), _flatten_argument(distribution, base.scale)
        )
    if type(base) is dist.Delta and jnp.issubdtype(jnp.result_type(base.v), jnp.floating):
        return Gaussian(_flatten_argument(distribution, base.v), _flatten_argument(distribution, 0.0))
    if type(base) in _MULTIVARIATE_NORMAL_TYPES and len(distribution.shape()) == 1:
        covariance = get_declared_covariance(distribution)
        # NumPyro's own factor of a singular covariance is NaN.
        scale = base.scale_tril if covariance is None else cholesky_semidefinite(covariance)
        return Gaussian(_flatten_argument(distribution, base.loc), jnp.asarray(scale, float))
    return None


def get_declared_covariance(distribution: Distribution) -> Array | None:
    """Return the (n, n) covariance of a normal vector that was not declared by a factor; else None."""
    base = unwrap_distribution(distribution)
    if type(base) not in _MULTIVARIATE_NORMAL_TYPES or base.batch_shape:
        return None
    if type(base) is dist.LowRankMultivariateNormal:
        return multiply_matrices(base.cov_factor, base.cov_factor.T) + jnp.diag(base.cov_diag)
    covariance = vars(base).get("covariance_matrix")
    return None if covariance is None else symmetrize_matrix(jnp.asarray(covariance, float))


def sample_distribution(distribution: Distribution, key: Array) -> Array:
    """Return `distribution.sample(key)`, also for a normal vector with a singular covariance."""
    if get_declared_covariance(distribution) is not None and (gaussian := as_gaussian(distribution)):
        return gaussian.transform_noise(jax.random.normal(key, gaussian.loc.shape))
    return distribution.sample(key)


def as_student_t(distribution: Distribution) -> StudentT | None:
    """Return the distribution as a flat vector of Student-t values, or None for another type."""
    base = unwrap_distribution(distribution)
    if type(base) is not dist.StudentT:
        return None
    return StudentT(*(_flatten_argument(distribution, value) for value in (base.loc, base.scale, base.df)))


def has_marginals(distribution: Distribution) -> bool:
    """Return whether `compute_log_density` can integrate out some elements and keep the others."""
    base = unwrap_distribution(distribution)
    if base.event_shape and isinstance(base, _MIXTURE_TYPES):
        return has_marginals(_list_components(base)[0])
    if type(base) in (dist.LowRankMultivariateNormal, dist.Delta) and not base.batch_shape:
        return True
    return not base.event_shape or type(base) is dist.MultivariateNormal


def get_fixed_support(distribution: Distribution) -> constraints.Constraint | None:
    """Return each element's support if the type alone fixes it and it is not the real line; else None."""
    base = unwrap_distribution(distribution)
    is_fixed = not base.event_shape and base.support is type(base).support
    return base.support if is_fixed and base.support is not constraints.real else None


def compute_log_density(distribution: Distribution, value: Array) -> Array:
    """Evaluate a log-density with missing elements integrated out.

    Args:
        distribution: Any NumPyro distribution.
        value: An array of the distribution's shape, with NaN for a missing element.

    Returns:
        A scalar: minus infinity outside the support, and zero if every element is missing.
    """
    is_observed = ~jnp.isnan(value)
    base = unwrap_distribution(distribution)
    if base.event_shape and isinstance(base, _MIXTURE_TYPES) and has_marginals(base):
        log_weights = jax.nn.log_softmax(base.mixing_distribution.logits)
        terms = jnp.stack([compute_log_density(component, value) for component in _list_components(base)])
        return jax.nn.logsumexp(log_weights + terms)
    if type(base) is dist.Delta and base.event_shape:
        base = dist.Delta(base.v)  # element by element, so that some may be missing
    if type(base) in _MULTIVARIATE_NORMAL_TYPES and (normal := as_gaussian(distribution)):
        log_density = normal.select_marginal(is_observed).compute_log_density(
            jnp.where(is_observed, value, 0.0)
        )
        return log_density + (~is_observed).sum() * LOG_2PI / 2
    # A placeholder inside the support keeps NaN out of the gradient as well as the value.
    placeholder = jax.lax.stop_gradient(jnp.asarray(base.support.feasible_like(value), float))
    filled = jnp.where(is_observed, value, placeholder)
    if type(base) is dist.Normal:
        whitened = (filled - base.loc) / base.scale
        terms = -(whitened**2) / 2 - jnp.log(base.scale) - LOG_2PI / 2
    else:
        is_enumerable = base.is_discrete and base.has_enumerate_support
        terms = compute_unclamped_log_prob(base, filled.astype(int) if is_enumerable else filled)
        terms = jnp.where(base.support(filled), terms, -jnp.inf)
    terms = jnp.where(is_observed.all() if base.event_shape else is_observed, terms, 0.0).ravel()
    return sum_products(terms, jnp.ones(len(terms)))


def _list_components(mixture: Distribution) -> list[Distribution]:
    if isinstance(mixture, dist.MixtureGeneral):
        return list(mixture.component_distributions)
    shape = mixture.component_distribution.shape()
    base = unwrap_distribution(mixture.component_distribution)
    if type(base) is dist.MultivariateNormal:
        locs = jnp.broadcast_to(base.loc, shape)
        scales = jnp.broadcast_to(base.scale_tril, (*shape, shape[-1]))
        return [
            dist.MultivariateNormal(loc, scale_tril=scale) for loc, scale in zip(locs, scales, strict=True)
        ]
    if base.event_shape:
        return [base]  # no known marginals, which is all that the caller asks
    arguments = {name: jnp.broadcast_to(value, shape) for name, value in base.get_args().items()}
    return [
        type(base)(**{name: value[index] for name, value in arguments.items()})
        for index in range(mixture.mixture_size)
    ]


def check_arguments(
    distribution: Distribution, allow_zero_scale: bool = False
) -> Iterator[tuple[str, Array]]:
    """Check a distribution's constrained arguments, which NumPyro skips under `jit`.

    Args:
        distribution: Any NumPyro distribution. Those nested in it are checked too.
        allow_zero_scale: Accept a normal distribution with a zero scale or a singular covariance.

    Yields:
        Each argument's description, and a boolean scalar that is true if the argument is valid.
    """
    base = unwrap_distribution(distribution)
    if type(base) is dist.LowRankMultivariateNormal and allow_zero_scale:
        yield "LowRankMultivariateNormal's cov_diag", (base.cov_diag >= 0).all()
        return
    if type(base) is dist.MultivariateNormal:
        yield "MultivariateNormal's covariance", _is_valid_covariance(base, allow_zero_scale)
        return
    for name, constraint in base.arg_constraints.items():
        if name not in vars(base) or constraints.is_dependent(constraint) or constraint is constraints.real:
            continue
        if allow_zero_scale and type(base) is dist.Normal:
            constraint = constraints.nonnegative
        yield f"{type(base).__name__}'s {name}", jnp.all(constraint(getattr(base, name)))
    for leaf in jax.tree.leaves(vars(base), is_leaf=lambda node: isinstance(node, Distribution)):
        if isinstance(leaf, Distribution):
            yield from check_arguments(leaf)


def _is_valid_covariance(normal: dist.MultivariateNormal, allow_singular: bool) -> Array:
    covariance = get_declared_covariance(normal)
    if allow_singular and covariance is not None:
        return is_positive_semidefinite(covariance)
    pivots = jnp.diagonal(normal.scale_tril, 0, -2, -1)
    return (pivots >= 0 if allow_singular else pivots > 0).all()


def nan_if_invalid(distribution: Distribution, allow_zero_scale: bool = False) -> Array:
    """Return zero if `check_arguments` passes and NaN if not, to add to the distribution's result."""
    is_valid = jnp.asarray(True)
    for _, is_argument_valid in check_arguments(distribution, allow_zero_scale):
        is_valid &= is_argument_valid
    return jnp.where(is_valid, 0.0, jnp.nan)
