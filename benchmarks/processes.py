"""Subprocesses with separate caches. Imports stay light, because a child's peak memory would include them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

BENCHMARK_DIRECTORY = Path(__file__).parent
FRENCH_FACTORS = "markets/french/F-F_Research_Data_Factors_daily.CSV"
KB_PER_GB = 2**20  # Linux reports ru_maxrss in kilobytes
_KERNEL_PATTERNS = ("code-*.kernel", "*.nbc")  # cache entries of JAX and of Numba


class ProcessResult(NamedTuple):
    seconds: float
    peak_memory_gb: float
    compiled_kernel_count: int
    stdout: str
    exit_code: int


def get_data_directory():
    directory = os.environ.get("LATENTZOO_REAL_DATA")
    if not directory:
        sys.exit("LATENTZOO_REAL_DATA is not set; expected the directory of real data.")
    return Path(directory)


def build_cli_arguments(command_line):
    return ["-m", "latentzoo", *command_line.split()]


def measure_process(arguments, output_directory, timeout=900, allowed_exit_codes=(0,)):
    """Run Python in the data directory, and measure it.

    Args:
        arguments: Python's arguments, in which `{out}` stands for `output_directory`.
        output_directory: Also holds the compilation caches, so a new one gives a cold start.
        timeout: Seconds after which the process is killed.
        allowed_exit_codes: Any other code raises RuntimeError, unless the process timed out.
    """
    cache_directory = Path(output_directory, "cache")
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("JAX_COMP", "LATENTZOO_CACHE"))
    }
    environment |= {name: cache_directory / name for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}

    def list_cached_kernels():
        return {path for pattern in _KERNEL_PATTERNS for path in cache_directory.rglob(pattern)}

    command = [sys.executable, *(str(word).replace("{out}", str(output_directory)) for word in arguments)]
    cached_kernels = list_cached_kernels()
    with tempfile.TemporaryFile("w+") as stdout:
        start_time = time.perf_counter()
        process = subprocess.Popen(command, cwd=get_data_directory(), env=environment, stdout=stdout)
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in allowed_exit_codes and seconds < timeout:
            raise RuntimeError(f"{command} exited with {process.returncode}, expected {allowed_exit_codes}")
        stdout.seek(0)
        return ProcessResult(
            seconds=seconds,
            peak_memory_gb=usage.ru_maxrss / KB_PER_GB,
            compiled_kernel_count=len(list_cached_kernels() - cached_kernels),
            stdout=stdout.read(),
            exit_code=process.returncode,
        )


def run_isolated_peer(script, *arguments):
    """Run a peer whose dependencies conflict with ours, and parse the JSON on its last line."""
    uv = os.environ.get("UV") or shutil.which("uv")  # `uv run` sets UV to its own path
    command = [uv, "run", "--quiet", "--script", BENCHMARK_DIRECTORY / script, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
