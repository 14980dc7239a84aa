"""Parsing priors from text."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from latentzoo import DataError
from latentzoo.cli.priors import parse_prior


@given(st.floats(-9, 9), st.floats(0.01, 9))
def test_parse_prior_normal_matches_scipy(mean, scale):
    for text in (f"Normal({mean}, {scale})", f" dist.normal(scale={scale}, loc=[{mean}]) "):
        np.testing.assert_allclose(parse_prior(text).log_prob(0.5), stats.norm(mean, scale).logpdf(0.5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Normal(open('ran', 'w').write('1'), 1)", "a name with numbers"),
        ("open('ran', 'w')", "a name with numbers"),
        ("Normal(0, 9**9**9)", "a name with numbers"),
        ("Normal(0, 1).expand([9])", "unknown distribution"),
        ("Nromal(0, 1)", "did you mean 'Normal'"),
        ("Normal(0, -1)", "invalid scale"),
        ("Uniform(2, 1)", "not a distribution"),
        ("Beta(1)", "Beta takes concentration1, concentration0"),
    ],
)
def test_parse_prior_invalid_text_is_rejected_and_not_executed(working_directory, text, message):
    with pytest.raises(DataError, match=message):
        parse_prior(text)
    assert not (working_directory / "ran").exists()
