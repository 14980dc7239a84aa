"""Joining reports."""

import functools
import operator

from hypothesis import given
from hypothesis import strategies as st

from latentzoo.report.output import Report

FIELDS = ("record", "tables", "figures", "files")


def list_leaves(entries):
    return [
        leaf
        for entry in entries.values()
        for leaf in (list_leaves(entry) if isinstance(entry, dict) else [entry])
    ]


@given(st.lists(st.sets(st.sampled_from(["a", "b", "part2", "part2_a", "part3_b"])), min_size=2, max_size=4))
def test_add_any_names_loses_no_entry(name_sets):
    entries = [{name: (number, name) for name in names} for number, names in enumerate(name_sets)]
    joined = functools.reduce(
        operator.add, (Report("", *[report_entries] * len(FIELDS)) for report_entries in entries)
    )
    expected = sorted(value for report_entries in entries for value in report_entries.values())
    for field in FIELDS:
        assert sorted(list_leaves(getattr(joined, field))) == expected
        assert getattr(joined, field).items() >= entries[0].items()


def test_add_second_fit_unconverged_is_flagged_on_page():
    joined = Report("First.", {"converged": True}) + Report("Second.", {"converged": False, "rows": 3})
    assert joined.record == {"converged": True, "rows": 3, "part2": {"converged": False}}
    assert "Not every fit converged" in joined.html()
