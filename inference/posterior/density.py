"""The posterior density of many unconstrained points at once, on all cores."""

import numpy as np

from latentzoo._base.parallel import parallel_map
from latentzoo.inference.estimation.context import draw_seeds
from latentzoo.inference.likelihood import Likelihood, build_sampling_evaluator
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.runtime.batching import choose_chunk_size

from .mixture import Mixture

_NO_MODE = -1  # the mode index of a point outside the prior's support, whose likelihood is not evaluated


class PosteriorDensity:
    """Evaluates each point with the filter settings of its nearest mode, so that no other point affects it.

    Args:
        likelihood: The model, data and allowed filters.
        modes: The points at which the filters are tuned.
        seed: Of that tuning.
        cumulative: Whether to give the cumulative log-likelihood at every row, instead of the total.
        prefer_deterministic: Whether to prefer a deterministic filter even where particles are faster.

    Attributes:
        filter: The filter of the first mode.
        evaluator: That filter's evaluator, with its noise and particle count.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        modes: Mixture,
        seed: int,
        cumulative: bool = False,
        prefer_deterministic: bool = False,
    ) -> None:
        self.space = get_parameter_space(likelihood.traced_model)
        self.modes = modes
        self._loglik_shape = (len(likelihood.bound_model.host_inputs.is_valid_step),) if cumulative else ()
        self._mode_evaluators = [
            build_sampling_evaluator(
                likelihood, theta, seed, cumulative=cumulative, prefer_deterministic=prefer_deterministic
            )
            for theta in self.space.constrain_points(modes.center).theta
        ]
        self.filter = self._mode_evaluators[0].filter
        self.evaluator = self._mode_evaluators[0].evaluator

    def __call__(self, points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the two terms of the log-posterior. Each is minus infinity where it is undefined.

        Args:
            points: Unconstrained, shape (points, dimension).
            rng: Gives the seed of each point's likelihood estimate.

        Returns:
            The log-priors, shape (points,), and the log-likelihoods, shape (points,) or, if they are
            cumulative, (points, rows).
        """
        constrained = self.space.constrain_points(points)
        seeds = draw_seeds(rng, len(points))
        is_in_support = np.isfinite(constrained.log_prior)
        log_priors = np.where(is_in_support, constrained.log_prior, -np.inf)
        mode_indices = np.where(is_in_support, self.modes.find_nearest_component(points), _NO_MODE)
        logliks = np.full((len(points), *self._loglik_shape), -np.inf)

        def evaluate_chunk(indices: np.ndarray) -> None:
            compute_logliks = self._mode_evaluators[mode_indices[indices[0]]]
            values = compute_logliks(constrained.theta[indices], seeds[indices])
            logliks[indices] = np.where(np.isfinite(values), values, -np.inf)

        chunk_size = choose_chunk_size(len(points))
        chunks = []
        for mode_index in range(self.modes.component_count):
            indices = np.flatnonzero(mode_indices == mode_index)
            chunks += [indices[start : start + chunk_size] for start in range(0, len(indices), chunk_size)]
        parallel_map(evaluate_chunk, chunks)
        return log_priors, logliks
