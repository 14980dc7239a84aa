"""Converts the documents of earlier file formats to the current one, a version at a time.

A migration works on keys and plain values alone, so it never changes once its formats are released.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from .netcdf import FORMAT_VERSION, SavedDocument

_FORMAT_1_ARRAY_KEYS = {
    "centre": "central_point",
    "summits": "mode_points",
    "values": "draws",
    "u": "unconstrained_draws",
    "watched": "monitored_words",
    "likeness": "topic_similarities",
    "mixing": "document_topic_prior",
    "climb": "warmup_log_densities",
}
_FORMAT_1_SCALAR_KEYS = ("smc2.population.position", "smc2.population.variance", "smc2.population.stages")


def migrate_document(document: SavedDocument) -> SavedDocument:
    """Return `document` in the current format.

    Raises:
        KeyError: If its version is unknown, or it lacks an entry that its version requires.
    """
    while document.version < FORMAT_VERSION:
        entries = _MIGRATIONS[document.version](document)
        document = replace(document, entries=entries, version=document.version + 1)
    return document


def _migrate_format_1(document: SavedDocument) -> dict[str, Any]:
    """Flatten the nested dicts, and store explicitly what format 1 left implicit."""
    entries = dict(document.entries)
    entries["cached_tables"] = entries.pop("kept")
    for section in ("facts", "tables", "schema"):
        entries |= {f"{section}.{key}": value for key, value in entries.pop(section).items()}
    identity = entries.pop("schema.identity")
    entries["model.signature"] = identity["signature"]
    entries["model.specification"] = identity["recipe"]
    entries |= _migrate_format_1_arrays(entries.pop("arrays"), entries.get("facts.sampler"))

    if document.kind == "topics":
        entries["schema.words"] = pd.Index(entries["schema.words"], dtype=object)
        entries["counts.shape"] = (len(entries["schema.documents"]), len(entries["schema.words"]))
        return entries
    # The earliest files lack these two.
    entries.setdefault("facts.length", len(entries["data"]))
    entries.setdefault("mode_points", entries["central_point"][None])
    entries["schema.variables"] = [
        {"name": name, "shape": shape, "dims": dims} for name, shape, dims in entries["schema.variables"]
    ]
    if "tables.starts" in entries:
        # Format 1 recorded these only in the notes of the estimates.
        notes = entries["estimates"]["note"]
        entries["boundary_labels"] = list(notes.index[notes.isin(["at lower bound", "at upper bound"])])
        entries["unidentified_labels"] = list(notes.index[notes == "not identified"])
    return entries


def _migrate_format_1_arrays(arrays: dict[str, Any], sampler_name: str | None) -> dict[str, Any]:
    entries: dict[str, Any] = {"sample_stats": {}}
    for key, array in arrays.items():
        match key.split(".", 1):
            case ["stats", name]:
                entries["sample_stats"][name] = array
            case ["draws", name]:
                entries.setdefault("draws", {})[name] = array
            case ["survey", name]:
                entries[f"mcmc.{name}"] = array
            case ["progress", name]:
                entries[f"{sampler_name}.{name}"] = array
            case _:
                entries[_FORMAT_1_ARRAY_KEYS.get(key, key)] = array
    for key in entries.keys() & _FORMAT_1_SCALAR_KEYS:
        entries[key] = entries[key].item()
    return entries


# By the version that each one reads.
_MIGRATIONS: dict[int, Callable[[SavedDocument], dict[str, Any]]] = {1: _migrate_format_1}
