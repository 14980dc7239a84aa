"""Every model, with real data of any size."""

import user_models
from processes import FRENCH_FACTORS, get_data_directory

import latentzoo as lz

BASE_ROW_COUNT = 250  # at scale=1
BASE_DOCUMENT_COUNT = 500
UPDATE_ROW_COUNT = 5
MATURITIES = [1, 2, 5, 10, 20, 30]


def read_industry_returns():
    return lz.datasets.read_factors(get_data_directory() / "markets/french/5_Industry_Portfolios_Daily.csv")


def read_technology_returns():
    market = lz.datasets.read_factors(get_data_directory() / FRENCH_FACTORS)[["Mkt-RF", "RF"]]
    return market.join(read_industry_returns()["HiTec"].rename("returns"), how="inner")


def count_large_moves():
    """Count each week's daily moves of over 1%, in the five industries together."""
    daily_counts = (read_industry_returns().abs() > 1).sum(axis=1)
    return daily_counts.resample("W").sum().to_frame("count").iloc[:-1]


def read_treasury_yields():
    path = get_data_directory() / "markets/us_rates/yield-curve-rates-1990-2021.csv"
    return lz.datasets.read_yields(path, kind="par")[MATURITIES].dropna()


def read_articles():
    return lz.datasets.read_documents(get_data_directory() / "text/reuters_article_words_2008_2011.csv.gz")


READERS = {
    **dict.fromkeys(("yield_curve", "gaussian_affine", "nelson_siegel"), read_treasury_yields),
    **dict.fromkeys(("pmr_beta", "sv", "gprsv", "gp_vol"), read_technology_returns),
    "lda": read_articles,
    "poisson_trend": count_large_moves,
    **dict.fromkeys(("two_factor_sv", "switching_regression"), read_technology_returns),
}


def build_case(name, scale):
    """Return the model, the data to fit, and the later rows for an update."""
    model = getattr(user_models, name, None) or getattr(lz.models, name)()
    row_count = scale * (BASE_DOCUMENT_COUNT if name == "lda" else BASE_ROW_COUNT)
    table = READERS[name]().iloc[-UPDATE_ROW_COUNT - row_count :]
    return model, table.iloc[:row_count], table.iloc[row_count:]


def write_cli_input(name, data, directory):
    """Save the data, and return the arguments with which `latentzoo fit` fits them."""
    path = directory / "data.csv"
    if READERS[name] is read_treasury_yields:
        data.rename(columns="{:g}Y".format).to_csv(path)
        return [name, str(path), "--kind", "par"]
    data.to_csv(path, index=name != "lda")
    if hasattr(user_models, name):
        return [f"{user_models.__file__}:{name}", str(path), "--read-as", "series"]
    return [name, str(path), FRENCH_FACTORS] if name == "pmr_beta" else [name, str(path)]
