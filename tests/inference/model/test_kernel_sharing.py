"""Equal models share compiled code, and a cached kernel never answers for a model that differs."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from compilation_support import count_compilations
from scipy import stats

import latentzoo as lz
from latentzoo.inference.model.binding import bind_data
from latentzoo.inference.model.kernel_identity import ModelDigest

DATA = pd.DataFrame({"y": [0.3, -1.2, 0.8]})
PARAMS = {"shift": 0.5, "noise": 0.7}
SETTINGS = {"offset": 0.0}


def build_model(transform=lambda shift: shift, observation_type=dist.Normal):
    """Independent rows, with mean `transform(shift)` and variance 1 + noise²."""

    @lz.model
    def independent():
        shift = numpyro.sample("shift", dist.Normal(0, 1))
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        return lz.StateSpace(
            initial=dist.Normal(0, 1),
            transition=lambda x, step: dist.Normal(0, 1),
            observe=lambda x, step: {"y": observation_type(x + transform(shift), noise)},
        )

    return independent


def compute_expected_loglik(mean, noise=PARAMS["noise"]):
    return pytest.approx(stats.norm.logpdf(DATA["y"], mean, np.hypot(1, noise)).sum())


def compute_digest(model):
    return ModelDigest(bind_data(model, DATA).traced_model.shared_trace, includes_priors=False).value


def build_rule(slope):
    function = jax.custom_jvp(lambda x: x)
    function.defjvps(lambda tangent, result, x: slope * tangent)
    return function


def test_likelihood_variants_and_equal_models_lower_nothing():
    original = lz.Likelihood(build_model(), DATA)
    original(PARAMS)
    gradient = original.gradient(PARAMS)
    with count_compilations() as counts:
        assert lz.loglik(build_model(), DATA, PARAMS) == compute_expected_loglik(0.5)
        other_prior = build_model().with_priors(shift=dist.Uniform(0, 3), noise=dist.LogNormal())
        assert lz.loglik(other_prior, DATA, PARAMS) == compute_expected_loglik(0.5)
        assert lz.loglik(build_model().fix(shift=2.0), DATA, {"noise": 0.7}) == compute_expected_loglik(2.0)
        fixed = lz.Likelihood(build_model().fix(shift=0.5), DATA)
        assert fixed.gradient({"noise": 0.7}) == {"noise": gradient["noise"]}
    assert counts.lowered == 0


@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_fit_with_other_prior_or_fixed_value_lowers_nothing(method):
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(0.5, 2.0, 16)})
    lz.fit(build_model(), data, method)
    other_prior = build_model().with_priors(shift=dist.StudentT(4.0), noise=dist.Gamma(2.0, 1.0))
    with count_compilations() as counts:
        assert lz.fit(other_prior, data, method).converged
        assert lz.fit(build_model().fix(shift=0.5), data, method).converged
    assert counts.lowered == 0


@pytest.mark.parametrize(
    ("prior", "inside", "outside"),
    [
        (dist.Uniform(1, 2), 2.0, 2.001),
        (dist.LogNormal(), 1e-300, 0.0),
        (dist.TruncatedNormal(high=-1.0), -1.5, 0.0),
    ],
)
def test_likelihood_shared_kernel_checks_each_variants_support(prior, inside, outside):
    likelihood = lz.Likelihood(build_model().with_priors(shift=prior), DATA)
    assert likelihood({**PARAMS, "shift": inside}) == compute_expected_loglik(inside)
    assert np.isnan(likelihood.batch({**PARAMS, "shift": inside})([{**PARAMS, "shift": outside}], 0)).all()


def test_loglik_changed_closure_or_constant_gives_its_own_value():
    for offset in (1.0, 1.0 + 1e-5):
        table = np.full(5000, offset)
        for transform in (lambda x, offset=offset: x + offset, lambda x, table=table: x + jnp.mean(table)):
            expected = stats.norm.logpdf(DATA["y"], 0.5 + offset, np.hypot(1, 0.7)).sum()
            assert lz.loglik(build_model(transform), DATA, PARAMS) == pytest.approx(expected, abs=1e-9)


def test_loglik_global_changed_after_first_use_does_not_reach_equal_models(monkeypatch):
    def add_offset(shift):
        return 3 * shift + SETTINGS["offset"]

    first = lz.Likelihood(build_model(add_offset), DATA)
    first(PARAMS)
    monkeypatch.setitem(SETTINGS, "offset", 5.0)
    assert lz.loglik(build_model(add_offset), DATA, PARAMS) == compute_expected_loglik(6.5)
    first.gradient(PARAMS)  # traced with the new offset, by a model whose digest has the old one
    monkeypatch.undo()
    expected = 3 * (DATA["y"] - 1.5).sum() / (1 + 0.7**2)
    assert lz.Likelihood(build_model(add_offset), DATA).gradient(PARAMS)["shift"] == pytest.approx(expected)


def test_model_digest_differs_with_any_edit():
    models = [
        build_model(),
        build_model(jnp.sin),
        build_model(jnp.cos),
        build_model(build_rule(2.0)),
        build_model(build_rule(3.0)),
        build_model(lambda x: jax.lax.cond(x > 0, lambda: x, lambda: 2 * x)),
        build_model(lambda x: jax.lax.cond(x > 0, lambda: x, lambda: 3 * x)),
        build_model(observation_type=dist.Laplace),
        build_model(observation_type=lambda loc, scale: dist.StudentT(4, loc, scale)),
        build_model(observation_type=lambda loc, scale: dist.StudentT(5, loc, scale)),
    ]
    digests = set(map(compute_digest, models))
    assert len(digests) == len(models) and None not in digests


def test_model_digest_users_distribution_class_is_none():
    class Shifted(dist.Laplace):
        def log_prob(self, value):
            return super().log_prob(value - 1)

    assert compute_digest(build_model(observation_type=Shifted)) is None


@pytest.mark.thorough
def test_loglik_second_process_lowers_nothing(tmp_path, monkeypatch):
    script = f"""
import sys
sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[2])]!r}
from test_kernel_sharing import *
def solve(shift):  # LAPACK, which a process that lowers nothing must still load
    return jnp.linalg.eigh(jnp.linalg.inv(jnp.eye(9) / shift))[0][0]
with count_compilations() as counts:
    assert lz.loglik(build_model(solve), DATA, PARAMS) == compute_expected_loglik(0.5)
print(counts.lowered)
"""
    monkeypatch.setenv("LATENTZOO_CACHE_DIR", str(tmp_path))
    counts = [int(subprocess.check_output([sys.executable, "-c", script])) for _ in range(2)]
    assert counts[0] > 0 and counts[1] == 0
