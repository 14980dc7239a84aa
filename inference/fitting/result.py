"""What the fits of all model families share."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from latentzoo._base.display import extract_summary_lines, render_fragment
from latentzoo._base.errors import ModelError
from latentzoo._base.files import create_output_directory
from latentzoo.inference.diagnostics.diagnosis import CheckResult, Diagnosis, tabulate_checks
from latentzoo.inference.estimation.results import EstimationResult
from latentzoo.inference.estimation.statistics import RunStatistics
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.specification import encode_specification

from .family import ModelFamily
from .file_format import FACTS_PREFIX, ModelIdentity
from .netcdf import SavedDocument, write_document

if TYPE_CHECKING:
    from xarray import DataTree

_SIGNATURE_TOLERANCE = 1e-7  # relative and absolute; above the rounding differences between JAX releases


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result(ABC):
    """The estimates and convergence checks that every fit has.

    Attributes:
        name: The model's name.
        method: As passed to `fit`.
        seed: As passed to `fit`.
        options: The method's options, as passed to `fit`.
        versions: Versions of the libraries that made the fit, by name.
        model: None for a user-defined model that was loaded without it.
        estimation: What the estimator returned.
        run_statistics: The cost of the run.
        model_identity: For a loaded fit, what its file recorded about the model.
        cached_tables: Tables that were costly to compute, by name.
    """

    family: ClassVar[ModelFamily[Any, Any]]

    name: str
    method: str
    seed: int
    options: dict[str, Any]
    versions: dict[str, str]
    model: Model | None
    estimation: EstimationResult
    run_statistics: RunStatistics
    model_identity: ModelIdentity | None = None
    cached_tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    @abstractmethod
    def bayesian(self) -> bool:
        """Whether the fit holds posterior draws."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the data that were passed to `fit`."""

    @cached_property
    @abstractmethod
    def idata(self) -> DataTree:
        """The draws as an ArviZ DataTree."""

    @abstractmethod
    def update(self, new_rows: Any, *, seconds: float | None = None) -> Self:
        """Fit these data and later ones together, starting from this fit.

        Args:
            new_rows: The later rows or documents.
            seconds: Time limit, as for `fit`.

        Returns:
            A new fit by the same method and options.

        Raises:
            DataError: If `new_rows` do not continue the fitted data.
            ModelError: If the fit was loaded without its model.
        """

    @abstractmethod
    def _compute_signature(self) -> np.ndarray:
        """Return numbers that nearly any change to `model` alters."""

    @abstractmethod
    def _run_checks(self) -> Iterable[CheckResult]: ...

    @property
    def params(self) -> dict[str, Any]:
        """Each free parameter's estimate; for a Bayesian fit, its posterior mean."""
        return self.estimation.params

    @property
    def estimates(self) -> pd.DataFrame:
        """The table of estimates, which `summary` returns a copy of."""
        return self.estimation.estimates

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimates, or of the posterior."""
        return self.estimation.covariance

    @property
    def converged(self) -> bool:
        """Whether the method passed its convergence checks."""
        return self.estimation.converged

    @property
    def status(self) -> str:
        """The outcome of the convergence checks, in words."""
        return self.estimation.status

    @property
    def facts(self) -> dict[str, Any]:
        """The run's statistics by name, such as the sampler, the filter and the seconds spent."""
        return {
            key.removeprefix(FACTS_PREFIX): value
            for key, value in self.family.file_layout.encode(self).items()
            if key.startswith(FACTS_PREFIX)
        }

    @property
    def log_evidence(self) -> float:
        """The log of the marginal likelihood; NaN if the method gives none that can be trusted."""
        evidence = self.estimation.evidence
        return evidence.log_evidence if evidence else math.nan

    @property
    def log_evidence_error(self) -> float:
        """The Monte Carlo standard error of `log_evidence`."""
        evidence = self.estimation.evidence
        return evidence.standard_error if evidence else math.nan

    def summary(self) -> pd.DataFrame:
        """Return each parameter's estimate, its uncertainty, a 95% interval and any caution."""
        return self.estimates.copy()

    def declared(self) -> Model:
        """Return the model.

        Raises:
            ModelError: If the fit was loaded without it.
        """
        if self.model is None:
            raise ModelError(
                f"this operation needs the model's code: load the fit with lz.load(path, model={self.name})"
            )
        return self.model

    def diagnose(self) -> Diagnosis:
        """Return the outcome of every check that applies to this fit, with advice on each failure."""
        return Diagnosis(self._get_or_compute_table("diagnosis", lambda: tabulate_checks(self._run_checks())))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every result to a netCDF file, which `latentzoo.load` and ArviZ both read.

        Args:
            path: The file to write or replace. Missing directories are created.

        Raises:
            DataError: If the file cannot be written. An existing file is then unchanged.
        """
        create_output_directory(Path(path).parent)
        fit = self._prepare_for_saving()
        if self.model is not None:
            identity = ModelIdentity(
                signature=self._compute_signature(), specification=encode_specification(self.model)
            )
            fit = replace(fit, model_identity=identity)
        entries = self.family.file_layout.encode(fit)
        document = SavedDocument(self.family.kind.value, self.fingerprint, entries)
        write_document(Path(path), document, self.idata)

    def record(self) -> dict[str, Any]:
        """Return the main results as plain values, ready for JSON."""
        table = self.summary().replace([np.inf, -np.inf], np.nan).astype(object)
        return {
            "model": self.name,
            "method": self.method,
            "seed": self.seed,
            "converged": self.converged,
            "status": self.status,
            **self.facts,
            "estimates": table.where(table.notna(), None).to_dict("index"),
        }

    def _prepare_for_saving(self) -> Self:
        return self

    def _get_or_compute_table(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        if name not in self.cached_tables:
            self.cached_tables[name] = compute()
        return self.cached_tables[name].copy()

    def _build_display_table(self) -> pd.DataFrame:
        return self.summary()

    def _repr_html_(self) -> str:
        return render_fragment(extract_summary_lines(repr(self)), self._build_display_table())


def verify_model(fit: Result, path: str | os.PathLike[str]) -> Result:
    """Check that the model attached to a loaded fit is the one that was fitted.

    Args:
        fit: A loaded fit, with its `model` set.
        path: The file that it was loaded from, for messages.

    Returns:
        `fit`.

    Raises:
        ModelError: If the model's parameters, priors or equations differ.
    """
    assert fit.model_identity is not None
    expected = fit.model_identity.signature
    try:
        signature = fit._compute_signature()
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    if signature.shape != expected.shape or not np.allclose(
        signature, expected, rtol=_SIGNATURE_TOLERANCE, atol=_SIGNATURE_TOLERANCE, equal_nan=True
    ):
        raise ModelError(
            f"{path}: {fit.declared().name} is not the model that was fitted: its priors or equations differ"
        )
    return fit
