"""Simulated inputs and helpers that the command line's tests share."""

import subprocess
import sys

import numpy as np
import pandas as pd

from latentzoo.cli.option_groups import call_with_groups, list_flat_options
from latentzoo.cli.options import InputOptions

# Its state is negligible, so the maximum-likelihood estimates are the sample's mean and standard deviation.
USER_MODEL_SOURCE = """
import numpyro
import numpyro.distributions as dist

import latentzoo as lz


@lz.model
def level():
    mean = numpyro.sample("mean", dist.Normal(0, 10))
    noise = numpyro.sample("noise", dist.HalfNormal(5))
    return lz.StateSpace(
        initial=dist.Normal(0, 1e-4),
        transition=lambda x, step: dist.Normal(0 * x, 1e-4),
        observe=lambda x, step: {"flow": dist.Normal(mean + x, noise)},
    )


def undecorated():
    return 1
"""
FLOW = pd.Series(
    np.random.default_rng(0).normal(3, 2, 60), pd.bdate_range("2024", periods=60, name="date"), name="flow"
)


def run_process(*arguments, stdout=subprocess.PIPE, **options):
    command = [sys.executable, "-m", "latentzoo", *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, check=False, **options)


def build_input_options(**values):
    defaults = {option.name: None for option in list_flat_options(InputOptions)}
    return call_with_groups(InputOptions, defaults | values)
