import pandas as pd
import pytest
from datasets_support import CURVE, LABELED_CURVE

import latentzoo as lz
from latentzoo.datasets import read_yields


def test_read_yields_directory_takes_maturities_from_file_names(tmp_path):
    for years, name in ((0.25, "3M.csv"), (10.0, "Japan 10-Year Bond Yield Historical Data.csv")):
        CURVE[[years]].set_axis(["Price"], axis=1).assign(Open=1.0).to_csv(tmp_path / name)
    pd.testing.assert_frame_equal(read_yields(tmp_path), CURVE)


@pytest.mark.parametrize(("factor", "unit"), [(0.01, "decimal"), (20, "bp"), (100, "bp")])
def test_read_yields_other_unit_requires_yield_unit(write_file, factor, unit):
    path = write_file((LABELED_CURVE * factor).to_csv())
    with pytest.raises(lz.DataError, match=f"yield_unit='{unit}'"):
        read_yields(path)
    expected = CURVE * factor * {"decimal": 100, "bp": 0.01}[unit]
    pd.testing.assert_frame_equal(read_yields(path, yield_unit=unit), expected)


def test_read_yields_percent_near_zero_is_accepted(write_file):
    assert (
        read_yields(write_file((LABELED_CURVE - LABELED_CURVE.mean()).to_csv())).abs().max(axis=None) < 0.25
    )


def test_read_yields_records_conventions_only_for_known_publisher(write_file):
    fred_paths = [
        write_file(f"observation_date,DGS{name}\n2024-01-02,{value}\n", f"{name}.csv")
        for name, value in (("10", 4), ("3MO", 5))
    ]
    assert read_yields(*fred_paths).iloc[0].to_dict() == {0.25: 5, 10.0: 4}
    attrs = read_yields(*fred_paths).attrs
    assert {name: attrs[name] for name in ("kind", "compounding", "close")} == {
        "kind": "par",
        "compounding": "semiannual",
        "close": "15:30 America/New_York",
    }
    fed_path = write_file("Date,BETA0,SVENPY02,SVENY02\n2024-01-02,9,4.1,4.0\n")
    assert [
        (frame.iloc[0, 0], frame.attrs["kind"])
        for frame in (read_yields(fed_path), read_yields(fed_path, kind="par"))
    ] == [(4.0, "zero"), (4.1, "par")]
    assert read_yields(write_file("Date,2Y\n2024-01-02,1\n")).attrs["kind"] is None
