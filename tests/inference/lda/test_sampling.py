"""Convergence, stability and intervals, on a corpus whose posterior has several known modes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

import latentzoo as lz

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")]

THEME_COUNT = 8
MODEL = lz.models.lda(4, alpha=0.1, beta=0.05, seeds={"anchor": ["anchor0", "anchor1"]}, seed_weight=5)
OPTIONS = {"mcmc": {"draws": 20, "thin": 2}, "smc": {}}


def simulate_documents(seed):
    """Three topics must divide eight disjoint themes, in any grouping. A fourth has its own documents."""
    rng = np.random.default_rng(seed)
    themes = linalg.block_diag(*[np.full(5, 1 / 5)] * THEME_COUNT, [0.5, 0.5])
    theme_indices = rng.permutation(np.repeat(np.arange(THEME_COUNT + 1), [*range(4, 4 + THEME_COUNT), 30]))
    words = [f"word{index}" for index in range(5 * THEME_COUNT)] + ["anchor0", "anchor1"]
    return lz.text.Bag(rng.multinomial(40, themes[theme_indices]), words)


@pytest.fixture(scope="module", params=OPTIONS)
def fit(request):
    return lz.fit(MODEL, simulate_documents(0), request.param, **OPTIONS[request.param])


def assert_intervals_span_runs(fit):
    run_shares = fit.estimation.draws["share"].mean(axis=1)
    table = fit.describe()
    assert np.ptp(run_shares, axis=0).max() > 0.02
    assert (table["lower"].to_numpy() <= run_shares).all()
    assert (run_shares <= table["upper"].to_numpy()).all()


def test_fit_with_several_modes_is_not_converged_and_spans_them(fit):
    assert not fit.converged
    assert "different modes" in fit.status
    assert fit.summary()["r_hat"].max() > 1.1
    assert_intervals_span_runs(fit)


def test_fit_with_several_modes_marks_each_topic(fit):
    is_stable = fit.describe()["stable"]
    unstable_name = is_stable.idxmin()
    assert is_stable["anchor"]
    assert not is_stable[unstable_name]
    assert fit.summary()["stable"].tolist() == is_stable.tolist()
    assert "anchor" in fit.diagnose().table.loc["topics", "finding"].partition("Unstable")[0]
    assert unstable_name in fit.diagnose().table.loc["topics", "finding"].partition("Unstable")[2]
    assert fit.record()["topics"][unstable_name]["stable"] is False
    assert "False" in next(line for line in repr(fit).splitlines() if line.startswith(unstable_name))
    (panel,) = lz.report_of(fit).figures["stability"]().axes
    assert any(f"{unstable_name} (unstable)" in label.get_text() for label in panel.get_yticklabels())


def test_update_of_saved_fit_continues_every_mode(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    updated = lz.load(tmp_path / "fit.nc").update(simulate_documents(1)[:5])
    assert not updated.converged
    assert_intervals_span_runs(updated)
    previous_topics = fit.topics[updated.topics.columns].to_numpy()
    assert np.corrcoef(previous_topics, updated.topics)[:4, 4:].max(axis=1).min() > 0.9


def test_update_without_run_topics_does_not_count_copies_as_independent(fit):
    earlier_release_fit = replace(fit, estimation=replace(fit.estimation, run_topics=None), cached_tables={})
    updated = earlier_release_fit.update(simulate_documents(1)[:5])
    if fit.method == "mcmc":
        assert_intervals_span_runs(updated)
    else:
        assert updated.summary()[["sd", "stable"]].isna().all(axis=None)


def test_fit_with_one_chain_claims_no_interval_or_stability():
    fit = lz.fit(MODEL, simulate_documents(0), "mcmc", chains=1, draws=5)
    assert fit.converged
    assert "stability is unknown" in fit.status
    assert fit.summary()[["sd", "lower", "upper", "stable"]].isna().all(axis=None)
    assert "topics" in fit.diagnose().problems
