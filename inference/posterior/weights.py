"""The effective sample size (ESS) of importance weights, their tail, and the evidence that they estimate."""

from typing import NamedTuple

import numpy as np

from latentzoo.inference.estimation.statistics import EvidenceEstimate

from .arviz import load_array_stats

HEAVY_WEIGHT_SHARE = 0.01  # of the total weight, from which one draw matters
MAX_PARETO_K = 0.7  # above it, importance sampling converges too slowly (Vehtari et al. 2024)
_MIN_EVIDENCE_ESS = 50  # effective draws, below which the evidence's standard error is itself unreliable


def compute_relative_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return the weights over their maximum along axis 0, from `log_weights` of shape (draws, ...)."""
    return np.exp(log_weights - log_weights.max(axis=0))


def compute_ess(weights: np.ndarray) -> np.ndarray:
    """Return the ESS along axis 0 of `weights`, of shape (draws, ...). They need not sum to one."""
    return weights.sum(axis=0) ** 2 / (weights**2).sum(axis=0)


def compute_efficiency(log_weights: np.ndarray) -> float:
    """Return the ESS per draw, from `log_weights` of shape (draws,)."""
    return float(compute_ess(compute_relative_weights(log_weights)) / len(log_weights))


class WeightDiagnostics(NamedTuple):
    """The tail of some importance weights, and the evidence that they give if that tail is light."""

    pareto_k: float
    has_heavy_weights: bool
    evidence: EvidenceEstimate


def diagnose_weights(log_weights: np.ndarray) -> WeightDiagnostics:
    """Return the diagnostics of unnormalized importance weights, from `log_weights` of shape (draws,)."""
    weights = compute_relative_weights(log_weights)
    pareto_k = float(load_array_stats().pareto_khat(weights[None], r_eff=1, tail="right"))
    # Bounded weights can have a high k as well, but then none is a large share of the total.
    has_heavy_weights = bool(pareto_k > MAX_PARETO_K and weights.max() > HEAVY_WEIGHT_SHARE * weights.sum())
    evidence = EvidenceEstimate()
    if not has_heavy_weights and compute_ess(weights) >= _MIN_EVIDENCE_ESS:
        standard_error = weights.std() / weights.mean() / len(weights) ** 0.5
        evidence = EvidenceEstimate(float(log_weights.max() + np.log(weights.mean())), float(standard_error))
    return WeightDiagnostics(pareto_k, has_heavy_weights, evidence)
