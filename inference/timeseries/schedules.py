"""Infers the rule that a sequence of calendar days follows, and continues it.

Each kind of schedule (days of the week, weeks, parts of a month, months) has a few candidate rules. The one
that reproduces most of the recent days is continued, so that a holiday or a missing row does not hide it.
All days here are `datetime64[D]`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

type Days = np.ndarray
type Rule = Callable[[np.ndarray], Days]  # from periods to the day of each one's row

DAY = np.timedelta64(1, "D")
_MONTH = np.timedelta64(1, "M")
RECENT_DAYS = 56 * DAY  # of daily or intraday rows: longer than any holiday, yet follows a changed week
_RECENT_ROWS = 60  # of weekly or longer rows, which tell month ends from business month ends
_MIN_COVERAGE = 0.8  # share of a rule's days that must have a row, which leaves room for holidays
_WEEKDAYS = np.arange(7) < 5
_MAX_ROWS_PER_MONTH = 3  # statistics by ten-day periods


def extend_days(days: Days, count: int, holidays: Days) -> Days:
    """Continue the schedule of some days.

    Args:
        days: Increasing, distinct days, of shape (rows,).
        count: The number of days to add.
        holidays: Days on which the market is closed, past and future.

    Returns:
        The next days, of shape (count,).
    """
    recent = days[-_RECENT_ROWS:]
    gaps = np.diff(recent).astype(int)
    median_gap = np.median(gaps) if len(gaps) else 1
    if median_gap >= 28:
        following = _extend_months(recent, count, holidays)
    elif median_gap >= 6:
        following = _extend_month_parts(recent, count)
    else:
        following = _extend_weekdays(days, count, holidays)
    if following is None and median_gap >= 6:
        following = _extend_weeks(recent, count, holidays)
    return days[-1] + round(median_gap) * DAY * np.arange(1, count + 1) if following is None else following


def infer_weekmask(days: Days) -> np.ndarray:
    """Find the days of the week that have rows.

    Args:
        days: Increasing, distinct days.

    Returns:
        A boolean array of shape (7,), Monday first.
    """
    recent = days[days > days[-1] - RECENT_DAYS]
    observed = np.bincount(get_weekdays(recent), minlength=7)
    possible = np.bincount(get_weekdays(np.arange(recent[0], recent[-1] + DAY)), minlength=7)
    if possible.min() > 1:
        shares = observed / possible
        return 2 * shares >= shares.max()
    # In under two weeks, an absent weekday is likelier a holiday, unless a weekend day replaces it.
    if not observed[~_WEEKDAYS].any():
        return _WEEKDAYS
    return (observed > 0) | (possible == 0)


def get_weekdays(days: Days) -> np.ndarray:
    """Return each day's number in the week, with Monday as 0."""
    return (days.astype(int) + 3) % 7  # day 0 is a Thursday


def find_mode(values: np.ndarray) -> Any:
    """Return the most frequent value, and of several the one that occurs last."""
    return pd.Series(values[::-1]).value_counts(sort=False).idxmax()


def _extend_weekdays(days: Days, count: int, holidays: Days) -> Days | None:
    recent = days[days > days[-1] - RECENT_DAYS]
    gaps = np.diff(recent).astype(int)
    if len(gaps) > 1 and gaps.min() == gaps.max() > 1:
        return None
    weekmask = infer_weekmask(days)
    calendar = np.busdaycalendar(weekmask, [] if weekmask.all() else holidays)
    coverage = len(recent) / max(np.busday_count(recent[0], recent[-1] + DAY, busdaycal=calendar), 1)
    if coverage < _MIN_COVERAGE and np.median(gaps) > 1:
        return None
    return np.busday_offset(days[-1], np.arange(1, count + 1), "backward", busdaycal=calendar)


def _extend_weeks(days: Days, count: int, holidays: Days) -> Days | None:
    gaps = np.diff(days).astype(int)
    step = int(find_mode(gaps))
    if step % 7 or 2 * np.count_nonzero(gaps == step) < len(gaps):
        return None
    weekday = find_mode(get_weekdays(days))
    # A working day belongs to its own week, even if a holiday or the end of the data moved it.
    anchors = days + (weekday - get_weekdays(days)) * DAY
    rules: list[Rule] = [np.asarray]
    if weekday < 5:
        rolls = [
            partial(_roll, direction=direction, holidays=holidays)
            for direction in _list_directions(weekday < 2)
        ]
        rules = [rolls[0], np.asarray, rolls[1]]
    rule = max(rules, key=lambda rule: np.count_nonzero(rule(anchors) == days))
    return _take_later(rule(anchors[-1] + step * DAY * np.arange(1, count + 2)), days[-1], count)


