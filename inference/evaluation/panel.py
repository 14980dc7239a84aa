"""`fit_many`: one model on many tables, or many models."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from latentzoo._base.display import extract_summary_lines, render_fragment
from latentzoo._base.errors import ConvergenceWarning, DataError, LatentzooError, get_choice
from latentzoo._base.progress import show_progress
from latentzoo.inference.fitting.api import fit_model
from latentzoo.inference.fitting.family import FitSettings
from latentzoo.inference.fitting.registry import build_checkpoint_key, get_family_kind
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.fitting.storage import decode_fit
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.specification import encode_specification
from latentzoo.inference.prediction.state_posterior import validate_state_kind
from latentzoo.inference.runtime.checkpoint import CheckpointLocation
from latentzoo.inference.runtime.tasks import Batch, BatchTask

# Lines of the repr, so that it fits on a screen.
_MAX_DISPLAYED_FAILURES = 10
_MAX_DISPLAYED_ROWS = 20


class PanelTask(NamedTuple):
    """The arguments of one call of `fit`: `settings` holds its keywords."""

    model: Model
    data: Any
    settings: dict[str, Any]


@dataclass(frozen=True, repr=False)
class Panel:
    """The result of `fit_many`.

    Attributes:
        fits: Each fit that was computed, converged or not, by name.
        failures: The error of each name that has no fit.
        resumed: The number of fits that were loaded from an earlier run's checkpoints.
    """

    fits: dict[Any, Any]
    failures: dict[Any, LatentzooError]
    resumed: int = 0

    @property
    def table(self) -> pd.DataFrame:
        """A row for each name: whether it converged, its estimates, and its status."""
        rows = {
            name: {"converged": fit.converged, **fit.estimates["estimate"], "status": fit.status}
            for name, fit in self.fits.items()
        }
        for name, error in self.failures.items():
            rows[name] = {"converged": False, "status": f"failed: {error}"}
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="name", tupleize_cols=False))
        return table[[*table.columns.drop("status"), "status"]]

    def states(self, part: str, kind: str = "smoothed", statistic: str = "mean") -> pd.DataFrame:
        """Collect one statistic of one state component from every fit.

        Args:
            part: A state coordinate or derived quantity, as named in `Fit.states`.
            kind: `"predicted"`, `"filtered"` or `"smoothed"`.
            statistic: `"mean"`, `"sd"`, or the 95% interval's `"lower"` or `"upper"`.

        Returns:
            A column for each fit, on the union of their dates.

        Raises:
            DataError: `part`, `kind` or `statistic` is unknown.
        """

        def select_column(fit: Fit) -> pd.Series:
            states = fit.states(kind)
            component = get_choice("part", part, {name: states[name] for name in states.columns.unique(0)})
            return get_choice("statistic", statistic, dict(component.items()))

        return pd.DataFrame({name: select_column(fit) for name, fit in self.fits.items()})

    def _repr_html_(self) -> str:
        return render_fragment(extract_summary_lines(_format_headline(self)), self.table)

    def __repr__(self) -> str:
        table_text = self.table.drop(columns="status").to_string(
            float_format="{:.4g}".format, na_rep="-", max_rows=_MAX_DISPLAYED_ROWS
        )
        failures = _list_failures(self)[:_MAX_DISPLAYED_FAILURES]
        return "\n".join([_format_headline(self), *failures, table_text])


def fit_many(
    models: Model | Mapping[Any, Model],
    data: Any,
    method: str = "mle",
    *,
    states: Sequence[str] = (),
    progress: bool = False,
    checkpoint: CheckpointLocation = True,
    **options: Any,
) -> Panel:
    """Fit one model to many tables, many models to one, or each model to the table of its name.

    A fit that fails aborts no other, and issues a `ConvergenceWarning`. After a failure or an
    interruption, the same call computes only the missing fits.

    Args:
        models: One model for all tables, or a dict by name.
        data: One table for all models, or a dict by name.
        method: As for `fit`.
        states: Kinds of state, such as `"filtered"`, to compute along with each fit.
        progress: Show a progress bar on standard error.
        checkpoint: As for `fit`.
        options: The other keywords of `fit`.

    Returns:
        The fits and the failures, by name.

    Raises:
        DataError: Neither `models` nor `data` is a dict, or their names differ.
        LatentzooError: Every fit failed. The error has the class of the first failure.
    """
    mappings = [argument for argument in (models, data) if isinstance(argument, Mapping)]
    if not mappings or not mappings[0] or mappings[0].keys() != mappings[-1].keys():
        raise DataError("fit_many needs a dict of models or of tables; if of both, with the same names")
    tasks = {
        name: PanelTask(
            models[name] if isinstance(models, Mapping) else models,
            data[name] if isinstance(data, Mapping) else data,
            {"method": method, **options},
        )
        for name in mappings[0]
    }
    with show_progress(progress):
        return run_panel_tasks(tasks, [states] if isinstance(states, str) else states, checkpoint)


def run_panel_tasks(
    tasks: Mapping[Any, PanelTask],
    states: Sequence[str] = (),
    checkpoint: CheckpointLocation = True,
    earlier_failures: Mapping[Any, LatentzooError] | None = None,
) -> Panel:
    """Run `fit_many` on tasks that each have separate settings.

    Args:
        tasks: The fits to compute, by name.
        states: As for `fit_many`.
        checkpoint: As for `fit`.
        failed: The errors of further names, such as those whose file could not be read.

    Returns:
        The fits and the failures, by name.

    Raises:
        LatentzooError: Every fit failed, or `states` is invalid.
    """
    for kind in states:
        validate_state_kind(kind)
    failures = dict(earlier_failures or {})
    models = _deduplicate_models({name: task.model for name, task in tasks.items()})
    lengths = [len(task.data) for task in tasks.values() if isinstance(task.data, pd.DataFrame)]
    max_length = max(lengths, default=0)
    batch_tasks = {}
    for name, (_, data, settings) in tasks.items():
        try:
            key = build_checkpoint_key(models[name], data, "fit_many", settings, tuple(states))
        except LatentzooError as error:
            failures[name] = error
            continue
        padded_length = _compute_padded_length(len(data), max_length) if isinstance(data, pd.DataFrame) else 0
        fit_settings = FitSettings.from_keywords({"checkpoint": checkpoint, **settings})
        call = partial(_fit_and_encode, models[name], data, fit_settings, padded_length, states)
        batch_tasks[name] = BatchTask(call, key)
    with Batch("Fitting", checkpoint) as batch:
        if failures:
            batch.mark_incomplete()
        outcomes = batch.run_tasks(batch_tasks)

    fits = {}
    for name, outcome in outcomes.items():
        if isinstance(outcome, LatentzooError):
            failures[name] = outcome
        else:
            fits[name] = decode_fit(get_family_kind(models[name]), outcome, models[name])
    if not fits:
        name, first_error = next(iter(failures.items()))
        raise type(first_error)(f"nothing could be fitted; {name}: {first_error}") from first_error
    panel = Panel(fits, failures, batch.resumed_count)
    if failures or not all(fit.converged for fit in fits.values()):
        message = f"{_format_headline(panel)} {_list_failures(panel)[0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return panel


def _deduplicate_models(models: Mapping[Any, Model]) -> dict[Any, Model]:
    """Replace equal zoo models by one instance, so that they share their compiled code."""
    instances: dict[str, Model] = {}
    deduplicated = dict(models)
    for name, model in models.items():
        if isinstance(model, Model) and (specification := encode_specification(model)):
            deduplicated[name] = instances.setdefault(json.dumps(specification), model)
    return deduplicated


def _compute_padded_length(length: int, max_length: int) -> int:
    """Halve `max_length` while `length` still fits, so that tables of similar length share compiled code."""
    halving_count = (max_length // length).bit_length() - 1
    return max_length >> halving_count


def _fit_and_encode(
    model: Model, data: Any, settings: FitSettings, padded_length: int, states: Sequence[str]
) -> dict[str, Any]:
    fit = fit_model(model, data, settings, padded_length)
    if isinstance(fit, Fit):
        for kind in states:
            fit.states(kind)  # caches the table in the fit
    return fit.family.file_layout.encode(fit)


def _format_headline(panel: Panel) -> str:
    converged_count = sum(fit.converged for fit in panel.fits.values())
    return (
        f"{converged_count:,} of {len(panel.fits) + len(panel.failures):,} fits converged; "
        f"{len(panel.fits) - converged_count:,} did not, and {len(panel.failures):,} failed."
    )


def _list_failures(panel: Panel) -> list[str]:
    """A line for each fit that failed or did not converge."""
    table = panel.table
    return [f"{name}: {status}" for name, status in table.loc[~table["converged"], "status"].items()]
