"""Checks that no path outside a grid's range matters, from where the observations point.

The filtered mass cannot show that. After a level shift under heavy-tailed noise, or with a second mode of the
observations' density, the winning path runs where the grid has no points. This module evaluates the
observations in geometrically growing cells beyond each end, and follows an optimistic mass through them:
it moves between neighbouring cells at a small fixed cost, and is always at the best state in its cell.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logsumexp

from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.state_space import FlatStateSpace

from .discretization import (
    build_grid_transform,
    build_states,
    build_support_transform,
    compute_branch_log_probabilities,
    compute_initial_log_densities,
    compute_value_log_densities,
)
from .peaks import is_unimodal, raise_unresolved_peaks
from .quadrature import GridDiagnostics, compute_observation_log_densities

CELL_COUNT = (
    16  # on each side; they reach 50 times the range, and a density that still rises counts as a peak
)
FIRST_CELL_WIDTH = 0.25  # in units of the range
CELL_GROWTH_FACTOR = 1.3  # in wider cells, being at the best state on every row would explain any outlier
CELL_PROBE_COUNT = 4  # intervals between the points at which a cell is evaluated
INNER_PROBE_COUNT = 16  # the same for the grid's own range
BLOCK_ROW_COUNT = 64  # rows in one call of the kernel; one block shows whether the observations are unimodal
CELL_MOVE_COST = 2.0  # nats; a cell is many steps wide, unless the transition can jump to it
MIN_SOURCE_MASS = 1e-30  # a smaller filtered mass may have underflowed
MAX_OUTSIDE_MASS = 0.01  # on the worst row; the estimate is several times too high even next to the grid
MAX_LEAK = 1e-5  # mass that crosses an end on one row; more than this shows in the filtered mass there
MIN_GAUSSIAN_LEAK = 1e-10  # the mass on an end point may have underflowed
MIN_PEAK_GAIN = 2.0  # nats by which a peak beyond an end is assumed to exceed the grid's highest density
MAX_LOG_MASS = 700.0  # within the range of float64
# `estimate_outside_mass` ignores the distance to a peak. Once it has proved too high, it is accepted at other
# parameters up to this factor on its logarithm, plus this many nats.
ESTIMATE_GROWTH_FACTOR = 1.5
ESTIMATE_MARGIN = 5.0

_CELL_EDGES = np.r_[0, np.cumsum(FIRST_CELL_WIDTH * CELL_GROWTH_FACTOR ** np.arange(CELL_COUNT))]
_DISTANCES = np.interp(
    np.arange(CELL_COUNT * CELL_PROBE_COUNT + 1) / CELL_PROBE_COUNT, np.arange(CELL_COUNT + 1), _CELL_EDGES
)
# In units of the range, which runs from 0 to 1.
_PROBES = np.r_[-_DISTANCES[:0:-1], np.linspace(0, 1, INNER_PROBE_COUNT + 1), 1 + _DISTANCES[1:]]
_INNER_PROBES = slice(len(_DISTANCES) - 1, len(_DISTANCES) + INNER_PROBE_COUNT)
# Indices into `_PROBES`, shape (2 ends, cells, probes of a cell), outwards.
_OFFSETS = CELL_PROBE_COUNT * np.arange(CELL_COUNT)[:, None] + np.arange(CELL_PROBE_COUNT + 1)
_CELL_PROBES = np.stack([_INNER_PROBES.start - _OFFSETS, _INNER_PROBES.stop - 1 + _OFFSETS])


def estimate_outside_mass(bound_model: BoundModel, diagnostics: GridDiagnostics) -> float:
    """Quickly overestimate the filtered mass beyond the ends, on the worst row, for unimodal observations.

    Mass leaks out of each end, never returns, and is always at the best state on its side: the end itself
    if the observations' density falls outwards, and otherwise a peak as high as any row's.
    """
    rows = slice(diagnostics.checked_row_count)
    log_scales = diagnostics.log_scales[rows]
    end_likelihoods = diagnostics.end_likelihoods[:, rows]
    # An unobserved row has a log-density of exactly zero.
    peak_gains = np.maximum(
        log_scales.max(where=log_scales != 0, initial=-np.inf) - log_scales, MIN_PEAK_GAIN
    )
    log_ends = np.log(np.maximum(np.abs(end_likelihoods), np.exp(-MAX_LOG_MASS)))
    gains = np.where(end_likelihoods < 0, peak_gains, log_ends) - diagnostics.log_normalizers
    log_leaks = np.log(MAX_LEAK)  # any transition but a Gaussian may jump over the end points
    if bound_model.traced_model.structure.is_gaussian.all():
        log_filtered = np.log(np.maximum(np.abs(diagnostics.end_masses[:, rows]), np.finfo(float).tiny))
        log_predicted = log_filtered - log_ends + diagnostics.log_normalizers
        log_leaks = log_predicted.clip(np.log(MIN_GAUSSIAN_LEAK), log_leaks)
    total_gains = gains.cumsum(axis=1)
    log_masses = total_gains + np.maximum.accumulate(log_leaks + gains - total_gains, axis=1)
    return float(np.exp(np.fmin(log_masses.max(), MAX_LOG_MASS)))


def find_uncovered_ends(
    bound_model: BoundModel,
    theta: np.ndarray,
    limits: np.ndarray,
    scores: np.ndarray,
    masses: np.ndarray,
    outside_mass: float,
) -> tuple[np.ndarray, float]:
    """Find the ends of a grid beyond which a path may matter.

    Args:
        bound_model: The model and the data.
        theta: Parameters, shape (parameters,).
        limits: The grid's (low, high).
        scores: The grid's scores on the leading rows that are to be checked.
        masses: Its filtered masses summed over those rows, shape (values,).
        outside_mass: The result of `estimate_outside_mass`.

    Returns:
        A mask of shape (2,); and the `outside_mass` below which nearby parameters need no such check.
    """
    row_count = min(len(scores), len(bound_model.data))
    observed_rows = np.flatnonzero(~np.isnan(bound_model.host_inputs.observed[:row_count]).all(axis=1))
    if not len(observed_rows):
        return np.zeros(2, bool), 0.0
    kernel = bound_model.traced_model.get_kernel(_evaluate_probes, skip_optimization=True)

    def evaluate_block(rows: np.ndarray) -> list[np.ndarray]:
        fields = map(np.asarray, kernel(theta, bound_model.inputs, limits, rows))
        return [np.where(field < np.inf, field, -np.inf) for field in fields]  # distant states can overflow

    sample_rows = observed_rows[np.arange(BLOCK_ROW_COUNT) * len(observed_rows) // BLOCK_ROW_COUNT]
    has_one_mode = is_unimodal(evaluate_block(sample_rows)[0])
    if has_one_mode and outside_mass < MAX_OUTSIDE_MASS:
        return np.zeros(2, bool), MAX_OUTSIDE_MASS

    blocks = np.minimum(
        np.arange(0, row_count, BLOCK_ROW_COUNT)[:, None] + np.arange(BLOCK_ROW_COUNT), row_count - 1
    )
    log_likelihoods, transitions, initial, positions = zip(*map(evaluate_block, blocks), strict=True)
    gains = raise_unresolved_peaks(np.concatenate(log_likelihoods)[:row_count]).max(axis=1)
    gains = gains[:, _CELL_PROBES].max(axis=-1) - scores[:row_count, None, None]
    entries = _compute_entry_log_masses(np.max(transitions, axis=0), positions[0], masses)
    is_uncovered = _propagate_log_masses(_integrate_cells(initial[0]), entries, gains) > np.log(
        MAX_OUTSIDE_MASS
    )
    if not has_one_mode:
        return is_uncovered, 0.0
    with np.errstate(over="ignore"):
        return is_uncovered, float(
            np.fmax(outside_mass, 1.0) ** ESTIMATE_GROWTH_FACTOR * np.exp(ESTIMATE_MARGIN)
        )


def _evaluate_probes(system: FlatStateSpace, limits: Array, row_indices: Array) -> tuple[Array, ...]:
    """Return the following at the probes, where a mass is a density times the range.

    The observations' log-densities (rows, persistent, probes); the log-masses of the transition from each
    inner probe, on the last of the rows; the initial log-masses; and the inner probes' fractions of the grid.
    """
    to_value, to_position = build_grid_transform(system)
    transform, inverse = build_support_transform(system)
    # Probes grow geometrically, which a sinh transform would overflow.
    low, high = inverse(to_value(limits)) if system.dimension > 1 else limits
    values, widths = jax.jvp(
        transform, (low + (high - low) * _PROBES,), (jnp.full(len(_PROBES), high - low),)
    )
    log_widths = jnp.log(jnp.abs(widths))
    states = build_states(system.traced_model, values)[0]
    rows = jax.tree.map(lambda field: field[row_indices], system.inputs)
    log_likelihoods = compute_observation_log_densities(system, states.reshape(-1, system.dimension), rows)

    last_row = jax.tree.map(lambda field: field[-1], rows)
    sources = states[:, _INNER_PROBES].reshape(-1, system.dimension)
    transitions = compute_value_log_densities(system, sources, values, last_row)
    transitions += compute_branch_log_probabilities(system, sources, last_row)[..., None]
    transitions = transitions.reshape(len(states), INNER_PROBE_COUNT + 1, -1, len(values)).max(axis=(0, 2))
    return (
        log_likelihoods.reshape(len(row_indices), -1, len(values)),
        transitions + log_widths,
        compute_initial_log_densities(system, values) + log_widths,
        (to_position(values[_INNER_PROBES]) - limits[0]) / (limits[1] - limits[0]),
    )


def _integrate_cells(log_masses: np.ndarray) -> np.ndarray:
    """Reduce shape (..., probes) to (..., 2, cells). A cell with a peak may hold all the mass."""
    cells = log_masses[..., _CELL_PROBES]
    is_rising = (cells[..., 1:] > cells[..., :-1]).any(axis=-1)
    is_next_rising = np.roll(is_rising, -1, axis=-1)
    is_next_rising[..., -1] = False
    has_peak = is_rising & ~(is_next_rising & (cells.argmax(axis=-1) == CELL_PROBE_COUNT))
    return np.where(has_peak, 0.0, np.minimum(cells.max(axis=-1) + np.log(np.diff(_CELL_EDGES)), 0.0))


def _compute_entry_log_masses(
    transitions: np.ndarray, fractions: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """Return the log-mass that enters each cell from the grid on one row, shape (2, cells)."""
    boundaries = np.r_[0.0, (fractions[:-1] + fractions[1:]) / 2, 1.0]
    source_indices = np.searchsorted(boundaries[1:-1], np.linspace(0, 1, len(masses)))
    source_masses = np.bincount(source_indices, masses, len(fractions)).clip(MIN_SOURCE_MASS, 1.0)
    entries = logsumexp(_integrate_cells(transitions) + np.log(source_masses)[:, None, None], axis=0)
    entries[:, 0] = np.minimum(entries[:, 0], np.log(MAX_LEAK))
    return entries


def _propagate_log_masses(initial: np.ndarray, entries: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the highest log-mass of a path beyond each end, from log-likelihood ratios (rows, 2, cells)."""
    initial[:, 0] = np.minimum(initial[:, 0], np.log(MAX_LEAK))
    history = np.full((len(gains), 2, CELL_COUNT + 2), -np.inf)
    predicted = initial
    for log_masses, row_gains in zip(history, gains, strict=True):
        filtered = np.add(predicted, row_gains, out=log_masses[:, 1:-1])
        arrivals = np.maximum(log_masses[:, :-2], log_masses[:, 2:]) - CELL_MOVE_COST
        predicted = np.maximum(np.maximum(filtered, entries), arrivals)
    return history.max(axis=(0, 2))
