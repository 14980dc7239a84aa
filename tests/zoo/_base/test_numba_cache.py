import errno
import threading

import numba
import pytest
from numba.core import caching

from latentzoo._base import cache
from latentzoo._base.numba_cache import compile_numba_kernel


def double_value(value):
    return 2 * value


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "reload_config", lambda: None)
    monkeypatch.setattr(cache, "_first_warning_lock", threading.Lock())


def count_cache_hits():
    """Compile and call the function as a new process would."""
    kernel = compile_numba_kernel(double_value)
    assert kernel(21) == 42
    return kernel.stats.cache_hits.total()


def truncate_content(content):
    return content[: len(content) // 2]


def corrupt_machine_code(content):
    """Leave a valid pickle, whose object file has another byte."""
    index = len(content) // 10
    return content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("*.nbi", truncate_content), ("*.nbc", truncate_content), ("*.nbc", corrupt_machine_code)],
)
def test_compile_numba_kernel_damaged_entry_is_rebuilt(tmp_path, pattern, damage):
    assert count_cache_hits() == 0
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert count_cache_hits() == 0
    assert count_cache_hits() == 1


@pytest.mark.parametrize(
    ("owner", "method"),
    [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "_open_for_write")],
    ids=["no directory", "failed write"],
)
def test_compile_numba_kernel_full_disk_warns_once(monkeypatch, owner, method):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(owner, method, raise_disk_full)
    with pytest.warns(UserWarning, match="not cached") as caught:
        assert count_cache_hits() == count_cache_hits() == 0
    assert len(caught) == 1
