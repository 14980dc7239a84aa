"""Runs independent calls on threads, on processes, or on a Dask cluster."""

from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any

import cloudpickle

from latentzoo._base import limits
from latentzoo._base.errors import DataError, InferenceError, LatentzooError
from latentzoo._base.process import configure_process

type Call = Callable[[], Any]

# Threads share compiled code but also the interpreter lock. A process must first import and trace for
# itself, which pays only from about this many calls.
MIN_CALLS_FOR_PROCESSES = 32
_CONNECTION_TIMEOUT_SECONDS = 10  # a wrong address must fail quickly
# Otherwise each process allocates three quarters of a GPU's memory.
_WORKER_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

_dask_client: ContextVar[Any] = ContextVar("dask_client", default=None)


@contextmanager
def cluster(client: Any) -> Iterator[None]:
    """Run the panels, grids, backtests and calibrations in this block on a Dask cluster.

    Args:
        client: A `distributed.Client`, or its scheduler's address. With None, they run locally.

    Raises:
        DataError: Dask is not installed, or no scheduler answers at the address.
    """
    if client is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise DataError("a cluster needs Dask: pip install 'latentzoo[dask]'") from None
    try:
        connection = (
            nullcontext(client)
            if isinstance(client, Client)
            else Client(client, timeout=_CONNECTION_TIMEOUT_SECONDS)
        )
    except (OSError, ValueError) as error:
        raise DataError(f"no Dask scheduler answers at {client!r}: {error}") from None
    with connection as connected_client, _dask_client.set(connected_client):
        yield


def run_calls[K: Hashable](calls: Mapping[K, Call]) -> Generator[tuple[K, Any]]:
    """Run calls in parallel: on the current cluster if there is one, and otherwise locally.

    Args:
        calls: Functions without arguments, by name.

    Yields:
        In order of completion, each call's name and either its result or a `LatentzooError`.

    Raises:
        DataError: A call that must run in another process cannot be serialized.
    """
    if (client := _dask_client.get()) is not None:
        yield from _run_on_cluster(client, calls)
    elif len(calls) >= MIN_CALLS_FOR_PROCESSES and limits.CORES > 1:
        yield from _run_on_processes(calls)
    else:
        yield from _run_on_threads(calls)


def _run_on_threads[K](calls: Mapping[K, Call]) -> Iterator[tuple[K, Any]]:
    pool = ThreadPoolExecutor(limits.CORES)
    try:
        yield from _run_on_executor(pool, calls, is_remote=False)
    finally:
        pool.shutdown(wait=False)


def _run_on_cluster[K](client: Any, calls: Mapping[K, Call]) -> Iterator[tuple[K, Any]]:
    for name, outcome in _run_on_executor(client.get_executor(pure=False), calls, is_remote=True):
        has_worker_died = isinstance(outcome, BaseException) and not isinstance(outcome, LatentzooError)
        yield name, _make_worker_death_error(outcome) if has_worker_died else outcome


def _run_on_processes[K](calls: Mapping[K, Call]) -> Iterator[tuple[K, Any]]:
    """A worker's death breaks the whole pool, so the calls that may have caused it are retried serially."""
    from loky import ProcessPoolExecutor

    pending = dict(calls)
    serial_retry_count = 0
    while pending:
        worker_count = 1 if serial_retry_count else limits.CORES
        pool = ProcessPoolExecutor(worker_count, initializer=_initialize_worker, env=_WORKER_ENVIRONMENT)
        try:
            if not serial_retry_count:
                yield from _run_pending(pool, pending, list(pending))
            while serial_retry_count and pending:
                yield from _run_pending(pool, pending, [next(iter(pending))])
                serial_retry_count -= 1
        except BrokenExecutor as cause:
            if serial_retry_count:
                failed_name = next(iter(pending))
                del pending[failed_name]
                yield failed_name, _make_worker_death_error(cause)
                serial_retry_count = 0
            else:
                serial_retry_count = limits.CORES
        finally:
            pool.shutdown(kill_workers=True)


def _run_pending[K](pool: Executor, pending: dict[K, Call], names: list[K]) -> Iterator[tuple[K, Any]]:
    """Run the calls of `names`, and remove each from `pending` when it completes."""
    for name, outcome in _run_on_executor(pool, {name: pending[name] for name in names}, is_remote=True):
        if isinstance(outcome, BrokenExecutor):
            raise outcome
        del pending[name]
        yield name, outcome


def _run_on_executor[K](
    executor: Executor, calls: Mapping[K, Call], *, is_remote: bool
) -> Iterator[tuple[K, Any]]:
    """An outcome that is an exception, but no `LatentzooError`, means that the call's worker died."""
    names: dict[Future[Any], K] = {}
    try:
        for name, call in calls.items():
            if is_remote:
                future = executor.submit(_run_serialized_call, _serialize_call(name, call))
            else:
                future = executor.submit(_capture_outcome, call)
            names[future] = name
        for future in as_completed(names):
            yield names.pop(future), future.exception() or future.result()
    finally:
        for future in names:
            future.cancel()


def _capture_outcome(call: Call) -> Any:
    try:
        return call()
    except LatentzooError as error:
        return error
    except Exception as error:  # a bug in one call must not abort the others
        failure = InferenceError(f"{type(error).__name__}: {error}")
        failure.__cause__ = error
        return failure


def _serialize_call(name: object, call: Call) -> bytes:
    payload = _capture_outcome(partial(cloudpickle.dumps, call))
    if isinstance(payload, LatentzooError):
        raise DataError(f"{name} cannot be sent to another process: {payload}")
    return payload


def _run_serialized_call(payload: bytes) -> Any:
    """Deserialize only here, after the import of this module has enabled float64 in the worker."""
    return _capture_outcome(lambda: cloudpickle.loads(payload)())


def _initialize_worker() -> None:
    limits.CORES = 1
    configure_process()


def _make_worker_death_error(cause: BaseException) -> InferenceError:
    return InferenceError(f"its worker died, perhaps for lack of memory ({type(cause).__name__})")
