"""Prints the time to read real data and to count their words, at two sizes, beside a plain parser."""

import tempfile
from functools import partial
from pathlib import Path

import cases
import pandas as pd
from processes import get_data_directory
from sklearn.feature_extraction.text import CountVectorizer
from tables import format_number, format_table
from timing import time_repeated_calls

import latentzoo as lz
from latentzoo.text import tokens

FORMATS = {  # suffix: (writer, plain parser)
    "csv": (pd.DataFrame.to_csv, pd.read_csv),
    "xlsx": (pd.DataFrame.to_excel, pd.read_excel),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
}


def measure_seconds(function, argument):
    ms, _ = time_repeated_calls(lambda _: function(argument), seconds=0.3, min_repeats=1)
    return format_number(ms / 1000)


def benchmark_reader(directory, reader, data, suffix="csv"):
    write, parse = FORMATS[suffix]
    path = directory / f"data.{suffix}"
    times = []
    for subset in (data.iloc[: len(data) // 10], data):
        write(subset, path)
        assert len(reader(path)) == len(subset)
        times.append(measure_seconds(reader, path))
    return [
        f"`{reader.__name__}`, {suffix}",
        f"{len(data):,}",
        *times,
        measure_seconds(parse, path),
        "pandas",
    ]


def benchmark_word_counts(language, texts):
    def count_words(subset):
        tokens._segment_sentence.cache_clear()
        return lz.text.bag_of_words(subset, language=language)

    times = [measure_seconds(count_words, subset) for subset in (texts[: len(texts) // 10], texts)]
    peer_cells = ["-", "-"]
    if language == "en":
        peer_cells = [measure_seconds(CountVectorizer().fit_transform, texts), "scikit-learn"]
    return [f"`bag_of_words`, {language}", f"{len(texts):,}", *times, *peer_cells]


def measure_rows(directory):
    benchmark = partial(benchmark_reader, directory)
    articles = cases.read_articles()
    answers = lz.datasets.read_watchers(get_data_directory() / "text/economy_watchers_2008_2011.csv.gz")
    answers = answers.iloc[:30_000]
    yields = cases.read_treasury_yields().rename(columns="{:g}Y".format)
    return [
        *(benchmark(lz.datasets.read_yields, yields, suffix) for suffix in FORMATS),
        benchmark(lz.datasets.read_returns, cases.read_technology_returns()[["returns"]]),
        benchmark(lz.datasets.read_factors, cases.read_industry_returns()),
        benchmark(lz.datasets.read_series, cases.read_industry_returns()),
        benchmark(lz.datasets.read_documents, articles.set_index("date")),
        benchmark(lz.datasets.read_watchers, answers.set_index("month")),
        benchmark_word_counts("en", articles["text"]),
        benchmark_word_counts("ja", answers["text"]),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        rows = measure_rows(Path(temporary_directory))
    print(format_table(["Job", "Rows", "A tenth, s", "All, s", "Plain parser, s", "Which is"], rows))
