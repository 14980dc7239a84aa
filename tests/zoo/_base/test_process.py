"""What latentzoo changes in a process, observed in new ones."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import AR, noisy_ar

import latentzoo as lz
from latentzoo._base import limits
from latentzoo.inference.runtime import executors

LIBRARY_SCRIPT = """
import ctypes, gc, json, os, sys
import jax, numpy as np

libc_calls = []
class RecordingLibrary(ctypes.CDLL):
    def __getattr__(self, name):
        libc_calls.append(name)
        return super().__getattr__(name)
ctypes.CDLL = RecordingLibrary

def get_settings():
    return {**jax.config.values, "gc": gc.get_threshold()}

before = get_settings()
import latentzoo as lz
from support import AR, noisy_ar
data = lz.simulate(noisy_ar, AR, 40).data
fit = lz.fit(noisy_ar, data, starts=2)
changed = [name for name, value in get_settings().items() if before.get(name, value) != value]

jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
lz.simulate(noisy_ar, AR, 4)
print(json.dumps({"changed": changed, "mallopt": "mallopt" in libc_calls, "params": fit.params}))
"""


def run_python(script, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    environment.pop("JAX_ENABLE_X64", None)
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.thorough
def test_fit_in_user_process_changes_only_float64(tmp_path):
    observed = json.loads(run_python(LIBRARY_SCRIPT, tmp_path))
    assert observed["changed"] == ["jax_enable_x64"]
    assert not observed["mallopt"]
    assert list(tmp_path.glob("*-cache")), "a directory that is set after a fit must be used"
    # This process dispatches synchronously, and that one asynchronously.
    expected = lz.fit(noisy_ar, lz.simulate(noisy_ar, AR, 40).data, starts=2)
    np.testing.assert_equal(observed["params"], expected.params)


def test_command_line_makes_dispatch_synchronous_without_early_imports():
    script = """
import contextlib, sys
from latentzoo.cli import main
with contextlib.suppress(SystemExit):
    main()
imported = {"jax", "loky"} & set(sys.modules)
import jax, latentzoo.inference.runtime.compilation
print(imported, jax.config.values["jax_cpu_enable_async_dispatch"])
"""
    assert run_python(script, "--help").splitlines()[-1] == "set() False"


def test_import_of_compilation_changes_only_float64():
    script = """
import jax
before = dict(jax.config.values)
import latentzoo.inference.runtime.compilation
print([name for name, value in before.items() if jax.config.values[name] != value])
"""
    assert run_python(script) == "['jax_enable_x64']\n"


def test_core_count_follows_loky():
    script = "from latentzoo._base import limits; print(limits.CORES)"
    assert run_python(script, LOKY_MAX_CPU_COUNT="1") == "1\n"


@pytest.mark.thorough
def test_worker_process_dispatches_synchronously(monkeypatch):
    def get_dispatch_option():
        import jax

        import latentzoo.inference.runtime.compilation  # noqa: F401  (as every model does)

        return jax.config.values["jax_cpu_enable_async_dispatch"]

    monkeypatch.setattr(limits, "CORES", 2)
    monkeypatch.setattr(executors, "MIN_CALLS_FOR_PROCESSES", 1)
    assert dict(executors.run_calls({"task": get_dispatch_option})) == {"task": False}
