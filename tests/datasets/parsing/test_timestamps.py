import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.datasets import read_documents, read_returns


@pytest.mark.parametrize(
    "text", ["Fecha,Close\n3 de enero,100\n2 de enero,90\n", "Tag,Close\n45294,100\n45293,90\n"]
)
def test_read_returns_unparsed_date_column_raises(write_file, text):
    with pytest.raises(lz.DataError, match=r"line 2.*is not a date"):
        read_returns(write_file(text))


def test_read_documents_label_change_to_utc_uses_later_time(write_file):
    documents = read_documents(
        write_file("date,time,tz,text\n2009-11-02,09:00,EST,a\n2011-03-11,02:06,UTC,quake\n")
    )
    assert documents["date"][1] == pd.Timestamp("2011-03-11 02:06", tz="America/New_York")
    assert read_documents(write_file("date,text\n2011-03-11T02:06Z,a\n"))["date"][0] == pd.Timestamp(
        "2011-03-11 02:06", tz="UTC"
    )
