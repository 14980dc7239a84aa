"""Runs every benchmark and rewrites docs/speed.md. Given section names, it only prints those sections."""

import compileall
import os
import platform
import re
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import budgets
import matrix
import whole_jobs
from processes import BENCHMARK_DIRECTORY, measure_process

PAGE = BENCHMARK_DIRECTORY.parent / "docs/speed.md"


def capture_script_output(script):
    with tempfile.TemporaryDirectory() as directory:
        return measure_process([BENCHMARK_DIRECTORY / script], directory, timeout=3600).stdout.strip()


SECTIONS = {
    "jobs": whole_jobs.measure_whole_jobs,
    "peers": partial(capture_script_output, "peers.py"),
    "budgets": budgets.measure_budgets,
    "commands": budgets.measure_commands,
    "panels": budgets.measure_panels,
    "files": partial(capture_script_output, "readers.py"),
    "matrix": matrix.measure_matrix,
}


def describe_hardware(minutes):
    cpu_info = Path("/proc/cpuinfo").read_text()
    match = re.search(r"model name\s*: (.*)", cpu_info)
    return (
        f"Measured in one run of {minutes:.0f} minutes, on {os.process_cpu_count()} cores of "
        f"{match[1] if match else platform.machine()} "
        f"{'with' if 'avx512f' in cpu_info else 'without'} AVX-512, "
        f"with Python {platform.python_version()}, JAX {version('jax')} and Numba {version('numba')}."
    )


def replace_sections(page, sections):
    for name, text in sections.items():
        pattern = rf"(<!-- {name} -->\n).*?(\n<!-- end -->)"
        page, match_count = re.subn(
            pattern, lambda match, text=text: f"{match[1]}\n{text}\n{match[2]}", page, flags=re.DOTALL
        )
        assert match_count == 1, f"{PAGE} has {match_count} markers for {name!r}, expected 1"
    return page


def main(names):
    if unknown_names := set(names) - set(SECTIONS):
        sys.exit(f"Unknown section {unknown_names.pop()!r}; expected one of {', '.join(SECTIONS)}.")
    # Users' installs have bytecode. An editable one has none under PYTHONDONTWRITEBYTECODE.
    compileall.compile_dir(Path(find_spec("latentzoo").origin).parent, quiet=1)
    start_time = time.perf_counter()
    sections = {}
    failures = []
    for name in names or SECTIONS:
        try:
            sections[name] = SECTIONS[name]()
            print(sections[name], end="\n\n", flush=True)
        except RuntimeError as error:  # the later sections are still worth measuring
            failures.append(str(error))
    if failures:
        sys.exit("\n".join(failures))
    if not names:
        sections["hardware"] = describe_hardware((time.perf_counter() - start_time) / 60)
        PAGE.write_text(replace_sections(PAGE.read_text("utf-8"), sections), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
