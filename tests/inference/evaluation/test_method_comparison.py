"""The comparison of methods on one state-space model."""

import pytest
from evaluation_support import TRUE_MODEL, simulate_autoregression
from support import MAX_Z_SCORE

import latentzoo as lz


@pytest.mark.thorough
def test_compare_methods_with_kalman_filter_agrees_and_skips_pmmh():
    methods = ["mle", "independent", "pmmh", "tempered"]
    comparison = lz.compare_methods(TRUE_MODEL, simulate_autoregression(240), methods, filter="kalman")
    table = comparison.table
    assert table.loc["pmmh", "note"].startswith("does not apply: it needs a particle filter")
    assert table.loc[["independent", "tempered"], "gap_mcse"].max() < MAX_Z_SCORE
    assert table.loc["mle", "phi"] == comparison.fits["mle"].params["phi"]
    assert (table.loc[["independent", "tempered"], ["ess_per_s", "run_s"]] > 0).all(axis=None)
    assert len(lz.plot(comparison).axes) == 4
