"""The checksum and the atomic write of a saved fit."""

import resource
import signal

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.inference.fitting.netcdf import SavedDocument, read_document, write_document

DOCUMENT = SavedDocument("state-space", "digest", {"values": np.arange(1000.0), "name": "model"})


@pytest.fixture(scope="module")
def saved_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("netcdf") / "fit.nc"
    write_document(path, DOCUMENT, xr.DataTree.from_dict({"posterior": xr.Dataset({"x": ("draw", [1.0])})}))
    return path


def test_write_document_is_readable_by_read_document_and_xarray(saved_path):
    document = read_document(saved_path)
    assert (document.kind, document.fingerprint, document.version) == ("state-space", "digest", 2)
    np.testing.assert_array_equal(document.entries["values"], DOCUMENT.entries["values"])
    assert xr.load_dataset(saved_path, engine="h5netcdf", group="posterior")["x"].item() == 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(data=st.data(), bit=st.integers(0, 7))
def test_load_with_any_flipped_bit_raises_checksum_error(saved_path, data, bit):
    content = bytearray(saved_path.read_bytes())
    trailer_positions = st.integers(len(content) - 48, len(content) - 1)
    content[data.draw(st.integers(0, len(content) - 1) | trailer_positions)] ^= 1 << bit
    damaged_path = saved_path.with_name("flipped.nc")
    damaged_path.write_bytes(content)
    with pytest.raises(lz.DataError, match="checksum"):
        lz.load(damaged_path)


@pytest.mark.parametrize("length", [0, 10, 3000, -1, -48])
def test_load_truncated_file_raises_data_error(saved_path, tmp_path, length):
    (tmp_path / "fit.nc").write_bytes(saved_path.read_bytes()[:length])
    with pytest.raises(lz.DataError, match="damaged"):
        lz.load(tmp_path / "fit.nc")


def test_write_document_beyond_file_size_limit_keeps_existing_file(tmp_path, capfd):
    path = tmp_path / "fit.nc"
    path.write_bytes(b"earlier fit")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(lz.DataError, match="cannot be written"):
            write_document(path, DOCUMENT, xr.DataTree())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"earlier fit"
    assert capfd.readouterr().err == ""
