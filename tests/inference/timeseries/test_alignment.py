"""When a published value becomes known."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import AR, noisy_ar

import latentzoo as lz

NEW_YORK = "16:00 America/New_York"
TOKYO = "15:00 Asia/Tokyo"
LONDON = "16:30 Europe/London"


def build_market(close="15:00 Asia/Tokyo", start="2024-03-04", days=10):
    data = pd.DataFrame({"y": 1.0}, pd.bdate_range(start, periods=days))
    data.attrs["close"] = close
    return data


@pytest.mark.parametrize(
    ("published", "zone", "close", "known"),
    [
        ("2024-03-05 09:30", "America/New_York", "15:00 Asia/Tokyo", "2024-03-06"),
        ("2024-03-05 00:59", "America/New_York", "15:00 Asia/Tokyo", "2024-03-05"),
        ("2024-03-05 01:00", "America/New_York", "15:00 Asia/Tokyo", "2024-03-06"),
        ("2024-03-12 01:30", "America/New_York", "15:00 Asia/Tokyo", "2024-03-12"),  # summer time has begun
        ("2024-03-08 10:00", "America/New_York", "15:00 Asia/Tokyo", "2024-03-11"),
        ("2024-03-09 10:00", "America/New_York", "16:00 America/New_York", "2024-03-11"),
        ("2024-03-05 14:00", "America/New_York", "16:00 America/New_York", "2024-03-05"),
        ("2024-03-05", "America/New_York", "16:00 America/New_York", "2024-03-06"),
        ("2024-03-05", None, None, "2024-03-06"),
    ],
)
def test_join_news_reaches_next_close(published, zone, close, known):
    news = pd.Series([7.0], pd.DatetimeIndex([published], tz=zone), name="news")
    joined = lz.join(build_market(close), news)
    assert joined["news"].dropna().to_dict() == {pd.Timestamp(known): 7.0}
    assert joined.attrs["close"] == close
    documents = pd.DataFrame({"date": news.index, "text": "x"})
    assert lz.at_close(documents, build_market(close))["date"].tolist() == [pd.Timestamp(known)]


@given(
    st.integers(1, 10 * 24 * 60),
    st.sampled_from(["America/Los_Angeles", "Europe/London", "Asia/Tokyo", "UTC"]),
)
def test_join_any_moment_reaches_first_close_after_it(minutes, zone):
    moment = (pd.Timestamp("2024-03-04", tz="UTC") + pd.Timedelta(minutes=minutes, seconds=1)).tz_convert(
        zone
    )
    row = (
        lz.join(build_market(), pd.Series([1.0], pd.DatetimeIndex([moment]), name="news"))["news"]
        .notna()
        .to_numpy()
    )
    closes = (build_market().index + pd.Timedelta(hours=15)).tz_localize("Asia/Tokyo")
    assert row.tolist() == (np.cumsum(closes > moment) == 1).tolist()


def test_join_monthly_values_are_observed_once():
    monthly = pd.Series(np.arange(12.0), pd.date_range("2023-07-31", periods=12, freq="ME"), name="news")
    joined = lz.join(build_market(days=45), monthly)
    assert len(joined) == 45
    assert joined["news"].dropna().to_dict() == {
        pd.Timestamp("2024-04-01"): 8.0,
        pd.Timestamp("2024-05-01"): 9.0,
    }


def test_join_weekend_values_are_combined():
    daily = pd.Series([1.0, 2.0, 6.0], pd.date_range("2024-03-08", periods=3), name="news")
    assert [
        lz.join(build_market(), daily, how=how)["news"]["2024-03-11"] for how in (None, "sum", "last")
    ] == [
        3,
        9,
        6,
    ]


def test_join_unknown_zone_or_close_raises():
    timed = pd.Series([1.0], pd.DatetimeIndex(["2024-03-05 09:30"]), name="news")
    with pytest.raises(lz.DataError, match="no time zone"):
        lz.join(build_market(), timed)
    with pytest.raises(lz.DataError, match="closing time is not known"):
        lz.join(build_market(None), timed.tz_localize("UTC"))
    outer = build_market().join(
        pd.Series(1.0, pd.date_range("2024-03-04", periods=12), name="news"), how="outer"
    )
    with pytest.raises(lz.DataError, match=r"2024-03-09 is a weekend row.*latentzoo\.join"):
        lz.loglik(noisy_ar.observe("news", lambda x, step: dist.Normal(x, 1)), outer, AR)


def build_news(*times, zone=None):
    return pd.Series(np.arange(1.0, len(times) + 1), pd.DatetimeIndex(times, tz=zone), name="news")


def list_rows(joined, column="news"):
    return [str(row).removesuffix(" 00:00:00") for row in joined.index[joined[column] > 0]]


def count_documents(times, data, **options):
    documents = pd.DataFrame({"date": times, "text": "news"})
    return lz.text.count_words(lz.at_close(documents, data, **options)).counts("news")


@pytest.mark.parametrize(
    ("aligned_to", "joined_to", "expected"),
    [(NEW_YORK, TOKYO, "2024-03-07"), (NEW_YORK, NEW_YORK, "2024-03-06"), (TOKYO, NEW_YORK, "2024-03-07")],
)
def test_join_counts_of_another_market_reach_close_after_its_close(aligned_to, joined_to, expected):
    times = pd.DatetimeIndex(["2024-03-06 14:00"], tz="America/New_York")
    counts = count_documents(times, build_market(aligned_to))
    assert list_rows(lz.join(build_market(joined_to), counts)) == [expected]


def test_join_aligned_counts_to_unknown_market_raises_unless_same_table():
    times = pd.DatetimeIndex(["2024-03-06 14:00"], tz="America/New_York")
    unknown = build_market(None)
    with pytest.raises(lz.DataError, match="close="):
        lz.join(unknown, count_documents(times, build_market(NEW_YORK)))
    assert list_rows(lz.join(unknown, count_documents(times, unknown, close=NEW_YORK))) == ["2024-03-06"]


def test_join_topic_input_keeps_alignment():
    documents = pd.DataFrame(
        {"date": [pd.Timestamp("2024-03-06 14:00", tz="America/New_York")], "text": "news"}
    )
    aligned = lz.at_close(documents, build_market(NEW_YORK))
    assert lz.text.bag_of_words(aligned).aligned["close"] == NEW_YORK


def test_join_daily_counts_to_weekly_rows_sums_every_day():
    daily = build_market(NEW_YORK, days=20)
    counts = count_documents((daily.index + pd.Timedelta(hours=10)).tz_localize("America/New_York"), daily)
    weekly = daily.resample("W-FRI").sum()
    assert lz.join(weekly, counts)["news"].tolist() == [5, 5, 5, 5]


def test_join_month_ending_on_weekend_excludes_weekend_news():
    monthly = pd.DataFrame({"y": 1.0}, pd.date_range("2024-05-31", periods=3, freq="ME"))
    monthly.attrs["close"] = NEW_YORK
    assert list_rows(lz.join(monthly, build_news("2024-06-29"))) == ["2024-07-31"]


def test_join_half_day_uses_early_close():
    news = build_news("2024-11-29 12:00", "2024-11-29 14:00", zone="America/New_York")
    assert list_rows(lz.join(build_market(NEW_YORK, "2024-11-25"), news)) == ["2024-11-29", "2024-12-02"]


def test_join_unknown_close_accepts_weekend_news():
    news = build_news("2024-03-09 10:00", zone="America/New_York")
    assert list_rows(lz.join(build_market(None), news)) == ["2024-03-11"]


@pytest.mark.parametrize(
    ("known_at", "close", "expected"),
    [
        ("close", NEW_YORK, "2024-03-06"),
        ("close", None, "2024-03-06"),
        (NEW_YORK, NEW_YORK, "2024-03-06"),
        ("16:15 America/New_York", NEW_YORK, "2024-03-07"),
        (TOKYO, NEW_YORK, "2024-03-06"),
        (NEW_YORK, TOKYO, "2024-03-07"),
    ],
)
def test_join_known_at_reaches_first_close_from_that_time(known_at, close, expected):
    assert list_rows(lz.join(build_market(close), build_news("2024-03-06"), known_at=known_at)) == [expected]


def test_join_known_at_close_uses_close_of_series():
    other = build_market(NEW_YORK)["y"].rename("news").iloc[:1]
    assert list_rows(lz.join(build_market(TOKYO), other, known_at="close")) == ["2024-03-05"]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.date_range("2024-01-01", periods=3, freq="MS"), "2024-02-06"),
        (pd.period_range("2024-01", periods=3, freq="M"), "2024-02-06"),
        (pd.Index(["2024-01", "2024-02", "2024-03"]), "2024-02-06"),
        (pd.date_range("2024-01-06", periods=3, freq="W-SAT"), "2024-01-12"),
    ],
)
def test_join_dates_of_observation_require_lag(index, expected):
    data = build_market(NEW_YORK, "2024-01-02", 90)
    series = pd.Series(1.0, index, name="news")
    with pytest.raises(lz.DataError, match="lag="):
        lz.join(data, series)
    assert list_rows(lz.join(data, series, lag="5D"))[0] == expected


def test_join_daily_rows_saved_in_utc_use_local_dates():
    data = build_market(None).tz_localize("Asia/Tokyo").tz_convert("UTC")
    data.attrs.clear()
    joined = lz.join(data, build_news("2024-03-06 14:00", "2024-03-06 16:00", zone="Asia/Tokyo"))
    assert list_rows(joined.tz_convert("Asia/Tokyo").tz_localize(None)) == ["2024-03-06", "2024-03-07"]


def test_join_hourly_series_treats_midnight_as_time():
    hours = pd.date_range("2024-03-05 21:00", periods=8, freq="h", tz="UTC")
    data = pd.DataFrame({"y": 1.0}, hours)
    series = pd.Series(np.arange(8.0), hours, name="news")
    np.testing.assert_array_equal(lz.join(data, series)["news"], [np.nan, *range(7)])
    np.testing.assert_array_equal(lz.join(data, series, known_at="close")["news"], range(8))


def test_join_intraday_rows_without_zone_require_close():
    data = pd.DataFrame({"y": 1.0}, pd.date_range("2024-03-05 10:00", periods=6, freq="h"))
    news = build_news("2024-03-05 16:30", zone="UTC")
    with pytest.raises(lz.DataError, match="zone="):
        lz.join(data, news)
    assert list_rows(lz.join(data, news, close=NEW_YORK)) == ["2024-03-05 12:00:00"]


def compute_close(day, close):
    time, zone = close.split()
    return pd.Timestamp(f"{day:%Y-%m-%d} {time}", tz=zone)


NEWS_MODEL = noisy_ar.observe("news", lambda x, step: dist.Normal(x, 1))


@pytest.mark.parametrize(
    "kind", ["timed", "dated", "local midnight", "close", "documents", "aligned documents"]
)
@settings(max_examples=10)
@given(
    seed=st.integers(0, 10**6),
    close=st.sampled_from([NEW_YORK, TOKYO, LONDON]),
    other_close=st.sampled_from([NEW_YORK, TOKYO, LONDON]),
    frequency=st.sampled_from(["B", "W-FRI"]),
    row=st.integers(2, 8),
)
def test_join_later_publications_change_no_earlier_row_or_forecast(
    kind, seed, close, other_close, frequency, row
):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"y": rng.normal(size=12)}, pd.date_range("2024-03-01", periods=12, freq=frequency))
    data.attrs["close"] = close
    other = build_market(other_close, "2024-02-26", 70)
    zone = other_close.split()[1]
    days = other.index[other.index != "2024-03-29"]
    if kind in ("dated", "local midnight", "close"):
        published = pd.DatetimeIndex([compute_close(day, other_close) for day in days])
    else:
        minutes = np.sort(rng.choice(95 * 24 * 60, 600, replace=False))
        start = pd.Timestamp("2024-02-26 00:00:01", tz=zone)
        published = start + pd.to_timedelta(minutes, unit="min")

    def join_values(values):
        if "documents" in kind:
            documents = pd.DataFrame({"date": published, "text": np.where(values > 0, "news", "other")})
            documents = lz.at_close(documents, other) if kind == "aligned documents" else documents
            return lz.join(data, lz.text.count_words(documents).log_frequencies("news"))
        index = {"timed": published, "local midnight": days.tz_localize(zone).tz_convert("UTC")}.get(
            kind, days
        )
        known_at = other_close if kind == "close" else None
        return lz.join(data, pd.Series(values, index, name="news"), known_at=known_at)

    values = rng.normal(size=len(published))
    is_later = published > compute_close(data.index[row], close)
    original = join_values(values)
    revised = join_values(np.where(is_later, -values, values))
    pd.testing.assert_frame_equal(revised.iloc[: row + 1], original.iloc[: row + 1])
    assert not revised.equals(original)
    forecasts = [lz.run_filter(NEWS_MODEL, table, AR).states("predicted") for table in (original, revised)]
    pd.testing.assert_frame_equal(forecasts[0].iloc[: row + 2], forecasts[1].iloc[: row + 2])


def test_join_text_column_raises():
    with pytest.raises(lz.DataError, match="'news' must hold numbers"):
        lz.join(build_market(), build_news("2024-03-05").map("value {}".format))
