import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compilation_support import count_compilations

from latentzoo.inference.runtime.numpy_program import evaluate_once


def sum_draws(seed):
    return jax.lax.cumsum(jax.random.normal(jax.random.key(seed), (3000, 2)), axis=1, reverse=True)


def sort_draws(seed):
    return jnp.sort(jax.random.uniform(jax.random.key(seed), (5,)))


@pytest.mark.parametrize(("function", "is_compiled"), [(sum_draws, False), (sort_draws, True)])
def test_evaluate_once_matches_jax_and_compiles_only_unknown_primitives(function, is_compiled):
    seed = np.array(2**40 + 5)
    with count_compilations() as counts:
        actual = evaluate_once(function, seed)
    assert (counts.lowered > 0) == is_compiled
    np.testing.assert_allclose(actual, jax.jit(function)(seed), atol=1e-10, strict=True)
