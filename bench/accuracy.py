"""Runs workloads of known size on the lab, and prints each tool's measurement as Markdown.

seff (from Slurm's contribs) and prmon get a dash if they are not on PATH.
"""

import json
import re
import shutil
from typing import Literal, NamedTuple

from lab import run_script, wait_for_accounting
from measurement import PEER_DIRECTORY

MIB = 2**20
GNU_TIME = "/usr/bin/time -o time.txt -f '%M %U %S'"


class Workload(NamedTuple):
    """A script whose peak memory or CPU time is known."""

    name: str
    script: str
    expected: int
    unit: Literal["MiB", "s"] = "MiB"
    sbatch_options: str = ""


class Usage(NamedTuple):
    """One tool's measurement of a workload. None is unknown."""

    peak_mib: float | None
    cpu_seconds: float | None


CLUSTER_WORKLOADS = [
    Workload("A spike of under a second", "sleep 1.3; work hold 800; sleep 2", 800),
    Workload("Memory shared by five processes", "work share 500 fork 4 touch sleep 6", 500),
    Workload("Beside 1,000 MiB of file cache", "work hold 100 cache 1000 sleep 6", 100),
    Workload("Over three nodes", "srun work hold 200 sleep 6", 600, sbatch_options="-N3 -n3"),
    Workload(
        "Three concurrent steps",
        "for n in 1 2 3; do srun --exact -n1 --mem=400 work hold 300 sleep 8 & done; wait",
        900,
        sbatch_options="-n3 -N1",
    ),
    Workload("Killed at its limit", "work hold 400", 200, sbatch_options="--mem=200"),
    Workload("A daemonised child", "work daemon 1 burn 3 | cat; sleep 1", 3, "s"),
]
LOCAL_WORKLOADS = [
    Workload("A spike", "work sleep 0.2 hold 400 free sleep 0.3", 400),
    Workload("Memory shared by five processes", "work share 300 fork 4 touch sleep 3", 300),
    Workload("Beside 1,000 MiB of file cache", "work hold 100 cache 1000 sleep 2", 100),
    Workload("Four processes that peak together", "work fork 3 hold 100 sleep 3", 400),
    Workload("A daemonised child", "work daemon 1 burn 1 | cat", 1, "s"),
]


def parse_seconds(duration: str) -> float:
    """Parse [HH:]MM:SS[.mmm]."""
    return float(sum(float(part) * 60**index for index, part in enumerate(reversed(duration.split(":")))))


def parse_mib(size: str) -> float:
    """Parse a size such as 1.5 GB or 300K."""
    number, unit = re.findall(r"([\d.]+) ?([KMG]?)", size or "0")[0]
    return float(number) * {"": 1 / MIB, "K": 1 / 1024, "M": 1.0, "G": 1024.0}[unit]


def parse_jobmeter_report(text: str) -> Usage:
    """Parse jobmeter's JSON."""
    job = json.loads(text)
    return Usage(job["memory_peak_bytes"] and job["memory_peak_bytes"] / MIB, job["cpu_seconds"])


def read_gnu_time_output() -> Usage:
    """Read the file that the last run of GNU_TIME wrote."""
    kib, user_seconds, system_seconds = map(float, run_script("tail -1 time.txt", "alice").split())
    return Usage(kib / 1024, user_seconds + system_seconds)


def run_job(options: str, script: str) -> str:
    """Run a job, whatever its exit code, and return its id once the database has it."""
    sbatch = f"sbatch --parsable --wait -o /dev/null --mem=1500 {options}"
    job_id = run_script(f"{sbatch} <<'END' || true\n#!/bin/bash\n{script}\nEND", "alice")
    wait_for_accounting(job_id)
    return job_id


