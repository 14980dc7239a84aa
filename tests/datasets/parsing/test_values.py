import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets import read_series


def format_table(cells, delimiter):
    rows = (f'2024-01-{day:02d}{delimiter}"{cell}"\n' for day, cell in enumerate(cells, 2))
    return f"date{delimiter}x\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        (["987", "1.012", "1.204"], ";"),
        (["987", "1.012", "1.204"], "\t"),
        (["987", "1.012", "1.204"], ","),
        (["1.012", "1.204"], ";"),
        (["7", "45.012"], "\t"),
        (["987", "1,012"], "\t"),
        (["4.1", "4,125", "4.2"], ";"),
        (["4,1", "4.125", "4,2"], ";"),
    ],
)
def test_read_series_ambiguous_separator_raises(write_file, cells, delimiter):
    with pytest.raises(lz.DataError, match="thousands separator; give decimal="):
        read_series(write_file(format_table(cells, delimiter)))


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.012", "1.204"], ",", [1.012, 1.204]),
        (["0.987", "1.204"], ";", [0.987, 1.204]),
        (["987", "1.012", "1.204.000"], ";", [987, 1012, 1204000]),
        (["7.9E-05", "2058,14"], ";", [7.9e-5, 2058.14]),
        (["987,5", "1.012"], ";", [987.5, 1012]),
        (["1,23,456.5", "1,012"], ",", [123456.5, 1012]),
    ],
)
def test_read_series_separator_is_inferred_from_other_cells(write_file, cells, delimiter, expected):
    assert read_series(write_file(format_table(cells, delimiter)))["x"].tolist() == expected


def test_read_series_separator_is_inferred_from_unselected_column(write_file):
    path = write_file("Datum\tKurs\tArtikel\n13.01.2020\t12,5\t1.012\n14.01.2020\t12,6\t1.204\n")
    assert read_series(path, "Artikel")["Artikel"].tolist() == [1012, 1204]


@given(st.lists(st.integers(0, 10**7), min_size=1, max_size=8), st.sampled_from(".,"), st.integers(0, 2))
def test_read_series_grouped_numbers_are_right_or_refused(tmp_path_factory, numbers, separator, digit_count):
    marks = str.maketrans(",.", ".," if separator == "." else ",.")
    path = tmp_path_factory.mktemp("grouped") / "a.csv"
    path.write_text(format_table([f"{number:,.{digit_count}f}".translate(marks) for number in numbers], ";"))
    try:
        series = read_series(path)
    except lz.DataError as error:
        assert digit_count == 0 and "give decimal=" in str(error)
        series = read_series(path, decimal=".".translate(marks))
    assert series["x"].tolist() == numbers


def test_read_series_missing_codes_are_dropped(write_file):
    path = write_file(format_table(["1.5", "-1.00", "closed", "-10", "2.5"], ","))
    with pytest.raises(lz.DataError, match="missing_codes="):
        read_series(path)
    np.testing.assert_array_equal(read_series(path, missing_codes=[-1, "Closed"])["x"], [1.5, -10, 2.5])


def test_read_series_unquoted_thousands_before_empty_cell_raises(write_file):
    with pytest.raises(lz.DataError, match="line 3: 4 cells"):
        read_series(write_file("Date,Close,Volume\n2020-01-02,999.5,\n2020-01-03,1,002.5,\n"))
