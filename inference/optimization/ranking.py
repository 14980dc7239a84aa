"""Ranks modes by the declared model's likelihood, since a surrogate may rank them wrongly."""

from typing import NamedTuple

from latentzoo._base.errors import InferenceError
from latentzoo.inference.likelihood import estimate_rough_loglik

from .clustering import Mode
from .multistart import SearchResult

_MAX_CONTENDER_COUNT = 6  # modes whose likelihood is estimated; each costs about as much as a search


class RankedMode(NamedTuple):
    """A mode, and how far the declared objective there is above the surrogate, in nats."""

    mode: Mode
    bias: float

    @property
    def value(self) -> float:
        return self.mode.point.value + self.bias


def rank_modes(result: SearchResult) -> list[RankedMode]:
    """Return every mode, the best first. A bias is measured only where it could change which is best."""
    objective = result.objective
    context = objective.context
    min_value = result.modes[0].point.value - objective.max_surrogate_bias
    contenders = [mode for mode in result.modes[:_MAX_CONTENDER_COUNT] if mode.point.value > min_value]
    biases: dict[Mode, float] = {}
    if len(contenders) > 1 and not objective.is_exact:
        for mode in contenders:
            u = mode.point.u
            try:
                loglik = estimate_rough_loglik(context.likelihood, objective.compute_theta(u), context.seed)
            except InferenceError:
                continue
            biases[mode] = loglik + objective.compute_log_prior(u) - mode.point.value
    default_bias = min(biases.values(), default=0.0)
    ranked_modes = [RankedMode(mode, biases.get(mode, default_bias)) for mode in result.modes]
    return sorted(ranked_modes, key=lambda ranked_mode: -ranked_mode.value)
