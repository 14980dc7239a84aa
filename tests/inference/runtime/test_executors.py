"""The isolation of failures among parallel calls."""

import os
from functools import partial

import latentzoo as lz
from latentzoo._base import limits
from latentzoo.inference.runtime import executors


def test_run_calls_with_unexpected_exception_fails_only_that_call():
    outcomes = dict(executors.run_calls({"bad": partial(divmod, 1, 0), "good": partial(pow, 3, 2)}))
    assert outcomes["good"] == 9
    assert isinstance(outcomes["bad"], lz.InferenceError)
    assert isinstance(outcomes["bad"].__cause__, ZeroDivisionError)


def test_run_calls_with_dying_process_fails_only_that_call(monkeypatch):
    monkeypatch.setattr(limits, "CORES", 2)
    monkeypatch.setattr(executors, "MIN_CALLS_FOR_PROCESSES", 12)
    calls = {index: partial(pow, index, 2) for index in range(12)}
    calls[5] = partial(os._exit, 9)
    outcomes = dict(executors.run_calls(calls))
    assert "worker died" in str(outcomes.pop(5))
    assert outcomes == {index: index**2 for index in calls if index != 5}
