"""A case's likelihood and states by the midpoint rule on a dense grid, in logarithms, without latentzoo.

A coarse pass over every state that the observations could point to finds the range of each coordinate.
Each axis is then refined until two spacings agree. Cells are equal in the range, and grow beyond it.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from .generator import (
    LINKS,
    NOISES,
    REGIME_COUNT,
    build_scipy_transition,
    compute_observed_state,
    compute_regime_probabilities,
)

BLOCK_SIZE = 32  # neighbouring points that share an exponent
MIN_EXPONENT = -350  # of a mantissa; products stay clear of slow subnormals
TOLERANCE = 0.01  # nats between two spacings, in total and in the root sum of squares over the rows
REFINEMENT_FACTOR = 1.5
MAX_LEVEL = 10
MAX_KERNEL_SIZE = 1.2e8  # entries of a transition's table
TAIL_WIDTHS = 1.5 ** np.arange(1, 13)  # in spacings
COARSE_SPACING = 1.3  # scales of a shock
COARSE_SUBDIVISION_COUNT = 9  # of a coarse cell, over which the observations' density is averaged
MAX_TAIL_MASS = 1e-4  # filtered or smoothed, beyond the range on any row
MIN_MODE_MASS = 1e-13  # a coarse pass is assumed to understate a mode by less than this factor
RANGE_MARGIN = 2  # scales of a shock

# Arguments of `LogMatrix`. The first two are several times faster, and bound the product.
ROUNDED_UP = (np.inf, True)
ROUNDED_DOWN = (np.inf, False)
BLOCKED = (BLOCK_SIZE, False)


class Reference(NamedTuple):
    loglik: float
    points: list  # for each coordinate, (points,) in the data's units
    filtered: list  # for each coordinate, masses of shape (rows, points)
    smoothed: list


class LogMatrix:
    """A stack of matrices, (stack, old, new), for products of logarithms that neither underflow nor crawl.

    A term far below the largest of its block is dropped, or overestimated if `round_up`.
    """

    def __init__(self, log_values, block_size=BLOCK_SIZE, round_up=False):
        self.block_size = block_size
        self.round_up = round_up
        blocks = self._split(np.swapaxes(log_values, 1, 2)).transpose(0, 2, 3, 1)
        self.exponents = np.maximum(blocks.max(axis=2, keepdims=True), -1e300)
        self.mantissas = np.ascontiguousarray(self._exponentiate(blocks - self.exponents))

    def multiply(self, log_vectors):
        """Map (stack, vectors, old) to (stack, vectors, new)."""
        blocks = np.swapaxes(self._split(log_vectors), 1, 2)
        exponents = np.maximum(blocks.max(axis=3, keepdims=True), -1e300)
        products = self._exponentiate(blocks - exponents) @ self.mantissas
        with np.errstate(divide="ignore"):
            terms = np.log(products) + exponents + self.exponents
            if terms.shape[1] == 1:
                return terms[:, 0]
            largest = np.maximum(terms.max(axis=1), -1e300)
            return np.log(self._exponentiate(terms - largest[:, None]).sum(axis=1)) + largest

    def _exponentiate(self, values):
        mantissas = np.exp(np.maximum(values, MIN_EXPONENT))
        return mantissas if self.round_up else mantissas * (values > MIN_EXPONENT)

    def _split(self, values):
        size = min(self.block_size, values.shape[-1])
        if values.shape[-1] % size:
            values = np.pad(values, [(0, 0), (0, 0), (0, -values.shape[-1] % size)], constant_values=-np.inf)
        return values.reshape(*values.shape[:2], -1, size)


class Axis(NamedTuple):
    """The range and spacing of a continuous coordinate."""

    low: float
    high: float
    spacing: float

    def build_edges(self):
        """Zero, where a truncated shock's support begins and a threshold lies, is an edge."""
        edges = np.arange(np.floor(self.low / self.spacing), np.ceil(self.high / self.spacing) + 1)
        tail = TAIL_WIDTHS.cumsum()
        return self.spacing * np.r_[edges[0] - tail[::-1], edges, edges[-1] + tail]


