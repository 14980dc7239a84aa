"""Writing a report replaces the earlier report's files, all or none, and no other file."""

import errno
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from latentzoo import DataError
from latentzoo._base.files import compute_file_digest, replace_atomically
from latentzoo.report.directory import replace_run
from latentzoo.report.output import Report
from latentzoo.report.provenance import Provenance

MANIFEST = ".latentzoo.json"


def write_run(directory, label, names, input_paths=()):
    writers = dict.fromkeys(names, lambda path: path.write_text(label))
    replace_run(directory, writers, input_paths)


def read_files(directory):
    """Return the content of every file but the manifest and the lock, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_text(errors="replace")
        for path in directory.rglob("*")
        if path.is_file() and path.name not in (MANIFEST, ".latentzoo.lock")
    }


NAME_SETS = st.sets(st.sampled_from(["a.csv", "b.csv", "fit.nc", "fits/1.nc", "fits/2.nc"]))


@given(st.lists(NAME_SETS, min_size=1, max_size=3), NAME_SETS)
def test_replace_run_any_sequence_leaves_last_run_and_user_files(tmp_path_factory, runs, user_names):
    directory = tmp_path_factory.mktemp("out")
    for name in user_names:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text("user")
    last_run = {}
    for number, names in enumerate(runs):
        if names & user_names:
            with pytest.raises(DataError, match="not a result of an earlier run"):
                write_run(directory, f"run {number}", names)
        else:
            write_run(directory, f"run {number}", names)
            last_run = dict.fromkeys(names, f"run {number}")
        assert read_files(directory) == last_run | dict.fromkeys(user_names, "user")
        assert all(any(path.iterdir()) for path in directory.iterdir() if path.is_dir())


@pytest.mark.parametrize("new_name", ["a.csv", "other.csv"])
def test_replace_run_edited_result_is_refused(tmp_path, new_name):
    write_run(tmp_path, "old", ["a.csv"])
    (tmp_path / "a.csv").write_text("edited")
    with pytest.raises(DataError, match=r"a\.csv was edited"):
        write_run(tmp_path, "new", [new_name])
    assert read_files(tmp_path) == {"a.csv": "edited"}


@pytest.mark.parametrize(
    "input_name", ["out", "out/fits", "out/fits/1.nc", "out/../out/fits/1.nc", "link.nc"]
)
def test_replace_run_earlier_result_as_input_is_refused(tmp_path, input_name):
    directory = tmp_path / "out"
    write_run(directory, "old", ["fits/1.nc"])
    (tmp_path / "link.nc").symlink_to(directory / "fits/1.nc")
    with pytest.raises(DataError, match="is an input"):
        write_run(directory, "new", ["forecast.csv"], [tmp_path / input_name])
    assert read_files(directory) == {"fits/1.nc": "old"}


def test_replace_run_subdirectory_of_input_is_rewritten(tmp_path):
    write_run(tmp_path, "fit", ["fit.nc"])
    for label in ("first", "second"):
        write_run(tmp_path / "next", label, ["forecast.csv"], [tmp_path])
    write_run(tmp_path, "refit", ["fit.nc"])
    assert read_files(tmp_path) == {"fit.nc": "refit", "next/forecast.csv": "second"}


@pytest.mark.parametrize(("link", "target"), [("a.csv", "user/1.nc"), ("a.csv", "missing"), ("fits", "user")])
def test_replace_run_symbolic_link_is_neither_replaced_nor_followed(tmp_path, link, target):
    write_run(tmp_path / "user", "user", ["1.nc"])
    directory = tmp_path / "out"
    directory.mkdir()
    (directory / link).symlink_to(tmp_path / target)
    with pytest.raises(DataError, match=f"{link} is not a result"):
        write_run(directory, "new", ["a.csv", "fits/2.nc"])
    assert (directory / link).is_symlink()
    assert read_files(tmp_path / "user") == {"1.nc": "user"}


def test_replace_run_linked_directory_is_written_through(tmp_path):
    write_run(tmp_path / "real", "old", ["a.csv"])
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_run(tmp_path / "link", "new", ["b.csv"])
    assert read_files(tmp_path / "real") == {"b.csv": "new"}


def test_replace_run_file_as_directory_is_refused(tmp_path):
    (tmp_path / "notes").write_text("user")
    with pytest.raises(DataError, match="notes: cannot be used"):
        write_run(tmp_path / "notes", "new", ["a.csv"])
    assert read_files(tmp_path) == {"notes": "user"}


def test_replace_run_manifest_entry_outside_directory_is_ignored(tmp_path):
    outside = tmp_path / "notes"
    outside.write_text("user")
    (tmp_path / "out").mkdir()
    digests = dict.fromkeys(["../notes", str(outside)], compute_file_digest(outside))
    (tmp_path / "out" / MANIFEST).write_text(json.dumps({"sha256": digests}))
    write_run(tmp_path / "out", "new", ["a.csv"])
    assert read_files(tmp_path) == {"notes": "user", "out/a.csv": "new"}


def test_replace_run_full_disk_leaves_earlier_run(tmp_path):
    def raise_disk_full(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_run(tmp_path, "old", ["a.csv", "b.csv"])
    with pytest.raises(DataError, match="No space left"):
        replace_run(tmp_path, {"a.csv": lambda path: path.write_text("new"), "b.csv": raise_disk_full})
    assert read_files(tmp_path) == {"a.csv": "old", "b.csv": "old"}


def test_replace_atomically_interrupted_write_leaves_report_file(tmp_path):
    Report("old", {}).write(tmp_path)
    with pytest.raises(KeyboardInterrupt), replace_atomically(tmp_path / "summary.txt") as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert (tmp_path / "summary.txt").read_text() == "old\n"
    assert {path.name for path in tmp_path.glob("*summary*")} == {"summary.json", "summary.txt"}


RENAME_COUNT = 6  # two files and the manifest, out and in


@pytest.mark.parametrize("failing_index", range(RENAME_COUNT))
def test_replace_run_interrupted_at_any_rename_restores_earlier_run(tmp_path, monkeypatch, failing_index):
    write_run(tmp_path, "old", ["a.csv", "fits/1.nc"])
    rename = Path.rename
    sources = []

    def rename_then_interrupt(source, target):
        rename(source, target)
        sources.append(source)
        if len(sources) == failing_index + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_run(tmp_path, "new", ["a.csv", "b.csv"])
    assert read_files(tmp_path) == {"a.csv": "old", "fits/1.nc": "old"}
    write_run(tmp_path, "last", ["c.csv"])
    assert read_files(tmp_path) == {"c.csv": "last"}


KILLED_WRITE = """
import os, pathlib, sys
from latentzoo.report.directory import replace_run
rename = pathlib.Path.rename
remaining = iter(range(int(sys.argv[2])))
pathlib.Path.rename = lambda *paths: os._exit(9) if next(remaining, None) is None else rename(*paths)
replace_run(sys.argv[1], dict.fromkeys(["a.csv", "b.csv"], lambda path: path.write_text("new")))
"""


@pytest.mark.parametrize("rename_count", range(RENAME_COUNT))
def test_replace_run_killed_at_any_rename_mixes_no_runs_and_next_run_cleans_up(tmp_path, rename_count):
    write_run(tmp_path, "old", ["a.csv", "fits/1.nc"])
    assert subprocess.call([sys.executable, "-c", KILLED_WRITE, tmp_path, str(rename_count)]) == 9
    assert len({label for name, label in read_files(tmp_path).items() if not name.startswith(".")}) <= 1
    write_run(tmp_path, "last", ["a.csv"])
    assert read_files(tmp_path) == {"a.csv": "last"}


def test_replace_run_concurrent_writers_leave_one_whole_run(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda label: write_run(tmp_path, label, ["a.csv", f"{label}.csv"]), "wxyz"))
    files = read_files(tmp_path)
    assert files == dict.fromkeys(["a.csv", f"{files['a.csv']}.csv"], files["a.csv"])


def write_legacy_report(directory):
    tables = {"smoothed_states": pd.DataFrame({"x": [1.0]}), "a b": pd.DataFrame({"x": [2.0]})}
    figures = {"states": lambda: Figure(figsize=(1, 1))}
    Report("old", {}, tables, figures, {"fit.nc": lambda path: path.write_text("old")}).write(directory)
    (directory / MANIFEST).unlink()


def test_write_directory_without_manifest_archives_earlier_report(tmp_path):
    write_legacy_report(tmp_path)
    (tmp_path / "a b.csv").write_text("edited")
    old_files = read_files(tmp_path)
    user_files = {"prices.csv": "user", "photo.png": "user"}
    for name, text in user_files.items():
        (tmp_path / name).write_text(text)
    with pytest.warns(UserWarning, match="earlier-run"):
        Report("new", {}).write(tmp_path)
    assert read_files(tmp_path / "earlier-run") == old_files
    visible_names = {path.name for path in tmp_path.glob("[!.]*")}
    assert visible_names == {"report.html", "summary.txt", "summary.json", "earlier-run", *user_files}


def test_write_directory_without_manifest_as_input_is_refused(tmp_path):
    write_legacy_report(tmp_path)
    old_files = read_files(tmp_path)
    with pytest.raises(DataError, match="is an input"):
        Report("new", {}, provenance=Provenance(input_paths=[tmp_path / "fit.nc"])).write(tmp_path)
    assert read_files(tmp_path) == old_files
