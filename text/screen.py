"""Screens every pair of words against a factor, with control of the family-wise error rate.

With a few dozen SIML terms, the best of many pairs correlates highly with any series. The null
distribution of the maximum correlation therefore comes from repeating the search on surrogate factors.
One kind of surrogate preserves the factor's spectrum; the other preserves the absolute daily changes,
and so its volatility clusters. The p-value of a pair is the larger of those from the two kinds.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import fft
from threadpoolctl import threadpool_limits

from latentzoo._base import limits
from latentzoo._base.errors import DataError
from latentzoo._base.numba_cache import compile_numba_kernel
from latentzoo._base.parallel import parallel_map

from .counts import PAIR_SEPARATOR, WordCounts, compute_log_frequency
from .siml import build_projection

_MIN_NORM = 1e-4  # of a vector of SIML terms; a shorter one is the float32 rounding of a constant series
_MAX_DRAWS = 10_000  # surrogates of each kind; time and memory grow in proportion


class _PairStatistics(NamedTuple):
    """The results for the pairs that occur on enough dates."""

    first_words: np.ndarray  # (pairs,)
    second_words: np.ndarray  # (pairs,)
    day_counts: np.ndarray  # (pairs,)
    correlations: np.ndarray  # (pairs, factors)
    max_correlations: np.ndarray  # (first words, factors and their surrogates), in absolute value


@compile_numba_kernel
def _count_set_bits(bits: np.uint64) -> np.uint32:
    """Count the set bits, in the form that LLVM compiles to one popcount instruction."""
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.uint32((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))


@compile_numba_kernel
def _count_pairs(
    word: int, bits: np.ndarray, block_ranges: np.ndarray, log_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For `word` with each later word, return the log-counts by date and the number of nonzero dates."""
    partner_count = bits.shape[1] - word - 1
    series = np.empty((len(block_ranges), partner_count), np.float32)
    counts = np.empty(partner_count, np.uint32)
    day_counts = np.zeros(partner_count, np.uint32)
    lookup_table = log_counts.copy()  # so that the compiler knows it cannot overlap what is written
    for date in range(len(block_ranges)):
        counts[:] = 0
        for block in range(block_ranges[date, 0], block_ranges[date, 1]):
            word_bits = bits[block, word]
            partner_bits = bits[block, word + 1 :]
            if word_bits:
                for j in range(partner_count):
                    counts[j] += _count_set_bits(word_bits & partner_bits[j])
        row = series[date]
        for j in range(partner_count):
            row[j] = lookup_table[counts[j]]
            day_counts[j] += np.uint32(counts[j] > 0)
    return series, day_counts


def _normalize_columns(vectors: np.ndarray) -> np.ndarray:
    """Scale each column to unit length, unless it is shorter than `_MIN_NORM`."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=0), _MIN_NORM)


def _draw_surrogates(factor: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Columns: the factor, then its cosine terms with random signs, then its changes with random signs."""
    signs = rng.choice([-1.0, 1.0], (2, len(factor), draws))
    same_spectrum = fft.idct(fft.dct(factor - factor.mean())[:, None] * signs[0], axis=0)
    same_absolute_changes = (np.diff(factor, prepend=factor[0])[:, None] * signs[1]).cumsum(axis=0)
    return np.column_stack([factor, same_spectrum, same_absolute_changes])


