"""Deadlines on work that does not check them."""

import threading
import time

import pytest

from latentzoo._base.parallel import parallel_map
from latentzoo.inference.runtime.compilation import compile_kernel
from latentzoo.inference.runtime.deadline import TimeLimitError, run_with_deadline

DISTANT_SECONDS = 600


def test_run_with_deadline_before_deadline_returns_result_or_raises_its_error():
    deadline = time.monotonic() + DISTANT_SECONDS
    assert run_with_deadline(lambda: 3, deadline) == 3
    with pytest.raises(ZeroDivisionError):
        run_with_deadline(lambda: 1 / 0, deadline)


def test_run_with_deadline_with_blocked_work_raises_and_cancels_its_next_kernel_call():
    kernel = compile_kernel(lambda value: value + 1)
    is_released = threading.Event()
    is_finished = threading.Event()
    results = []

    def call_kernel_when_released():
        try:
            is_released.wait(DISTANT_SECONDS)
            results.extend(parallel_map(kernel, [1.0]))
        except Exception as error:
            results.append(error)
        finally:
            is_finished.set()

    with pytest.raises(TimeLimitError, match="raise seconds="):
        run_with_deadline(call_kernel_when_released, time.monotonic() + 0.05)
    is_released.set()
    assert is_finished.wait(DISTANT_SECONDS)
    assert results == []
    assert kernel(1.0) == 2
