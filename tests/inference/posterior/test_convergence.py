"""The messages of the convergence criteria."""

import numpy as np

from latentzoo.inference.posterior.convergence import ConvergenceDiagnostics


def test_list_convergence_failures_names_worst_value_and_ignores_constants():
    diagnostics = ConvergenceDiagnostics(
        labels=["constant", "phi", "sigma"],
        values=np.empty((0, 0, 3)),
        r_hat=np.array([np.nan, 1.05, 1.0]),
        ess_bulk=np.array([np.nan, 500, 900]),
        ess_tail=np.array([np.nan, 450, 120]),
    )
    assert diagnostics.list_convergence_failures(400) == [
        "R-hat of phi is 1.050, expected < 1.01",
        "ESS of sigma is 120, expected >= 400",
    ]
    assert diagnostics.list_convergence_failures(120, 1.06) == []
