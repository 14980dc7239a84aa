"""The yield-curve study on a simulated market and simulated news."""

import numpy as np
import pandas as pd

from latentzoo.inference.model.simulation import Simulation, simulate
from latentzoo.models import yield_curve_model
from latentzoo.report.output import Report

from .yield_curve_study import yield_curve

TRUE_VALUES = {
    "kappa1": 0.13,
    "sigma1": 0.3,
    "kappa2": 0.5,
    "sigma2": 0.4,
    "kappa3": 0.02,
    "sigma3": 0.3,
    "drift3": 0.12,
    "noise": 0.015,
}
PLANTED_PAIRS = {"pessimism": ("fiscal", "foreign"), "optimism": ("exports", "recovery")}
_OTHER_WORDS = """auction bank budget cabinet credit currency deficit demand earnings election
    energy factory growth housing imports insurer labour lending merger oil pension policy
    prices profit retail shares survey tax trade wages"""
_DOCUMENTS_PER_DAY = 60  # the Poisson mean
# Probabilities that a document contains a word. A planted word's is constant, so that only the pair, and
# neither word alone, follows the factor.
_OTHER_WORD_PROBABILITY = 0.12
_PLANTED_WORD_PROBABILITY = 0.4
_MIN_PAIR_PROBABILITY = 0.03  # at the factor's minimum; it is ten times as high at the maximum


def simulate_market(days: int, seed: int) -> Simulation:
    """Simulate zero rates from the three-factor model, starting from a low-rate market.

    Args:
        days: The number of business days.
        seed: The random seed.

    Returns:
        The yields at six maturities, and the true factors.
    """
    model = yield_curve_model.yield_curve(maturities=(1, 2, 5, 10, 20, 30), start=(1.7, 1.2, 2.5))
    market = simulate(model, TRUE_VALUES, pd.bdate_range("2021-01-04", periods=days, name="date"), seed=seed)
    market.data.attrs["close"] = "15:00 Asia/Tokyo"
    return market


def simulate_news(factors: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Simulate bags of words in which each planted pair's frequency increases with its factor.

    Args:
        factors: The columns `pessimism` and `optimism`, by date.
        seed: The random seed.

    Returns:
        The columns `date`, a morning in Tokyo, and `text`.
    """
    rng = np.random.default_rng(seed)
    other_words = _OTHER_WORDS.split()
    day_indices = np.repeat(np.arange(len(factors)), rng.poisson(_DOCUMENTS_PER_DAY, len(factors)))
    document_count = len(day_indices)
    words = np.array([*other_words, *(word for pair in PLANTED_PAIRS.values() for word in pair)])
    word_masks = list(rng.random((len(other_words), document_count)) < _OTHER_WORD_PROBABILITY)
    for name in PLANTED_PAIRS:
        factor = factors[name]
        scaled_factor = (factor - factor.min()) / (factor.max() - factor.min())
        overlap = _MIN_PAIR_PROBABILITY * 10 ** scaled_factor.to_numpy()[day_indices]
        uniforms = rng.random(document_count)
        word_masks.append(uniforms < _PLANTED_WORD_PROBABILITY)
        word_masks.append(
            (uniforms >= _PLANTED_WORD_PROBABILITY - overlap)
            & (uniforms < 2 * _PLANTED_WORD_PROBABILITY - overlap)
        )
    texts = [" ".join(words[mask]) for mask in np.column_stack(word_masks)]
    published = (factors.index[day_indices] + pd.Timedelta(hours=8)).tz_localize("Asia/Tokyo")
    return pd.DataFrame({"date": published, "text": texts})


def run_simulated_study(seed: int, days: int) -> Report:
    """Simulate a curve and its news, and run the yield-curve study on them.

    Args:
        seed: The seed of the simulations and the fits.
        days: The number of business days.

    Returns:
        The study's report, with the true parameters, factors and word pairs.
    """
    market = simulate_market(days, seed)
    report = yield_curve(
        market.data,
        simulate_news(market.states, seed),
        maturities=list(market.data.columns),
        screen="three-factor",
        holdout=0,
        seed=seed,
        truth=market.states,
    )
    pairs = "; ".join(f"{name}: {' and '.join(pair)}" for name, pair in PLANTED_PAIRS.items())
    values = ", ".join(f"{name} {value:g}" for name, value in TRUE_VALUES.items())
    text = f"{report.text}\n\nThe curve and the news are simulated.\n"
    text += f"True values: {values}.\nPlanted pairs: {pairs}."
    return Report(
        text,
        report.record | {"true_values": TRUE_VALUES},
        report.tables | {"true_factors": market.states},
        report.figures,
    )
