"""Rolling-origin forecasts, each made with parameters and states that depend only on earlier rows."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentzoo._base import limits, progress
from latentzoo._base.errors import ConvergenceWarning, DataError, format_choices, require_count
from latentzoo._base.tables import format_row_label, normalize_table
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.likelihood import LikelihoodOptions
from latentzoo.inference.model.model import Model
from latentzoo.inference.prediction import summaries
from latentzoo.inference.prediction.forecasting import Predictions
from latentzoo.inference.prediction.tail_risk import compute_tail_risk
from latentzoo.inference.runtime.tasks import Batch, BatchTask
from latentzoo.inference.timeseries.scoring import compute_crps, compute_pit

from .backtest_result import Backtest, rank_forecasters
from .forecasters import Forecaster, ModelForecaster, Window

DEFAULT_HOLDOUT = 0.25  # the default fraction of the rows to forecast
_DEFAULT_REFIT_COUNT = 5  # fits of each model, which dominate the run time
_MAX_DRAW_COUNT = 4096  # for each forecast: the mean's Monte Carlo error is 1.6% of a standard deviation
_MIN_DRAW_COUNT = 256  # however long a window is: the error is then 6%
_NUMBERS_PER_DRAW = 8  # held at once: the draw, its three marginal parameters, and a copy of each
_EQUALITY_TOLERANCE = 1e-9  # relative, between the values that two models observe


def backtest(
    models: Model | Forecaster | Mapping[str, Model | Forecaster],
    data: pd.DataFrame,
    *,
    start: object = None,
    horizon: int = 1,
    refit: int | None = None,
    window: int | None = None,
    series: Sequence[Hashable] | None = None,
    level: float = 0.95,
    tail: float = 0.01,
    method: str = "mle",
    seed: int = 0,
    filter: str = "auto",
    particles: int | None = None,
    **options: Any,
) -> Backtest:
    """Refit models on a moving origin, and score their forecasts of the later rows.

    Args:
        models: A model or baseline, or several by name.
        data: The table for all of them.
        start: The first row that the first fit does not see: a date or, for undated data, a
            position. By default the last quarter of the rows is forecast.
        horizon: The number of rows from each origin to its target.
        refit: Rows between fits; by default there are five fits. The filter takes in every row.
        window: Fit on this many of the latest rows; by default, on all.
        series: The columns to score; by default, all that every model observes.
        level: The probability of the forecast intervals.
        tail: The probability of a breach of the value at risk.
        method, seed, filter, particles, options: As for `fit`.

    Returns:
        The forecasts, their scores and the models' ranking.

    Raises:
        DataError: An option is out of range, or the models do not observe the same values.
    """
    models_by_name = {models.name: models} if isinstance(models, Model | Forecaster) else models
    likelihood_options = LikelihoodOptions(filter, particles)
    forecasters: dict[str, tuple[Forecaster, pd.DataFrame]] = {}
    for name, model in models_by_name.items():
        if isinstance(model, Forecaster):
            forecasters[name] = (model, data)
        else:
            forecasters[name] = (ModelForecaster(model, method, options, likelihood_options), data)
    return run_backtest(forecasters, start, horizon, refit, window, series, level, tail, seed)


def find_shared_series(
    tables: Mapping[str, pd.DataFrame], requested: Sequence[Hashable] | None
) -> list[Hashable]:
    """Find the columns on which all models can be scored.

    Args:
        tables: The observed columns, by model.
        requested: The columns to use; by default, all that every table has.

    Returns:
        The column names.

    Raises:
        DataError: There is no such column, or the tables differ in their dates or values.
    """
    if not tables:
        raise DataError("there is no model to compare")
    (first_name, first_table), *others = tables.items()
    shared = [name for name in first_table.columns if all(name in table.columns for _, table in others)]
    for name in requested or ():
        if name not in shared:
            raise DataError(f"not every model observes {name!r}; {format_choices(name, shared)}")
    shared = list(requested or shared)
    if not shared:
        raise DataError("the models observe no series in common, so they cannot be compared")
    expected = first_table[shared].to_numpy(float, na_value=np.nan)
    for name, table in others:
        if not table.index.equals(first_table.index):
            raise DataError(f"{first_name!r} and {name!r} have different rows; fit both to the same dates")
        actual = table[shared].to_numpy(float, na_value=np.nan)
        if not np.allclose(expected, actual, rtol=_EQUALITY_TOLERANCE, atol=0, equal_nan=True):
            raise DataError(
                f"{first_name!r} and {name!r} observe different values, or the same in different units"
            )
    return shared


def find_test_start(index: pd.Index, start: object) -> int:
    """Find the position of the first held-out row.

    Args:
        index: The data's index, in time order.
        start: As for `backtest`.

    Returns:
        The position in `index`.

    Raises:
        DataError: `start` is invalid, or leaves fewer than two rows on either side.
    """
    position = _parse_start(index, start)
    if not 2 <= position <= len(index) - 2:
        raise DataError(
            f"the test would begin at row {position:,} of {len(index):,}; "
            "it needs two rows before it, and two in it"
        )
    return position


def _parse_start(index: pd.Index, start: object) -> int:
    if start is None:
        return round(len(index) * (1 - DEFAULT_HOLDOUT))
    if isinstance(index, pd.DatetimeIndex):
        try:
            return int(index.tz_localize(None).searchsorted(pd.Timestamp(str(start)).tz_localize(None)))
        except ValueError:
            raise DataError(f"start must be a date, as in 2015 or 2015-06-30, not {start!r}") from None
    require_count("start", start)
    return int(start)  # type: ignore[call-overload]


def run_backtest(
    forecasters: Mapping[str, tuple[Forecaster, pd.DataFrame]],
    start: object = None,
    horizon: int = 1,
    refit: int | None = None,
    window: int | None = None,
    series: Sequence[Hashable] | None = None,
    level: float = 0.95,
    tail: float = 0.01,
    seed: int = 0,
) -> Backtest:
    """Run `backtest` on named forecasters that each have a separate table.

    Args:
        forecasters: Each forecaster and its table, by name.
        start, horizon, refit, window, series, level, tail, seed: As for `backtest`.

    Returns:
        The forecasts, their scores and the forecasters' ranking.

    Raises:
        DataError: As for `backtest`.
    """
    tables = {name: forecaster.get_observed(data) for name, (forecaster, data) in forecasters.items()}
    series = find_shared_series(tables, series)
    interval_probabilities = summaries.get_interval_probabilities(level)
    observed = next(iter(tables.values()))[series].astype(float)
    row_count = len(observed)
    first_origin = find_test_start(observed.index, start)
    require_count("horizon", horizon, max_value=row_count - first_origin - 1)
    if not 0 < tail < 0.5:
        raise DataError(f"tail must be a probability below a half, as in 0.01, not {tail!r}")
    origin_stop = row_count - horizon + 1
    if refit is None:
        refit = math.ceil((origin_stop - first_origin) / _DEFAULT_REFIT_COUNT)
    require_count("refit", refit)
    require_count("window", row_count if window is None else window, 2)
    affordable_draw_count = limits.MAX_STORED_VALUES // (
        _NUMBERS_PER_DRAW * min(refit, row_count) * len(series)
    )
    draw_count = max(_MIN_DRAW_COUNT, min(_MAX_DRAW_COUNT, affordable_draw_count))
    origins = range(first_origin, origin_stop, refit)
    padded_row_count = min(row_count, (window or row_count) + refit + horizon) if len(origins) > 1 else 0
    sources = {name: normalize_table(data) for name, (_, data) in forecasters.items()}

    forecast_blocks: dict[str, list[pd.DataFrame]] = {name: [] for name in forecasters}
    score_blocks: dict[str, list[pd.Series]] = {name: [] for name in forecasters}
    refit_records = {}
    fits: dict[str, Fit] = {}
    # Each window starts from the fit before it, so only the models of one window run in parallel.
    with Batch() as batch, progress.track_progress("Backtesting", len(origins)) as advance:
        for origin in origins:
            window_start = max(0, origin - (window or origin))
            window_stop = min(origin + refit + horizon - 1, row_count)
            targets = observed.iloc[origin + horizon - 1 : window_stop]
            tasks = {}
            for name, (forecaster, _) in forecasters.items():
                rows = sources[name].iloc[window_start:window_stop]
                current_window = Window(
                    rows, origin - window_start, horizon, series, draw_count, padded_row_count, seed
                )
                arguments = (fits.get(name), targets, interval_probabilities, tail, seed + origin)
                key = forecaster.build_key(rows).extend(*current_window[1:], level, tail, first_origin, refit)
                tasks[name] = BatchTask(
                    partial(_evaluate_window, forecaster, current_window, *arguments), key
                )
            results = batch.run_tasks_or_raise(tasks)
            for name, (forecast_block, score_block, record, fit_entries) in results.items():
                forecast_blocks[name].append(forecast_block)
                score_blocks[name].append(score_block["score"])
                refit_records[name, sources[name].index[origin - 1]] = record
                forecaster = forecasters[name][0]
                if isinstance(forecaster, ModelForecaster):
                    fits[name] = Fit(**Fit.family.file_layout.decode(fit_entries), model=forecaster.model)
            advance()

    refits = pd.DataFrame.from_dict(refit_records, orient="index").rename_axis(["model", "last_row"])
    refits = refits.loc[list(forecasters)]
    for (name, last_row), status in refits.loc[~refits["converged"], "status"].items():
        warnings.warn(
            f"{name}, fitted to {format_row_label(last_row)}: {status}", ConvergenceWarning, stacklevel=3
        )
    forecasts = {name: pd.concat(blocks) for name, blocks in forecast_blocks.items()}
    scores = pd.DataFrame({name: pd.concat(blocks) for name, blocks in score_blocks.items()}).dropna()
    if len(scores) < 2:
        raise DataError(f"{len(scores)} of the rows to forecast hold a value; expected at least 2")
    ranking = rank_forecasters(forecasts, scores, horizon)
    return Backtest(ranking, forecasts, scores, refits, fits, horizon, level, tail, observed)


def _evaluate_window(
    forecaster: Forecaster,
    window: Window,
    previous_fit: Fit | None,
    targets: pd.DataFrame,
    interval_probabilities: np.ndarray,
    tail: float,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any], dict[str, Any] | None]:
    """The forecasts, joint scores, row of `Backtest.refits` and fit, in types that a checkpoint can hold."""
    result = forecaster.forecast_window(window, previous_fit)
    table = _tabulate_forecasts(result.predictions, targets, interval_probabilities, tail, seed)
    joint_scores = pd.Series(result.predictions.scores[:, -1], targets.index).where(
        targets.notna().any(axis=1)
    )
    record = {"converged": result.converged, "status": result.status, **result.estimates}
    fit_entries = Fit.family.file_layout.encode(result.fit) if result.fit else None
    return table, joint_scores.to_frame("score"), record, fit_entries


def _tabulate_forecasts(
    predictions: Predictions,
    targets: pd.DataFrame,
    interval_probabilities: np.ndarray,
    tail: float,
    seed: int,
) -> pd.DataFrame:
    draws = predictions.draws
    observed = targets.to_numpy()
    lower, upper = np.quantile(draws, interval_probabilities, axis=1)
    risks = [
        compute_tail_risk(draws[..., index], predictions.marginals[..., index], tail)
        for index in range(targets.shape[1])
    ]
    statistics = {
        "observed": observed,
        "mean": draws.mean(axis=1),
        "sd": draws.std(axis=1),
        "lower": lower,
        "upper": upper,
        "var": np.column_stack([risk.var for risk in risks]),
        "es": np.column_stack([risk.es for risk in risks]),
        "log_score": np.where(np.isnan(observed), np.nan, predictions.scores[:, :-1]),
        "crps": compute_crps(draws, observed),
        "pit": compute_pit(draws, observed, np.random.default_rng(seed)),
    }
    columns = pd.MultiIndex.from_product(
        [pd.Index(targets.columns, dtype=object), statistics], names=["series", "statistic"]
    )
    values = np.stack(list(statistics.values()), axis=-1).reshape(len(targets), -1)
    return pd.DataFrame(values, targets.index, columns)
