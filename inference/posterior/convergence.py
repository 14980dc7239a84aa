"""Rank-normalized R-hat and the bulk and tail effective sample size (ESS) (Vehtari et al. 2021)."""

from typing import NamedTuple

import numpy as np

from latentzoo.inference.model.parameters import ParameterSpace

from .arviz import load_array_stats

MAX_R_HAT = 1.01  # the limit that the paper recommends
DEFAULT_MIN_ESS = 400  # effective draws; the paper's minimum for R-hat and the ESS to be reliable
_TAIL_PROBABILITY = 0.05  # the tail ESS is that of the 5% and 95% quantiles
_CONSTANT_TOLERANCE = 1e-14  # of a value's magnitude; a smaller range is rounding error


class ConvergenceDiagnostics(NamedTuple):
    """Statistics for each reported value. One that the model holds constant has NaN."""

    labels: list[str]
    values: np.ndarray  # (chains, draws, reported)
    r_hat: np.ndarray  # (reported,)
    ess_bulk: np.ndarray  # (reported,)
    ess_tail: np.ndarray  # (reported,)

    @classmethod
    def from_draws(cls, space: ParameterSpace, u: np.ndarray) -> ConvergenceDiagnostics:
        """Compute the statistics of the reported values.

        Args:
            space: The model's parameters.
            u: Unconstrained draws, shape (chains, draws, dimension).

        Returns:
            The diagnostics. Where a statistic is undefined, R-hat is infinite and the ESS is one.
        """
        values = space.constrain_points(u.reshape(-1, space.dimension)).reported.reshape(*u.shape[:2], -1)
        statistics = np.full((3, values.shape[-1]), np.nan)
        r_hat, ess_bulk, ess_tail = statistics
        has_every_chain_moved = (np.ptp(u, axis=1) > 0).all()
        if has_every_chain_moved:
            is_varying = np.ptp(values, axis=(0, 1)) > _CONSTANT_TOLERANCE * np.abs(values).max(axis=(0, 1))
            draws = np.moveaxis(values[..., is_varying], -1, 0)
            with np.errstate(all="ignore"):
                r_hat[is_varying] = np.nan_to_num(load_array_stats().rhat(draws), nan=np.inf, posinf=np.inf)
                ess_bulk[is_varying] = np.nan_to_num(load_array_stats().ess(draws), nan=1.0)
                tail_sizes = load_array_stats().ess(draws, method="tail", prob=_TAIL_PROBABILITY)
                ess_tail[is_varying] = np.nan_to_num(tail_sizes, nan=1.0)
        else:
            r_hat.fill(np.inf)
            ess_bulk.fill(1.0)
            ess_tail.fill(1.0)
        return cls(space.reported_labels, values, r_hat, ess_bulk, ess_tail)

    @property
    def min_ess(self) -> float:
        return float(np.nanmin([self.ess_bulk, self.ess_tail]))

    def list_convergence_failures(self, min_ess: float, max_r_hat: float = MAX_R_HAT) -> list[str]:
        """Check R-hat and the ESS of every reported value.

        Args:
            min_ess: Required minimum of the bulk and tail ESS.
            max_r_hat: Exclusive upper limit of R-hat.

        Returns:
            One message for each failed criterion.
        """
        failures = []
        index = np.nanargmax(self.r_hat)
        if self.r_hat[index] >= max_r_hat:
            failures.append(
                f"R-hat of {self.labels[index]} is {self.r_hat[index]:.3f}, expected < {max_r_hat}"
            )
        ess = np.minimum(self.ess_bulk, self.ess_tail)
        index = np.nanargmin(ess)
        if ess[index] < min_ess:
            failures.append(f"ESS of {self.labels[index]} is {ess[index]:.0f}, expected >= {min_ess}")
        return failures

    def compute_mcse(self) -> np.ndarray:
        """Return the Monte Carlo standard error of each mean, shape (reported,); zero for a constant."""
        is_varying = ~np.isnan(self.r_hat)
        errors = np.zeros(len(self.labels))
        with np.errstate(all="ignore"):
            errors[is_varying] = load_array_stats().mcse(np.moveaxis(self.values[..., is_varying], -1, 0))
        return errors
