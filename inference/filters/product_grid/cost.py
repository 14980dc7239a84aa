"""Predicts the time and memory of a pass from its array sizes, so that a refusal is early and reproducible.

The constants are CPU seconds on a current server core, with about 20 GFLOPS in matrix products.
"""

import math
from typing import NamedTuple

from .axes import count_tail_nodes
from .geometry import Geometry, GridSpec
from .products import count_blocks, plan_contractions
from .tabulation import FACTOR_TILE_SHAPE

ROW_SECONDS = 1.5e-4  # Python's overhead
BLOCK_SECONDS = 2e-5  # the same, for each block of a product
TILE_SECONDS = 1e-4  # to evaluate one tile of a factor
ELEMENT_SECONDS = 6e-9  # an exponential or a logarithm, with the arithmetic around it
TABLE_READ_SECONDS = 4e-10  # for each entry, which bounds a matrix-vector product
MULTIPLICATION_SECONDS = 1e-10
ELEMENT_BYTES = 8
TABLE_COPY_COUNT = 3.5  # two tables in single precision, the mantissas, and temporary arrays
MASS_COPY_COUNT = 2  # on each row: the predicted masses and their updates


class Cost(NamedTuple):
    """The CPU seconds of one pass in one direction, and the bytes that smoothing holds."""

    seconds: float
    memory_bytes: float


def estimate_cost(geometry: Geometry, spec: GridSpec) -> Cost:
    """Predict the cost of `spec`, without allocating anything of its size."""
    tabulator = geometry.tabulator
    dependencies = tabulator.dependencies
    axes = zip(spec.interval_counts, dependencies.has_light_tails, tabulator.outcomes, strict=True)
    sizes = [
        count + 2 * count_tail_nodes(2 * count, not is_light) if outcomes is None else len(outcomes)
        for count, is_light, outcomes in axes
    ] * 2
    state_count = sizes[0] * sizes[1]
    joint_column_count = int(dependencies.column_reads.all(axis=1).sum())
    row_seconds = ROW_SECONDS + (2 + joint_column_count) * state_count * ELEMENT_SECONDS
    setup_seconds = 0.0
    element_count: float = MASS_COPY_COUNT * tabulator.row_count * state_count
    for contraction in plan_contractions(dependencies.factor_dimensions, sizes):
        batch, free, summed, new = contraction.measure_groups(sizes)
        entry_count = batch * summed * new
        block_count = count_blocks(new, spec.block_size)
        if summed > 1:
            row_seconds += block_count * (BLOCK_SECONDS + batch * free * summed * ELEMENT_SECONDS)
        row_seconds += batch * free * new * ELEMENT_SECONDS
        row_seconds += entry_count * (TABLE_READ_SECONDS + free * MULTIPLICATION_SECONDS)
        target_count = sizes[contraction.coordinate]
        tile_count = math.ceil(entry_count // target_count / FACTOR_TILE_SHAPE[0]) * math.ceil(
            target_count / FACTOR_TILE_SHAPE[1]
        )
        table_count = tabulator.row_count if dependencies.is_time_varying[contraction.coordinate] else 2
        setup_seconds += table_count * (tile_count * TILE_SECONDS + 3 * entry_count * ELEMENT_SECONDS)
        element_count += TABLE_COPY_COUNT * entry_count + 2 * batch * free * new
    return Cost(setup_seconds + tabulator.row_count * row_seconds, element_count * ELEMENT_BYTES)
