"""Expanding a TOML file's grid."""

import math

from hypothesis import given
from hypothesis import strategies as st

from latentzoo.cli.variants import read_variants


@given(st.lists(st.integers(1, 4), max_size=4), st.integers(0, 3))
def test_read_variants_any_grid_has_each_combination_once(tmp_path_factory, axis_lengths, variant_count):
    lines = ['model = "sv"', "[grid]"]
    lines += [f"fix.p{index} = {list(range(length))}" for index, length in enumerate(axis_lengths)]
    lines += [f"[variants.v{index}]\nfix.q = {index}" for index in range(variant_count)]
    path = tmp_path_factory.mktemp("grid") / "a.toml"
    path.write_text("\n".join(lines))
    variants = read_variants(path).variants
    assert len(variants) == max(variant_count, 1) * math.prod(axis_lengths)
    assert len({repr(variant) for variant in variants.values()}) == len(variants)