class Quadrature:
    """A forward pass. Masses have shape (points of x, points of z), where a missing z has one point.

    Args:
        case: The model and the data.
        axes: An `Axis` for each coordinate, or None for a regime.
        products: `ROUNDED_UP`, `ROUNDED_DOWN` or `BLOCKED`.
        subdivision_count: The observations' density is averaged over this many points of a cell.
    """

    def __init__(self, case, axes, products, subdivision_count=1):
        self.case = case
        self.axes = axes
        self.products = products
        self.edges = [axis and axis.build_edges() for axis in axes]
        self.points = [np.arange(REGIME_COUNT) if e is None else (e[1:] + e[:-1]) / 2 for e in self.edges]
        self.kernels = [*map(self._build_log_kernel, range(len(axes))), np.zeros((1, 1, 1))][:2]
        self.columns = [self._tabulate_observations(index, subdivision_count) for index in range(len(axes))]

        x_kernel, z_kernel = (LogMatrix(kernel, *self.products) for kernel in self.kernels)
        x_initial, z_initial, *_ = *map(self._compute_log_initial, range(len(axes))), np.zeros(1)
        log_masses = x_initial[:, None] + z_initial
        self.log_filtered = []
        for row in range(len(case.observed)):
            if row:
                log_masses = apply_x_kernel(x_kernel, apply_z_kernel(z_kernel, log_masses))
            log_masses = log_masses + self._get_log_likelihoods(row)
            self.log_filtered.append(log_masses)
        self.filtered, log_totals = self._compute_marginals(self.log_filtered)
        self.scores = np.diff(log_totals, prepend=0.0)

    def measure_difference(self, other):
        differences = self.scores - other.scores
        return max(abs(differences.sum()), np.linalg.norm(differences))

    def compute_smoothed(self):
        x_kernel, z_kernel = (LogMatrix(np.swapaxes(kernel, 1, 2), *self.products) for kernel in self.kernels)
        log_backward = np.zeros_like(self.log_filtered[-1])
        log_smoothed = [self.log_filtered[-1]]
        for row in range(len(self.scores) - 1, 0, -1):
            log_backward = apply_x_kernel(x_kernel, log_backward + self._get_log_likelihoods(row))
            log_backward = apply_z_kernel(z_kernel, log_backward)
            log_smoothed.insert(0, self.log_filtered[row - 1] + log_backward)
        return self._compute_marginals(log_smoothed)[0]

    def _compute_marginals(self, log_masses_by_row):
        marginals = []
        log_totals = []
        for log_masses in log_masses_by_row:
            masses = np.exp(np.maximum(log_masses - log_masses.max(), MIN_EXPONENT))
            total = masses.sum()
            marginals.append((masses.sum(axis=1) / total, masses.sum(axis=0) / total))
            log_totals.append(log_masses.max() + np.log(total))
        return list(map(np.array, zip(*marginals, strict=True)))[: len(self.axes)], log_totals

    def _get_log_likelihoods(self, row):
        return sum(table[row][indices] for table, indices in self.columns)

    def _tabulate_observations(self, index, subdivision_count):
        """Return the log-densities (rows, distinct observed states), and each point's index into them."""
        coordinate = self.case.form.coordinates[index]
        p = self.case.parameters[coordinate.name]
        state = {"x": self.points[0][:, None], "z": self.points[-1][None, :]}
        observed_states = compute_observed_state(self.case.form, coordinate, state)
        values, indices = np.unique(observed_states.round(10), return_inverse=True)
        offsets = np.zeros(1)
        if axis := self.axes[index]:
            offsets = axis.spacing * ((np.arange(subdivision_count) + 0.5) / subdivision_count - 0.5)
        location = LINKS[coordinate.link](np, values + offsets[:, None], p)
        observed = self.case.observed[:, index, None, None]
        with np.errstate(all="ignore"):  # the outermost cells overflow an exponential
            distribution = NOISES[coordinate.noise][1](location, p["r"], p["df"])
            table = (distribution.logpmf if coordinate.noise == "count" else distribution.logpdf)(observed)
        table = np.where(np.isnan(observed), 0.0, np.fmax(table, -1e100))
        return np.logaddexp.reduce(table, axis=1) - np.log(len(offsets)), indices

    def _build_log_kernel(self, index):
        form = self.case.form
        coordinate = form.coordinates[index]
        p = self.case.parameters[coordinate.name]
        points = self.points[index]
        edges = self.edges[index]
        with np.errstate(divide="ignore"):
            if coordinate.is_discrete:
                return np.log(compute_regime_probabilities(np, points, p))[None]
            state = {"x": self.points[0][:, None, None], coordinate.name: points[None, :, None]}
            distribution = build_scipy_transition(form, coordinate, state, p)
            log_kernel = distribution.logpdf(points) + np.log(np.diff(edges))
            # Matching the exact mass removes the leading error that a kink, a bound or a wide cell causes.
            mass = distribution.cdf(edges[-1]) - distribution.cdf(edges[0])
            return log_kernel + (np.log(mass) - logsumexp(log_kernel, axis=-1, keepdims=True))

    def _compute_log_initial(self, index):
        if self.axes[index] is None:
            return np.full(REGIME_COUNT, -np.log(REGIME_COUNT))
        scale = self.case.parameters[self.case.form.coordinates[index].name]["s"]
        log_masses = stats.norm.logpdf(self.points[index], 0, scale) + np.log(np.diff(self.edges[index]))
        if self.axes[index].spacing > scale:
            return log_masses - logsumexp(log_masses)
        return log_masses


def apply_x_kernel(kernel, log_masses):
    return kernel.multiply(log_masses.T[None])[0].T


def apply_z_kernel(kernel, log_masses):
    stacked = log_masses.reshape(len(kernel.mantissas), -1, log_masses.shape[1])
    return kernel.multiply(stacked).reshape(log_masses.shape)


