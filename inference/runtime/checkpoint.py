"""Saves the progress of long runs, so that the same call resumes and gives the same result.

A `CheckpointStore` decides when files are written and deleted. A batch saves one file for each
finished task in it; a `Checkpoint` saves the named stages of one fit in one file.
"""

import hashlib
import os
import threading
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from latentzoo._base.cache import get_cache_directory
from latentzoo._base.errors import DataError
from latentzoo._base.files import create_output_directory, replace_atomically

from .serialization import decode_arrays, encode_arrays, restore_types

type CheckpointLocation = bool | str | os.PathLike[str]  # a directory; True: the user's cache; False: none
type Arrays = Mapping[str, Any]

SAVE_INTERVAL_SECONDS = 10.0  # bounds the work that a kill loses; a shorter run never writes
_DIGEST_LENGTH = 32  # hexadecimal digits: two digests fit in a file name, and 128 bits do not collide

_deferred_stores: ContextVar[list[CheckpointStore] | None] = ContextVar("deferred_stores", default=None)


@dataclass(frozen=True, eq=False)
class CheckpointKey:
    """Everything that determines a result.

    Attributes:
        inputs: Tables, arrays and plain values. Any other object counts by its `str`.
        describe_program: Returns more such values, which identify the model's code. Tracing is slow, so
            it is called only to write a file, or if a file with the same `inputs` exists.
    """

    inputs: tuple[Any, ...]
    describe_program: Callable[[], Any] = tuple

    def extend(self, *inputs: Any) -> Self:
        """Return the key of the same program with additional inputs."""
        return replace(self, inputs=(*self.inputs, *inputs))

    @cached_property
    def input_digest(self) -> str:
        return _compute_digest(self.inputs)

    @cached_property
    def file_name(self) -> str:
        return f"{self.input_digest}-{_compute_digest(self.describe_program())}.npz"


def _compute_digest(value: Any) -> str:
    digest = hashlib.sha256()
    for array in encode_arrays(value).values():
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:_DIGEST_LENGTH]


class CheckpointStore:
    """A context manager that saves arrays by key, and deletes the files once the run has succeeded.

    Args:
        location: The directory of the files. True selects the user's cache directory; False saves nothing.

    Attributes:
        is_complete: Set it to False if part of the run failed, so that the finished parts stay on disk.

    Raises:
        DataError: If `location` is not a writable directory.
    """

    def __init__(self, location: CheckpointLocation) -> None:
        self.is_complete = True
        self._directory = _resolve_directory(location)
        self._existing_digests = _list_input_digests(self._directory)
        self._start_time = time.monotonic()
        self._save_times: dict[CheckpointKey, float] = {}
        self._pending: dict[CheckpointKey, Callable[[], Arrays]] = {}
        self._used_paths: set[Path] = set()
        self._is_closed = False
        self._lock = threading.RLock()

    def load(self, key: CheckpointKey) -> dict[str, np.ndarray]:
        """Return the arrays saved under `key`, or an empty dict if the file is missing or corrupt."""
        if self._directory is None or not self._existing_digests:
            return {}
        if key.input_digest not in self._existing_digests:
            return {}
        path = self._directory / key.file_name
        self._used_paths.add(path)
        try:
            with path.open("rb") as stream, np.load(stream) as archive:
                return dict(archive)
        except OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile:
            return {}

    def save(self, key: CheckpointKey, serialize: Callable[[], Arrays]) -> None:
        """Schedule `serialize()` for writing. Each key is written at most once per save interval."""
        with self._lock:
            if self._is_closed:  # a thread that outlives the run must not recreate a deleted file
                return
            self._pending[key] = serialize
            self._write_pending(SAVE_INTERVAL_SECONDS)

    def _write_pending(self, min_age_seconds: float = 0.0) -> None:
        with self._lock:
            now = time.monotonic()
            if self._directory is None or now - self._start_time < min_age_seconds:
                return
            for key in list(self._pending):
                if now - self._save_times.get(key, self._start_time) < min_age_seconds:
                    continue
                path = self._directory / key.file_name
                self._used_paths.add(path)
                _write_arrays(path, self._pending[key]())
                self._save_times[key] = time.monotonic()
                del self._pending[key]

    def _delete_files(self) -> None:
        for path in self._used_paths:
            with suppress(OSError):  # a read-only directory must not cost the result
                path.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        with self._lock:
            self._is_closed = True
        deferred_stores = _deferred_stores.get()
        if error_type is KeyboardInterrupt or not self.is_complete:
            self._write_pending()
        elif error_type is not None:
            self._write_pending(SAVE_INTERVAL_SECONDS)
        elif deferred_stores is not None:
            deferred_stores.append(self)
        else:
            self._delete_files()


def _resolve_directory(location: CheckpointLocation) -> Path | None:
    if location is False:
        return None
    if location is True:
        return get_cache_directory("checkpoints")
    return create_output_directory(location)


def _list_input_digests(directory: Path | None) -> set[str]:
    return {path.name.partition("-")[0] for path in directory.glob("*.npz")} if directory else set()


def _write_arrays(path: Path, arrays: Arrays) -> None:
    with suppress(DataError):  # a full disk costs the checkpoint, not the run
        create_output_directory(path.parent)
        with replace_atomically(path) as temporary_path:
            np.savez(temporary_path, **arrays)


@contextmanager
def defer_checkpoint_deletion() -> Iterator[None]:
    """Keep the checkpoints of runs that finish in this block until the whole block has succeeded.

    The block should end by writing the results. If it raises, the runs' final states are saved.
    """
    stores: list[CheckpointStore] = []
    token = _deferred_stores.set(stores)
    try:
        yield
    except BaseException:
        for store in stores:
            store._write_pending()
        raise
    finally:
        _deferred_stores.reset(token)
    for store in stores:
        store._delete_files()


class Checkpoint:
    """The named stages of one fit, saved together under one key.

    Attributes:
        is_resumed: Whether stages of an earlier run were loaded.
    """

    def __init__(self, store: CheckpointStore, key: CheckpointKey) -> None:
        self._store = store
        self._key = key
        arrays = store.load(key)
        self._stages: dict[str, Any] = decode_arrays(arrays) if arrays else {}
        self.is_resumed = bool(self._stages)

    def load_or_compute[T](self, name: str, stage_type: type[T], compute: Callable[[], T]) -> T:
        """Return the last saved value of the stage `name`, or else save and return `compute()`."""
        if name in self._stages:
            return restore_types(self._stages[name], stage_type)
        return self.save_stage(name, compute())

    def save_stage[T](self, name: str, value: T) -> T:
        """Save and return `value`: an array, or a named tuple or dict of arrays."""
        self._stages[name] = value
        self._store.save(self._key, self._encode_stages)
        return value

    def _encode_stages(self) -> Arrays:
        return encode_arrays(self._stages.copy())  # other threads may add stages meanwhile
