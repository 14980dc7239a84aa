"""Simulation-based calibration (Talts et al. 2018).

Parameters are drawn from the prior, data from them, and the model is fitted. If the sampler is
correct, the true value's rank among the draws is uniform. The log-likelihood is ranked too, which
detects a sampler that ignores the data (Modrák et al. 2023).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from latentzoo._base.errors import DataError, require_count
from latentzoo.inference.fitting.family import FitSettings
from latentzoo.inference.fitting.registry import build_checkpoint_key
from latentzoo.inference.fitting.runner import fit_problem
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.likelihood import LikelihoodOptions
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.model.simulation import Simulation, Simulator
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.posterior.mixture import Mixture
from latentzoo.inference.runtime.sampling import thin_draws
from latentzoo.inference.runtime.tasks import Batch, BatchTask
from latentzoo.inference.timeseries.p_values import compute_uniform_p_value
from latentzoo.inference.timeseries.scoring import compute_pit

_RANKED_DRAW_COUNT = 127  # few enough for the thinned draws to be nearly independent
_MIN_RUN_COUNT = 10  # with fewer, the rank tests have almost no power
_MAX_RUN_COUNT = 100_000  # a task for each run is built in advance


@dataclass(frozen=True, repr=False)
class Calibration:
    """The result of `calibrate`.

    Attributes:
        ranks: The true values' ranks, between 0 and 1, with a row for each run.
        table: For each column of `ranks`, the `bias` and `spread` of its normal scores (0 and 1 if
            calibrated), the `p_value`, a `verdict` in words, and whether it `passed`.
        unconverged: The number of runs whose fit did not converge.
    """

    ranks: pd.DataFrame
    table: pd.DataFrame
    unconverged: int

    @property
    def ok(self) -> bool:
        """Whether every fit converged and every column of `ranks` passed its test."""
        return self.unconverged == 0 and bool(self.table["passed"].all())

    def __repr__(self) -> str:
        if self.ok:
            summary = "Calibrated"
        else:
            summary = "INCONCLUSIVE" if self.table["passed"].all() else "NOT CALIBRATED"
        runs = f"{len(self.ranks)} simulated data sets; {self.unconverged} of the fits did not converge"
        return f"{summary}, on {runs}.\n{self.table.to_string(float_format='{:.3g}'.format)}"


def calibrate(
    model: Model,
    rows: int | pd.Index | pd.DataFrame,
    method: str = "mcmc",
    *,
    runs: int = 100,
    truth: Model | None = None,
    false_alarms: float = 0.01,
    seed: int = 0,
    filter: str = "auto",
    particles: int | None = None,
    **options: Any,
) -> Calibration:
    """Check a sampler on a model, by fitting it to data that it simulates.

    Args:
        model: A model with proper priors.
        rows: As for `simulate`.
        method: `"mcmc"` or `"smc"`.
        runs: The number of simulated data sets.
        truth: Simulate from this model instead, to measure the effect of misspecification.
        false_alarms: The probability that a correct sampler fails any of the rank tests.
        seed, filter, particles, options: As for `fit`.

    Returns:
        The ranks and their tests.

    Raises:
        DataError: `method` or `runs` is invalid.
    """
    if method not in ("mcmc", "smc"):
        raise DataError(f"calibration is for the methods 'mcmc' and 'smc', not {method!r}")
    require_count("runs", runs, _MIN_RUN_COUNT, _MAX_RUN_COUNT)

    unit = None
    generating_model = truth or model
    if model.unit and generating_model.unit:
        # A unit inferred from each simulated table would make the fitted prior differ from the sampled one.
        unit = Simulator.from_rows(generating_model, rows).bound_model.traced_model.unit
    likelihood_options = LikelihoodOptions(filter, particles, unit)
    is_prepared = truth is None or truth is model
    simulate_run = partial(_simulate_run, generating_model, rows, is_prepared)
    if is_prepared and model.prepare:
        model = replace(model, prepare=None)
    seeds = np.random.default_rng(seed).integers(2**61, size=runs).tolist()
    # The first run's data identify the rows and the generating model.
    key = build_checkpoint_key(model, simulate_run(seeds[0]).data, method, options, likelihood_options)
    rank_run = partial(_rank_true_values, model, simulate_run, method, options, likelihood_options)
    with Batch("Calibrating") as batch:
        tasks = {run_seed: BatchTask(partial(rank_run, run_seed), key.extend(run_seed)) for run_seed in seeds}
        results = batch.run_tasks_or_raise(tasks).values()
    ranks = pd.DataFrame([run_ranks for run_ranks, _ in results])
    level = false_alarms / ranks.shape[1]
    tests = {name: _test_uniformity(column.to_numpy(), level) for name, column in ranks.items()}
    unconverged_count = sum(not converged for _, converged in results)
    return Calibration(ranks, pd.DataFrame.from_dict(tests, orient="index"), unconverged_count)


def _simulate_run(
    model: Model, rows: int | pd.Index | pd.DataFrame, is_prepared: bool, seed: int
) -> Simulation:
    simulator = Simulator.from_rows(model, rows)
    return simulator.simulate_prepared(None, seed) if is_prepared else simulator.simulate_source(None, seed)


def _rank_true_values(
    model: Model,
    simulate_run: Callable[[int], Simulation],
    method: str,
    options: dict[str, Any],
    likelihood_options: LikelihoodOptions,
    seed: int,
) -> tuple[dict[str, float], bool]:
    """The true values' ranks in one run, and whether its fit converged."""
    simulation = simulate_run(seed)
    rng = np.random.default_rng(seed)
    likelihood = likelihood_options.build_likelihood(model, simulation.data)
    fit = fit_problem(
        Fit, likelihood, FitSettings(method=method, seed=seed, options=options, checkpoint=False)
    )
    assert fit.estimation.unconstrained_draws is not None
    space = get_parameter_space(likelihood.traced_model)
    true_theta = likelihood.traced_model.pack_params(
        {name: simulation.params.get(name) for name in space.unconstrained_slots}
    )
    points = np.vstack(
        [space.unconstrain(true_theta), thin_draws(fit.estimation.unconstrained_draws, _RANKED_DRAW_COUNT)]
    )
    density = PosteriorDensity(likelihood, Mixture.from_point(fit.estimation.central_point), seed)
    logliks = density(points, rng)[1]
    values = np.column_stack([space.constrain_points(points).theta, logliks])
    ranks = compute_pit(values[None, 1:], values[:1], rng)[0]
    return dict(zip([*space.labels, "loglik"], ranks, strict=True)), fit.converged


def _test_uniformity(ranks: np.ndarray, level: float) -> dict[str, Any]:
    """Test the ranks' location, scale and shape, with a Bonferroni correction."""
    z_scores = special.ndtri(ranks)
    run_count = len(ranks)
    bias = -z_scores.mean()
    variance_tail = special.chdtrc(run_count - 1, (run_count - 1) * z_scores.var(ddof=1))
    location_failure = "posterior too low" if bias < 0 else "posterior too high"
    scale_failure = "posterior too narrow" if variance_tail < 0.5 else "posterior too wide"
    p_values = {
        location_failure: 2 * special.ndtr(-abs(bias) * run_count**0.5),
        scale_failure: 2 * min(variance_tail, 1 - variance_tail),
        "posterior of the wrong shape": compute_uniform_p_value(ranks),
    }
    failures = [failure for failure, p_value in p_values.items() if not p_value * len(p_values) >= level]
    return {
        "bias": bias,
        "spread": z_scores.std(ddof=1),
        "p_value": min(1.0, len(p_values) * min(p_values.values())),
        "verdict": failures[0] if failures else "calibrated",
        "passed": not failures,
    }
