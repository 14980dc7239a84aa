"""`Model.explain` for a state-space model: the proved structure, and the filter that follows from it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from latentzoo.inference.model.binding import bind_data
from latentzoo.inference.model.layout import list_labels
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.traced_model import TracedModel

from .base import Filter
from .selection import FILTERS, select_filter_classes


def explain_state_space_model(model: Model, data: pd.DataFrame) -> str:
    """Return a description of `model` on `data`, with the selected filter and why each other one is not."""
    bound_model = bind_data(model, data)
    traced_model = bound_model.traced_model
    layout = traced_model.layout
    inputs = bound_model.host_inputs
    row_count = len(bound_model.data)
    state_labels = np.array(list_labels(layout.components))
    missing_share = np.isnan(inputs.observed[:row_count]).mean()
    dt = f"{inputs.dt[0]:.6g} a row" if traced_model.has_constant_dt else "the years between dates"
    names: dict[str, Iterable[object]] = {
        "Parameters": list_labels(layout.parameters),
        "Fixed": model.fixed,
        "State": state_labels,
        "Observed": layout.observed_columns,
        "Covariates": [*layout.covariates, *(f"previous {name}" for name in layout.lagged_columns)],
        "Linear and Gaussian, given the rest": state_labels[traced_model.structure.is_linear],
        "Sign not identified, so reported as a magnitude": state_labels[
            traced_model.structure.is_sign_symmetric
        ],
    }
    selected_class = select_filter_classes(traced_model, "auto")[0]
    other_classes = [filter_class for filter_class in FILTERS.values() if filter_class is not selected_class]
    lines = [
        f"Model {model.name}",
        f"  Data: {row_count:,} rows, {missing_share:.1%} of observations missing; dt is {dt}",
        *(f"  {heading}: {_join_names(values)}" for heading, values in names.items()),
        f"Filter: {selected_class.name} ({selected_class.summary})",
        *(f"  {other.name}: {_describe_support(other, traced_model)}" for other in other_classes),
    ]
    return "\n".join(lines)


def _join_names(names: Iterable[object]) -> str:
    return ", ".join(map(str, names)) or "none"


def _describe_support(filter_class: type[Filter], traced_model: TracedModel) -> str:
    if reason := filter_class.get_unsupported_reason(traced_model):
        return f"no, {reason}"
    return "also applies" if filter_class.is_needed(traced_model) else "also applies, if named"
