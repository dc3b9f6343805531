"""Runs the benchmarks, and prints the rows of docs/benchmarks.md.

JOBMETER names the binary to measure. If JOBMETER_BASELINE names a second one, both are measured alternately, each on
its own store, and each row has their ratios: above 1 is slower or larger than the baseline. Each binary needs the
`examples` directory of its build next to it.
"""

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

import agent
import cluster
import commands
import history
import lab
import server
from measurement import JOBMETER, Binary, Suite

SECTIONS: dict[str, Callable[[Suite], None]] = {
    "history": history.run_benchmarks,
    "commands": commands.run_benchmarks,
    "server": server.run_benchmarks,
    "job": cluster.run_job_benchmarks,
    "top": cluster.run_top_benchmarks,
    "probe": cluster.run_probe_benchmarks,
    "agent": agent.run_benchmarks,
}
SECTION_GROUPS = {"files": ["history", "commands"], "lab": ["job", "top", "probe", "agent"]}


def parse_arguments() -> argparse.Namespace:
    """Parse the command line, and expand the groups among the sections."""
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the generated data between runs")
    names = [*SECTIONS, *SECTION_GROUPS]
    groups = "; ".join(f"{group} is {', '.join(sections)}" for group, sections in SECTION_GROUPS.items())
    parser.add_argument("sections", nargs="*", metavar="section", help=f"{', '.join(names)} ({groups}); default: all")
    parser.add_argument("--rows", type=re.compile, default="", metavar="REGEX", help="run only rows whose name matches")
    parser.add_argument("--jobs", type=int, default=1_000_000, help="jobs in the synthetic year (default: %(default)s)")
    parser.add_argument("--quick", action="store_true", help="skip the peers, and shorten the longest rows")
    arguments = parser.parse_intermixed_args()
    if unknown_names := set(arguments.sections) - set(names):
        parser.error(f"unknown section {', '.join(unknown_names)}; expected one of {', '.join(names)}")
    arguments.sections = [section for name in arguments.sections for section in SECTION_GROUPS.get(name, [name])]
    return arguments


def main() -> None:
    """Run the selected sections."""
    arguments = parse_arguments()
    directory = arguments.directory.resolve()
    binaries = [Binary(JOBMETER, directory / "current")]
    if baseline_path := os.environ.get("JOBMETER_BASELINE"):
        binaries.append(Binary(Path(baseline_path).resolve(), directory / "baseline"))
    for binary in binaries:
        binary.work_directory.mkdir(parents=True, exist_ok=True)
    suite = Suite(tuple(binaries), directory, arguments.jobs, arguments.quick, arguments.rows)
    suite.print_header()
    for section in arguments.sections or SECTIONS:
        if section not in SECTION_GROUPS["lab"] or lab.is_running():
            SECTIONS[section](suite)
        elif arguments.sections:
            sys.exit(f"section {section} requires root and a running lab; see lab/README.md")
        else:
            print(f"Skipped section {section}, which requires root and a running lab.", file=sys.stderr)


main()
