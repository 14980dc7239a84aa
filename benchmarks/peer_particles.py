# /// script
# requires-python = "==3.12.*"
# dependencies = ["particles"]
# ///
"""Times SQMC in the particles library, in a separate environment because it needs NumPy 1."""

import json

import numpy as np
import particles
from particles import state_space_models as models
from timing import SV_PARAMS, simulate_sv_returns, time_repeated_calls

model = models.StochVol(mu=SV_PARAMS["mu"], rho=SV_PARAMS["phi"], sigma=SV_PARAMS["sigma"])
returns = simulate_sv_returns()


def estimate_loglik(_):
    smc = particles.SMC(fk=models.Bootstrap(ssm=model, data=returns), N=10_000, qmc=True, collect="off")
    smc.run()
    return smc.logLt


ms, values = time_repeated_calls(estimate_loglik, min_repeats=7)
print(json.dumps({"ms": ms, "value": float(np.mean(values)), "sd": float(np.std(values, ddof=1))}))
