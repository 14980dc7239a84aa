"""The provenance of the running command: the files that it read, and what it assumed."""

import hashlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from latentzoo._base import limits
from latentzoo._base.files import compute_file_digest

from .messages import format_keywords_as_flags

input_paths: list[Path] = []
digests: dict[str, str] = {}  # SHA-256, by input path
sources: dict[str, str] = {}  # the text of each model file, by path
notes: list[str] = []
_option_names: set[str] = set()  # of the running command


def start_command(option_names: Iterable[str]) -> None:
    """Delete the previous command's provenance, and begin that of a command with these options."""
    for entries in (input_paths, digests, sources, notes, _option_names):
        entries.clear()
    _option_names.update(option_names)


def record_note(message: str) -> None:
    """Print an assumption once, and record it for the report."""
    message = format_keywords_as_flags(message, _option_names)
    if message not in notes:
        notes.append(message)
        print(f"note: {message}", file=sys.stderr)


def record_inputs(*values: object) -> None:
    """Record as inputs the paths among some options' `values`."""
    for value in values:
        if isinstance(value, list):
            record_inputs(*value)
        elif isinstance(value, Path):
            with suppress(OSError):  # the reader reports the error
                _record_input(value)


def _record_input(argument: Path) -> None:
    from latentzoo.datasets.parsing.unpacking import split_member_path  # imports pandas

    path = split_member_path(argument)[0]
    if path in input_paths:
        return
    input_paths.append(path)
    files = sorted(filter(Path.is_file, path.rglob("[!.]*") if path.is_dir() else [path]))
    if not 0 < sum(file.stat().st_size for file in files) <= limits.MAX_FILE_BYTES:
        return
    joined_digests = "".join(map(compute_file_digest, files))
    digests[str(path)] = (
        hashlib.sha256(joined_digests.encode()).hexdigest() if path.is_dir() else joined_digests
    )
    if path.suffix.lower() in (".toml", ".py"):
        sources[str(path)] = path.read_text(encoding="utf-8-sig", errors="replace")
