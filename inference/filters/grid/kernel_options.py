"""Which compiled kernel computes a grid.

Compiling one takes as long as about a thousand passes over short data. A grid therefore runs in the kernel
of a larger one, with the surplus points masked, unless that would waste more time than it saves. The
choice depends only on sizes, so results are reproducible.
"""

from typing import NamedTuple

from latentzoo.inference.model.binding import BoundModel

from .discretization import has_constant_kernel

SHARED_CAPACITIES = (56, 112, 224, 448, 896)  # points; every second grid size
COMMON_CAPACITY = 112  # points; most fits need it anyway, so any smaller grid may share it
MIN_FLOAT32_CAPACITY = 80  # points; on fewer, float32 (accurate to about 1e-4 nats) is no faster
# Pairs of points, over all rows and calls. They take a sixth of the time of a compilation, which is cached.
MAX_WASTED_PAIR_COUNT = 1e9

# Nominal calls of one kernel.
SEARCH_CALL_COUNT = 100
LOOP_CALL_COUNT = 1500  # at a sampler's centre, or in a user's loop


class KernelOptions(NamedTuple):
    """The static arguments of a kernel in `quadrature`."""

    capacity: int
    use_float32: bool


def select_kernel_options(
    bound_model: BoundModel, size: int, allow_float32: bool, is_in_loop: bool
) -> KernelOptions:
    """Return the options for a grid of `size` points; `is_in_loop` selects `LOOP_CALL_COUNT`."""
    if bound_model.traced_model.structure.outcome_count:
        return KernelOptions(0, False)  # the outcomes are the points
    call_count = LOOP_CALL_COUNT if is_in_loop else SEARCH_CALL_COUNT
    branch_count = len(bound_model.traced_model.structure.enumerated_states)
    step_count = call_count * len(bound_model.host_inputs.is_valid_step) * branch_count
    capacities = [
        capacity
        for capacity in SHARED_CAPACITIES
        if size <= capacity <= max(COMMON_CAPACITY, 2 * size - 1)
        and step_count * (capacity**2 - size**2) <= MAX_WASTED_PAIR_COUNT
    ]
    capacity = max(capacities, default=size)
    is_float32_faster = (
        capacity >= MIN_FLOAT32_CAPACITY
        and step_count * capacity**2 > MAX_WASTED_PAIR_COUNT
        and has_constant_kernel(bound_model.traced_model)  # otherwise the densities take all the time
    )
    return KernelOptions(capacity, allow_float32 and is_float32_faster)
