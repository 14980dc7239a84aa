"""Write the saved fits that test_promises.py opens: `python write_fits.py DIRECTORY [NAME ...]`.

The files in format-1/ were written by commit 9d66192, and must never be regenerated. All data are
simulated. Each fit has a JSON file with the values that it had before it was saved.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import latentzoo as lz

ROW_COUNT = 48
NEW_ROW_COUNT = 2  # held out, for `update`
HORIZON = 3
# The fitted rows end on Monday 11 July 2022. No major market has a holiday in the rest of that week.
DATES = pd.bdate_range(end="2022-07-13", periods=ROW_COUNT + NEW_ROW_COUNT, name="date")
MATURITIES = [1.0, 2.0, 5.0, 10.0]
TOPIC_WORDS = (
    ["bond", "yield", "coupon", "maturity", "auction", "deficit"],
    ["wheat", "harvest", "drought", "acreage", "barley", "export"],
)


@lz.model
def noisy_autoregression():
    """A user's own model, which a saved file cannot rebuild."""
    level = numpyro.sample("level", dist.Normal(0, 2))
    return lz.StateSpace(
        initial=lz.Stationary(),
        transition=lambda x, step: dist.Normal(0.7 * x, 0.5),
        observe=lambda x, step: {"y": dist.Normal(level + x, 0.4)},
    )


def simulate(model, free_names, rows=DATES):
    """Return the model with only `free_names` free, and data simulated from a draw of its priors."""
    simulation = lz.simulate(model, None, rows, seed=1)
    fixed = {name: value for name, value in simulation.params.items() if name not in free_names}
    return model.fix(**fixed), simulation.data


def simulate_returns(scale):
    rng = np.random.default_rng(0)
    log_variance = np.cumsum(rng.normal(0, 0.15, len(DATES)))
    return pd.DataFrame({"returns": scale * np.exp(log_variance / 2) * rng.normal(size=len(DATES))}, DATES)


def simulate_documents():
    rng = np.random.default_rng(0)
    texts = []
    for share in rng.beta(0.3, 0.3, len(DATES)):
        topic_indices = rng.binomial(1, share, 20)
        texts.append(" ".join(rng.choice(TOPIC_WORDS[index]) for index in topic_indices))
    return pd.DataFrame({"date": DATES, "text": texts})


def build_own_model(directory):
    return noisy_autoregression, lz.simulate(noisy_autoregression, {"level": 1.0}, DATES).data


def build_undated_model(directory):
    model, data = build_own_model(directory)
    return model, data.reset_index(drop=True)


def build_affine_from_reader(directory):
    model, data = simulate(lz.models.gaussian_affine(1, maturities=MATURITIES), ["noise"])
    path = directory / "simulated_yields.csv"
    data.rename(columns="{:g}Y".format).to_csv(path, float_format="%.4f")
    return model, lz.datasets.read_yields(path, kind="zero", unit="years", yield_unit="percent")


def build_yield_curve(directory):
    return simulate(lz.models.yield_curve("minus", maturities=MATURITIES), ["noise"])


def build_nelson_siegel(directory):
    return simulate(lz.models.nelson_siegel(maturities=MATURITIES, noise="shared"), ["decay"])


def build_beta(directory, **options):
    factors = pd.DataFrame({"Mkt-RF": np.random.default_rng(0).normal(size=len(DATES))}, DATES)
    return simulate(lz.models.pmr_beta(**options), ["alpha"], factors)


def build_variant(directory):
    model, data = build_beta(directory, dynamics="mean-reverting", noise="gaussian")
    news = {"news.intercept": 0.0, "news.loading": np.ones(1)}
    model = model.observe("news", lz.models.linear_link("news")).fix(**news)
    data["news"] = np.random.default_rng(1).normal(1, 0.5, len(data))
    data.loc[DATES[::3], "news"] = np.nan
    return model.with_priors(alpha=dist.Normal(0.1, 0.3)), data


def build_sv_from_reader(directory):
    """The returns are quiet, so the release scaled the priors by 0.1."""
    path = directory / "simulated_prices.csv"
    log_prices = np.r_[0, simulate_returns(0.25)["returns"].cumsum()] / 100
    dates = pd.bdate_range(end=DATES[-1], periods=len(log_prices), name="Date")
    pd.DataFrame({"Close": 100 * np.exp(log_prices)}, dates).to_csv(path, float_format="%.5f")
    return lz.models.sv().fix(mean=0, phi=0.9, sigma=0.2), lz.datasets.read_returns(path)


