"""The provenance of a report: what was run, on which inputs, and under which assumptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Provenance:
    """How to reproduce a report.

    Attributes:
        title: The page's title, unless the report's text starts with one.
        command: The shell command or Python code that reproduces the report.
        digests: Each input file's SHA-256.
        sources: The text of each input that declares a model.
        notes: What was assumed in reading the data.
        warnings: The messages of the warnings that the run issued.
        input_paths: The files and directories that were read, which writing the report must not change.
    """

    title: str = "latentzoo report"
    command: str = ""
    digests: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    input_paths: Sequence[Path] = ()
