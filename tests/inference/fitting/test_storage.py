"""Loading a fit whose zoo model is rebuilt from the file."""

import json
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pytest

import latentzoo as lz
from latentzoo.inference.model.specification import decode_specification, encode_specification

SAVED_DIRECTORY = Path(__file__).parents[2] / "saved"


@pytest.fixture
def registry():
    return {name: getattr(lz.models, name) for name in dir(lz.models)}


@pytest.fixture
def zoo_model():
    return lz.models.yield_curve("minus", maturities=np.array([2.0, 5.0]), text=["a"])


def test_load_format_1_file_rebuilds_model_and_updates():
    """The file was written from simulated yields by the first release that saved fits."""
    fit = lz.load(SAVED_DIRECTORY / "format-1.nc")
    assert (fit.name, fit.method, fit.converged) == ("gaussian_affine", "smc", True)
    assert fit.model.fixed.keys() == {"kappa1", "drift1"}
    assert fit.model.priors["noise"].rate == 20
    assert fit.run.joint_scores().sum() == pytest.approx(fit.loglik)
    assert fit.states("filtered").shape == (20, 8)
    updated_fit = fit.update(fit.source[-1:].shift(1, freq="B"))
    assert len(updated_fit.history) == 21


def test_specification_of_zoo_variant_round_trips_through_json(zoo_model, registry):
    link = lz.models.count_link("b", lz.models.curve_factors, volume=None)
    variant = zoo_model.observe("b", link).with_priors(noise=dist.Gamma(2, 30))
    variant = variant.fix(kappa1=0.1).with_clock("calendar")
    specification = json.loads(json.dumps(encode_specification(variant)))
    decoded = decode_specification(specification, registry)
    assert encode_specification(decoded) == specification
    assert [key for key, _ in decoded.added] == ["a", "b"]
    assert decoded.clock == "calendar"


def test_encode_specification_with_user_code_returns_none(zoo_model):
    assert encode_specification(zoo_model.observe("b", lambda state, step: dist.Normal())) is None
    link = lz.models.linear_link("b", lambda state: state)
    assert encode_specification(zoo_model.observe("b", link)) is None


def test_decode_specification_with_unregistered_function_raises_key_error(zoo_model, registry):
    call = {"function": "eval", "arguments": ["1"], "options": {}}
    with pytest.raises(KeyError, match="eval"):
        decode_specification({**encode_specification(zoo_model), "made": call}, registry)
