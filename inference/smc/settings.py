"""The validated options of the SMC samplers."""

from dataclasses import dataclass

ISLAND_COUNT = 8  # subpopulations that resample separately; they serve as the chains of R-hat


@dataclass(frozen=True, kw_only=True)
class SmcSettings:
    """The options of `run_smc`, which documents them. `population_size` is a multiple of `ISLAND_COUNT`."""

    population_size: int
    min_ess: int
    start_count: int | None
    origin: str
    shrinkage: float
