import pytest
from support import local_level

import latentzoo as lz

pytestmark = pytest.mark.real_data


def test_fit_nile_matches_published_mle(real_data_directory):
    data = lz.datasets.read_series(real_data_directory / "markets/reference/nile.csv")
    fit = lz.fit(local_level, data.rename(columns={"volume": "y"}))
    assert fit.params == pytest.approx({"noise": 15098.5, "shock": 1469.2}, rel=1e-3)
    assert fit.loglik == pytest.approx(-632.5456, abs=1e-4)
