"""Times whole jobs at default settings, each on five real series: `whole_jobs.py [JOB ...]`.

Each series runs as a first process with empty caches and again at other seeds, through Python and the
command line. Peers run beside it, and a job with a peer is also timed warm.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from job_definitions import CURVE_WINDOWS, JOBS, SERIES_COUNT
from processes import BENCHMARK_DIRECTORY, build_cli_arguments, measure_process
from tables import format_number, format_row, format_table

SEED_COUNT = 3
NOT_CONVERGED_EXIT_CODE = 1
MAX_LOGLIK_SHORTFALL = 0.01  # nats below the peer's maximum
COLUMNS = ("First", "Again", "Command, first", "Command, again", "Peer", "Warm", "Peer, warm")

_PROLOGUE = f"import sys; sys.path.insert(0, {str(BENCHMARK_DIRECTORY)!r}); import latentzoo as lz\n"
_EPILOGUE = "\nsys.exit(not fit.converged)"
_WARM_PROGRAM = """import json, time
{first}
start_time = time.perf_counter()
{second}
print(json.dumps({{"seconds": time.perf_counter() - start_time, "loglik": fit.loglik}}))"""


class SeriesRun:
    """One job on one input, whose processes share a cache."""

    def __init__(self, job, index, input_directory, cache_directory):
        curve, start_year = CURVE_WINDOWS[index]
        path = Path(input_directory, f"{job.input_kind}-{index}.csv")
        self._fields = {"file": path, "curve": curve, "start": start_year, "end": start_year + 3}
        self._job = job
        self._index = index
        self._cache_directory = cache_directory
        self.failure_count = 0

    def measure(self, include_commands):
        """Return seconds by column."""
        job = self._job
        if job.setup:
            self._run(["-c", _PROLOGUE + self._fill(job.setup)], "setup")
        seconds = {}
        for seed_offset, column in enumerate(["First", "Again"]):
            program = _PROLOGUE + self._fill(job.statement, seed_offset) + _EPILOGUE
            seconds[column] = self._run(["-c", program], "python").seconds
        if job.command and include_commands:
            for seed_offset, column in enumerate(["Command, first", "Command, again"], 1):
                command = self._fill(job.command + " --seed {seed}", seed_offset)
                seconds[column] = self._run(build_cli_arguments(command), "command").seconds
        return seconds | self._measure_beside_peer() if job.peer else seconds

    def _measure_beside_peer(self):
        statements = [self._fill(self._job.statement, seed_offset) for seed_offset in (1, 2)]
        program = _PROLOGUE + _WARM_PROGRAM.format(first=statements[0], second=statements[1])
        record = json.loads(self._run(["-c", program], "python").stdout)
        script, *arguments = self._fill(self._job.peer).split()
        process = self._run([BENCHMARK_DIRECTORY / script, *arguments], "peer")
        peer_record = json.loads(process.stdout)
        if "process_seconds" not in peer_record:
            warm_process = self._run([BENCHMARK_DIRECTORY / script, *arguments, "--warm"], "peer")
            peer_record = json.loads(warm_process.stdout) | {"process_seconds": process.seconds}
            self.failure_count += record["loglik"] < peer_record["loglik"] - MAX_LOGLIK_SHORTFALL
        return {
            "Warm": record["seconds"],
            "Peer": peer_record["process_seconds"],
            "Peer, warm": peer_record["seconds"],
        }

    def _fill(self, template, seed_offset=0):
        return template.format(**self._fields, seed=(self._index + seed_offset) % SEED_COUNT)

    def _run(self, arguments, cache_name):
        directory = Path(self._cache_directory, cache_name)
        result = measure_process(arguments, directory, allowed_exit_codes=(0, NOT_CONVERGED_EXIT_CODE))
        self.failure_count += result.exit_code != 0
        return result


def measure_job(job, input_directory, include_commands):
    seconds = defaultdict(list)
    failure_count = 0
    for index in range(SERIES_COUNT):
        with tempfile.TemporaryDirectory() as cache_directory:
            run = SeriesRun(job, index, input_directory, cache_directory)
            for column, value in run.measure(include_commands).items():
                seconds[column].append(value)
        failure_count += run.failure_count
    cells = [job.title, *(format_times(seconds[column]) for column in COLUMNS), failure_count, job.target]
    print(format_row(cells), file=sys.stderr, flush=True)
    return cells


def format_times(values):
    return f"{format_number(statistics.median(values))} / {format_number(max(values))}" if values else "-"


def measure_whole_jobs(names=tuple(JOBS), include_commands=True):
    with tempfile.TemporaryDirectory() as directory:
        measure_process([BENCHMARK_DIRECTORY / "job_inputs.py", directory], directory)
        rows = [measure_job(JOBS[name], directory, include_commands) for name in names]
    return format_table(["Job", *COLUMNS, "Failed", "Target"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=list(JOBS))
    parser.add_argument("--no-commands", action="store_true", help="time Python alone")
    options = parser.parse_args()
    print(measure_whole_jobs(options.jobs or JOBS, not options.no_commands))
