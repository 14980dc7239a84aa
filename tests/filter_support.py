"""Simulated data and reference solutions that several filters' tests share."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import linalg
from support import DenseGaussian

import latentzoo as lz

STATE_KINDS = ("predicted", "filtered", "smoothed")
TRANSITION_MATRIX = np.array([[0.8, 0.2], [-0.1, 0.6]])
TRANSITION_COVARIANCE = np.array([[0.5, 0.2], [0.2, 0.4]])
DESIGN = np.array([[1.0, 0.0], [0.5, 1.0], [0.0, -1.0], [0.7, 0.3]])
OBSERVATION_COVARIANCE = np.array([[1.0, 0.3, 0.1], [0.3, 1.2, 0.0], [0.1, 0.0, 0.9]])
PANEL_PARAMS = {"input_gain": 0.7, "scale": 1.1}


@lz.model
def panel():
    input_gain = numpyro.sample("input_gain", dist.Normal(0, 1))
    scale = numpyro.sample("scale", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=dist.Normal(jnp.array([0.5, -0.5]), 1.0),
        transition=lambda x, step: dist.MultivariateNormal(
            TRANSITION_MATRIX @ x + input_gain * step.data["u"], TRANSITION_COVARIANCE
        ),
        observe=lambda x, step: {
            ("a", "b", "c"): dist.MultivariateNormal(DESIGN[:3] @ x, OBSERVATION_COVARIANCE),
            "d": dist.Normal(DESIGN[3] @ x, scale),
        },
    )


def simulate_panel(seed, missing_fraction, row_count=40):
    """Return data from `panel`, and their dense joint Gaussian."""
    rng = np.random.default_rng(seed)
    data = lz.simulate(panel, PANEL_PARAMS, pd.DataFrame({"u": rng.normal(size=row_count)}), seed=seed).data
    y = np.where(rng.random((row_count, 4)) < missing_fraction, np.nan, data[list("abcd")])
    data[list("abcd")] = y
    intercepts = np.outer(PANEL_PARAMS["input_gain"] * data["u"], np.ones(2))
    covariance = linalg.block_diag(OBSERVATION_COVARIANCE, PANEL_PARAMS["scale"] ** 2)
    dense = DenseGaussian(
        np.array([0.5, -0.5]),
        np.eye(2),
        TRANSITION_MATRIX,
        intercepts,
        TRANSITION_COVARIANCE,
        DESIGN,
        covariance,
        y,
    )
    return data, dense


def run_reference_filter(initial_masses, propagate, likelihoods):
    """Return each row's score and filtered masses, by the forward algorithm on a fixed, fine grid."""
    scores = []
    filtered = []
    predicted = initial_masses
    for likelihood in likelihoods:
        joint = predicted * likelihood
        scores.append(np.log(joint.sum()))
        filtered.append(joint / joint.sum())
        predicted = propagate(filtered[-1])
    return np.array(scores), np.array(filtered)
