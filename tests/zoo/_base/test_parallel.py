"""Work on threads."""

from contextvars import ContextVar

from latentzoo._base.parallel import parallel_map


def test_each_worker_threads_see_context_of_caller():
    offset = ContextVar("offset", default=0)
    with offset.set(10):
        assert parallel_map(lambda item: item + offset.get(), range(4)) == [10, 11, 12, 13]
