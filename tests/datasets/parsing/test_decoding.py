import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets import read_series, read_text

ROWS = "2024-01-02,1.5\n2024-01-03,2.5\n"


@given(st.text(st.characters(exclude_categories=("Cc", "Cs"), exclude_characters="\ufeff")))
def test_read_text_valid_utf8_is_unchanged(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("utf8") / "a.txt"
    path.write_bytes(text.encode())
    assert read_text(path) == text


@pytest.mark.parametrize(
    "text", ["Ã©", "ï¿½ rose", '<meta charset="shift_jis">é', "a +AGE- b", "x" * 300_000 + "é"], ids=len
)
def test_read_text_utf8_that_resembles_another_encoding_is_unchanged(write_file, text):
    assert read_text(write_file(text, "a.txt")) == text


@pytest.mark.parametrize("character", "£é—€😀年")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_read_text_utf8_with_one_non_ascii_character_is_unchanged(write_file, character, encoding):
    long_text = ROWS * 100_000
    for text in (character, f"Date,{character}\n{ROWS}", character + long_text, long_text + character):
        assert read_text(write_file(text.encode(encoding), "a.txt")) == text


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Price (£)", "cp1252"),
        ("Kurs in €", "cp1252"),
        ("Zürich", "cp1252"),
        ("Dernière clôture", "cp1252"),
        ("日経平均株価", "cp932"),
        ("上证指数收盘价", "gbk"),
        ("Zürich", "utf-16"),
        ("Zürich", "utf-16-le"),
        ("Zürich", "utf-8-sig"),
    ],
)
def test_read_series_short_file_keeps_its_header(write_file, name, encoding):
    assert list(read_series(write_file(f"Date,{name}\n{ROWS}".encode(encoding)))) == [name]


@pytest.mark.parametrize(
    ("saved_as", "encoding"), [("cp1251", "cp1251"), ("utf-8", "utf-8-sig"), ("utf-8-sig", "utf-8")]
)
def test_read_series_named_encoding_is_used(write_file, saved_as, encoding):
    path = write_file("Цена,Date\n1,2024-01-02\n".encode(saved_as))
    assert list(read_series(path, encoding=encoding)) == ["Цена"]


@pytest.mark.parametrize(
    ("encoding", "message"), [("utf-8", "not text in utf-8"), ("utf-9", "unknown encoding")]
)
def test_read_text_wrong_encoding_raises(write_file, encoding, message):
    with pytest.raises(lz.DataError, match=message):
        read_text(write_file("£5".encode("cp1252"), "a.txt"), encoding)


@pytest.mark.real_data
def test_read_text_fomc_minutes_are_unchanged(real_data_directory, write_file):
    with gzip.open(real_data_directory / "text/fomc_minutes.jsonl.gz", "rt", encoding="utf-8") as lines:
        for text in (json.loads(line)["text"] for line in lines):
            assert read_text(write_file(text, "minutes.txt")) == text