def build_gp(constructor, **options):
    model, _ = simulate(constructor(**options), ["mean"])
    return model, simulate_returns(1.0)


def build_lda(directory):
    return lz.models.lda(2), simulate_documents()


CASES = {
    "own-mle": (build_undated_model, "mle", {"starts": 2}),
    "own-tempered": (build_own_model, "smc", {"population": 256, "ess": 50}),
    "own-smc2": (build_own_model, "smc", {"sampler": "smc2", "population": 256, "ess": 50}),
    "own-online": (build_own_model, "smc", {"sampler": "online", "population": 2048, "ess": 50}),
    "affine-mcmc": (build_affine_from_reader, "mcmc", {"ess": 50, "starts": 2}),
    "sv-map": (build_sv_from_reader, "map", {"starts": 2}),
    "variant-map": (build_variant, "map", {"starts": 2}),
    "nelson-siegel-mle": (build_nelson_siegel, "mle", {"starts": 2}),
    "beta-mle": (build_beta, "mle", {"starts": 2}),
    "yield-curve-mle": (build_yield_curve, "mle", {"starts": 2}),
    "gprsv-map": (lambda _: build_gp(lz.models.gprsv, basis=4, leverage=False), "map", {"starts": 2}),
    "gp-vol-map": (lambda _: build_gp(lz.models.gp_vol, basis=(3, 3)), "map", {"starts": 2}),
    "lda-mle": (build_lda, "mle", {"starts": 2}),
    "lda-mcmc": (build_lda, "mcmc", {"chains": 2, "draws": 20}),
    "lda-smc": (build_lda, "smc", {"population": 4}),
}


def serialize_table(table):
    return {"columns": [str(name) for name in table.columns], "values": table.to_numpy(float).tolist()}


def record_series_fit(fit, new_rows):
    covariates = [name for name in new_rows.columns if name == "Mkt-RF"]
    future = None
    if covariates:
        future_dates = pd.bdate_range(DATES[ROW_COUNT], periods=HORIZON, name="date")
        future = pd.DataFrame(1.0, future_dates, covariates)
    record = {
        "loglik": fit.loglik,
        "loglik_error": fit.loglik_error,
        "log_evidence": fit.log_evidence,
        "scores": fit.scores.tolist(),
        "last_states": {
            kind: serialize_table(fit.states(kind).tail(1)) for kind in ("predicted", "filtered", "smoothed")
        },
        "covariates": covariates,
        "forecast": serialize_table(fit.forecast(HORIZON, future)),
        "new_rows": {"columns": list(new_rows.columns), "values": new_rows.to_numpy(float).tolist()},
    }
    if fit.facts.get("sampler") in ("smc2", "online"):
        record["sequential_scores"] = fit.sequential_scores.tolist()
    return record


def record_topic_fit(fit, new_rows):
    return {
        "topics": serialize_table(fit.topics),
        "shares": serialize_table(fit.shares(new_rows)),
        "perplexity": fit.perplexity(new_rows),
        "new_texts": new_rows["text"].tolist(),
    }


def write_fit(name, directory):
    build_case, method, options = CASES[name]
    model, data = build_case(directory)
    fit = lz.fit(model, data.iloc[:ROW_COUNT], method, checkpoint=False, **options)
    record_fit = record_topic_fit if isinstance(fit, lz.TopicFit) else record_series_fit
    record = {
        "method": method,
        "converged": bool(fit.converged),
        "fingerprint": fit.fingerprint,
        "params": {key: np.asarray(value).tolist() for key, value in fit.params.items()},
        "summary": serialize_table(fit.summary().select_dtypes("number")),
        **record_fit(fit, data.iloc[ROW_COUNT:]),
    }
    fit.save(directory / f"{name}.nc")
    (directory / f"{name}.json").write_text(json.dumps(record) + "\n", encoding="utf-8")


if __name__ == "__main__":
    warnings.simplefilter("always")
    for case_name in sys.argv[2:] or CASES:
        write_fit(case_name, Path(sys.argv[1]))
