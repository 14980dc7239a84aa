import pandas as pd
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import latentzoo as lz
from latentzoo.datasets import read_documents, read_text
from latentzoo.text import split_sentences

COVER = "Publication date: 19 November 2008\nThese are the minutes of the meeting on 6 November 2008."


def write_pdf(path, *pages):
    with PdfPages(path) as pdf:
        for page in pages:
            figure = Figure()
            figure.text(0.05, 0.5, page)
            pdf.savefig(figure)


def test_read_documents_table_preserves_text_and_timestamp(write_file):
    path = write_file(
        'Date,Time,TZ,Title,Text\n2024-07-02,2:05 PM,EDT,b,"Two, ""quoted""\nlines"\n'
        "2024-01-02,09:00,EST,a,=1+1\n"
    )
    documents = read_documents(path)
    assert documents["text"].tolist() == ["=1+1", 'Two, "quoted"\nlines']
    assert documents["date"].dt.tz_convert("UTC").dt.strftime("%m-%d %H:%M").tolist() == [
        "01-02 14:00",
        "07-02 18:05",
    ]
    assert read_documents(path, "title")["text"].tolist() == ["a", "b"]
    with pytest.raises(lz.DataError, match="no column 'txt'; did you mean 'Text'"):
        read_documents(path, "txt")


def test_read_documents_directory_prefers_cover_date_to_file_name(tmp_path):
    write_pdf(tmp_path / "2008-11-06.pdf", COVER, "1 Prices fell.")
    (tmp_path / "speech_20070102.txt").write_text("Costs rose by £5.", encoding="utf-16")
    (tmp_path / "fed").mkdir()
    (tmp_path / "fed/statement.md").write_text("For release at 2:00 p.m. EDT June 14, 2017\nJobs grew.")
    (tmp_path / "notes.docx").write_text("")
    documents = read_documents(tmp_path)
    assert documents["date"].dt.strftime("%F").tolist() == ["2007-01-02", "2008-11-19", "2017-06-14"]
    assert list(map(split_sentences, documents["text"][:2])) == [["Costs rose by £5."], ["Prices fell."]]
    assert ".docx" in documents.attrs["notes"][0]


def test_read_documents_minutes_named_by_meeting_require_lag(tmp_path):
    text = "Minutes of the Federal Open Market Committee\nOctober 29–30, 2019\nPrices rose."
    path = tmp_path / "fomcminutes20191030.txt"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(lz.DataError, match=r"20191030\.txt: the date in its name is the meeting's"):
        read_documents(tmp_path)
    assert read_documents(tmp_path, lag="21D")["date"].item() == pd.Timestamp("2019-11-20")
    path.rename(tmp_path / "2019-11-20.txt")
    assert read_documents(tmp_path)["date"].item() == pd.Timestamp("2019-11-20")


def test_read_documents_undated_or_unreadable_file_raises(tmp_path):
    with pytest.raises(lz.DataError, match="has no file that ends in"):
        read_documents(tmp_path)
    (tmp_path / "a.txt").write_text("Prices rose.")
    with pytest.raises(lz.DataError, match=r"a\.txt: its cover states no release date"):
        read_documents(tmp_path)
    write_pdf(tmp_path / "scan.pdf", "")
    (tmp_path / "cut.pdf").write_bytes((tmp_path / "scan.pdf").read_bytes()[:300])
    for name, cause in (
        ("scan", "has no text"),
        ("cut", "cannot be read as a PDF"),
        ("none", "No such file"),
    ):
        with pytest.raises(lz.DataError, match=cause):
            read_text(tmp_path / f"{name}.pdf")