def _list_directions(is_early: bool) -> tuple[str, str]:
    """The likelier way to move a day off a holiday, then the other."""
    return ("forward", "backward") if is_early else ("backward", "forward")


def _extend_month_parts(days: Days, count: int) -> Days | None:
    months = days.astype("datetime64[M]")
    numbers = np.unique(_get_days_of_month(days))
    if len(numbers) > _MAX_ROWS_PER_MONTH or len(days) < 2 * len(numbers):
        return None
    coming = months[-1] + _MONTH * np.arange(count + 1)
    return _take_later(
        np.column_stack([_get_day(coming, number) for number in numbers]).ravel(), days[-1], count
    )


def _extend_months(days: Days, count: int, holidays: Days) -> Days | None:
    months = days.astype("datetime64[M]")
    step = max(int(np.median(np.diff(months).astype(int))), 1)
    rule = max(_list_month_rules(days, holidays), key=lambda rule: np.count_nonzero(rule(months) == days))
    match_share = np.mean(rule(months) == days)
    gaps = np.diff(days)
    if np.mean(gaps == find_mode(gaps)) > max(match_share, _MIN_COVERAGE) and len(gaps) > 1:
        return None  # every four weeks, or every 30 days
    if match_share <= 0.5:
        if np.mean(np.diff(months).astype(int) == step) < _MIN_COVERAGE:
            return None
        numbers = _get_days_of_month(days)
        rule = partial(_get_day, number=31 if numbers.min() >= 25 else numbers[-1])
    return rule(months[-1] + step * _MONTH * np.arange(1, count + 1))


def _list_month_rules(days: Days, holidays: Days) -> list[Rule]:
    """List the usual ways to date a month's row, the simplest first."""

    def roll_day(months: np.ndarray, number: int, direction: str, calendar: np.busdaycalendar) -> Days:
        return np.busday_offset(_get_day(months, number), 0, direction, busdaycal=calendar)  # type: ignore[call-overload]

    def find_weekday(months: np.ndarray, number: int, direction: str) -> Days:
        return np.busday_offset(_get_day(months, number), 0, direction, weekmask)  # type: ignore[call-overload]

    def roll_weekday(months: np.ndarray, number: int, direction: str) -> Days:
        return _roll(find_weekday(months, number, direction), "backward", holidays)

    numbers = _get_days_of_month(days)
    weekmask = np.arange(7) == find_mode(get_weekdays(days))
    common = dict.fromkeys((31, 1, int(find_mode(numbers))))
    calendars = [
        np.busdaycalendar(holidays=holidays),
        np.busdaycalendar(),
        np.busdaycalendar("Sun Mon Tue Wed Thu"),
    ]
    rules: list[Rule] = [partial(_get_day, number=number) for number in common]
    rules += [
        partial(roll_day, number=number, direction=direction, calendar=calendar)
        for calendar in calendars
        for number in common
        for direction in _list_directions(number < 31)
    ]
    # The first, second, third, last and fourth occurrence of a weekday.
    anchors = [(1, "forward"), (8, "forward"), (15, "forward"), (31, "backward"), (22, "forward")]
    rules += [
        partial(find, number=number, direction=direction)
        for find in (roll_weekday, find_weekday)
        for number, direction in anchors
    ]
    return rules


def _get_days_of_month(days: Days) -> np.ndarray:
    """Number each day within its month, with 31 for every month's last day."""
    months = days.astype("datetime64[M]")
    return np.where(days == _get_day(months, 31), 31, (days - months).astype(int) + 1)


def _get_day(months: np.ndarray, number: int) -> Days:
    """Return that day of each month, or its last day if it is shorter."""
    return np.minimum(
        months.astype("datetime64[D]") + (number - 1) * DAY, (months + _MONTH).astype("datetime64[D]") - DAY
    )


def _roll(days: Days, direction: str, holidays: Days) -> Days:
    return np.busday_offset(days, 0, direction, holidays=holidays)  # type: ignore[call-overload]


def _take_later(days: Days, last_day: np.datetime64, count: int) -> Days:
    return days[days > last_day][:count]
