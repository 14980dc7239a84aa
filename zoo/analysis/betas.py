"""Betas, events and hedges from a fit of `pmr_beta`."""

import numpy as np
import pandas as pd

from latentzoo._base.errors import ModelError
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.prediction.filter_run import run_filter
from latentzoo.models.pmr_beta_model import Exposures

_EVENT_RADIUS = 7  # rows on either side of an event, within which the data cannot locate its jump
_MIN_EXPECTED_JUMPS = 0.01  # the smallest threshold of an event, so that the search for events ends
_MAX_REVERTING_PERSISTENCE = 1 - 1e-9  # a filtered mean of ones differs from 1 by rounding
_HEDGING_PARTICLE_COUNT = 4096  # the filter runs once, so it can afford more particles than a fit


class Betas:
    """The betas on each date, from a fit of `pmr_beta`.

    Args:
        fit: A fit of `pmr_beta`.
        states: `"smoothed"`, `"filtered"` or `"predicted"`.

    Attributes:
        factors: The names of the factors' columns.

    Raises:
        ModelError: `fit` is of another model.
    """

    def __init__(self, fit: Fit, states: str = "smoothed") -> None:
        space = fit.run.state_space
        if not isinstance(space, Exposures):
            raise ModelError(f"Betas needs a fit of pmr_beta, got {fit.name}")
        self.factors = list(space.factors)
        self._fit = fit
        self._state_kind = states
        factor_count = len(self.factors)
        self._labels = ["beta"] if factor_count == 1 else [f"beta[{index}]" for index in range(factor_count)]

    def bands(self, level: float = 0.95) -> pd.DataFrame:
        """Summarize each factor's beta by its mean, standard deviation and interval.

        Args:
            level: The probability of the interval.

        Returns:
            The columns `mean`, `sd`, `lower` and `upper` under each factor, by date.
        """
        states = self._fit.states(self._state_kind, level)
        return pd.concat(
            {factor: states[label] for factor, label in zip(self.factors, self._labels, strict=True)}, axis=1
        )

    def jump_probability(self) -> pd.Series:
        """Return the probability of a jump on each date; zero for dynamics without jumps."""
        states = self._fit.states(self._state_kind)
        probabilities = states["jump"]["mean"] if "jump" in states else pd.Series(0.0, states.index)
        return probabilities.rename("jump_probability")

    def events(self, least: float = 0.5) -> pd.DataFrame:
        """Find spans of 15 rows with at least `least` expected jumps, each dated by its likeliest row.

        Args:
            least: The minimum expected number of jumps in a span.

        Returns:
            By date: `expected_jumps`; `size <factor>`, the beta's move over the span beyond its reversion;
            and `half_life`, in rows.
        """
        means = self._fit.states(self._state_kind).xs("mean", axis=1, level=1)
        probabilities = self.jump_probability().to_numpy().copy()
        persistence = means["persistence"].to_numpy()
        innovations = self._compute_innovations(means[self._labels].to_numpy(), persistence)
        kernel = np.ones(2 * _EVENT_RADIUS + 1)
        events = {}
        while True:
            expected_jumps = np.convolve(probabilities, kernel)[_EVENT_RADIUS:-_EVENT_RADIUS]
            center = expected_jumps.argmax()
            if not expected_jumps[center] >= max(least, _MIN_EXPECTED_JUMPS):
                break
            span = slice(max(0, center - _EVENT_RADIUS), center + _EVENT_RADIUS + 1)
            date = means.index[span.start + probabilities[span].argmax()]
            half_life = _compute_half_life(persistence[span][-1])
            events[date] = [expected_jumps[center], *innovations[span].sum(axis=0), half_life]
            probabilities[span] = 0.0
            innovations[span] = 0.0
        index = pd.Index(list(events), means.index.dtype, name=means.index.name)
        columns = ["expected_jumps", *(f"size {factor}" for factor in self.factors), "half_life"]
        return pd.DataFrame(list(events.values()), index, columns).sort_index()

    def _compute_innovations(self, betas: np.ndarray, persistence: np.ndarray) -> np.ndarray:
        """Return each row's change in the betas beyond their reversion, of shape (rows, factors)."""
        mean = self._fit.params.get("mean", self._fit.declared().fixed.get("mean", 0.0))
        innovations = betas[1:] - mean - persistence[1:, None] * (betas[:-1] - mean)
        return np.vstack([np.zeros_like(betas[:1]), innovations])

    def hedging_errors(self, data: pd.DataFrame) -> pd.Series:
        """Hedge each return after the fit's last row with the betas predicted from the rows before it.

        Args:
            data: The fit's rows and later ones. The parameters stay as they were fitted.

        Returns:
            The unhedged excess return on each later date.
        """
        fit = self._fit
        filter_name = fit.likelihood_statistics.filter_name
        # A grid depends on all rows, so later ones would change the last digits.
        if filter_name in ("grid", "product-grid"):
            filter_name = "rao-blackwell"
        run = run_filter(
            fit.declared(),
            data,
            fit.run.params,
            filter=filter_name,
            particles=_HEDGING_PARTICLE_COUNT,
            seed=fit.seed,
        )
        means = run.states("predicted").xs("mean", axis=1, level=1)
        betas = means[self._labels].set_axis(self.factors, axis=1)
        return compute_hedging_errors(run.data, betas)[run.data.index > fit.data.index[-1]]


def _compute_half_life(persistence: float) -> float:
    if persistence >= _MAX_REVERTING_PERSISTENCE:
        return np.inf
    return np.log(0.5) / np.log(persistence) if persistence > 0 else 0.0


def compute_hedging_errors(data: pd.DataFrame, betas: pd.DataFrame) -> pd.Series:
    """Subtract the factors' returns, weighted by the betas, from the excess returns.

    Args:
        data: The column `returns`, a column for each factor, and optionally `RF`.
        betas: By date and factor.

    Returns:
        The unhedged excess returns; NaN where a beta is missing.
    """
    exposure = (betas * data[betas.columns]).sum(axis=1, skipna=False)
    return (data["returns"] - data.get("RF", 0.0) - exposure).rename("hedging_error")
