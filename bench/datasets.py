"""Creates the benchmarks' input files and stores on first use."""

import shutil
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import synthetic_jobs
from measurement import Binary, Result, Suite, run_measured

PBS_JOB_COUNT = 300_000
YEAR_STORE = "year-store"


def _generate_file(path: Path, generate_lines: Callable[[], Iterator[str]]) -> Path:
    if not path.exists():
        partial_path = path.with_suffix(".part")
        with partial_path.open("w") as file:
            file.writelines(generate_lines())
        partial_path.rename(path)
    return path


def get_sacct_file(suite: Suite, job_count: int, array_size: int = 0) -> Path:
    """Return a file with the sacct output for a year of jobs."""
    path = suite.data_directory / f"sacct-{job_count}-{array_size}.txt"
    return _generate_file(path, lambda: synthetic_jobs.generate_sacct_output(job_count, array_size))


def get_pbs_log(suite: Suite) -> Path:
    """Return a file with a PBS accounting log."""
    return _generate_file(suite.data_directory / "pbs.log", lambda: synthetic_jobs.generate_pbs_log(PBS_JOB_COUNT))


def import_file(binary: Binary, store_name: str, path: Path) -> Result:
    """Measure the import of a file into an empty store."""
    shutil.rmtree(binary.work_directory / store_name, ignore_errors=True)
    return run_measured(binary.build_command(store_name, "import", path))[0]


@cache
def get_year_store(suite: Suite, binary: Binary) -> Path:
    """Return the binary's store with the synthetic year. It is imported once per run, since the binary may change."""
    import_file(binary, YEAR_STORE, get_sacct_file(suite, suite.job_count))
    return binary.work_directory / YEAR_STORE
