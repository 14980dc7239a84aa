"""What the models of returns share: their unit, their zeros, and the series that drive them."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from numpyro.distributions import constraints

from latentzoo._base.errors import DataError, format_choices
from latentzoo._base.magnitudes import infer_scale_factor, measure_magnitude

TICK = 0.02  # in percent: one cent on a price of fifty

_UNITS = {"percent": 1.0, "decimal": 0.01, "bp": 100.0}  # the value of a return of 1%
# Median absolute returns, in percent. A yearly volatility of 2% or 200% gives 0.08 or 8 a day, so
# returns in percent and in decimals meet at 0.08.
_MIN_TYPICAL_MAGNITUDE = 0.08
_MAX_TYPICAL_MAGNITUDE = 8.0
_MAX_MAGNITUDE = 20.0  # of monthly or yearly rows
_MIN_STANDARDIZATION_ROWS = 10  # a standard deviation from fewer rows gives extreme z-scores


def get_return_unit(data: pd.DataFrame) -> float:
    """Get the value that a return of 1% has in a table. Priors and the tick are scaled by it.

    pandas keeps `attrs` through arithmetic, so a reader's "percent" is corrected if the returns are about
    100 times smaller or larger than the file's. A recorded unit is ignored if the median return in it is
    below one tick or above 20%. Without a valid record, the unit is a power of 100.

    Args:
        data: A table with the column `returns`, and optionally `attrs["unit"]`.

    Returns:
        1 for percent, 0.01 for decimals, and so on.
    """
    recorded_unit = _UNITS.get(str(data.attrs.get("unit")))
    returns = data["returns"]
    if np.isnan(measure_magnitude(returns)) and "Mkt-RF" in data.columns:  # yet to be simulated
        returns = data["Mkt-RF"]
    magnitude = measure_magnitude(returns)
    if not np.isfinite(magnitude):
        return recorded_unit or 1.0
    if recorded_unit == _UNITS["percent"]:  # any other record is the user's
        scale_factor = infer_scale_factor(returns)
        # Another asset's returns differ from the file's too, but are not typical once the factor is undone.
        if _MIN_TYPICAL_MAGNITUDE <= magnitude / scale_factor <= _MAX_TYPICAL_MAGNITUDE:
            return scale_factor
    if recorded_unit and TICK <= magnitude / recorded_unit <= _MAX_MAGNITUDE:
        return recorded_unit
    if _MIN_TYPICAL_MAGNITUDE <= magnitude <= _MAX_MAGNITUDE:
        return 1.0
    return 100.0 ** int(np.floor(np.log10(magnitude / _MIN_TYPICAL_MAGNITUDE) / 2))


def get_legacy_return_unit(data: pd.DataFrame) -> float:
    """Get the unit with which a saved fit that records none was fitted.

    Args:
        data: The fit's table, with the column `returns`.

    Returns:
        The power of ten nearest to the median absolute return over 1.2, as format 1 defines it.
    """
    magnitude = measure_magnitude(data["returns"])
    return 1.0 if np.isnan(magnitude) else 10.0 ** round(np.log10(magnitude / 1.2))


def require_columns(data: pd.DataFrame, names: Sequence[str]) -> None:
    """Check that a table has some numeric columns.

    Args:
        data: The table to check.
        names: The required columns.

    Raises:
        DataError: A column is absent, or holds text.
    """
    for name in names:
        if name not in data.columns:
            raise DataError(f"the model needs a column {name!r}; {format_choices(name, data.columns)}")
        if isinstance(data[name], pd.Series) and data[name].dtype.type is str:
            raise DataError(f"the column {name!r} holds text, expected numbers; use pandas.to_numeric")


def standardize_columns(data: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Standardize columns by their expanding mean and standard deviation, which use no later row.

    Args:
        data: A table in time order.
        names: The columns to standardize.

    Returns:
        A copy of `data` with z-scores in those columns, and zero where a z-score is undefined.

    Raises:
        DataError: A column is absent.
    """
    require_columns(data, names)
    expanding = data[list(names)].expanding(min_periods=_MIN_STANDARDIZATION_ROWS)
    z_scores = (data[list(names)] - expanding.mean()) / expanding.std().replace(0.0, np.nan)
    return data.assign(**z_scores.fillna(0.0))


class Ticked(dist.Distribution):
    """A normal or Student-t return, of which an exact zero means any move within half a tick.

    A zero gets the mean density over that interval, which is bounded as the scale vanishes. Widening
    the scale gives it without a distribution function: to within 12%, and exactly in both limits.

    Args:
        loc: The mean.
        scale: The scale, which broadcasts with `loc`.
        tick: The smallest move of the price, in the returns' units.
        df: The degrees of freedom, or None for a normal distribution.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"loc": constraints.real, "scale": constraints.positive}
    pytree_data_fields = ("loc", "scale", "tick", "df")
    support = constraints.real

    def __init__(self, loc: Array, scale: Array, tick: float, df: Array | None = None) -> None:
        self.loc = loc
        self.scale = scale
        self.tick = tick
        self.df = df
        super().__init__(jnp.broadcast_shapes(jnp.shape(loc), jnp.shape(scale)), validate_args=False)

    def _get_standard_distribution(self) -> dist.Distribution:
        return dist.Normal() if self.df is None else dist.StudentT(self.df)

    @property
    def sampling_distribution(self) -> dist.Distribution:
        """The distribution of `sample`, which rounds nothing to zero."""
        if self.df is None:
            return dist.Normal(self.loc, self.scale, validate_args=False)
        return dist.StudentT(self.df, self.loc, self.scale, validate_args=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw unrounded returns, of shape `sample_shape + batch_shape`."""
        noise = self._get_standard_distribution().sample(key, sample_shape + self.batch_shape)
        return self.loc + self.scale * noise

    def log_prob(self, value: Array) -> Array:
        """Return the log-density of `value`; of a zero, the log of the mean density over one tick."""
        standard = self._get_standard_distribution()
        widened = jnp.sqrt(self.scale**2 + (self.tick * jnp.exp(standard.log_prob(0.0))) ** 2)
        # Neither logarithm reads `value`, so a grid computes them once for all rows.
        log_scale = jnp.where(value == 0, jnp.log(widened), jnp.log(self.scale))
        return standard.log_prob((value - self.loc) / jnp.where(value == 0, widened, self.scale)) - log_scale
