"""Checkpoint keys, and when checkpoint files are written and deleted. All data are simulated."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.inference.fitting.registry import build_checkpoint_key
from latentzoo.inference.runtime import checkpoint
from latentzoo.inference.runtime.checkpoint import (
    Checkpoint,
    CheckpointKey,
    CheckpointStore,
    defer_checkpoint_deletion,
)

DATA = pd.DataFrame(
    np.random.default_rng(0).normal(size=(30, 2)), pd.bdate_range("2024-01-01", periods=30), ["y", "z"]
)
KEY = CheckpointKey(("test",))
WEIGHTS = np.linspace(0, 1, 2000)  # long enough for `repr` to abbreviate it


def build_model(weights=WEIGHTS, scale_name="scale", multiplier=2.0, power=2):
    @lz.model
    def level():
        scale = numpyro.sample(scale_name, dist.HalfNormal(1))
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        numpyro.deterministic("variance", noise**power)
        return lz.StateSpace(
            initial=dist.Normal(jax.jit(lambda x: (x * weights).mean())(scale), 1),
            transition=lambda x, step: dist.Normal(x, scale),
            observe=lambda x, step: {"y": dist.Normal(x, noise)},
            derived=lambda x, step: {"scaled": multiplier * x},
        )

    return level


def change_element(array):
    changed = array.copy()
    changed[len(array) // 2] += 1e-12
    return changed


def test_build_checkpoint_key_any_change_gives_another_file_name():
    model = build_model()
    annotated = DATA.copy()
    annotated.attrs["unit"] = "percent"
    calls = [
        (model, DATA),
        (build_model(weights=change_element(WEIGHTS)), DATA),
        (build_model(scale_name="renamed"), DATA),
        (build_model(multiplier=3.0), DATA),
        (build_model(power=3), DATA),
        (model.fix(noise=0.5), DATA),
        (model.fix(noise=0.5 + 1e-12), DATA),
        (model.with_priors(noise=dist.HalfNormal(2)), DATA),
        (model.observe("z", lambda x, step: dist.Normal(x, 1)), DATA),
        (model.observe("z", lambda x, step: dist.Normal(x, 2)), DATA),
        (model, annotated),
        (model, DATA.tz_localize("UTC")),
        (model, DATA.assign(y=change_element(DATA["y"].to_numpy()))),
        (model, DATA, {"initial": WEIGHTS}),
        (model, DATA, {"initial": change_element(WEIGHTS)}),
    ]
    assert len({build_checkpoint_key(*call).file_name for call in calls}) == len(calls)


def test_build_checkpoint_key_rebuilt_model_gives_same_file_name():
    first = build_checkpoint_key(build_model(), DATA, {"starts": 1, "seed": 2})
    second = build_checkpoint_key(build_model(), DATA.copy(), {"seed": 2, "starts": 1})
    assert first.file_name == second.file_name


def test_build_checkpoint_key_topic_variants_give_other_file_names():
    documents = ["bank rate rises", "oil price falls", "bank rate falls", "oil price rises"] * 3
    calls = [
        (lz.models.lda(topics=2), documents),
        (lz.models.lda(topics=3), documents),
        (lz.models.lda(topics=2), documents[::-1]),
    ]
    names = [build_checkpoint_key(*call).file_name for call in [*calls, calls[0]]]
    assert len(set(names)) == len(calls)
    assert names[0] == names[-1]


def test_fit_many_variants_of_one_model_all_resume(tmp_path):
    model = build_model()
    models = {noise: model.fix(noise=noise) for noise in (0.5, 0.7)} | {"bad": model.fix(noise=1, scale=1)}
    with pytest.warns(lz.ConvergenceWarning):
        first, second = (lz.fit_many(models, DATA, starts=1, checkpoint=tmp_path) for _ in range(2))
    assert (first.resumed, second.resumed) == (0, 2)
    pd.testing.assert_frame_equal(first.table, second.table)


def run_stage(directory, value=1.0, error=None):
    with CheckpointStore(directory) as store:
        result = Checkpoint(store, KEY).load_or_compute("stage", float, lambda: value)
        if error:
            raise error
    return result


def test_checkpoint_store_short_run_never_traces_or_writes(tmp_path):
    key = CheckpointKey(("test",), lambda: pytest.fail("the program was traced"))
    with CheckpointStore(tmp_path) as store:
        Checkpoint(store, key).save_stage("stage", 1.0)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_checkpoint_store_failed_long_run_resumes(error, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
    with pytest.raises(error):
        run_stage(tmp_path, error=error)
    assert run_stage(tmp_path, value=2.0) == 1.0
    assert not list(tmp_path.iterdir())


def test_checkpoint_store_corrupt_file_is_recomputed(tmp_path):
    (tmp_path / KEY.file_name).write_bytes(b"PK\x03\x04 truncated")
    assert run_stage(tmp_path, value=2.0) == 2.0
    assert not list(tmp_path.iterdir())


def test_defer_checkpoint_deletion_deletes_only_after_success(tmp_path):
    with pytest.raises(OSError, match="disk full"), defer_checkpoint_deletion():
        run_stage(tmp_path)
        raise OSError("disk full")
    with defer_checkpoint_deletion():
        assert run_stage(tmp_path, value=2.0) == 1.0
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
