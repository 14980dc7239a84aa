"""The registry of the zoo's functions. Their files are parsed, because importing JAX takes a second."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

DATA_TYPES = ("yields", "returns", "factors", "series", "documents")


class RegistryEntry(NamedTuple):
    """A public function of the zoo. Of a model, `data_type` says how the command line reads its files."""

    module: str
    name: str
    summary: str  # the first line of its docstring
    is_model: bool
    data_type: str | None  # the file's DATA_TYPE, one of DATA_TYPES


@cache
def list_entries() -> list[RegistryEntry]:
    """Return every function that is named in its file's `__all__`."""
    return [
        entry for path in sorted(Path(__file__).parent.glob("[!_]*.py")) for entry in _parse_entries(path)
    ]


def _parse_entries(path: Path) -> Iterator[RegistryEntry]:
    body = ast.parse(path.read_bytes()).body
    public_names = _get_constant(body, "__all__") or ()
    data_type = _get_constant(body, "DATA_TYPE")
    for node in body:
        if isinstance(node, ast.FunctionDef) and node.name in public_names:
            summary = (ast.get_docstring(node) or "").partition("\n")[0]
            is_model = node.returns is not None and ast.unparse(node.returns).endswith("Model")
            yield RegistryEntry(path.stem, node.name, summary, is_model, data_type)


def _get_constant(body: list[ast.stmt], name: str) -> Any:
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return ast.literal_eval(node.value)
    return None