def measure_on_cluster(workload: Workload) -> list[Usage | None]:
    """Run the workload as two jobs: a recorded one, and a plain one for the tools that read accounting."""
    recorded_id = run_job(workload.sbatch_options, f"jobmeter record\n{workload.script}")
    plain_id = run_job(workload.sbatch_options, f"{GNU_TIME} bash -c '{workload.script}'")
    reports = [run_script(f"jobmeter {job_id} --format json", "alice") for job_id in (recorded_id, plain_id)]
    sacct_output = run_script(f"sacct -nP -j {plain_id} -o MaxRSS,TotalCPU,ReqMem,CPUTimeRAW")
    rows = [line.split("|") for line in sacct_output.split()]
    _, total_cpu, requested_memory, allocated_cpu_seconds = rows[0]
    sacct = Usage(max(parse_mib(cells[0]) for cells in rows), parse_seconds(total_cpu))
    reportseff_output = run_script(f"{PEER_DIRECTORY}/reportseff -p --format MemEff,CPUEff {plain_id} | tail -1")
    memory_ratio, cpu_ratio = (float(cell) / 100 for cell in reportseff_output.replace("---", "0").split("|")[:2])
    reportseff = Usage(memory_ratio * parse_mib(requested_memory), cpu_ratio * float(allocated_cpu_seconds))
    seff = None
    if seff_path := shutil.which("seff"):
        fields = dict(re.findall(r"(\w+) Utilized: (.*)", run_script(f"{seff_path} {plain_id}")))
        seff = Usage(parse_mib(fields["Memory"]), parse_seconds(fields["CPU"]))
    return [*map(parse_jobmeter_report, reports), seff, sacct, reportseff, read_gnu_time_output()]


def measure_locally(workload: Workload) -> list[Usage | None]:
    """Run the workload under each monitor, at one sample per second."""
    command = f"bash -c '{workload.script}'"
    jobmeter = parse_jobmeter_report(run_script(f"jobmeter run --interval 1 --format json -- {command} 2>&1", "alice"))
    run_script(f"{GNU_TIME} {command}", "alice")
    psrecord_command = f'{PEER_DIRECTORY}/psrecord "{command}" --include-children --interval 1 --log psrecord.log'
    log = run_script(f"{psrecord_command} >/dev/null; tail -n+2 psrecord.log")
    samples = [[float(cell) for cell in line.split()] for line in log.splitlines()]
    psrecord = Usage(max(cells[2] for cells in samples), sum(cells[1] for cells in samples) / 100)
    prmon = None
    if prmon_path := shutil.which("prmon"):
        maxima = json.loads(run_script(f"{prmon_path} --interval 1 -- {command} &>/dev/null; cat prmon.json")).get(
            "Max"
        )
        prmon = Usage(maxima["pss"] / 1024, maxima["utime"] + maxima["stime"]) if maxima else Usage(None, None)
    return [jobmeter, read_gnu_time_output(), prmon, psrecord]


def format_cell(workload: Workload, usage: Usage | None) -> str:
    """Format the quantity whose expected value is known."""
    if usage is None:
        return "-"
    if workload.unit == "s":
        return "unknown" if usage.cpu_seconds is None else f"{usage.cpu_seconds:,.1f}"
    return "unknown" if usage.peak_mib is None else f"{usage.peak_mib:,.0f}"


def print_row(workload: Workload, usages: list[Usage | None]) -> None:
    """Print one row of a Markdown table."""
    cells = " | ".join(format_cell(workload, usage) for usage in usages)
    print(f"| {workload.name} | {workload.expected} {workload.unit} | {cells} |", flush=True)


def main() -> None:
    """Print both tables."""
    print("| Workload | Truth | jobmeter, recorded | jobmeter, not | seff | sacct | reportseff | GNU time |")
    for workload in CLUSTER_WORKLOADS:
        print_row(workload, measure_on_cluster(workload))
    print("\n| Workload | Truth | jobmeter | GNU time | prmon | psrecord |")
    for workload in LOCAL_WORKLOADS:
        print_row(workload, measure_locally(workload))


main()
