"""Decides when a global search has tried enough starts.

After n searches have found w modes, the expected share of starts that lead to an unseen mode is
w(w + 1) / (n(n - 1)) (Boender and Rinnooy Kan 1987). Work is counted in nominal seconds, from the number
of evaluations and not from a clock, so that one seed gives one result on any machine.
"""

TARGET_UNSEEN_PROBABILITY = 0.01  # met by 15 starts that agree, or by 25 that find two modes
MAX_UNSEEN_PROBABILITY = 0.2  # above it, a best mode that only one start reached is not trusted

MIN_START_COUNT = 6  # if they all agree, the probability is 7%
_UNIMODAL_BUDGET = 0.3  # nominal seconds after which starts that all agree suffice
WORK_BUDGET = 15.0  # nominal seconds after which the search ends anyway
_MIN_MULTIMODAL_START_COUNT = 12  # however costly they are
_MAX_START_COUNT = 256  # however cheap they are
_MIN_BATCH_SIZE = 3  # starts
_BATCH_GROWTH = 0.25  # of the starts so far; limits the overshoot of the rule


def estimate_unseen_probability(start_count: int, mode_count: int) -> float:
    """Return the probability that one more start would reach a mode that has not been seen."""
    if start_count <= mode_count + 1:
        return 1.0
    return mode_count * (mode_count + 1) / (start_count * (start_count - 1))


def choose_batch_size(
    start_count: int, mode_count: int, nominal_seconds: float, *, is_thinned: bool = False
) -> int:
    """Apply the stopping rule.

    Args:
        start_count: The searches so far, at least one.
        mode_count: The modes that they found.
        nominal_seconds: Their work.
        is_thinned: Whether they used thinned data, and so were cheap beside the fit that follows.

    Returns:
        How many searches to add; zero to stop.
    """
    if start_count < MIN_START_COUNT:
        return MIN_START_COUNT - start_count
    if estimate_unseen_probability(start_count, mode_count) <= TARGET_UNSEEN_PROBABILITY:
        return 0
    if mode_count == 1 and nominal_seconds >= _UNIMODAL_BUDGET and not is_thinned:
        return 0
    affordable_count = int(start_count * WORK_BUDGET / nominal_seconds)
    max_count = min(max(affordable_count, _MIN_MULTIMODAL_START_COUNT), _MAX_START_COUNT)
    batch_size = max(_MIN_BATCH_SIZE, int(_BATCH_GROWTH * start_count))
    return max(0, min(batch_size, max_count - start_count))
