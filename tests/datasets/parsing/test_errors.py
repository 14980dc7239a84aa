import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets import describe, read_factors, read_returns, read_series, read_yields
from latentzoo.datasets.parsing.errors import ReadError


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Date,2Y\n24/01/02,1\n24/01/03,2\n24/01/04,2\n", "could start with its year"),
        ("a.csv", "Date," + ",".join(map(str, range(1, 25))) + "\n2024-01-02" + ",1" * 24, "months or years"),
        ("a.csv", "date,tenor,yield\n2024-01-02,2Y,1\n2024-01-02,5Y,1\n2024-01-02,2Y,3\n", "another value"),
        ("a.csv", "Date,2Y\n2024-01-02,1\n#N/A,2\n2024-01-04,2\n", "line 3.*is not a date"),
        ("a.txt", "Date 3M 2Y 10Y\n2024-01-02 5 4 3\n2024-01-03   4 3\n", "line 3: a value is absent"),
        ("a.csv", "<!DOCTYPE html><p>Sign in", "a web page"),
        ("a.xlsx", b"PK\x03\x04\x14\x00", "cannot be read as an Excel workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "cannot be read as an Excel workbook"),
        ("a.parquet", "PAR1", "cannot be read as Parquet"),
        ("a.zip", "PK", "not a zip file"),
    ],
)
def test_read_yields_ambiguous_or_damaged_file_raises(write_file, name, content, message):
    with pytest.raises(lz.DataError, match=message):
        read_yields(write_file(content, name))


@given(
    st.lists(
        st.sampled_from(["Date", "2Y", "Close", "2024-01-02", "1/2/24", "1.5", "-1", "", "#", *',,,;"\n\n'])
    )
)
def test_readers_random_text_raises_only_data_error(tmp_path_factory, tokens):
    path = tmp_path_factory.mktemp("noise") / "a.csv"
    path.write_text("".join(tokens))
    for read in (read_yields, read_returns, read_factors, read_series, describe):
        try:
            read(path)
        except lz.DataError as error:
            assert "a.csv" in str(error)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("Date,2Y\n", "no row of data"),
        (
            "Date,2Y\n01/02/2024,1\n03/04/2024,2\n",
            "line 2, column 'Date': '01/02/2024' could have its day or its month first",
        ),
        ("Date,2Y\n2024-01-02,1\n2024-02-30,2\n", "line 3.*'2024-02-30' is not a date"),
        ("Date,2Y\n2024-01-02,1\nsoon,2\n2024-01-04,2\n", "line 3.*'soon' is not a date"),
        ("Date,2Y\n2024-01-02,1\n2024-01-0x,2\n", "line 3.*is not a date"),
        ("Date,2Y\n2024-01-0x,1\n2024-01-03,2\n", "line 2.*is not a date"),
        ("Date,2Y\n2024-01-02,1\n2024-01-03,l.5\n", "line 3, column '2Y': 'l.5' is not a number"),
        ("Date,2Y\n2024-01-02,1\n2024-01-02,2\n", "line 3: 2024-01-02 appears again"),
        ("Date,2Y\n2024-01-02,1\n2024-01-03,1,5\n", "line 3: 3 cells"),
        ('Date,2Y\n2024-01-02,"1,234"\n', "decimal comma or a thousands separator"),
        ("Date,2Y\n2024-01-02,425\n", "425 cannot be a yield in percent"),
        ("Date,3,6,12,24\n2024-01-02,1,2,3,4\n", "months or years"),
        ("Date,2Y,24M\n2024-01-02,1,2\n", "same maturity"),
        ("Date,2Y,1OY\n2024-01-02,1,2\n", "'1OY' is not a maturity"),
        ("Date,price\n2024-01-02,1\n", "no column is named by a maturity"),
        (b"\x01\x03\x04\x00\x00\x00\xff\xfe\x81", "not text"),
    ],
)
def test_read_yields_invalid_file_error_names_location_and_cause(write_file, content, message):
    with pytest.raises(lz.DataError, match=f"file.csv.*{message}"):
        read_yields(write_file(content))


def test_read_error_from_worker_process_preserves_location():
    error = pickle.loads(pickle.dumps(ReadError("a.csv", "not a date", 3, "Date")))
    assert str(error) == "a.csv, line 3, column 'Date': not a date"
    assert str(error.replace_source("b.csv")) == "b.csv, line 3, column 'Date': not a date"
