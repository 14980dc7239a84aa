import gzip
import json

import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.datasets import read_factors, read_returns, read_series, read_yields

FRAME = pd.DataFrame({"date": pd.to_datetime(["2024-01-30", "2024-01-31"]), "a": [1.1, 2.2], "b": [3.0, 4.0]})
BODY = "2024-01-30,1.1,3\n2024-01-31,2.2,4\n"
EXPECTED = {"a": [1.1, 2.2], "b": [3, 4]}


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.xls", lambda file: FRAME.to_excel(file, index=False, engine="openpyxl")),
        ("a.csv", lambda file: FRAME.to_parquet(file)),
        ("a.xls", lambda file: FRAME.to_csv(file, sep="\t", index=False)),
        ("a.csv", lambda file: file.write(gzip.compress(FRAME.to_csv(index=False).encode()))),
        ("a.csv.gz", lambda file: FRAME.to_csv(file, index=False, compression=None)),
        ("a.dta", lambda file: FRAME.astype({"a": "float32"}).to_stata(file, write_index=False, version=114)),
        (
            "a.dta",
            lambda file: FRAME.to_stata(file, write_index=False, version=118, convert_dates={"date": "td"}),
        ),
    ],
)
def test_read_series_format_is_detected_from_contents(tmp_path, name, write):
    with (tmp_path / name).open("wb") as file:
        write(file)
    assert read_series(tmp_path / name).to_dict("list") == EXPECTED


def test_read_series_unsupported_format_is_named(write_file):
    with pytest.raises(lz.DataError, match="SAS files are not read"):
        read_series(write_file(bytes(100), "a.sas7bdat"))


@pytest.mark.parametrize(
    "header",
    [
        "sasdate,a,b\nTransform:,5,5\n",
        "sasdate,a,b\nTransform:,2,5\n",
        "sasdate,a,b\nfactors,0,1\ntransform,5,2\n",
        "Title,x,y\nPublication date,01-Feb-2024,01-Feb-2024\nSeries ID,a,b\n",
    ],
)
def test_read_series_rows_of_metadata_are_not_the_header(write_file, header):
    assert read_series(write_file(header + BODY)).to_dict("list") == EXPECTED


def test_read_series_header_row_selects_the_header(write_file):
    path = write_file("A title\n\nwhen,a,b\ncode,X1,X2\n" + BODY)
    assert list(read_series(path)) == ["X1", "X2"]
    assert read_series(path, header_row=3).to_dict("list") == EXPECTED
    assert list(read_series(path, header_row=0)) == ["value1", "value2"]
    for header_row in (2, 99):
        with pytest.raises(lz.DataError, match=f"header_row={header_row} is a blank line"):
            read_series(path, header_row=header_row)


def test_read_returns_headerless_columns_have_positional_names(write_file):
    path = write_file("2024.01.30,7,100\n2024.01.31,7,102\n")
    with pytest.raises(lz.DataError, match=r"several series \(value1, value2\)"):
        read_returns(path)
    assert read_returns(path, "simple", column="value2")["returns"].tolist() == pytest.approx([2])


@pytest.mark.parametrize("read", [read_series, read_returns, read_factors, read_yields])
def test_readers_take_date_column_and_use_columns(write_file, read):
    path = write_file("date,settled,2Y,5Y\n2023-06-20,2024-01-30,1.5,1\n2023-06-21,2024-01-31,2.5,9\n")
    options = {"unit": "percent"} if read is read_factors else {}
    table = read(path, date_column="settled", use_columns=["2Y"], **options)
    assert table.shape[1] == 1
    assert table.index[-1].date() == pd.Timestamp("2024-01-31").date()
    with pytest.raises(lz.DataError, match="unknown option 'usecols'; did you mean 'use_columns'"):
        read(path, usecols=["2Y"])


def test_data_show_takes_layout_flags(run_command, write_file):
    path = write_file("when,a,b\ncode,X1,X2\n" + BODY)
    flags = ["--header-row", 1, "--use-columns", "a", "--missing-codes", "1.1", "--json"]
    record = json.loads(run_command("data", "show", path, *flags)[1])
    assert (record["columns"], record["rows"]) == (["a"], 1)
