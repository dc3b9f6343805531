"""Measures an agent with 64 jobs on the lab, which reports over TLS with MUNGE."""

import time
from functools import partial

import lab
from measurement import Binary, Quantity, Result, Suite

JOB_COUNT = 64
NODE = "cn02"
EXPORT_CONFIG = "export JOBMETER_CONFIG=~/bench-site/config.toml"
# The periodic new process makes the agent scan for processes, as on a real node.
JOB_SCRIPT = "work hold 5 fork 3 sleep 999 & while sleep 20; do :; done"


def read_agent_cpu_seconds() -> float:
    """Return the CPU time of all the agent's threads."""
    nanoseconds = lab.run_script("cut -d' ' -f1 /proc/$(pgrep -x jobmeter)/task/*/schedstat", node=NODE)
    return sum(map(int, nanoseconds.split())) / 1e9


def start_site(binary: Binary) -> None:
    """Start the server, the agent and the jobs."""
    server_script = f"""{EXPORT_CONFIG}; mkdir ~/bench-site; echo 'server = "https://head:9444"' > $JOBMETER_CONFIG
        setsid -f {binary.path} serve --site --store ~/bench-site/store </dev/null &>/dev/null
        scontrol update PartitionName=main OverSubscribe=FORCE:{JOB_COUNT}"""
    lab.run_script(server_script)
    lab.wait_until(f"{EXPORT_CONFIG}; {binary.path} login")
    lab.run_script(f"{EXPORT_CONFIG}; setsid -f {binary.path} agent </dev/null &>/dev/null", node=NODE)
    options = f"-J bench-agent -w {NODE} --array 1-{JOB_COUNT} --mem 40 -o /dev/null"
    lab.run_script(f"sbatch {options} --wrap '{JOB_SCRIPT}'", "alice")


def stop_site() -> None:
    """Undo `start_site`."""
    stop_daemon = "while pkill -x jobmeter; do sleep 0.1; done"
    lab.run_script(f"{stop_daemon}; rm -rf /var/spool/jobmeter", node=NODE)
    lab.run_script(f"""scancel -n bench-agent; scontrol update PartitionName=main OverSubscribe=NO
        {stop_daemon}; rm -rf ~/bench-site""")
    lab.wait_until('[ -z "$(squeue -h -n bench-agent)" ]')


def measure_agent(warm_up_seconds: int, binary: Binary) -> Result:
    """Measure the agent for twice the duration of the warm-up."""
    duration_seconds = 2 * warm_up_seconds
    try:
        start_site(binary)
        time.sleep(warm_up_seconds)
        start_cpu_seconds = read_agent_cpu_seconds()
        time.sleep(duration_seconds)
        cpu_share = (read_agent_cpu_seconds() - start_cpu_seconds) / duration_seconds
        sizes = lab.run_script("awk '/^(VmRSS|RssAnon)/ { print $2 }' /proc/$(pgrep -x jobmeter)/status", node=NODE)
        reported_job_count = lab.run_script(
            f"{EXPORT_CONFIG}; {binary.path} top --all-users --once --format csv | cut -d, -f1 | sort -u | grep -c _"
        )
    finally:
        stop_site()
    resident_kib, anonymous_kib = map(int, sizes.split())
    quantities = [
        Quantity(cpu_share, "{:.3%} of a core"),
        Quantity.from_kib(resident_kib),
        Quantity(anonymous_kib / 1000, "{:.1f} MB anonymous"),
    ]
    return Result(quantities, f"{reported_job_count} jobs reported")


def run_benchmarks(suite: Suite) -> None:
    """Print the agent's row of "A site"."""
    suite.measure_row(f"An agent with {JOB_COUNT} jobs", partial(measure_agent, 30 if suite.is_quick else 90))