def screen_pairs(
    counts: WordCounts,
    factors: pd.Series | pd.DataFrame,
    *,
    top: int = 20,
    level: float = 0.05,
    min_share: float = 0.1,
    draws: int = 199,
    seed: int = 0,
) -> pd.DataFrame:
    """Find the word pairs whose log-frequency has the largest absolute SIML correlation with each factor.

    Args:
        counts: The result of `count_words`.
        factors: One series, or a column for each factor, indexed by date.
        top: Number of pairs to list for each factor; `survivors` also counts those not listed.
        level: The probability that any pair survives when none is related to the factor.
        min_share: Minimum share of the dates on which a pair occurs.
        draws: Number of surrogate searches of each kind.
        seed: Seed of the surrogates.

    Returns:
        A row for each `factor` and `pair`, with its `correlation`, `p_value` adjusted for the whole
        search, whether it `survives`, the `days` on which it occurs, and that factor's
        `chance_level` (the critical value), `survivors` and `pairs_searched`.

    Raises:
        DataError: `draws` is too small for `level`, there are too few common dates, a factor is
            constant, or no pair reaches `min_share`.
    """
    limits.require_within(len(counts.words), limits.MAX_SCREEN_WORDS, "words in a screen of all pairs")
    limits.require_within(draws, _MAX_DRAWS, "draws")
    if not (0 < level < 1 and (draws + 1) * level >= 1):
        raise DataError(f"level must be at least 1 / (draws + 1) and below 1, got {level=} and {draws=}")
    table = pd.DataFrame(factors).dropna().sort_index()
    days = counts.days if getattr(table.index, "tz", None) else counts.days.tz_localize(None)
    table = table[table.index.isin(days)]
    projection = build_projection(len(table))
    if (table.max() == table.min()).any():
        raise DataError("a factor is constant, so it has no trend to match")
    rng = np.random.default_rng(seed)
    terms = [
        projection @ _draw_surrogates(factor / factor.std(), draws, rng) for factor in table.to_numpy(float).T
    ]
    targets = _normalize_columns(np.hstack(terms)).astype(np.float32)

    is_common_day = days.isin(table.index)
    block_ranges = np.column_stack([counts.starts[:-1], counts.starts[1:]])[is_common_day]
    volume = counts.volume[is_common_day]
    # A log-frequency is that of a zero count, which all pairs share, plus a term that is zero with the count.
    zero_count_series = compute_log_frequency(np.zeros(len(volume)), volume)
    zero_count_terms = (projection @ zero_count_series).astype(np.float32)[:, None]
    log_counts = np.log1p(2 * np.arange(volume.max() + 1)).astype(np.float32)
    projection_float32 = projection.astype(np.float32)

    columns_per_factor = 2 * draws + 1

    def search_pairs(word: int) -> _PairStatistics:
        series, day_counts = _count_pairs(word, counts.bits, block_ranges, log_counts)
        partners = np.flatnonzero(day_counts >= max(1, min_share * len(table)))
        pair_terms = (projection_float32 @ series)[:, partners] + zero_count_terms
        correlations = _normalize_columns(pair_terms).T @ targets
        maxima = np.maximum(correlations.max(axis=0, initial=0.0), -correlations.min(axis=0, initial=0.0))
        return _PairStatistics(
            first_words=np.full(len(partners), word),
            second_words=partners + word + 1,
            day_counts=day_counts[partners],
            correlations=correlations[:, ::columns_per_factor].copy(),
            max_correlations=maxima[None],
        )

    with threadpool_limits(1, "blas"):
        word_results = parallel_map(search_pairs, range(len(counts.words)), "Screening word pairs")
    pairs = _PairStatistics(*map(np.concatenate, zip(*word_results, strict=True)))
    if not len(pairs.first_words):
        raise DataError(f"no pair of words occurs on {min_share:.0%} of the dates; lower min_share")
    surrogate_maxima = pairs.max_correlations.max(axis=0).reshape(-1, columns_per_factor)[:, 1:]
    # The larger of the two kinds at each quantile, of shape (factors, draws).
    null_maxima = np.sort(surrogate_maxima.reshape(-1, 2, draws)).max(axis=1)

    def build_factor_table(factor_index: int) -> pd.DataFrame:
        correlations = pairs.correlations[:, factor_index]
        magnitudes = np.abs(correlations)
        critical_value = null_maxima[factor_index, -int(level * (draws + 1) + 1e-9)]
        rows = pd.Series(magnitudes).nlargest(top).index
        first_words = counts.words[pairs.first_words[rows]]
        second_words = counts.words[pairs.second_words[rows]]
        columns = {
            "factor": table.columns[factor_index],
            "pair": first_words + PAIR_SEPARATOR + second_words,
            "correlation": correlations[rows].astype(float),
            "p_value": (draws + 1 - null_maxima[factor_index].searchsorted(magnitudes[rows])) / (draws + 1),
            "survives": magnitudes[rows] > critical_value,
            "days": pairs.day_counts[rows].astype(int),
            "chance_level": float(critical_value),
            "survivors": int((magnitudes > critical_value).sum()),
            "pairs_searched": len(magnitudes),
        }
        return pd.DataFrame(columns)

    return pd.concat(map(build_factor_table, range(table.shape[1])), ignore_index=True)
