"""A compiled function whose executables are shared between models and between processes.

An executable is stored under a digest of its lowered code. A kernel may also have an *identity*, a digest
of everything that determines that code. The identity points to the executable, so that finding it takes
neither tracing nor lowering.
"""

import copyreg
import hashlib
import os
import pickle
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import jax
import numpyro
from jax.experimental import serialize_executable
from jax.stages import Compiled
from jaxlib import version as jaxlib_version
from jaxlib import xla_client

from latentzoo._base import process

from .deadline import raise_if_cancelled
from .digest import digest_lowered_code
from .kernel_cache import is_worth_caching, open_kernel_cache

_MIN_TRIM_SECONDS = 0.3  # a shorter compilation allocates too little to repay a trim of the heap
_HOST_CALLBACK_MARKER = "_callback"  # in lowered code, which then holds an address within this process

# By key. An executable stays loaded for as long as some kernel uses it.
_loaded_executables: weakref.WeakValueDictionary[str, Compiled] = weakref.WeakValueDictionary()


class KernelIdentity(Protocol):
    """What determines a kernel's code, apart from its arguments' shapes and the installed packages."""

    def get_digest(self) -> str | None:
        """Return a digest of it, or None if there is none."""

    def is_current(self) -> bool:
        """Whether tracing the kernel now gives the code that the digest stands for."""


class Kernel:
    """Compiles `function` at its first call with each set of shapes, unless that was done before.

    Args:
        function: A function of pytrees of arrays.
        compiler_options: For XLA.
        device: Where it runs.
        identity: Lets other models and processes find the executables without tracing.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        compiler_options: dict[str, Any],
        device: Any,
        identity: KernelIdentity | None,
    ) -> None:
        self._function = function
        self._compiler_options = compiler_options
        self._device = device
        self._identity = identity
        self._executables: dict[Any, Compiled] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        raise_if_cancelled()
        leaves, tree = jax.tree_util.tree_flatten(arguments)
        # A tenth of the time of `jax.typeof`, which would be a quarter of a small likelihood's.
        signature = (tree, *[(getattr(x, "shape", ()), getattr(x, "dtype", type(x))) for x in leaves])
        executable = self._executables.get(signature)
        if executable is None:
            with self._lock, jax.default_device(self._device):
                executable = self._executables.get(signature) or self._find_executable(signature, arguments)
                self._executables[signature] = executable
        return executable(*arguments)

    def release_executables(self) -> None:
        """Free the executables. A later call loads them again."""
        self._executables = {}

    def _find_executable(self, signature: Any, arguments: tuple[Any, ...]) -> Compiled:
        settings = f"{_describe_platform(self._device)}{self._compiler_options}{signature}"
        digest = self._identity.get_digest() if self._identity else None
        identity_key = _build_key("identity", settings, _describe_sources(), digest)
        if digest and (executable := self._load_by_identity(identity_key)):
            return executable

        def run_kernel(*inputs: Any) -> Any:  # a new object: JAX's caches would keep an old one's code alive
            return self._function(*inputs)

        shapes = jax.tree.map(_get_shape_and_type, arguments)  # all that the key covers
        traced = jax.jit(run_kernel, compiler_options=self._compiler_options).trace(*shapes)
        lowered = traced.lower()
        text = lowered.as_text()
        if _HOST_CALLBACK_MARKER in text:
            return lowered.compile()
        code_key = _build_key("code", settings, lowered.out_tree, digest_lowered_code(text, traced.jaxpr))
        executable = self._load_by_code(code_key) or _compile_and_store(lowered, code_key)
        if digest and self._identity and self._identity.is_current():
            _loaded_executables[identity_key] = executable
            if (store := open_kernel_cache()) and code_key in store:
                store.put(identity_key, code_key.encode())
        return executable

    def _load_by_identity(self, key: str) -> Compiled | None:
        if executable := _loaded_executables.get(key):
            return executable
        store = open_kernel_cache()
        code_key = store.get(key) if store else None
        if code_key and (executable := self._load_by_code(code_key.decode())):
            _loaded_executables[key] = executable
        return executable

    def _load_by_code(self, key: str) -> Compiled | None:
        if executable := _loaded_executables.get(key):
            return executable
        store = open_kernel_cache()
        if content := store.get(key) if store else None:
            with suppress(Exception):  # whatever cannot be loaded is compiled again
                # An entry is machine code that this user's own processes wrote, never a saved result.
                code, in_tree, out_tree = pickle.loads(content)
                executable = serialize_executable.deserialize_and_load(
                    code, in_tree, out_tree, self._device.client, [self._device]
                )
                _loaded_executables[key] = executable
        return executable


def _compile_and_store(lowered: Any, key: str) -> Compiled:
    start_time = time.monotonic()
    executable = lowered.compile()
    seconds = time.monotonic() - start_time
    if seconds > _MIN_TRIM_SECONDS:
        process.trim_heap()  # glibc would retain the hundreds of megabytes that compiling allocates
    _loaded_executables[key] = executable
    if store := open_kernel_cache():
        content = pickle.dumps(serialize_executable.serialize(executable))
        if is_worth_caching(seconds, len(content)):
            store.put(key, content)
    return executable


def _get_shape_and_type(array: Any) -> jax.ShapeDtypeStruct:
    aval = jax.typeof(array)
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def _get_automatic_layout() -> Any:
    return jax.typeof(0.0).layout


def _build_key(kind: str, *parts: object) -> str:
    return f"{kind}-{hashlib.sha256(repr(parts).encode()).hexdigest()}"


@cache
def _get_device_fingerprint(device: Any) -> int:
    """Covers the processor's instruction set, so that machines can share a cache directory."""
    return xla_client.get_topology_for_devices([device]).fingerprint()


def _describe_platform(device: Any) -> str:
    versions = (jax.__version__, jaxlib_version.__version__, device.client.platform_version)
    return f"{versions}{_get_device_fingerprint(device)}{os.environ.get('XLA_FLAGS')}"


def _describe_sources() -> str:
    """All that affects tracing, apart from the model. JAX's settings include its random generator."""
    settings = {name: value for name, value in jax.config.values.items() if "cache" not in name}
    return f"{numpyro.__version__}{_SOURCE_STAMP}{settings}"


def _compute_source_stamp() -> str:
    """Changes with any of this package's files, as in an editable installation."""
    directories = (Path(process.__file__).parents[1], Path(__file__).parents[1])
    paths = {path for directory in directories for path in directory.rglob("*.py", recurse_symlinks=True)}
    statuses = [path.stat() for path in sorted(paths)]
    return _build_key("sources", [(status.st_size, status.st_mtime_ns) for status in statuses])


_SOURCE_STAMP = _compute_source_stamp()  # at import, so that a later edit is not credited to the running code

# JAX compares this singleton by identity, but would copy it, and then reject a loaded kernel's results.
copyreg.pickle(type(_get_automatic_layout()), lambda layout: (_get_automatic_layout, ()))
