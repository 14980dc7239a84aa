"""A Hypothesis strategy for random functions from one vector of length three to another."""

import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st

_UNARY_FUNCTIONS = [
    jnp.sin,
    jnp.abs,
    jnp.square,
    jnp.negative,
    jnp.cumsum,
    jnp.flip,
    jnp.tanh,
    jnp.sort,
    lambda v: v**3,
    lambda v: v + 1,
    lambda v: np.triu(np.ones((3, 3))) @ v,
    lambda v: v.at[1].set(0.0),
    lambda v: v / (2 + v**2),
    lambda v: v * v.sum(),
    lambda v: v[np.array([2, 0, 0])],
]
_BINARY_FUNCTIONS = [jnp.add, jnp.multiply, jnp.maximum]

EXPRESSIONS = st.recursive(
    st.sampled_from([lambda x: x, lambda x: jnp.array([1.0, 2.0, 3.0])]),
    lambda inner: (
        st.builds(lambda f, g: lambda x: f(g(x)), st.sampled_from(_UNARY_FUNCTIONS), inner)
        | st.builds(lambda f, g, h: lambda x: f(g(x), h(x)), st.sampled_from(_BINARY_FUNCTIONS), inner, inner)
    ),
    max_leaves=5,
)
