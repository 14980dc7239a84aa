"""One MLE in statsmodels: `peer_statsmodels.py MODEL FILE [--warm]`. It prints a JSON record."""

import json
import sys
import time

import numpy as np
import pandas as pd
from statsmodels.tsa.statespace.dynamic_factor import DynamicFactor
from statsmodels.tsa.statespace.structural import UnobservedComponents

MODELS = {
    "local_level": lambda y: UnobservedComponents(y, "local level", use_exact_diffuse=True),
    "trend_and_season": lambda y: UnobservedComponents(
        y, "local linear trend", seasonal=12, use_exact_diffuse=True
    ),
    "dynamic_factor": lambda y: DynamicFactor(y, k_factors=1, factor_order=1),
}


def fit_model(name, values):
    start_time = time.perf_counter()
    result = MODELS[name](values).fit(disp=False, maxiter=500)
    # statsmodels gives each diffuse coordinate a normal constant, which a flat prior does not have.
    loglik = result.llf + result.nobs_diffuse * np.log(2 * np.pi) / 2
    return {"seconds": time.perf_counter() - start_time, "loglik": loglik}


if __name__ == "__main__":
    name, path, *flags = sys.argv[1:]
    values = pd.read_csv(path, index_col=0).to_numpy()
    records = [fit_model(name, values) for _ in range(1 + len(flags))]
    print(json.dumps(records[-1]))
