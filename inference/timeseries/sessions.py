"""Infers a week's trading hours from intraday rows, and continues them."""

import numpy as np

from .schedules import DAY, RECENT_DAYS, Days, get_weekdays, infer_weekmask

_MAX_TIMES_PER_DAY = 86_400  # more distinct times of day than seconds are ticks, not bars
_MIN_COVERAGE = 0.8  # share of the rows that the sessions must explain


def extend_sessions(times: np.ndarray, count: int, holidays: Days) -> np.ndarray | None:
    """Continue intraday rows through the sessions in which they recur.

    Args:
        times: Local times as `datetime64`, oldest first, of shape (rows,).
        count: The number of times to add.
        holidays: Days on which the market is closed.

    Returns:
        The next local times, of shape (count,), or None if no time of day recurs.
    """
    times = times[times >= times[-1].astype("datetime64[D]") - RECENT_DAYS]
    days, day_indices = np.unique(times.astype("datetime64[D]"), return_inverse=True)
    clock_times, time_indices = np.unique(times - days[day_indices], return_inverse=True)
    if len(days) == 1 or len(clock_times) > _MAX_TIMES_PER_DAY:
        return None
    has_row = np.zeros((len(days), len(clock_times)), bool)
    has_row[day_indices, time_indices] = True
    grid = days[:, None] + clock_times
    is_open = _infer_week(days, has_row, (grid >= times[0]) & (grid <= times[-1]))
    if is_open[get_weekdays(days)[day_indices], time_indices].mean() < _MIN_COVERAGE:
        return None
    closed = holidays[:0] if is_open.any(axis=1).all() else holidays
    week_count = count // is_open.sum() + 2
    coming = days[-1] + DAY * np.arange(7 * week_count + 7 * np.count_nonzero(closed >= days[-1]))
    coming = coming[~np.isin(coming, closed)]
    # Only as many days as are needed, since each can hold thousands of rows.
    needed = np.searchsorted(is_open.sum(axis=1)[get_weekdays(coming)].cumsum(), count + len(clock_times))
    coming = coming[: needed + 1]
    following = (coming[:, None] + clock_times)[is_open[get_weekdays(coming)]]
    return following[following > times[-1]][:count]


def _infer_week(days: Days, has_row: np.ndarray, is_in_sample: np.ndarray) -> np.ndarray:
    """Find the (weekday, time of day) pairs that have a row at least half of the time.

    A weekday that was seen twice has hours of its own, as the last day of a 24-hour market's week does.
    """
    weekdays = get_weekdays(days)
    is_usual = 2 * has_row.sum(axis=0) >= np.maximum(is_in_sample.sum(axis=0), 1)
    is_open = np.zeros((7, has_row.shape[1]), bool)
    for weekday in np.flatnonzero(infer_weekmask(days)):
        row_counts = has_row[weekdays == weekday].sum(axis=0)
        sample_counts = is_in_sample[weekdays == weekday].sum(axis=0)
        is_open[weekday] = np.where(sample_counts > 1, 2 * row_counts >= sample_counts, is_usual)
    return is_open
