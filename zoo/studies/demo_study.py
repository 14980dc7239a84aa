"""The demo: each family of models on data that come with the package or its dependencies."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from latentzoo._base.markets import NEW_YORK
from latentzoo._base.parallel import parallel_map
from latentzoo.inference.fitting.api import fit
from latentzoo.models.lda_model import lda
from latentzoo.models.pmr_beta_model import pmr_beta
from latentzoo.models.sv_models import gprsv
from latentzoo.report.output import Report
from latentzoo.report.returns import build_beta_report, build_volatility_report
from latentzoo.report.topics import build_topic_report
from latentzoo.text.bag import Bag

from .simulated_curve import run_simulated_study

_THEMES = {
    "prices": "inflation prices wages costs energy oil food pressure index expectations",
    "growth": "output demand investment spending exports orders production sales income recovery",
    "credit": "banks loans lending mortgages spreads liquidity capital funding debt defaults",
    "labour": "jobs unemployment hiring workers vacancies payrolls hours layoffs skills participation",
}


def _load_index_returns() -> pd.DataFrame:
    from arch.data import nasdaq, sp500  # slow to import

    prices = pd.DataFrame({"returns": nasdaq.load()["Adj Close"], "market": sp500.load()["Adj Close"]})
    returns = 100 * prices.pct_change().iloc[1:].rename_axis("date")
    returns.attrs["close"] = NEW_YORK.close
    return returns


def load_sp500_returns() -> pd.DataFrame:
    """Load the S&P 500's daily log returns of 2017 and 2018, in percent, from the arch package."""
    simple_returns = _load_index_returns().loc["2017":"2018", ["market"]]
    return 100 * np.log1p(simple_returns / 100).set_axis(["returns"], axis=1)


def _run_beta_demo(seed: int) -> Report:
    result = fit(pmr_beta(), _load_index_returns().loc["2001":"2002"], "mcmc", seed=seed, starts=2)
    title = "Beta of the NASDAQ on the S&P 500, 2001-2002 (real data, from the arch package)"
    report = Report(f"{title}\n\n{result!r}", result.record()) + build_beta_report(result)
    return report.add_prefix("beta")


def _run_volatility_demo(seed: int) -> Report:
    result = fit(gprsv(basis=6), load_sp500_returns(), "mcmc", seed=seed, starts=2)
    title = "Volatility of the S&P 500, 2017-2018 (real data, from the arch package)"
    report = Report(f"{title}\n\n{result!r}", result.record()) + build_volatility_report(result)
    return report.add_prefix("volatility")


def _simulate_documents(seed: int) -> Bag:
    """Simulate weekly documents of 60 words, in which the four themes' weights rise and fall in turn."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2005", periods=600, freq="W")
    phases = np.linspace(0, 9, len(dates))[:, None] + np.arange(4) * np.pi / 2
    concentrations = 0.3 * np.exp(np.sin(phases))
    word_weights = np.kron(np.eye(4), 1 / np.arange(1, 11)) + 0.003  # Zipf's law within each theme
    shares = np.array([rng.dirichlet(concentration) for concentration in concentrations])
    word_counts = rng.multinomial(60, shares @ word_weights / word_weights[0].sum())
    return Bag(word_counts, " ".join(_THEMES.values()).split(), dates)


def _run_topic_demo(seed: int) -> Report:
    # The default number of sweeps, with less thinning.
    result = fit(lda(4), _simulate_documents(seed), "mcmc", seed=seed, draws=400, thin=7)
    title = f"Topics in SIMULATED weekly documents, which mix the themes {', '.join(_THEMES)}"
    return (Report(title, {}) + build_topic_report(result)).add_prefix("topics")


def demo(seed: int = 0, days: int = 500) -> Report:
    """The yield-curve study on `days` of simulated data, a beta and a volatility on real data, and LDA.

    Args:
        seed: the seed of every simulation and fit.
        days: the number of simulated business days.

    Returns:
        The four reports, combined.

    Raises:
        DataError: `days` is too small for the yield-curve study.
    """
    # Most of each task's time is compilation, which uses one core.
    tasks: list[Callable[[int], Report]] = [
        partial(run_simulated_study, days=days),
        _run_volatility_demo,
        _run_beta_demo,
        _run_topic_demo,
    ]
    curve, volatility, beta, topics = parallel_map(lambda task: task(seed), tasks)
    return curve + beta + volatility + topics
