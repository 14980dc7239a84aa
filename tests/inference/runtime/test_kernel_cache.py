import os

import jax
import numpy as np
import pytest
from compilation_support import count_compilations
from hypothesis import given
from hypothesis import strategies as st

from latentzoo._base import cache
from latentzoo.inference.runtime.compilation import compile_kernel, release_kernels
from latentzoo.inference.runtime.kernel_cache import KernelCache

CHECKSUM_BYTES = 32


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """The kernels' subdirectory of an empty cache, in a process that has not warned yet."""
    monkeypatch.setenv("LATENTZOO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_first_warning_lock", type(cache._first_warning_lock)())
    return tmp_path / "cache" / "jax"


@pytest.fixture
def set_jax_option():
    previous_values = {}

    def set_option(name, value):
        previous_values.setdefault(name, getattr(jax.config, name))
        jax.config.update(name, value)

    yield set_option
    for name, value in previous_values.items():
        jax.config.update(name, value)


def run_new_kernel(factor=2.0):
    result = compile_kernel(lambda x: factor * x, skip_optimization=True)(np.ones(3))
    np.testing.assert_array_equal(result, np.full(3, factor))
    release_kernels()  # so that the next one can only come from the disk


def test_compile_kernel_second_compilation_reads_cache(directory):
    with count_compilations() as counts:
        run_new_kernel()
        run_new_kernel()
    assert counts.compiled == 1
    assert len(list(directory.iterdir())) == 1


def test_compile_kernel_loaded_executable_gives_ordinary_arrays(directory):
    kernel = compile_kernel(lambda x: 4 * x, skip_optimization=True)
    compiled_type = jax.typeof(kernel(np.ones(3)))
    release_kernels()
    assert jax.typeof(kernel(np.ones(3))) == compiled_type


def test_compile_kernel_large_constant_is_part_of_key(directory):
    for factor in (2.0, 3.0):
        constant = np.full(100_000, factor)
        assert compile_kernel(lambda x, constant=constant: constant @ x)(np.ones(100_000)) == 100_000 * factor


def test_compile_kernel_host_callback_is_not_cached(directory):
    for function in (np.exp, np.negative):
        kernel = compile_kernel(lambda x, function=function: jax.pure_callback(function, x, x))
        np.testing.assert_allclose(kernel(np.ones(3)), function(np.ones(3)))
    assert not directory.exists()


def test_user_function_is_not_cached(directory):
    jax.jit(lambda x: 5 * x)(np.ones(3))
    assert not directory.exists()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", [lambda entry: entry[:100], lambda entry: entry[:-9] + bytes(9)])
def test_compile_kernel_damaged_entry_is_rebuilt(directory, damage):
    with count_compilations() as counts:
        run_new_kernel()
        (path,) = directory.iterdir()
        path.write_bytes(damage(path.read_bytes()))
        run_new_kernel()
        run_new_kernel()
    assert counts.compiled == 2


def test_compile_kernel_unwritable_cache_warns_once(directory):
    directory.parent.touch()
    with pytest.warns(UserWarning, match="not cached.*cache") as caught:
        run_new_kernel(2.0)
        run_new_kernel(3.0)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("jax_enable_compilation_cache", False),
        ("jax_compilation_cache_max_size", 0),
        ("jax_persistent_cache_min_compile_time_secs", 1000.0),
        ("jax_persistent_cache_min_entry_size_bytes", 10**9),
    ],
)
def test_compile_kernel_user_setting_disables_cache(directory, set_jax_option, name, value):
    set_jax_option(name, value)
    run_new_kernel()
    assert not directory.exists()


def test_release_kernels_frees_package_executables_only(directory):
    def count_executables():
        return len(jax.devices()[0].client.live_executables())

    user_traces = []
    user_function = jax.jit(lambda x: user_traces.append(x) or x)
    user_function(np.ones(3))
    release_kernels()
    initial_count = count_executables()
    kernel = compile_kernel(lambda x: 7 * x, skip_optimization=True)
    kernel(np.ones(3))
    assert count_executables() == initial_count + 1
    release_kernels()
    assert count_executables() == initial_count
    user_function(np.ones(3))
    assert len(user_traces) == 1
    np.testing.assert_array_equal(kernel(np.ones(3)), np.full(3, 7.0))


def test_put_full_cache_evicts_least_recently_used(tmp_path):
    store = KernelCache(tmp_path, max_bytes=1000)
    content = bytes(250 - CHECKSUM_BYTES)
    for age, key in enumerate("abcd"):
        store.put(key, content)
        os.utime(tmp_path / f"{key}.kernel", (age, age))
    store.get("a")
    store.put("e", content)
    assert [key for key in "abcde" if store.get(key)] == ["a", "d", "e"]


@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.binary(min_size=1, max_size=300)), max_size=30))
def test_put_any_sequence_stays_within_limit(tmp_path_factory, entries):
    store = KernelCache(tmp_path_factory.mktemp("cache"), max_bytes=400)
    for key, content in entries:
        store.put(key, content)
        assert store.get(key) == content
        assert sum(path.stat().st_size for path in store.directory.iterdir()) <= 400
