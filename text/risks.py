"""The risk of a classifier, estimated from positive and unlabelled examples alone.

Unlabelled examples are positive with the class prior π, so the negatives' share of the risk is what
is left of the unlabelled examples' once the positives' is taken out (du Plessis et al. 2015):

    R⁺ = π·E_p[ℓ(f, +1)]        R⁻ = E_u[ℓ(f, −1)] − π·E_p[ℓ(f, −1)]

A flexible model drives the estimate of R⁻ below zero by memorising the positives. The non-negative
risk (Kiryo et al. 2017) is R⁺ + max(0, R⁻).
"""

from numbers import Real

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from latentzoo._base.errors import DataError, get_choice

LOSSES = {"logistic": jax.nn.softplus, "sigmoid": jax.nn.sigmoid}  # ℓ(f, −1); ℓ(f, +1) is that of −f
RISK_FLOORS = {"non-negative": 0.0, "unbiased": -np.inf}  # of R⁻


def require_prior(prior: float) -> None:
    """Raise DataError unless the class prior is a number in (0, 1)."""
    if not (isinstance(prior, Real) and 0 < prior < 1):
        raise DataError(
            f"the class prior is the share of positives among the unlabelled examples, "
            f"so it must be above 0 and below 1, not {prior!r}"
        )


def compute_partial_risks(scores: Array, weights: Array, prior: float, loss: str) -> tuple[Array, Array]:
    """Return R⁺ and R⁻, for `scores` of shape (rows,) and `weights` from `compute_class_weights`."""
    positive_weights, unlabeled_weights = weights
    positive_losses = LOSSES[loss](-scores)
    negative_losses = LOSSES[loss](scores)
    positive_risk = prior * positive_weights @ positive_losses
    negative_risk = (unlabeled_weights - prior * positive_weights) @ negative_losses
    return positive_risk, negative_risk


def compute_objective(scores: Array, weights: Array, prior: float, loss: str, risk_floor: float) -> Array:
    """Return the training objective: the risk, or −R⁻ if R⁻ is below its floor, so that a step raises it."""
    positive_risk, negative_risk = compute_partial_risks(scores, weights, prior, loss)
    return jnp.where(negative_risk >= risk_floor, positive_risk + negative_risk, -negative_risk)


def compute_class_weights(is_labeled: np.ndarray) -> np.ndarray:
    """Return weights of shape (2, rows) that average over the positive and over the unlabeled rows."""
    return np.array([is_labeled / is_labeled.sum(), ~is_labeled / (~is_labeled).sum()])


def pu_risk(
    positive: ArrayLike,
    unlabelled: ArrayLike,
    prior: float,
    *,
    loss: str = "logistic",
    risk: str = "unbiased",
) -> float:
    """Estimate a classifier's risk from its scores for positive and for unlabeled examples.

    Args:
        positive: Scores of the known positives, of shape (positives,).
        unlabelled: Scores of the unlabeled examples, of shape (examples,).
        prior: The share of positives among the unlabeled examples.
        loss: `"logistic"` or `"sigmoid"`.
        risk: `"unbiased"` (du Plessis et al. 2015) or `"non-negative"` (Kiryo et al. 2017).

    Returns:
        The estimated mean loss over the population.

    Raises:
        DataError: An option is invalid, either sample is empty, or a score is not finite.
    """
    require_prior(prior)
    get_choice("loss", loss, LOSSES)
    scores = np.append(positive, unlabelled).astype(float)
    if not (np.size(positive) and np.size(unlabelled) and np.isfinite(scores).all()):
        raise DataError("the risk needs finite scores of at least one positive and one unlabelled example")
    weights = compute_class_weights(np.arange(len(scores)) < np.size(positive))
    positive_risk, negative_risk = compute_partial_risks(
        jnp.asarray(scores), jnp.asarray(weights), prior, loss
    )
    return float(positive_risk) + max(float(negative_risk), get_choice("risk", risk, RISK_FLOORS))
