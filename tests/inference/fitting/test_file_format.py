"""The mapping between fits and files, and the migration of format 1.

`python tests/saved/write_fits.py DIRECTORY NAME ...` wrote the files, from simulated data.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import latentzoo as lz
from latentzoo.inference.fitting.file_format import STATE_SPACE_FIT_LAYOUT, TOPIC_FIT_LAYOUT
from latentzoo.inference.fitting.migrations import migrate_document
from latentzoo.inference.fitting.netcdf import read_document
from latentzoo.inference.fitting.storage import decode_fit
from latentzoo.inference.runtime.file_layout import ListOf, OneOf, Record
from latentzoo.inference.runtime.serialization import encode_arrays

SAVED_DIRECTORY = Path(__file__).parents[2] / "saved"
SAVED_PATHS = sorted(SAVED_DIRECTORY.glob("format-*/*.nc"))

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")


def format_test_id(path):
    return f"{path.parent.name}/{path.stem}"


def walk_records(layout):
    if isinstance(layout, Record):
        yield layout
        for field_layout in layout.fields.values():
            yield from walk_records(field_layout)
    elif isinstance(layout, OneOf):
        for alternative in layout.layouts.values():
            yield from walk_records(alternative)
    elif isinstance(layout, ListOf):
        yield from walk_records(layout.item_layout)


def list_field_names(record_type):
    if dataclasses.is_dataclass(record_type):
        return {field.name for field in dataclasses.fields(record_type)}
    return set(getattr(record_type, "_fields", ()))


@pytest.mark.parametrize(
    ("fit_type", "layout"), [(lz.Fit, STATE_SPACE_FIT_LAYOUT), (lz.TopicFit, TOPIC_FIT_LAYOUT)]
)
def test_layout_maps_every_field(fit_type, layout):
    assert layout.fields.keys() == list_field_names(fit_type) - {"model"}
    for record in walk_records(layout):
        assert list_field_names(record.constructor) <= record.fields.keys()


@pytest.mark.parametrize("path", SAVED_PATHS, ids=format_test_id)
def test_layout_round_trip_keeps_every_saved_entry(path):
    document = migrate_document(read_document(path))
    fit = decode_fit(document.kind, document.entries, None)
    entries = fit.family.file_layout.encode(fit)
    expected = {key: value for key, value in document.entries.items() if value is not None}
    assert entries.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_equal(encode_arrays(entries[key]), encode_arrays(value), err_msg=key)


@pytest.mark.parametrize("path", sorted(SAVED_DIRECTORY.glob("format-1/own-*.nc")), ids=format_test_id)
def test_facts_of_format_1_file_equal_its_saved_facts(path):
    np.testing.assert_equal(lz.load(path).facts, read_document(path).entries["facts"])


@pytest.mark.parametrize(
    ("note", "boundary_labels", "unidentified_labels"),
    [
        ("", [], []),
        ("at lower bound", ["level"], []),
        ("at upper bound", ["level"], []),
        ("not identified", [], ["level"]),
    ],
)
def test_migrate_document_converts_format_1_notes_to_labels(note, boundary_labels, unidentified_labels):
    document = read_document(SAVED_DIRECTORY / "format-1" / "own-mle.nc")
    document.entries["estimates"]["note"] = note
    fit = decode_fit(document.kind, migrate_document(document).entries, None)
    assert fit.boundary == boundary_labels
    assert fit.estimation.optimization.unidentified_labels == unidentified_labels


@pytest.mark.parametrize("path", sorted(SAVED_DIRECTORY.glob("format-2/*.nc")), ids=format_test_id)
def test_load_format_2_file_returns_recorded_values(path):
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    fit = lz.load(path)
    assert (fit.method, fit.fingerprint) == (expected["method"], expected["fingerprint"])
    np.testing.assert_equal(fit.params, expected["params"])
    summary = fit.summary()[expected["summary"]["columns"]]
    np.testing.assert_allclose(summary, expected["summary"]["values"], rtol=1e-12)
