"""A small made-up yield curve, and a writer for each file format."""

import numpy as np
import pandas as pd
import xlwt

CURVE_DATES = pd.DatetimeIndex(["2024-01-29", "2024-01-30", "2024-01-31", "2024-02-01"], name="date").as_unit(
    "us"
)
CURVE = pd.DataFrame({0.25: [5.25, 5.3, np.nan, 5.1], 10.0: [4.125, 4.0, 3.9, 3.95]}, CURVE_DATES)
LABELED_CURVE = CURVE.set_axis(["3M", "10Y"], axis=1)


def list_rows(frame):
    return [["Date", *frame.columns], *frame.itertuples()]


def write_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Rates")
    date_style = xlwt.easyxf(num_format_str="dd/mm/yyyy")
    for row_index, row in enumerate(list_rows(frame)):
        for position, cell in enumerate(row):
            if isinstance(cell, pd.Timestamp):
                sheet.write(row_index, position, cell, date_style)
            elif pd.notna(cell):
                sheet.write(row_index, position, cell)
    book.save(path)


WRITERS = {
    "a.xlsx": pd.DataFrame.to_excel,
    "a.xls": write_xls,
    "a.parquet": pd.DataFrame.to_parquet,
    "zoned.parquet": lambda frame, path: frame.tz_localize("Asia/Tokyo").rename_axis(None).to_parquet(path),
    "a.csv.zip": pd.DataFrame.to_csv,
    "a.csv.xz": pd.DataFrame.to_csv,
    "a.json": lambda frame, path: frame.reset_index().to_json(
        path, orient="records", date_format="iso", indent=1
    ),
    "newest.tsv": lambda frame, path: frame[::-1].to_csv(path, sep="\t", decimal=",", na_rep="null"),
    "across.csv": lambda frame, path: frame.T.to_csv(path, na_rep=".."),
    "stacked.csv": lambda frame, path: (
        frame.rename_axis(columns="tenor").stack().rename("yield").to_csv(path)
    ),
}
