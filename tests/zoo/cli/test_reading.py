"""Files of future covariates."""

import pandas as pd
import pytest

from latentzoo.cli.options import ParseOptions
from latentzoo.cli.reading import read_future


@pytest.mark.parametrize("date_format", ["2024-{:02}", "2024-{:02}-01"])
@pytest.mark.parametrize(("frequency", "zone"), [("ME", None), ("MS", None), ("MS", "Asia/Tokyo")])
def test_read_future_monthly_rows_continue_index(write_file, date_format, frequency, zone):
    months = pd.date_range("2023-01-01", periods=15, freq=frequency, tz=zone)
    path = write_file("date,x\n" + "".join(f"{date_format.format(month)},1.5\n" for month in (1, 2, 3)))
    future = read_future(path, pd.DataFrame({"x": 1.0}, months[:12]), ParseOptions())
    assert future.index.tolist() == months[12:].tolist()
