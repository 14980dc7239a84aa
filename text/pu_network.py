"""A ReLU network on sparse rows, and its training step, which reads only the stored entries."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from scipy import sparse

from .risks import compute_class_weights, compute_objective

type Layers = list[tuple[Any, Any]]  # weights and biases

# With Adam's default of 1e-8, a word seen once moves as far as a common one, and rows are memorized.
ADAM_EPSILON = 0.003
_MIN_ENTRIES = 1024  # stored entries of a padded batch, so that all small batches share one compilation
_INITIAL_BIAS = 0.1  # of the first layer; its weights start at zero, where a ReLU has no gradient


class TrainState(NamedTuple):
    """The shared layers or a head, with their optimizer state."""

    layers: Layers
    optimizer_state: Any


class Hyperparameters(NamedTuple):
    """The numeric settings of the objective and of AdamW. They are traced, so a change compiles nothing."""

    prior: float
    risk_floor: float
    learning_rate: float
    weight_decay: float

    def build_optimizer(self) -> optax.GradientTransformation:
        return optax.adamw(self.learning_rate, eps=ADAM_EPSILON, weight_decay=self.weight_decay)


class Batch(NamedTuple):
    """Rows of one period in COO format, zero-padded to one of a few shapes to limit recompilation.

    Attributes:
        rows, columns, values: Each of shape (entries,).
        weights: Shape (2, batch_size + 1), from `compute_class_weights`.
    """

    rows: Any
    columns: Any
    values: Any
    weights: Any


def _pad_last_axis(array: np.ndarray, length: int, dtype: type) -> np.ndarray:
    padded: np.ndarray = np.zeros((*array.shape[:-1], length), dtype)
    padded[..., : array.shape[-1]] = array
    return padded


def build_batches(
    x: sparse.csr_array, is_labeled: np.ndarray, batch_size: int, rng: np.random.Generator
) -> list[Batch]:
    """Split rows into batches, stratified by class. A class with fewer rows than batches is repeated."""
    batch_count = -(-len(is_labeled) // batch_size)
    class_rows = [rng.permutation(np.flatnonzero(mask)) for mask in (is_labeled, ~is_labeled)]
    class_rows = [np.resize(rows, max(len(rows), batch_count)) for rows in class_rows]

    def build_batch(index: int) -> Batch:
        batch_rows = np.concatenate([rows[index::batch_count] for rows in class_rows])
        entries = x[batch_rows].tocoo()
        entry_count = max(_MIN_ENTRIES, 1 << entries.nnz.bit_length())
        weights = compute_class_weights(is_labeled[batch_rows])
        return Batch(
            _pad_last_axis(entries.row, entry_count, np.int32),
            _pad_last_axis(entries.col, entry_count, np.int32),
            _pad_last_axis(entries.data, entry_count, np.float32),
            _pad_last_axis(weights, batch_size + 1, np.float32),  # both classes may round up
        )

    return jax.device_put([build_batch(index) for index in range(batch_count)])


def initialize_states(
    feature_count: int,
    shared_widths: Sequence[int],
    head_widths: Sequence[int],
    hyperparameters: Hyperparameters,
    rng: np.random.Generator,
) -> tuple[TrainState, TrainState]:
    """Initialize the shared layers and a head.

    Input weights start at zero, so an unseen word has no effect and consumes no random number.
    """
    layers = [(np.zeros((feature_count, shared_widths[0])), np.full(shared_widths[0], _INITIAL_BIAS))]
    layers += [
        (rng.normal(0, (2 / fan_in) ** 0.5, (fan_in, fan_out)), np.zeros(fan_out))  # He initialization
        for fan_in, fan_out in pairwise([*shared_widths, *head_widths, 1])
    ]
    layers = jax.tree.map(np.float32, layers)
    shared = _initialize_state(layers[: len(shared_widths)], hyperparameters)
    head = _initialize_state(layers[len(shared_widths) :], hyperparameters)
    return shared, head


@jax.jit
def _initialize_state(layers: Layers, hyperparameters: Hyperparameters) -> TrainState:
    return TrainState(layers, hyperparameters.build_optimizer().init(layers))


@jax.jit
def copy_state(state: TrainState) -> TrainState:
    """Copy a state that must outlive `update_states`, which overwrites its arguments' buffers."""
    return jax.tree.map(jax.numpy.copy, state)


def compute_scores(product: Any, layers: Layers) -> Any:
    """Compute the output from `product`, the input times the first weights, for NumPy or JAX arrays."""
    hidden = product + layers[0][1]
    for weights, biases in layers[1:]:
        hidden = (hidden * (hidden > 0)) @ weights + biases
    return hidden[:, 0]


@partial(jax.jit, static_argnames="loss", donate_argnames=("shared", "head"))
def update_states(
    shared: TrainState, head: TrainState, batch: Batch, hyperparameters: Hyperparameters, loss: str
) -> tuple[TrainState, TrainState]:
    """Take one AdamW step on a batch, and return the new shared layers and head."""

    def compute_batch_objective(shared_layers: Layers, head_layers: Layers) -> jax.Array:
        terms = batch.values[:, None] * shared_layers[0][0][batch.columns]
        product = jax.ops.segment_sum(terms, batch.rows, batch.weights.shape[1])
        scores = compute_scores(product, shared_layers + head_layers)
        return compute_objective(
            scores, batch.weights, hyperparameters.prior, loss, hyperparameters.risk_floor
        )

    def apply_gradient(state: TrainState, gradient: Layers) -> TrainState:
        optimizer = hyperparameters.build_optimizer()
        updates, optimizer_state = optimizer.update(gradient, state.optimizer_state, state.layers)
        return TrainState(optax.apply_updates(state.layers, updates), optimizer_state)

    gradients = jax.grad(compute_batch_objective, (0, 1))(shared.layers, head.layers)
    return apply_gradient(shared, gradients[0]), apply_gradient(head, gradients[1])