def invert_observations(case, index):
    """Return the largest magnitude of a state at which a value in column `index` is most likely."""
    coordinate = case.form.coordinates[index]
    p = case.parameters[coordinate.name]
    largest = np.nanmax(np.abs(case.observed[:, index]))
    if coordinate.noise == "volatility":
        return 2 * np.log(largest / p["r"])
    if coordinate.noise == "count":
        return 4 * np.log(1 + largest / p["df"])
    inverses = {
        "square": np.sqrt(2 * largest),
        "wave": largest / 0.3 if coordinate.shock != "normal" else largest,
    }
    return inverses.get(coordinate.link, largest) + abs(p["a"])


def build_coarse_axis(case, index):
    """A mirror image of the path, or a path through an outlier, may carry the mass."""
    coordinate = case.form.coordinates[index]
    if coordinate.is_discrete:
        return None
    p = case.parameters[coordinate.name]
    radius = max(np.abs(case.path[:, index]).max() + 3, 5 * p["s"], invert_observations(case, index) + 2)
    if case.form.coupling == "observation" and index == 1:
        radius += np.abs(case.path[:, 0]).max()
    elif case.form.coupling == "observation" and coordinate.shock != "normal":
        radius = max(radius, 2 * invert_observations(case, 1) + 2)
    return Axis(-radius, radius, round_spacing(COARSE_SPACING * p["q"]))


def round_spacing(spacing):
    """Spacings in small whole ratios leave few distinct values of a sum of the coordinates."""
    unit = 2 ** np.floor(np.log2(spacing)) / 2
    return unit * (spacing // unit)


def find_range(points, filtered, smoothed):
    """Return the outermost points that have mass beyond them, or are a mode of the smoothed masses."""
    masses = np.r_[filtered, smoothed]
    has_mass = masses.cumsum(axis=1).max(axis=0) > MAX_TAIL_MASS
    has_mass &= masses[:, ::-1].cumsum(axis=1).max(axis=0)[::-1] > MAX_TAIL_MASS
    densities = smoothed / np.gradient(points)
    is_mode = densities[:, 1:-1] > np.maximum(densities[:, :-2], densities[:, 2:])
    has_mass[1:-1] |= (is_mode & (smoothed[:, 1:-1] > MIN_MODE_MASS)).any(axis=0)
    return points[has_mass][[0, -1]]


def select_axes(case):
    """Return axes that cover the mass, and the products that suit them."""
    axes = [build_coarse_axis(case, index) for index in range(len(case.form.coordinates))]
    coarse = Quadrature(case, axes, ROUNDED_UP, COARSE_SUBDIVISION_COUNT)
    products = ROUNDED_UP
    if not coarse.measure_difference(Quadrature(case, axes, ROUNDED_DOWN, COARSE_SUBDIVISION_COUNT)) < 1e-6:
        products = BLOCKED
        coarse = Quadrature(case, axes, products, COARSE_SUBDIVISION_COUNT)
    marginals = zip(
        case.form.coordinates, coarse.points, coarse.filtered, coarse.compute_smoothed(), strict=True
    )
    for index, (coordinate, *arguments) in enumerate(marginals):
        if not coordinate.is_discrete:
            p = case.parameters[coordinate.name]
            low, high = find_range(*arguments)
            margin = RANGE_MARGIN * p["q"]
            axes[index] = Axis(low - margin, high + margin, round_spacing(min(p["q"], p["r"], p["s"])))
    return axes, products


def refine_axis(quadrature, index):
    """Return a pass that a finer axis `index` agrees with, or None if that would be too large."""
    case = quadrature.case
    for _ in range(MAX_LEVEL):
        axes = list(quadrature.axes)
        axes[index] = axes[index]._replace(spacing=axes[index].spacing / REFINEMENT_FACTOR)
        sizes = [len(axis.build_edges()) if axis else REGIME_COUNT for axis in axes]
        if case.form.coupling == "transition" and sizes[0] * sizes[1] ** 2 > MAX_KERNEL_SIZE:
            return None
        finer = Quadrature(case, axes, quadrature.products)
        difference = finer.measure_difference(quadrature)
        if difference < TOLERANCE:
            return quadrature if difference < TOLERANCE / 4 else finer
        quadrature = finer
    return None


def compute_reference(case):
    """Return the converged result, or None if a spacing does not converge."""
    quadrature = Quadrature(case, *select_axes(case))
    for index, coordinate in enumerate(case.form.coordinates):
        if not coordinate.is_discrete and not (quadrature := refine_axis(quadrature, index)):
            return None
    loglik = quadrature.scores.sum() - np.isfinite(case.observed).sum(axis=0) @ np.log(case.column_scales)
    pairs = zip(quadrature.points, quadrature.axes, strict=True)
    points = [values * (case.scale if axis else 1) for values, axis in pairs]
    return Reference(float(loglik), points, quadrature.filtered, quadrature.compute_smoothed())
