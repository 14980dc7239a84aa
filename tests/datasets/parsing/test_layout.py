import numpy as np
import pandas as pd
import pytest
from datasets_support import CURVE, LABELED_CURVE

import latentzoo as lz
from latentzoo.datasets import read_series, read_yields

CURVE_BODY = "2024-01-29,5.25,4.125\n2024-01-30,5.3,4\n2024-01-31,,3.9\n2024-02-01,5.1,3.95\n"
EXPECTED_YIELDS = pd.DataFrame(
    {0.25: [-0.125, 0.5], 10.0: [1.5, np.nan]}, pd.DatetimeIndex(["2019-04-26", "2019-05-07"], name="date")
)


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{header}\n{CURVE_BODY}"
            for header in (
                "Date,US3M,US10Y",
                "NEW_DATE,BC_3MONTH,BC_10YEAR",
                "Date,X3.Mo,X10.Yr",
                "date,m3,y10",
                "Datum,3 Monate,10 Jahre",
                "Date,ZC025YR,ZC1000YR",
                "Date,3-Month (%),10-Year (%)",
                "Date,GTJPY3M Govt,GTJPY10Y Govt",
                "Series Description,Market yield at 3-month,Market yield at 10-year\nUnit:,Percent,Percent\n"
                "Multiplier:,1,1\nTime Period,RIFLGFCM03_N.B,RIFLGFCY10_N.B",
                "Date,3M,10Y\n,%,%",
                "Title,Government 3 month bill,Government 10 year bond\nSeries ID,FIRMMTN3D,FCMYGBAG10D",
                ",3M,10Y\n,percent,percent",
                "Title,a,b,c,d\nAs of,2024-02-02\nDate,3M,10Y",
                "2024-02-02,exported by a terminal\nDate,3M,10Y",
                '"3M","10Y"',
                "sep=,\nDate,3M,10Y",
            )
        ),
        f"Date,3M,10Y\n{CURVE_BODY}Average,5.2,4.0\n(c) 2024 A bank\n",
        "Page 1\nDate,3M,10Y\n" + CURVE_BODY.replace("2024-01-31", "Page 2\nDate,3M,10Y\n2024-01-31"),
        "Date,3M,10Y\n"
        + CURVE_BODY.replace("2024-01-", "202401").replace("2024-02-", "202402").replace(",", ".0,", 1),
        "Date   3 Mo  10 Yr\n" + CURVE_BODY.replace(",,", ",NA,").replace(",", "  "),
        "Date,3M,10Y,T10Y3M,10y-3m\n" + CURVE_BODY.replace("\n", ",1,1\n"),
        "Date,3M,,Date,10Y\n2024-01-29,5.25,,2024-01-29,4.125\n2024-01-30,5.3,,2024-01-30,4\n"
        "2024-02-01,5.1,,2024-01-31,3.9\n,,,2024-02-01,3.95\n",
        "Date,3M (bp),10Y (bp)\n2024-01-29,525,412.5\n2024-01-30,530,400\n"
        "2024-01-31,-999,390\n2024-02-01,510,395\n",
        "KEY,DATA_TYPE_FM,TIME_PERIOD,OBS_VALUE\n"
        + "".join(f"YC,SR_{name},{day:%F},{value}\n" for (day, name), value in LABELED_CURVE.stack().items()),
    ],
)
def test_read_yields_publisher_layouts_give_same_table(write_file, text):
    pd.testing.assert_frame_equal(read_yields(write_file(text)), CURVE)


@pytest.mark.parametrize(
    "content",
    [
        "Date,3M,10Y\n2019-04-26,-0.125,1.5\n2019-05-07,0.5,\n",
        "DATE;10 yr;3 mo\r\n07.05.2019;-;0,5\r\n26.04.2019;1,5;-0,125\r\n",
        "Rates,,\nExported 2024-01-01,,\n\ndate,3m,10y\n\n"
        "4/26/2019,-0.125,1.5\n,,\n5/7/2019,0.5,NA\n5/8/2019,,\nSource: a bank,,\n",
        "date\t3 months\t10 years\n26-Apr-19\t(0.125)\t1.5%\n7-May-19\t0.50\t#N/A\n".encode("utf-16"),
        "金利,,(単位 : %)\n基準日,3ヶ月,10年\nH31.4.26,-0.125,1.5\nR1.5.7,0.5,-\n".encode("cp932"),
        "\ufeff日付,3M,10Y\n平成31年4月26日,−0.125,１．５\n令和元年5月7日,0.5,\n",
        "Date 3 120 \n20190426 -0.125 1.5 \n20190507 0.5 . \n",
        ",Date,3M,10Y\n0,2019/4/26 00:00:00,-0.125,1.5\n"
        "1,2019/5/7 00:00:00,5e-1,null\n2,2019/5/7 00:00:00,0.5,\n",
        'Date,3M,10Y\n"April 26, 2019",-0.125,1.5\nDate,3M,10Y\n"Tue, May 7, 2019",0.5\n',
        "Date,3M,10Y\n43581,-0.125,1.5\n43592,0.5,\n",
        "months:,3,120\nyears:,0.25,10.00\n26 Apr 19,-0.125,1.5\n07 May 19,0.5,\n",
        '{"date": "2019-04-26", "3M": -0.125, "10Y": 1.5}\n{"date": "2019-05-07", "3M": 0.5, "10Y": null}\n',
    ],
)
def test_read_yields_notation_variants_give_same_table(write_file, content):
    pd.testing.assert_frame_equal(read_yields(write_file(content)), EXPECTED_YIELDS)


def test_read_series_invalid_first_row_raises(write_file):
    for first_row in (",1,1985,3.5", "n/a,1,1985,3.5"):
        with pytest.raises(lz.DataError, match=r"line 2.*is not a date"):
            read_series(write_file(f"day,month,year,index\n{first_row}\n2,1,1985,4\n3,1,1985,4\n"))
    assert len(read_series(write_file("day,month,year,index\n2.0,1.0,1985.0,4\n"))) == 1
