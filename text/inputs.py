"""Checks that documents are texts or lists of tokens, so that nothing is read by its printed form."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentzoo._base.errors import DataError

_COUNTS_REMEDY = "give counts with their words, as lz.text.Bag(counts, words)"


def require_text(text: object, name: str) -> None:
    """Raise DataError unless the parameter `name` is one string."""
    if not isinstance(text, str):
        raise DataError(f"{name} must be a str, got {type(text).__name__}{_format_remedy(text)}")


def get_document_column(documents: Any) -> pd.Series:
    """Get one value for each document, from a table's column `text` or from a sequence.

    Raises:
        DataError: `documents` is not an ordered, one-dimensional collection.
    """
    if isinstance(documents, pd.DataFrame):
        if list(documents.columns).count("text") != 1:
            raise DataError(f"a table of documents needs one column 'text'; or {_COUNTS_REMEDY}")
        return documents["text"]
    if isinstance(documents, pd.Series):
        return documents
    is_matrix = sparse.issparse(documents) or getattr(documents, "ndim", 1) != 1
    if is_matrix or isinstance(documents, str | bytes | Mapping | Set) or not isinstance(documents, Iterable):
        raise DataError(
            "documents must be a list of texts, or a table with a column 'text', "
            f"got {type(documents).__name__}{_format_remedy(documents)}"
        )
    return pd.Series(
        documents.to_pylist() if hasattr(documents, "to_pylist") else list(documents), dtype=object
    )


def convert_to_texts(column: pd.Series) -> pd.Series:
    """Convert a column to strings, of which a missing one is empty.

    Raises:
        DataError: A value is neither text nor missing.
    """
    if pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object)
        for position, (value, is_missing) in enumerate(zip(column, column.isna(), strict=True)):
            if not is_missing:
                require_text(value, f"document {position}")
    return column.fillna("").astype(str)


def has_token_lists(column: pd.Series) -> bool:
    """Tell whether the first document that is not missing is a sequence, and not a text."""
    if isinstance(column.dtype, pd.StringDtype):
        return False
    return _is_sequence(next((value for value in column if not _is_missing(value)), None))


def convert_to_token_lists(column: pd.Series) -> list[list[str]]:
    """Convert a column to lists of tokens, of which a missing one is empty.

    Raises:
        DataError: A value is not a sequence of strings.
    """
    token_lists = []
    for position, value in enumerate(column):
        if not (_is_sequence(value) or _is_missing(value)):
            raise DataError(
                f"document {position} must be a list of tokens like the first, got {type(value).__name__}"
            )
        tokens = list(value) if _is_sequence(value) else []
        for token_type in set(map(type, tokens)):
            if not issubclass(token_type, str):
                raise DataError(
                    f"document {position} needs str tokens, got {token_type.__name__}; {_COUNTS_REMEDY}"
                )
        token_lists.append(tokens)
    return token_lists


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _is_missing(value: object) -> bool:
    return pd.api.types.is_scalar(value) and pd.isna(value)


def _format_remedy(value: object) -> str:
    if isinstance(value, bytes):
        return "; decode it first"
    if isinstance(value, Mapping):
        return "; for texts by name, use pandas.Series(documents)"
    if sparse.issparse(value) or getattr(value, "ndim", 0) > 1:
        return f"; {_COUNTS_REMEDY}"
    return ""
