import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from latentzoo._base.process import configure_process

# Tests call the command line in this process, which would otherwise change the settings partway through.
# test_process.py covers the default settings, in subprocesses.
configure_process()

# For the two workers, which start after this: an idle BLAS thread spins on the other's core.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Use one temporary cache directory for the run, unless `LATENTZOO_TEST_CACHE_DIR` names one to keep."""
    if hasattr(config, "workerinput"):  # an xdist worker inherits the controller's environment
        return
    directory = os.environ.get("LATENTZOO_TEST_CACHE_DIR")
    if not directory:
        temporary = tempfile.TemporaryDirectory(prefix="latentzoo-cache-", ignore_cleanup_errors=True)
        config.add_cleanup(temporary.cleanup)
        directory = temporary.name
    os.environ["LATENTZOO_CACHE_DIR"] = directory
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)


@pytest.fixture(scope="session")
def real_data_directory():
    if not (folder := os.environ.get("LATENTZOO_REAL_DATA")):
        pytest.skip("LATENTZOO_REAL_DATA is not set to the folder of real data")
    return Path(folder)


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Runs `latentzoo` in this process, and gives its exit code, output and errors."""
    from latentzoo.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["latentzoo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def disable_process_pool(monkeypatch):
    """Other processes would not see what a test patches, and the other core is taken anyway."""
    monkeypatch.setattr("latentzoo.inference.runtime.executors.MIN_CALLS_FOR_PROCESSES", 10**6)


@pytest.fixture
def write_file(tmp_path):
    def save(content, name="file.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save
