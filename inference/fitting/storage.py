"""Turns a saved file, or the entries of one, back into a fit."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from latentzoo._base.errors import DataError, LatentzooError
from latentzoo.inference.model.model import Model
from latentzoo.inference.model.specification import Registry, decode_specification
from latentzoo.inference.runtime.file_layout import Entries

from .family import FamilyKind
from .migrations import migrate_document
from .netcdf import read_document
from .registry import get_fit_type
from .result import Result, verify_model
from .runner import warn_if_not_converged


def decode_fit(kind: FamilyKind, entries: Entries, model: Model | None) -> Result:
    """Build a fit from the entries that its family's `file_layout` encoded, and attach `model` unchecked."""
    fit_type = get_fit_type(kind)
    return fit_type(**fit_type.family.file_layout.decode(entries), model=model)


def load_fit(
    path: str | os.PathLike[str], model: Model | None, zoo: Registry, migrate_fit: Callable[[Result], Result]
) -> Result:
    """Load a fit of any format version.

    Args:
        path: The file that `Result.save` wrote.
        model: The model that was fitted. If None, a zoo model is rebuilt from the file.
        zoo: The functions that the file may name.
        migrate_fit: Applies the migrations that depend on the model, before the model is checked.

    Returns:
        The fit. Its `model` is None if none was given and none could be rebuilt.

    Raises:
        DataError: If the file is missing, damaged or of a later format.
        ModelError: If `model` differs from the one that was fitted.
    """
    fit = _read_fit(Path(path))
    assert fit.model_identity is not None
    specification = fit.model_identity.specification
    if model is not None:
        fit = verify_model(migrate_fit(replace(fit, model=model)), path)
    elif specification is not None:
        try:
            rebuilt_model = decode_specification(specification, zoo)
            fit = verify_model(migrate_fit(replace(fit, model=rebuilt_model)), path)
        except (LatentzooError, KeyError, TypeError) as error:
            warnings.warn(
                f"{path}: the results are loaded, but this release cannot rebuild their model ({error})",
                stacklevel=3,
            )
    warn_if_not_converged(fit, stacklevel=3)
    return fit


def _read_fit(path: Path) -> Result:
    if not path.is_file():
        raise DataError(f"{path}: no such file")
    try:
        document = migrate_document(read_document(path))
        return decode_fit(FamilyKind(document.kind), document.entries, None)
    except DataError:
        raise
    # h5py raises RuntimeError for any HDF5 error that it has no other class for.
    except OSError, LookupError, TypeError, ValueError, RuntimeError:
        raise DataError(f"{path}: not a fit saved by latentzoo, or a damaged one") from None
