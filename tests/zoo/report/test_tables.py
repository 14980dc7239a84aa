"""CSV files in which a spreadsheet runs no formula."""

import csv
import io
import re

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from latentzoo.report.output import Report


@given(st.lists(st.sampled_from([*'=+-@;,"\t\r\n a', "＝"]), min_size=1).map("".join))
def test_format_csv_any_text_is_not_a_formula(tmp_path_factory, text):
    table = pd.DataFrame({text: pd.Categorical([text])}, pd.Index([text], name=text))
    directory = tmp_path_factory.mktemp("out")
    Report("", {}, {"a": table}).write(directory)
    content = (directory / "a.csv").read_bytes().decode("utf-8-sig")
    rows = list(csv.reader(io.StringIO(content, newline="")))
    assert [[cell.replace("'", "") for cell in row] for row in rows] == [[text] * 2] * 2
    assert not any(re.match(r"\s*[-=+@＝]", cell) for row in rows for cell in row)
    assert not re.search("[;\t][-=+@]", content)


def test_format_csv_negative_number_and_japanese_label_are_unchanged(tmp_path):
    Report("", {}, {"a": pd.DataFrame({"x": [-1.5]}, ["景気"])}).write(tmp_path)
    assert pd.read_csv(tmp_path / "a.csv").to_numpy().tolist() == [["景気", -1.5]]
