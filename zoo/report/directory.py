"""Replaces one run's files in an output directory by another's, and touches no other file.

A hidden manifest lists the SHA-256 digest of each file that the last run wrote. Only files that still
match it are replaced or removed. New files are written to a staging directory and then renamed into
place, so a failed write leaves the earlier run whole, and the directory never mixes two runs.
"""

import itertools
import json
import os
import shutil
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from latentzoo._base.errors import DataError
from latentzoo._base.files import compute_file_digest, create_output_directory

from .legacy_directory import list_legacy_files

type FileWriter = Callable[[Path], object]

COMMON_FILE_NAMES = ("summary.txt", "summary.json", "report.html")  # which every report has
_MANIFEST_NAME = ".latentzoo.json"
_LOCK_NAME = ".latentzoo.lock"
_STAGING_NAME = ".latentzoo-staging"
_BACKUP_NAME = ".latentzoo-backup"
_ARCHIVE_NAME = "earlier-run"


@dataclass(frozen=True)
class EarlierRun:
    """The files of the last run that are still in the directory, in the order of writing.

    Attributes:
        is_verified: Whether a manifest proves that they are unedited, so that they may be deleted.
    """

    file_names: list[str]
    is_verified: bool


def check_output_directory(
    directory: str | os.PathLike[str], file_names: Collection[str], input_paths: Collection[Path] = ()
) -> EarlierRun:
    """Create `directory`, and check that a new run can replace the earlier one without loss.

    Args:
        directory: The output directory.
        file_names: The relative paths of the files that the new run writes, as far as they are known.
        input_paths: The files and directories that the new run reads.

    Returns:
        The files that the new run replaces or removes.

    Raises:
        DataError: If `directory` is not writable, if a file of the earlier run is an input or has been
            edited, or if another file has one of `file_names`.
    """
    path = create_output_directory(directory)
    try:
        earlier_run = _find_earlier_run(path)
        _require_not_inputs(path, earlier_run.file_names, input_paths)
        for name in file_names:
            if name not in earlier_run.file_names:
                _require_unused_name(path, name)
    except OSError as error:
        raise DataError(f"{error.filename or path}: cannot be read ({error.strerror})") from None
    return earlier_run


def replace_run(
    directory: str | os.PathLike[str], writers: Mapping[str, FileWriter], input_paths: Collection[Path] = ()
) -> None:
    """Write a run's files in place of the earlier run's: all of them, or none.

    Args:
        directory: The output directory.
        writers: By relative path, a function that writes the file at the path that it is given.
            The files appear in this order.
        input_paths: The files and directories that the run has read.

    Raises:
        DataError: As `check_output_directory`, or if a file cannot be written.
    """
    path = create_output_directory(directory)
    staging = path / _STAGING_NAME
    try:
        with FileLock(path / _LOCK_NAME):
            try:
                _stage_files(staging, writers)
                earlier_run = check_output_directory(path, writers, input_paths)
                _swap_files(path, earlier_run, list(writers))
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise DataError(f"{path}: the results cannot be written ({error.strerror or error})") from None


def _find_earlier_run(directory: Path) -> EarlierRun:
    digests = _read_manifest(directory)
    if digests is None:
        names = [name for name in list_legacy_files(directory) if _is_regular_file(directory, name)]
        return EarlierRun(names, is_verified=not names)
    names = [name for name in digests if _is_regular_file(directory, name)]
    for name in names:
        if compute_file_digest(directory / name) != digests[name]:
            raise DataError(
                f"{directory / name} was edited after an earlier run wrote it, so it is not replaced; "
                "move it, or choose another output directory"
            )
    return EarlierRun(names, is_verified=True)


def _read_manifest(directory: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads((directory / _MANIFEST_NAME).read_bytes())["sha256"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def _is_regular_file(directory: Path, name: str) -> bool:
    """Whether `name` is a file inside `directory`, reached through no symbolic link and no `..`."""
    path = directory.resolve() / name
    return not Path(name).anchor and path.is_file() and path.resolve() == path


def _require_not_inputs(directory: Path, names: Sequence[str], input_paths: Collection[Path]) -> None:
    # A directory above `directory` does not count: `forecast run --out run/forecast` reads only run/fit.nc.
    resolved_inputs = {os.path.realpath(path) for path in input_paths}
    root = directory.resolve()
    for name in names:
        for relative_path in (Path(name), *Path(name).parents):
            if str(root / relative_path) in resolved_inputs:
                raise DataError(
                    f"{directory / relative_path} is an input, and writing to {directory} would replace the "
                    f"earlier run's files; choose another output directory, such as {directory / 'next'}"
                )


def _require_unused_name(directory: Path, name: str) -> None:
    parents = [directory / parent for parent in Path(name).parents[:-1]]
    conflicts = [path for path in parents if not path.is_dir(follow_symlinks=False)]
    for path in (*conflicts, directory / name):
        if path.exists(follow_symlinks=False):
            raise DataError(
                f"{path} is not a result of an earlier run, so it is not replaced; "
                "move it, or choose another output directory"
            )


def _stage_files(staging: Path, writers: Mapping[str, FileWriter]) -> None:
    shutil.rmtree(staging, ignore_errors=True)  # left by a run that was killed
    staging.mkdir()
    digests = {}
    for name, write_file in writers.items():
        path = staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write_file(path)
        except DataError as error:
            raise DataError(str(error).replace(f"{_STAGING_NAME}{os.sep}", "")) from None
        digests[name] = compute_file_digest(path)
    (staging / _MANIFEST_NAME).write_text(json.dumps({"sha256": digests}, indent=2), encoding="ascii")


def _swap_files(directory: Path, earlier_run: EarlierRun, new_names: Sequence[str]) -> None:
    """Rename in an order in which the manifest covers every file present, even if the process is killed."""
    shutil.rmtree(directory / _BACKUP_NAME, ignore_errors=True)
    backup = directory / _BACKUP_NAME if earlier_run.is_verified else _choose_archive_path(directory)
    old_names = earlier_run.file_names[::-1]
    if (directory / _MANIFEST_NAME).exists(follow_symlinks=False):
        old_names.append(_MANIFEST_NAME)
    moves = [(directory / name, backup / name) for name in old_names]
    moves += [(directory / _STAGING_NAME / name, directory / name) for name in (_MANIFEST_NAME, *new_names)]
    try:
        _move_all_or_none(moves)
    finally:
        _remove_empty_parents(directory, [path for move in moves for path in move])
    if earlier_run.is_verified:
        shutil.rmtree(backup, ignore_errors=True)
    else:
        warnings.warn(
            f"{directory} held a report whose files cannot be checked for edits; it is now in {backup}",
            stacklevel=4,
        )


def _choose_archive_path(directory: Path) -> Path:
    names = itertools.chain([_ARCHIVE_NAME], (f"{_ARCHIVE_NAME}-{number}" for number in itertools.count(2)))
    return next(directory / name for name in names if not (directory / name).exists(follow_symlinks=False))


def _move_all_or_none(moves: Sequence[tuple[Path, Path]]) -> None:
    started_moves = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started_moves.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(started_moves):
            if not source.exists(follow_symlinks=False) and target.exists(follow_symlinks=False):
                target.rename(source)
        raise


def _remove_empty_parents(directory: Path, paths: Sequence[Path]) -> None:
    parents = {parent for path in paths for parent in path.relative_to(directory).parents[:-1]}
    for parent in sorted(parents, reverse=True):  # children before their parents
        with suppress(OSError):
            (directory / parent).rmdir()
