"""Times the commands that process many jobs, on synthetic ones. Requires no scheduler."""

import shutil
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

import synthetic_jobs
from datasets import PBS_JOB_COUNT, YEAR_STORE, get_pbs_log, get_sacct_file, get_year_store, import_file
from measurement import PEER_DIRECTORY, Binary, Command, Peer, Quantity, Result, Suite, run_measured

TABLE_JOB_COUNT = 100_000
ARRAY_SIZE = 10_000
SCRATCH_STORE = "scratch-store"
REPORTSEFF_COMMAND: Command = [PEER_DIRECTORY / "reportseff", "--since", "2025-01-01", "--no-color"]


def measure_startup(binary: Binary) -> Result:
    """Time `--version`, without the overhead of GNU time."""
    start_time = time.perf_counter()
    subprocess.run([binary.path, "--version"], capture_output=True, check=True)
    return Result([Quantity((time.perf_counter() - start_time) * 1000, "{:.2f} ms")])


@cache
def create_mock_slurm(directory: Path) -> dict[str, str]:
    """Create a sacct that prints the table's jobs from a file, and return the environment that reportseff needs."""
    directory.mkdir(exist_ok=True)
    (directory / "fields").write_text(" ".join([*synthetic_jobs.COLUMNS, "AdminComment"]))
    sacct_script = f'cd {directory}\n[ "$1" = --helpformat ] && exec cat fields\necho "$*" > arguments; exec cat output'
    for name, script in [("sacct", sacct_script), ("scontrol", "")]:
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    environment = {"PATH": f"{directory}:/usr/bin:/bin"}
    # A first run without jobs reveals the columns that reportseff requests.
    (directory / "output").write_text("")
    run_measured(REPORTSEFF_COMMAND, environment)
    format_option = next(word for word in (directory / "arguments").read_text().split() if word.startswith("--format="))
    index_by_column = {name.lower(): index for index, name in enumerate(synthetic_jobs.COLUMNS)}
    indices = [index_by_column.get(name.lower()) for name in format_option.removeprefix("--format=").split(",")]
    with (directory / "output").open("w") as file:
        for job in synthetic_jobs.generate_jobs(TABLE_JOB_COUNT):
            for cells in synthetic_jobs.format_sacct_rows(job):
                file.write("".join(("" if index is None else cells[index]) + "^|^" for index in indices) + "\n")
    return environment


def run_file_benchmarks(suite: Suite) -> None:
    """Time reports that read sacct output from a file."""

    def build_table_command(format_name: str, binary: Binary) -> Command:
        path = get_sacct_file(suite, TABLE_JOB_COUNT)
        return binary.build_command(SCRATCH_STORE, "jobs", "--tasks", "--from", path, "--format", format_name)

    def build_array_command(binary: Binary) -> Command:
        path = get_sacct_file(suite, ARRAY_SIZE, ARRAY_SIZE)
        return binary.build_command(SCRATCH_STORE, str(synthetic_jobs.FIRST_JOB_ID), "--from", path)

    def measure_reportseff() -> Result:
        return run_measured(REPORTSEFF_COMMAND, create_mock_slurm(suite.data_directory / "mock-slurm"))[0]

    for format_name in ["table", "json", "csv", "html", "xlsx"]:
        peer = Peer("reportseff", measure_reportseff) if format_name == "table" else None
        row_name = f"{TABLE_JOB_COUNT:,} jobs from a file, as {format_name}"
        suite.time_row(row_name, partial(build_table_command, format_name), 3, peer)
    suite.time_row(f"An array of {ARRAY_SIZE:,} tasks, summarised and advised", build_array_command, 9)


def measure_duckdb(*arguments: str | Path) -> Result:
    """Measure duckdb_peer.py. The time is that of the query alone, without Python's startup."""
    result, output = run_measured([sys.executable, Path(__file__).with_name("duckdb_peer.py"), *arguments])
    return Result([Quantity.from_seconds(float(output.split()[-1])), *result.quantities[1:]])


def run_store_benchmarks(suite: Suite) -> None:
    """Time imports into the store, and queries on it."""
    parquet_path = suite.data_directory / f"duckdb-{suite.job_count}.parquet"

    def measure_import(binary: Binary, path: Path) -> Result:
        result = import_file(binary, SCRATCH_STORE, path)
        shutil.rmtree(binary.work_directory / SCRATCH_STORE)
        return Result(result.quantities, f"{path.stat().st_size / 1e6:.0f} MB of text")

    def measure_duckdb_import() -> Result:
        return measure_duckdb("import", get_sacct_file(suite, suite.job_count), parquet_path)

    def get_duckdb_file() -> Path:
        if not parquet_path.exists():
            measure_duckdb_import()
        return parquet_path

    def measure_size(paths: list[Path]) -> Result:
        total_bytes = sum(path.stat().st_size for path in paths if path.is_file())
        return Result([Quantity(total_bytes / suite.job_count, "{:.1f} bytes a job")])

    def build_query(query: str, binary: Binary) -> Command:
        get_year_store(suite, binary)
        return binary.build_command(YEAR_STORE, *query.split())

    suite.measure_row(
        f"`import` of a PBS log of {PBS_JOB_COUNT:,} jobs", lambda binary: measure_import(binary, get_pbs_log(suite)), 3
    )
    suite.measure_row(
        f"`import` of {suite.job_count:,} jobs from sacct",
        lambda binary: measure_import(binary, get_sacct_file(suite, suite.job_count)),
        5,
        Peer("DuckDB", measure_duckdb_import),
    )
    suite.measure_row(
        "On disk",
        lambda binary: measure_size(list(get_year_store(suite, binary).rglob("*"))),
        peer=Peer("DuckDB", lambda: measure_size([get_duckdb_file()])),
    )
    suite.time_row(
        "`usage` of that year, by account and day",
        partial(build_query, "usage --by account --per day --format csv"),
        9,
        Peer("DuckDB", lambda: measure_duckdb("usage", get_duckdb_file())),
    )
    for query in [
        f"job {synthetic_jobs.FIRST_JOB_ID + suite.job_count // 2}",
        "waste",
        "usage --by node --per month",
        "advise --user user007 --since 2025-01-01",
    ]:
        suite.time_row(f"`{query}` over that store", partial(build_query, query), 5)


def run_benchmarks(suite: Suite) -> None:
    """Print the rows of "Jobs and history"."""
    suite.measure_row("Start-up (`--version`), without GNU time", measure_startup, 200)
    run_file_benchmarks(suite)
    run_store_benchmarks(suite)
