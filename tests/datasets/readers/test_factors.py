import numpy as np
import pandas as pd

from latentzoo.datasets import read_factors, with_factors

FRENCH_FILE = """Made from a database.

,Mkt-RF,SMB,HML,RF
202401,    2.00,   -1.00,  -99.99,    0.40
202402,   -3.00,    0.50,    1.00,    0.40
202403,    5.00,    0.10,    2.00,    0.40

 Annual Factors: January-December
,Mkt-RF,SMB,HML,RF
  2024,   29.47,   -2.46,   -3.75,    3.12

Copyright
"""


def test_read_factors_french_file_gives_first_table_with_missing_values(write_file):
    factors = read_factors(write_file(FRENCH_FILE))
    assert list(factors.index.strftime("%m-%d")) == ["01-31", "02-29", "03-31"]
    np.testing.assert_array_equal(factors["HML"], [np.nan, 1, 2])
    decimals = read_factors(write_file("date,mkt_rf,rf\n2024-01-31,0.02,0.004\n2024-02-29,-0.03,0.004\n"))
    np.testing.assert_allclose(decimals[["Mkt-RF", "RF"]], factors[["Mkt-RF", "RF"]][:2])


def test_read_factors_monthly_file_joins_daily_returns_in_whole_months(write_file):
    daily = pd.DataFrame({"returns": 0.1}, pd.bdate_range("2024-01-15", "2024-04-05"))
    joined = with_factors(daily, read_factors(write_file(FRENCH_FILE)))
    np.testing.assert_allclose(
        joined[["returns", "Mkt-RF"]], [[100 * (1.001**21 - 1), -3], [100 * (1.001**21 - 1), 5]]
    )
