import pandas as pd

from latentzoo.datasets import read_series


def test_read_series_period_labels_are_indexed_by_publication(write_file):
    assert read_series(write_file("day,month,year,index\n2,1,1985,3.5\n")).to_dict() == {
        "index": {pd.Timestamp("1985-01-02"): 3.5}
    }
    for labels in (["2024-01", "2024-02", "2024-03"], ["2024-01-01", "2024-02-01", "2024-03-01"]):
        path = write_file("date,x\n" + "".join(f"{label},1\n" for label in labels))
        assert read_series(path).index[0] == pd.Timestamp("2024-02-29")
        assert "a month after its end" in read_series(path).attrs["notes"][0]
        assert read_series(path, lag="8D").index[0] == pd.Timestamp("2024-02-08")
    released = write_file("date,release_date,x\n2024-01-10,2024-01-31,1\n")
    assert read_series(released).index[0] == pd.Timestamp("2024-01-31")
