"""Times `job`, `top` and the probe on the lab. The probe's peer is prmon, if it is on PATH."""

import shutil
from dataclasses import dataclass

import lab
from measurement import PEER_DIRECTORY, Binary, Peer, Quantity, Result, Suite

JOB_RUN_COUNT = 40
PROCESS_COUNT = 64
WARM_UP_SECONDS = 3
FAST_INTERVAL_SECONDS = 0.05
SAMPLES_PER_WEEK = 10_400
# A page, and the kernel's bookkeeping.
KIB_PER_OPEN_FILE = 5


def measure_on_head(command: str) -> Result:
    """Measure a command's elapsed time and peak RSS on the head node, without the cost of entering the lab."""
    script = f"""start=$EPOCHREALTIME; /usr/bin/time -f %M -o ~/bench-rss {command} >/dev/null
        echo $start $EPOCHREALTIME $(<~/bench-rss)"""
    start_time, end_time, kib = map(float, lab.run_script(script).split())
    return Result([Quantity.from_seconds(end_time - start_time), Quantity.from_kib(kib)])


def format_command(binary: Binary, arguments: str) -> str:
    """Return a command line that uses the binary's own store."""
    return f"{binary.path} --store ~/bench-stores/{binary.work_directory.name} {arguments}"


def run_job_benchmarks(suite: Suite) -> None:
    """Time the report of one job, from the scheduler and from the store."""
    job_id = lab.run_script("rm -rf ~/bench-stores; sbatch --parsable --wait -o /dev/null --wrap 'srun sleep 1'")
    lab.wait_for_accounting(job_id)

    def measure_overhead(command: str) -> Result:
        sacct_ms = measure_on_head(f"sacct -j {job_id}").quantities[0].value
        duration, memory = measure_on_head(command).quantities
        overhead = Quantity(duration.value - sacct_ms, "{:+.1f} ms")
        return Result([overhead, Quantity(duration.value, "{:.1f} ms in all"), memory])

    suite.measure_row(
        "`job`, beyond a bare `sacct -j`",
        lambda binary: measure_overhead(format_command(binary, job_id)),
        JOB_RUN_COUNT,
        Peer("reportseff", lambda: measure_overhead(f"{PEER_DIRECTORY}/reportseff {job_id}")),
    )
    for binary in suite.binaries:
        lab.run_script(format_command(binary, "sync --since 1d &>/dev/null"))
    suite.measure_row(
        "The same job from the store (`--offline`)",
        lambda binary: measure_on_head(format_command(binary, f"{job_id} --offline")),
        JOB_RUN_COUNT,
    )


def run_top_benchmarks(suite: Suite) -> None:
    """Time a snapshot of three nodes."""
    job_id = lab.run_script("sbatch --parsable -N3 -o /dev/null --wrap 'srun sleep 300'")
    try:
        lab.wait_until(f"squeue -h -s -j {job_id} -o %j | grep -x sleep")
        suite.measure_row(
            "`top --once` of a job on three nodes",
            lambda binary: measure_on_head(format_command(binary, f"top {job_id} --once")),
            7,
        )
    finally:
        lab.run_script(f"scancel {job_id}")


@dataclass(frozen=True)
class MonitorUsage:
    """What a monitor process used while it was observed."""

    cpu_seconds: float
    charged_kib: int
    recording_bytes: int


def observe_monitor(start_command: str, process_name: str, duration_seconds: int) -> MonitorUsage:
    """Run a monitor in a job of 64 processes, of which one is busy."""
    script = f"""cd $(mktemp -d -p ~); trap 'rm -r $PWD' EXIT
sbatch --quiet --wait --mem=2G <<'END'
#!/bin/bash
work hold 10 fork {PROCESS_COUNT - 2} sleep 999 &
work burn 999 &
{start_command}
sleep {WARM_UP_SECONDS}; process=/proc/$(pgrep -nx {process_name}); read -r start_ns _ < $process/schedstat
sleep {duration_seconds}; read -r end_ns _ < $process/schedstat
kib=$(awk '/^(RssAnon|VmPTE)/ {{ sum += $2 }} END {{ print sum }}' $process/status)
echo $((end_ns - start_ns)) $kib $(ls $process/fd | wc -l) > usage
END
cat usage; find . -name '*.rec' -printf '%s\\n'"""
    cpu_ns, kib, open_file_count, *file_sizes = map(int, lab.run_script(script).split())
    return MonitorUsage(cpu_ns / 1e9, kib + KIB_PER_OPEN_FILE * open_file_count, sum(file_sizes))


def run_probe_benchmarks(suite: Suite) -> None:
    """Measure the cost of a sample, the probe's cost at its default intervals, and the size of a recording."""
    short_seconds = 10 if suite.is_quick else 30
    long_seconds = 4 * short_seconds

    def observe_probe(binary: Binary, options: str, duration_seconds: int) -> MonitorUsage:
        return observe_monitor(f"{binary.path} record --store store {options}", "jobmeter-probe", duration_seconds)

    def compute_sample_cost(usage: MonitorUsage) -> Result:
        return Result([Quantity(usage.cpu_seconds * 1000 / short_seconds, "{:.2f} ms")])

    def measure_prmon() -> Result:
        command = f"{shutil.which('prmon')} --pid $$ --interval 1 --fast-memmon &"
        return compute_sample_cost(observe_monitor(command, "prmon", short_seconds))

    def measure_default_cost(binary: Binary) -> Result:
        usage = observe_probe(binary, "", long_seconds)
        cpu_share = Quantity(usage.cpu_seconds / long_seconds, "{:.3%} of a core")
        return Result([cpu_share, Quantity(usage.charged_kib / 1024, "{:.2f} MiB")])

    def measure_recording_size(binary: Binary) -> Result:
        usage = observe_probe(binary, f"--interval {FAST_INTERVAL_SECONDS}", short_seconds)
        sample_bytes = usage.recording_bytes / ((short_seconds + WARM_UP_SECONDS) / FAST_INTERVAL_SECONDS)
        return Result(
            [Quantity(sample_bytes * SAMPLES_PER_WEEK / 1e6, "{:.2f} MB")], f"{sample_bytes:.0f} bytes a sample"
        )

    suite.measure_row(
        f"One sample of {PROCESS_COUNT} processes, at one a second",
        lambda binary: compute_sample_cost(observe_probe(binary, "--interval 1", short_seconds)),
        peer=Peer("prmon, fast mode,", measure_prmon) if shutil.which("prmon") else None,
    )
    suite.measure_row(f"The probe at its default intervals, in a job's first {long_seconds} s", measure_default_cost)
    suite.measure_row(f"A week on one node, at {SAMPLES_PER_WEEK:,} samples", measure_recording_size)
