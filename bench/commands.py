"""Times each command in each format, on stores of several sizes and shapes."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from datasets import PBS_JOB_COUNT, get_pbs_log, get_sacct_file
from measurement import Binary, Quantity, Result, Suite, run_measured
from synthetic_jobs import FIRST_JOB_ID

STORE = "commands-store"
EXPORT_FORMATS = ["json", "jsonl", "csv", "xlsx", "html"]
HISTORY_QUERIES = ["jobs -a --since 2025-01-01 --until 2025-01-31", "usage", "waste", "advise -a --since 2025-01-01"]
RUN_COUNT = 3
BLOCK_BYTES = 1 << 22


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yield a file in blocks of whole lines."""
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES) + file.readline():
            yield block


def repeat_for_ten_years(path: Path) -> Iterator[bytes]:
    """Yield the sacct output of 2025 for each year from 2016 on, as at a site whose job ids wrap around."""
    for year in range(2016, 2026):
        for block in read_blocks(path):
            yield block.replace(b"|2025-", b"|%d-" % year).replace(b"|2026-", b"|%d-" % (year + 1))


def measure_import(generate_input: Callable[[], Iterator[bytes]], binary: Binary) -> Result:
    """Import into an empty store. Measures CPU time, since the input is produced more slowly than it is read."""
    shutil.rmtree(binary.work_directory / STORE, ignore_errors=True)
    command = ["/usr/bin/time", "-f", "%U %S %M", *binary.build_command(STORE, "import", "-")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin
        process.stdin.writelines(generate_input())
        stderr = process.communicate()[1].decode()
    if process.returncode != 0:
        sys.exit(f"{binary.path} import exited with {process.returncode}:\n{stderr}")
    user_seconds, system_seconds, kib = map(float, stderr.split()[-3:])
    return Result([Quantity.from_seconds(user_seconds + system_seconds, "CPU"), Quantity.from_kib(kib)])


def time_all_formats(suite: Suite, row_name: str, query: str) -> None:
    """Print a query's time and memory as a table, and its time in the slowest other format."""

    def measure_format(binary: Binary, format_name: str) -> Result:
        return run_measured(binary.build_command(STORE, *query.split(), "--format", format_name))[0]

    @cache
    def find_slowest_format(binary: Binary) -> str:
        return max(EXPORT_FORMATS, key=lambda name: measure_format(binary, name).quantities[0].value)

    def measure_query(binary: Binary) -> Result:
        slowest_format = find_slowest_format(binary)
        slowest_ms = measure_format(binary, slowest_format).quantities[0].value
        slowest_duration = Quantity.from_seconds(slowest_ms / 1000, slowest_format)
        return Result([*measure_format(binary, "table").quantities, slowest_duration])

    suite.measure_row(row_name, measure_query, RUN_COUNT)


def run_store_benchmarks(suite: Suite, name: str, generate_input: Callable[[], Iterator[bytes]], job_id: int) -> None:
    """Fill a store, and time each command on it."""
    import_row = f"{name}: `import`"
    query_by_row = {f"{name}: `{query.split()[0]}`": query for query in [f"job {job_id}", *HISTORY_QUERIES]}
    if suite.is_selected(import_row):
        suite.measure_row(import_row, partial(measure_import, generate_input))
    elif any(map(suite.is_selected, query_by_row)):
        for binary in suite.binaries:
            measure_import(generate_input, binary)
    for row_name, query in query_by_row.items():
        time_all_formats(suite, row_name, query)


def generate_long_recording(binary: Binary, node_count: int) -> None:
    """Replace the store by one with a week's recording of job 1."""
    store_path = binary.work_directory / STORE
    shutil.rmtree(store_path, ignore_errors=True)
    subprocess.run([binary.examples_directory / "long_recording", store_path, "1", str(node_count)], check=True)


def run_benchmarks(suite: Suite) -> None:
    """Print the rows of "Every command"."""
    jobs_per_year = suite.job_count // 10 if suite.is_quick else suite.job_count
    plain_job_id = FIRST_JOB_ID + 3
    stores: list[tuple[str, Callable[[], Iterator[bytes]], int]] = [
        ("10 jobs", lambda: read_blocks(get_sacct_file(suite, 10)), plain_job_id),
        ("100,000 jobs", lambda: read_blocks(get_sacct_file(suite, 100_000)), plain_job_id),
        ("One array of 100,000", lambda: read_blocks(get_sacct_file(suite, 100_000, 100_000)), FIRST_JOB_ID),
        (f"{PBS_JOB_COUNT:,} PBS jobs", lambda: read_blocks(get_pbs_log(suite)), plain_job_id),
        (
            f"{10 * jobs_per_year:,} jobs in ten years",
            lambda: repeat_for_ten_years(get_sacct_file(suite, jobs_per_year)),
            plain_job_id,
        ),
    ]
    for name, generate_input, job_id in stores:
        run_store_benchmarks(suite, name, generate_input, job_id)
    for node_count in [1, 100 if suite.is_quick else 1000]:
        row_name = f"`job` of a week's recording on {node_count:,} nodes"
        if suite.is_selected(row_name):
            for binary in suite.binaries:
                generate_long_recording(binary, node_count)
            time_all_formats(suite, row_name, "job 1")
    for binary in suite.binaries:
        shutil.rmtree(binary.work_directory / STORE, ignore_errors=True)
