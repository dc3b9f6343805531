"""Measures binaries and their peers alternately, and prints the results as Markdown rows."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
JOBMETER = Path(os.environ.get("JOBMETER", REPOSITORY_ROOT / "target/release/jobmeter")).resolve()
PEER_DIRECTORY = Path(sys.executable).parent
OUTPUT_TAIL_BYTES = 4096

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Quantity:
    """One measured value. Lower is better."""

    value: float
    template: str
    aggregate: Callable[[list[float]], float] = statistics.median

    @classmethod
    def from_seconds(cls, seconds: float, label: str = "") -> "Quantity":
        """Create a duration, of which several runs give the median."""
        return cls(seconds * 1000, f"{label} {{:,.1f}} ms".lstrip())

    @classmethod
    def from_kib(cls, kib: float) -> "Quantity":
        """Create a memory size, of which several runs give the maximum."""
        return cls(kib / 1000, "{:,.1f} MB", max)


@dataclass(frozen=True)
class Result:
    """The quantities of one table cell, the most important first."""

    quantities: Sequence[Quantity]
    remark: str = ""

    def __str__(self) -> str:
        """Format the cell."""
        text = ", ".join(quantity.template.format(quantity.value) for quantity in self.quantities)
        return f"{text} ({self.remark})" if self.remark else text


def aggregate_results(results: Sequence[Result]) -> Result:
    """Combine the results of several runs, quantity by quantity."""
    quantities = [
        replace(runs[0], value=runs[0].aggregate([run.value for run in runs]))
        for runs in zip(*(result.quantities for result in results), strict=True)
    ]
    return Result(quantities, results[-1].remark)


def format_ratio(numerator: Quantity, denominator: Quantity) -> str:
    """Format the ratio, or a dash if it is meaningless."""
    return f"{numerator.value / denominator.value:.2f}×" if numerator.value > 0 and denominator.value > 0 else "-"


def run_measured(command: Command, environment: Mapping[str, str] | None = None) -> tuple[Result, str]:
    """Run a command, and return its elapsed time and peak RSS, and the end of its output."""
    with tempfile.NamedTemporaryFile("r") as rss_file, tempfile.TemporaryFile() as output_file:
        # A direct child of this process would inherit its RSS high-water mark.
        timed_command = ["/usr/bin/time", "-f", "%M", "-o", rss_file.name, *command]
        full_environment = {**os.environ, **(environment or {})}
        start_time = time.perf_counter()
        process = subprocess.run(timed_command, stdout=output_file, stderr=output_file, env=full_environment)
        seconds = time.perf_counter() - start_time
        output_file.seek(max(0, output_file.tell() - OUTPUT_TAIL_BYTES))
        output = output_file.read().decode(errors="replace")
        if process.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}:\n{output}")
        return Result([Quantity.from_seconds(seconds), Quantity.from_kib(int(rss_file.read()))]), output


@dataclass(frozen=True)
class Binary:
    """A build of jobmeter, with a directory for its own stores."""

    path: Path
    work_directory: Path

    @property
    def examples_directory(self) -> Path:
        """The workloads and data generators of the same build."""
        return self.path.with_name("examples")

    def build_command(self, store_name: str, *arguments: str | Path) -> Command:
        """Return a command line that uses only the named store."""
        return [self.path, "--offline", "--tz", "UTC", "--store", self.work_directory / store_name, *arguments]


@dataclass(frozen=True)
class Peer:
    """Another tool that does the work of a row."""

    name: str
    measure: Callable[[], Result]


@dataclass(frozen=True)
class Suite:
    """The settings of one benchmark run."""

    # The binary under test, and optionally the baseline.
    binaries: tuple[Binary, ...]
    data_directory: Path
    job_count: int
    is_quick: bool
    row_pattern: re.Pattern[str]

    def is_selected(self, row_name: str) -> bool:
        """Return whether --rows matches a row."""
        return self.row_pattern.search(row_name) is not None

    def print_header(self) -> None:
        """Print the table's header."""
        baseline_columns = ["Baseline", "jobmeter / baseline"] if len(self.binaries) > 1 else []
        columns = ["Work", "jobmeter", *baseline_columns, "Peer", "Peer / jobmeter"]
        print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)

    def measure_row(
        self, name: str, measure: Callable[[Binary], Result], run_count: int = 1, peer: Peer | None = None
    ) -> None:
        """Measure each binary and the peer `run_count` times, alternately, and print the row if it is selected."""
        if not self.is_selected(name):
            return
        peer = None if self.is_quick else peer
        measurements: list[Callable[[], Result]] = [partial(measure, binary) for binary in self.binaries]
        if peer:
            measurements.append(peer.measure)
        runs: list[list[Result]] = [[] for _ in measurements]
        order = list(range(len(measurements)))
        for _ in range(run_count):
            for index in order:
                runs[index].append(measurements[index]())
            # Cancels any advantage of running first or last.
            order.reverse()
        results = [aggregate_results(results) for results in runs]
        cells = [name, str(results[0])]
        if len(self.binaries) > 1:
            cells += [str(results[1]), ", ".join(map(format_ratio, results[0].quantities, results[1].quantities))]
        if peer:
            cells += [f"{peer.name} {results[-1]}", format_ratio(results[-1].quantities[0], results[0].quantities[0])]
        else:
            cells += ["", ""]
        print(f"| {' | '.join(cells)} |", flush=True)

    def time_row(
        self, name: str, build_command: Callable[[Binary], Command], run_count: int, peer: Peer | None = None
    ) -> None:
        """Measure a row that is one command, after a warm-up run that also creates its input."""
        if self.is_selected(name):
            for binary in self.binaries:
                run_measured(build_command(binary))
            self.measure_row(name, lambda binary: run_measured(build_command(binary))[0], run_count, peer)
