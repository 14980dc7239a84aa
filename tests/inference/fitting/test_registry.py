"""The selection of a model family."""

import subprocess
import sys
from pathlib import Path

import pytest

from latentzoo.inference.fitting.family import FamilyKind, FitSettings
from latentzoo.inference.fitting.registry import get_fit_type

TIME_SERIES_SCRIPT = """
import runpy, sys
import latentzoo as lz
generator = runpy.run_path(sys.argv[1])
model, data = generator["build_own_model"](None)
lz.report_of(lz.fit(model, data)).json()
slow_modules = {"matplotlib", "xarray", "jinja2", "scipy.stats", "scipy.optimize", "scipy.sparse"}
assert not slow_modules & set(sys.modules), slow_modules & set(sys.modules)
lz.compare, lz.fit_many, lz.load
assert lz.compare_methods(model, data, ["mle"]).fits["mle"].converged
assert "numba" not in sys.modules
"""


@pytest.mark.parametrize("kind", FamilyKind)
def test_get_fit_type_returns_class_of_that_family(kind):
    assert get_fit_type(kind).family.kind is kind


def test_fit_settings_from_keywords_treats_unknown_names_as_options():
    settings = FitSettings.from_keywords({"method": "smc", "seed": 3, "population": 64, "options": 1})
    assert settings == FitSettings(method="smc", seed=3, options={"population": 64, "options": 1})


@pytest.mark.thorough
def test_time_series_fit_and_printed_report_import_no_unused_library():
    generator_path = Path(__file__).parents[2] / "saved" / "write_fits.py"
    subprocess.run([sys.executable, "-c", TIME_SERIES_SCRIPT, generator_path], check=True)
