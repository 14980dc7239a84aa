"""The jobs of `whole_jobs.py`, each as a Python program and as a command."""

from typing import NamedTuple

from processes import BENCHMARK_DIRECTORY, FRENCH_FACTORS

SERIES_COUNT = 5
MATURITIES = [2, 5, 7, 10, 20, 30]
CURVE_WINDOWS = [
    ("markets/japan/jgbcm_all.csv", 2006),
    ("markets/us_rates/FED-SVENY.csv", 1996),
    ("markets/japan/jgbcm_all.csv", 2012),
    ("markets/us_rates/FED-SVENY.csv", 2004),
    ("markets/us_rates/FED-SVENY.csv", 2014),
]


class Job(NamedTuple):
    """In the source code, `{file}` stands for the input file, `{index}` for its number and `{seed}`.

    Attributes:
        title: For the table.
        target: As printed.
        input_kind: The prefix of the files that `job_inputs.py` writes.
        statement: Python code that sets `fit`.
        command: The arguments of `latentzoo`, or None if no command does this job.
        peer: The arguments of a Python script that prints a JSON record.
        setup: Python code that runs first, untimed and with another cache.
    """

    title: str
    target: str
    input_kind: str
    statement: str
    command: str | None
    peer: str | None = None
    setup: str | None = None


def define_volatility_job(title, target, input_kind, model, peer=None):
    statement = (
        f"fit = lz.fit(lz.models.{model}(), lz.datasets.read_returns('{{file}}'), 'mcmc', seed={{seed}})"
    )
    return Job(title, target, input_kind, statement, f"fit {model} {{file}} --method mcmc", peer)


def define_linear_job(title, target, input_kind, model):
    statement = (
        "import linear_models, pandas; "
        f"fit = lz.fit(linear_models.{model}, pandas.read_csv('{{file}}').iloc[:, 1:], seed={{seed}})"
    )
    command = f"fit {BENCHMARK_DIRECTORY}/linear_models.py:{model} {{file}}"
    return Job(title, target, input_kind, statement, command, f"peer_statsmodels.py {model} {{file}}")


def define_curve_job(title, target, method):
    statement = (
        "yields = lz.datasets.read_yields('{curve}').loc['{start}':'{end}']; "
        f"fit = lz.fit(lz.models.yield_curve(maturities={MATURITIES}), yields, '{method}', seed={{seed}})"
    )
    maturities = ",".join(map(str, MATURITIES))
    command = f"fit yield-curve {{curve}} --start {{start}} --end {{end}} --maturities {maturities}"
    return Job(title, target, "", statement, f"{command} --method {method}")


_STOCHVOL = "peer_stochvol.py {file}"
_BETA_STATEMENT = (
    f"factors = lz.datasets.read_factors('{FRENCH_FACTORS}'); "
    "data = lz.datasets.with_factors(lz.datasets.read_returns('{file}'), factors); "
    "fit = lz.fit(lz.models.pmr_beta(), data, 'mcmc', seed={seed})"
)
_UPDATE_SETUP = (
    "lz.fit(lz.models.sv(), lz.datasets.read_returns('{file}').iloc[:-1], 'mcmc').save('{file}.nc')"
)
_UPDATE_STATEMENT = (
    "fit = lz.load('{file}.nc').update(lz.datasets.read_returns('{file}').iloc[-1:]); "
    "lz.value_at_risk(fit, 10); fit.save('{file}.new.nc')"
)

JOBS = {
    "sv": define_volatility_job(
        "SV posterior, 1,500 rows", "first 10, again 4; warm 5×", "short", "sv", _STOCHVOL
    ),
    "sv-long": define_volatility_job("The same, 5,000 rows", "2×", "long", "sv", _STOCHVOL),
    "level": define_linear_job("Local level MLE, 100 rows", "again 2.2; warm 2×", "level", "local_level"),
    "season": define_linear_job("Trend and season MLE", "first 4; warm 2×", "monthly", "trend_and_season"),
    "factor": define_linear_job("Dynamic factor MLE", "first 4; warm 2×", "panel", "dynamic_factor"),
    "update": Job(
        "Load, add a row, value at risk, save", "5", "decade", _UPDATE_STATEMENT, None, setup=_UPDATE_SETUP
    ),
    "beta": Job(
        "Beta posterior, ten years",
        "15",
        "decade",
        _BETA_STATEMENT,
        f"fit pmr-beta {{file}} {FRENCH_FACTORS} --method mcmc",
    ),
    "gprsv": define_volatility_job("GPRSV posterior, ten years", "worst 40", "decade", "gprsv"),
    "curve": define_curve_job("Three-factor curve MLE, four years", "15", "mle"),
    "curve-posterior": define_curve_job("Its posterior", "20", "mcmc"),
}
