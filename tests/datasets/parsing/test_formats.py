import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from datasets_support import CURVE, CURVE_DATES, LABELED_CURVE, WRITERS, list_rows
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets import read_yields


def write_workbook(path, sheets, number_format=None):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
        for cell in (cell for row in sheet.rows for cell in row if isinstance(cell.value, float)):
            cell.number_format = number_format or "General"
    book.save(path)
    return path


@given(st.integers(0, 10**6), st.sampled_from(list(WRITERS)))
def test_read_yields_random_curve_round_trips_in_any_format(tmp_path_factory, seed, name):
    rng = np.random.default_rng(seed)
    days = pd.bdate_range(pd.Timestamp("1990") + pd.Timedelta(days=seed % 9000), periods=rng.integers(4, 30))
    values = np.where(rng.random((len(days), 3)) < [0, 0.2, 0], np.nan, rng.uniform(-1, 9, (len(days), 3)))
    frame = pd.DataFrame(values.round(3), days.rename("date"), ["10 Yr", "6M", "30年"]).dropna(
        axis=1, how="all"
    )
    path = tmp_path_factory.mktemp("formats") / name
    WRITERS[name](frame, path)
    expected = frame.rename(columns={"10 Yr": 10.0, "6M": 0.5, "30年": 30.0}).sort_index(axis=1)
    pd.testing.assert_frame_equal(read_yields(path), expected, check_freq=False)


@pytest.mark.parametrize("name", WRITERS)
def test_read_yields_each_format_gives_same_table(tmp_path, name):
    WRITERS[name](LABELED_CURVE, tmp_path / name)
    pd.testing.assert_frame_equal(read_yields(tmp_path / name), CURVE)


def test_read_yields_workbook_with_several_tables_requires_sheet_name(tmp_path):
    notes = [["About"], ["Updated", CURVE_DATES[0]]]
    percent_path = write_workbook(
        tmp_path / "a.xlsx", {"Notes": notes, "Spot": list_rows(LABELED_CURVE / 100)}, "0.0%"
    )
    pd.testing.assert_frame_equal(read_yields(percent_path), CURVE)
    two_sheet_path = write_workbook(
        tmp_path / "#b.xlsx",
        {"Spot": list_rows(LABELED_CURVE), "Par": list_rows(LABELED_CURVE + 1)},
        '0.0"%"',
    )
    with pytest.raises(lz.DataError, match=r"2 sheets hold tables; name one as in '#b.xlsx#Spot'"):
        read_yields(two_sheet_path)
    pd.testing.assert_frame_equal(read_yields(f"{two_sheet_path}#par"), CURVE + 1)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(two_sheet_path, "rates/b.xlsx")
        archive.writestr("readme.txt", "")
    with pytest.raises(lz.DataError, match="holds 2 files"):
        read_yields(tmp_path / "all.zip")
    pd.testing.assert_frame_equal(read_yields(tmp_path / "all.zip#rates/b.xlsx#Spot"), CURVE)
