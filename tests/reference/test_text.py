import pytest

import latentzoo as lz

pytestmark = pytest.mark.real_data


def test_join_us_indices_reach_tokyo_next_day(real_data_directory, jgb_yields):
    policy_index = lz.datasets.read_series(real_data_directory / "text/us_epu_daily.csv")
    sentiment = lz.datasets.read_series(real_data_directory / "text/sf_fed_news_sentiment_daily.csv")
    assert len(policy_index) == 14_925
    assert len(sentiment) == 16_717
    joined = lz.join(jgb_yields.loc["2008":"2011"], policy_index, sentiment)
    assert joined["daily_policy_index"]["2008-09-17"] == policy_index["daily_policy_index"]["2008-09-16"]
    assert joined["news_sentiment"]["2008-09-18"] == sentiment["news_sentiment"]["2008-09-17"]


def test_count_words_reuters_matches_known_pair_counts(real_data_directory):
    path = real_data_directory / "text/reuters_article_words_2008_2011.csv.gz"
    word_counts = lz.text.count_words(lz.datasets.read_documents(path, "words"))
    assert word_counts.counts(["fiscal+foreign", "debt+crisis"]).sum().tolist() == [833, 7608, 58_737]
