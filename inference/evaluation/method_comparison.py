"""`compare_methods`: every method on one model and one data set, side by side."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from latentzoo._base import progress
from latentzoo._base.display import extract_summary_lines, render_fragment
from latentzoo._base.errors import ConvergenceWarning, InferenceError, NotApplicableError, get_choice
from latentzoo.inference.fitting.api import fit_model
from latentzoo.inference.fitting.family import FamilyKind, FitSettings
from latentzoo.inference.fitting.registry import get_family_kind, get_fit_type
from latentzoo.inference.fitting.result import Result
from latentzoo.inference.model.model import Model

from .method_scores import MethodScores, score_state_space_methods
from .topic_comparison import score_topic_methods, split_documents


@dataclass(frozen=True)
class _Scoring:
    split: Callable[[Model, Any], tuple[Any, Any]]  # the data into those to fit and those to hold out
    score: Callable[[Mapping[str, Any], Any], MethodScores]  # the fits, given the held-out data


_SCORING = {
    FamilyKind.STATE_SPACE: _Scoring(lambda model, data: (data, None), score_state_space_methods),
    FamilyKind.TOPICS: _Scoring(split_documents, score_topic_methods),
}


@dataclass(frozen=True, repr=False)
class MethodComparison:
    """The fits of one model by several methods.

    Attributes:
        table: A row for each method. `gap_mcse` is its largest distance from the `reference` in Monte
            Carlo errors of the difference, and `gap_sd` the same in posterior standard deviations.
        fits: The fit of each method that gave one.
        reference: The method from which gaps are measured, if any qualifies.
        disagreeing_methods: Exact samplers that differ from the reference beyond Monte Carlo error.
    """

    table: pd.DataFrame
    fits: dict[str, Any]
    reference: str | None
    disagreeing_methods: list[str] = field(default_factory=list)

    def _repr_html_(self) -> str:
        return render_fragment(extract_summary_lines(repr(self)), self.table)

    def __repr__(self) -> str:
        if self.reference:
            headline = f"Gaps are from {self.reference}."
        else:
            headline = "No sampler converged, so there is no reference."
        table = self.table.drop(columns="note").dropna(subset="run_s")
        notes = [f"{name}: {note}" for name, note in self.table["note"].items() if note]
        return "\n".join([headline, table.to_string(float_format="{:.4g}".format, na_rep="-"), *notes])


def compare_methods(
    model: Model,
    data: Any,
    methods: Sequence[str] | None = None,
    *,
    seconds: float | None = 60.0,
    seed: int = 0,
    filter: str = "auto",
    particles: int | None = None,
) -> MethodComparison:
    """Fit one model in every way that applies.

    A topic model is fitted to the earlier documents by each method, and scored on the last quarter.

    Args:
        model: A state-space or topic model.
        data: As for `fit`.
        methods: `"mle"` and names of samplers; by default, all.
        seconds: Time limit of each method. One that reaches it is shown as not converged.
        seed: As for `fit`.
        filter: As for `fit`.
        particles: As for `fit`.

    Returns:
        The fits and their comparison. A method that fails or does not apply has only a note.

    Raises:
        DataError: If the data or the name of a method is invalid.
    """
    kind = get_family_kind(model)
    all_variants = get_fit_type(kind).family.method_variants
    variants = {name: get_choice("method", name, all_variants) for name in methods or all_variants}
    training_data, heldout_data = _SCORING[kind].split(model, data)
    settings = FitSettings(seed=seed, filter=filter, particles=particles, seconds=seconds, checkpoint=False)
    fits = {}
    notes = {}
    for name, (method, options) in variants.items():
        try:
            with progress.track_progress(name):
                fits[name] = fit_model(
                    model, training_data, replace(settings, method=method, options=options)
                )
        except NotApplicableError as error:
            notes[name] = f"does not apply: {error.reason}"
        except InferenceError as error:
            notes[name] = f"failed: {error}"
    if not any(fit.converged for fit in fits.values()):
        warnings.warn(f"{model.name}: no method converged", ConvergenceWarning, stacklevel=2)

    scores = _SCORING[kind].score(fits, heldout_data)
    notes |= {name: _format_note(name, fit, scores) for name, fit in fits.items()}
    table = scores.table.reindex(pd.Index(list(variants), name="method")).assign(
        compile_s=pd.Series({name: fit.run_statistics.compile_seconds for name, fit in fits.items()}),
        run_s=pd.Series({name: fit.run_statistics.run_seconds for name, fit in fits.items()}),
        note=pd.Series(notes),
    )
    return MethodComparison(table, fits, scores.reference, scores.disagreeing_methods)


def _format_note(name: str, fit: Result, scores: MethodScores) -> str:
    if name in scores.disagreeing_methods:
        return "DISAGREES with the reference by more than Monte Carlo error"
    return "" if fit.converged and name not in scores.approximate_methods else fit.status
