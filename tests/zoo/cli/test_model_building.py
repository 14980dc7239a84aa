"""The data type by which the command line reads a model's files."""

import pytest

from latentzoo import DataError
from latentzoo.cli.model_building import _select_data_type
from latentzoo.models._registry import DATA_TYPES, list_entries


def test_entries_every_model_states_its_data_type():
    assert [
        entry.name for entry in list_entries() if entry.is_model and entry.data_type not in DATA_TYPES
    ] == []


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["yield-curve", "gaussian_affine", "nelson-siegel"], "yields"),
        (["sv", "gprsv", "gp-vol"], "returns"),
        (["sv", "pmr-beta"], "factors"),
        (["lda"], "documents"),
        ([], "returns"),
    ],
)
def test_select_data_type_zoo_models_need_no_file(names, expected):
    assert _select_data_type(names, files=[], inputs=None) == expected


def test_select_data_type_incompatible_models_are_refused():
    with pytest.raises(DataError, match="sv reads returns, yield-curve reads yields"):
        _select_data_type(["sv", "yield-curve"], files=[], inputs=None)
