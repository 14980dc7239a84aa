import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets import read_documents
from latentzoo.datasets.parsing.delimited import iterate_rows


@given(st.lists(st.lists(st.text('a ,;"\n'), min_size=2, max_size=4), max_size=5), st.sampled_from(",;\t"))
def test_iterate_rows_inverts_csv_writer(rows, delimiter):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    expected = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    assert [cells for _, cells in iterate_rows(buffer.getvalue(), delimiter)] == expected


@given(
    st.lists(
        st.sampled_from(["Rates rise", '"Worst is over', 'ships a 12"', '"No" says Fed', 'a "b" c']),
        max_size=12,
    ),
    st.sampled_from([",", "\t"]),
    st.booleans(),
)
def test_read_documents_stray_quotes_are_literal(tmp_path_factory, headlines, delimiter, is_date_first):
    headlines = [*headlines, "The end"]
    rows = [("date", "text"), *((f"2024-01-{day:02d}", text) for day, text in enumerate(headlines, 1))]
    path = tmp_path_factory.mktemp("quotes") / "news.txt"
    path.write_text("".join(delimiter.join(row if is_date_first else row[::-1]) + "\n" for row in rows))
    assert read_documents(path)["text"].tolist() == headlines


def test_read_documents_multiline_cell_with_padding_is_one_document(write_file):
    path = write_file('date,text\n2024-01-02, "First, line\n2024-01-01 was quiet\nlast" \n2024-01-03,b\n')
    assert read_documents(path)["text"].tolist() == ["First, line\n2024-01-01 was quiet\nlast", "b"]


@pytest.mark.parametrize("tail", ["", "\nand its second line\n", '\nsaid "no" today"\n2024-01-04,c\n'])
def test_read_documents_unclosed_quote_raises(write_file, tail):
    with pytest.raises(lz.DataError, match="quote opened on line 3 is never closed"):
        read_documents(write_file(f'date,text\n2024-01-02,a\n2024-01-03,"A long text{tail}'))
