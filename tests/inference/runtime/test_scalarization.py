import jax
import numpy as np
from expression_support import EXPRESSIONS
from hypothesis import given

from latentzoo.inference.runtime.scalarization import map_particles


@given(EXPRESSIONS)
def test_map_particles_random_expression_equals_vmap(function):
    x = np.random.default_rng(0).normal(size=(3, 5))
    expected = jax.vmap(function, -1, -1)(x)
    np.testing.assert_allclose(jax.jit(map_particles(function))(x), expected, rtol=1e-12, atol=1e-12)
