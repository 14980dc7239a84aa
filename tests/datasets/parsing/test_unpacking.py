import gzip
import io
import zipfile

import pytest
from datasets_support import LABELED_CURVE, WRITERS

import latentzoo as lz
from latentzoo._base import limits
from latentzoo.datasets import read_series, read_yields


def test_readers_input_above_size_limit_raises(write_file, tmp_path, monkeypatch):
    with pytest.raises(lz.DataError, match=r"bytes unpacked from .* above the limit"):
        read_series(write_file(gzip.compress(bytes(10**7)) * 500, "five_gigabytes.csv.gz"))
    padded = io.BytesIO()
    with zipfile.ZipFile(padded, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(limits.EXPANSION_CHECK_BYTES + 1))
    for name in ("a.zip", "a.xlsx"):
        with pytest.raises(lz.DataError, match="bytes unpacked from"):
            read_series(write_file(padded.getvalue(), name))
    with pytest.raises(lz.DataError, match=r"cells: .* above the limit"):
        read_series(write_file("date" + ",x" * 10**4 + "\n" + "2024-01-02,1\n" * 10**4))
    monkeypatch.setattr(limits, "MAX_TABLE_CELLS", 5)
    for name, write in WRITERS.items():
        write(LABELED_CURVE, tmp_path / name)
        with pytest.raises(lz.DataError, match=r"cells: .* above the limit"):
            read_yields(tmp_path / name)


def test_read_yields_missing_truncated_or_oversized_file_raises(write_file, tmp_path, monkeypatch):
    with pytest.raises(lz.DataError, match="No such file"):
        read_yields(tmp_path / "absent.csv")
    packed = gzip.compress(b"Date,2Y\n" + b"2024-01-02,1\n" * 1000)
    with pytest.raises(lz.DataError, match="ended before"):
        read_yields(write_file(packed[:-20], "cut.csv.gz"))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 5000)
    with pytest.raises(lz.DataError, match="above the limit"):
        read_yields(write_file(packed, "large.csv.gz"))
