"""The registry of filters, and their selection from a model's structure."""

from latentzoo._base.errors import ModelError, format_choices
from latentzoo.inference.model.traced_model import TracedModel

from .adapted.filter import AdaptedFilter, has_error_states
from .base import Filter
from .extended.filter import ExtendedFilter
from .grid.filter import GridFilter
from .guided.filter import GuidedFilter
from .initial_state.filter import InitialStateFilter
from .kalman.filter import KalmanFilter
from .mixture_kalman.filter import CollapsedFilter, RaoBlackwellFilter
from .particle.bootstrap import BootstrapFilter
from .product_grid.filter import ProductGridFilter

# By name, in order of preference.
FILTERS: dict[str, type[Filter]] = {
    filter_class.name: filter_class
    for filter_class in (
        KalmanFilter,
        GridFilter,
        InitialStateFilter,
        ProductGridFilter,
        GuidedFilter,
        AdaptedFilter,
        RaoBlackwellFilter,
        BootstrapFilter,
        CollapsedFilter,
        ExtendedFilter,
    )
}


def select_filter_classes(traced_model: TracedModel, name: str) -> list[type[Filter]]:
    """Select the filters to try.

    Args:
        traced_model: The traced model.
        name: A key of `FILTERS`, or `"auto"` for the auto-selectable filters that are worth trying.

    Returns:
        At least one class, in order of preference.

    Raises:
        ModelError: `name` is unknown, or selects no filter that supports the model.
    """
    if name == "auto":
        supported = [
            filter_class
            for filter_class in FILTERS.values()
            if filter_class.is_needed(traced_model)
            and filter_class.get_unsupported_reason(traced_model) is None
        ]
        if not supported:  # the bootstrap filter supports everything but a diffuse initial state
            raise ModelError(
                f"Diffuse needs a linear Gaussian model, and {traced_model.model.name} is not one; "
                "use a wide Normal as the initial distribution"
            )
        return _apply_adapted_preference(supported, traced_model)
    if name not in FILTERS:
        raise ModelError(f"unknown filter {name!r}; {format_choices(name, ['auto', *FILTERS])}")
    if reason := FILTERS[name].get_unsupported_reason(traced_model):
        raise ModelError(f"filter={name!r} does not support {traced_model.model.name}: {reason}")
    return [FILTERS[name]]


def _apply_adapted_preference(supported: list[type[Filter]], traced_model: TracedModel) -> list[type[Filter]]:
    if AdaptedFilter not in supported:
        return supported
    if traced_model.structure.is_noise_free_series.any():  # the others need the observations' density
        return [filter_class for filter_class in supported if filter_class in (KalmanFilter, AdaptedFilter)]
    # It integrates the same coordinates out, with a better proposal, and compiles faster for many of them.
    selected = [filter_class for filter_class in supported if filter_class is not RaoBlackwellFilter]
    if GuidedFilter in selected and has_error_states(traced_model):
        selected.remove(GuidedFilter)
        selected.insert(selected.index(AdaptedFilter) + 1, GuidedFilter)
    return selected
