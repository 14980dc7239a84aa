"""Several assets' volatility inside one PyMC model, with a shared prior for its persistence.

Usage: python examples/hierarchical_volatility.py PRICES.csv PRICES.csv ...
"""

import sys
from pathlib import Path

import pymc as pm

import latentzoo as lz

series = {Path(path).stem: lz.datasets.read_returns(path).iloc[-250:] for path in sys.argv[1:]}
model = lz.models.sv().fix(mean=0)

with pm.Model(coords={"asset": list(series)}):
    logit_phi_mean = pm.Normal("logit_phi_mean", 2.5, 0.7)
    logit_phi_sd = pm.HalfNormal("logit_phi_sd", 0.5)
    offset = pm.Normal("offset", dims="asset")
    phi = pm.Deterministic("phi", pm.math.sigmoid(logit_phi_mean + logit_phi_sd * offset), dims="asset")
    mu = pm.Normal("mu", 1, 1, dims="asset")
    sigma = pm.LogNormal("sigma", -1.4, 0.4, dims="asset")
    for index, (name, data) in enumerate(series.items()):
        params = {"mu": mu[index], "phi": phi[index], "sigma": sigma[index]}
        pm.Potential(name, lz.pymc_loglik(model, data, params))
    posterior = pm.sample(200, tune=150, chains=2, cores=1, random_seed=0)

print(pm.stats.summary(posterior, var_names=["logit_phi_mean", "logit_phi_sd", "phi", "sigma"]))
