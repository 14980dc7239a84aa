from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import skewed

import latentzoo as lz


def regression(unit):
    slope = numpyro.sample("slope", dist.Normal(0, unit))
    return lz.StateSpace(
        initial=dist.Normal(0, unit),
        transition=lambda state, step: dist.Normal(0, unit),
        observe=lambda state, step: {"y": dist.Normal(state + slope * step.data["x"], unit)},
    )


@pytest.fixture(scope="module")
def calibration():
    model = lz.Model(
        regression,
        "regression",
        prepare=lambda data: data.assign(x=data["x"] / 100, y=data["y"] + 50),
        unit=lambda data: float(data["y"].abs().max()),
    )
    return lz.calibrate(model, pd.DataFrame({"x": np.linspace(-100, 100, 10)}), runs=12, false_alarms=0.001)


def test_calibrate_with_prepare_and_unit_is_ok(calibration):
    assert calibration.ok, calibration


def test_calibration_with_an_unconverged_run_is_not_ok(calibration):
    result = replace(calibration, unconverged=1)
    assert not result.ok
    assert repr(result).startswith("INCONCLUSIVE")


@pytest.mark.thorough
def test_calibrate_fails_only_for_misspecified_model():
    options = {"runs": 40, "ess": 100, "starts": 1}
    assert lz.calibrate(skewed, 48, **options).ok
    misspecified = lz.calibrate(skewed, 48, truth=skewed.fix(phi=0.0), **options)
    assert misspecified.table.loc["shock", "verdict"] == "posterior too low"
    assert len(lz.plot(misspecified).axes) == 3
