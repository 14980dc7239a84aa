"""Runs independent tasks with checkpoints: one failure aborts no other, and a rerun skips finished ones."""

from collections.abc import Hashable, Mapping
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Self

from latentzoo._base import progress
from latentzoo._base.errors import LatentzooError

from .checkpoint import CheckpointKey, CheckpointLocation, CheckpointStore
from .executors import Call, run_calls
from .serialization import decode_arrays, encode_arrays


class BatchTask(NamedTuple):
    """A `call` that returns tables, arrays and plain values, and the `key` of its result."""

    call: Call
    key: CheckpointKey


class Batch:
    """A context manager that saves each task's result, and deletes them once every task has succeeded.

    Args:
        description: The label of the progress bar; None shows none.
        location: As for `CheckpointStore`.

    Attributes:
        resumed_count: The number of tasks whose results were loaded from an earlier run.
    """

    def __init__(self, description: str | None = None, location: CheckpointLocation = True) -> None:
        self._description = description
        self._store = CheckpointStore(location)
        self.resumed_count = 0

    def run_tasks[K: Hashable](self, tasks: Mapping[K, BatchTask]) -> dict[K, Any]:
        """Run the tasks that have no saved result, in parallel.

        Args:
            tasks: The tasks by name.

        Returns:
            In the order of `tasks`, each one's result or the `LatentzooError` that ended it.

        Raises:
            DataError: A task cannot be sent to another process.
        """
        results: dict[K, Any] = dict.fromkeys(tasks)
        calls = {}
        for name, task in tasks.items():
            if arrays := self._store.load(task.key):
                results[name] = decode_arrays(arrays)
                self.resumed_count += 1
            else:
                calls[name] = task.call
        with (
            progress.track_progress(self._description, len(calls)) as advance,
            closing(run_calls(calls)) as outcomes,
        ):
            for name, outcome in outcomes:
                results[name] = outcome
                if isinstance(outcome, LatentzooError):
                    self.mark_incomplete()
                else:
                    self._store.save(tasks[name].key, partial(encode_arrays, outcome))
                advance()
        return results

    def run_tasks_or_raise[K: Hashable](self, tasks: Mapping[K, BatchTask]) -> dict[K, Any]:
        """As `run_tasks`, but raise the first failure once the other tasks have finished."""
        results = self.run_tasks(tasks)
        for outcome in results.values():
            if isinstance(outcome, LatentzooError):
                raise outcome
        return results

    def mark_incomplete(self) -> None:
        """Keep the finished tasks' results on disk when the batch ends."""
        self._store.is_complete = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is not None:
            self.mark_incomplete()
        self._store.__exit__(error_type, *details)
