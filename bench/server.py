"""Times the dashboard over a year of jobs, while 10,000 simulated agents report on the loopback interface."""

import http.client
import os
import random
import shutil
import socket
import ssl
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from datasets import get_year_store
from measurement import Binary, Quantity, Result, Suite
from synthetic_jobs import FIRST_JOB_ID, YEAR_SECONDS, YEAR_START

NODE_COUNT = 10_000
# These two must match many_agents.rs.
JOBS_PER_NODE = 8
FIRST_RUNNING_JOB_ID = 20_000_000
WARM_UP_SECONDS = 10
REQUEST_INTERVAL_SECONDS = 0.15


@dataclass(frozen=True)
class Site:
    """The files and the port of one server."""

    binary: Binary
    directory: Path
    port: int

    def build_environment(self, home_name: str = "") -> dict[str, str]:
        """Return the environment for a process of this site, with a subdirectory as its home."""
        return os.environ | {
            "JOBMETER_CONFIG": f"{self.directory}/config.toml",
            "JOBMETER_STORE": f"{self.directory}/store",
            "HOME": str(self.directory / home_name),
        }

    def run_jobmeter(self, *arguments: str, home_name: str = "", stdin: str = "") -> str:
        """Run a command, and return its stdout."""
        command = [str(self.binary.path), *arguments]
        environment = self.build_environment(home_name)
        return subprocess.run(command, env=environment, input=stdin, text=True, check=True, capture_output=True).stdout


def write_key(path: Path, key: str) -> None:
    """Write a file that only its owner can read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(key)


def create_site(suite: Suite, binary: Binary) -> Site:
    """Create the configuration, the key, and a store with the synthetic year and the running jobs."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site = Site(binary, binary.work_directory / "site", listener.getsockname()[1])
    shutil.rmtree(site.directory, ignore_errors=True)
    shutil.copytree(get_year_store(suite, binary), site.directory / "store")
    write_key(site.directory / "key", os.urandom(32).hex())
    config = f'server = "https://localhost:{site.port}"\nkey_file = "{site.directory}/key"\n'
    (site.directory / "config.toml").write_text(config)
    now = int(time.time())
    header = "JobID|Cluster|JobName|User|Account|State|Submit|Start|Elapsed|AllocCPUS|ReqMem|NodeList\n"
    lines = (
        f"{FIRST_RUNNING_JOB_ID + index}|bench|solve|user{index % 600:03}|acct{index % 40:02}|RUNNING|"
        f"{now - index}|{now}|00:00:01|4|8G|c{index // JOBS_PER_NODE:05}\n"
        for index in range(NODE_COUNT * JOBS_PER_NODE)
    )
    site.run_jobmeter("import", "-", stdin=header + "".join(lines))
    return site


class DashboardSession:
    """A logged-in user."""

    def __init__(self, site: Site, user: str) -> None:
        """Log in with a login link."""
        write_key(site.directory / user / ".config/jobmeter/key", site.run_jobmeter("login", "--issue-key", user))
        link = site.run_jobmeter("login", home_name=user)
        tls_context = ssl.create_default_context(cafile=site.directory / "server.pem")
        self.connection = http.client.HTTPSConnection("localhost", site.port, context=tls_context)
        self.connection.request("GET", link[link.index("/login") :].strip())
        with self.connection.getresponse() as response:
            self.cookie = response.headers["set-cookie"].split(";")[0]
        self.connection.close()

    def time_request(self, path: str) -> float:
        """Fetch a page over a new connection, and return the elapsed seconds."""
        start_time = time.perf_counter()
        self.connection.request("GET", path, headers={"cookie": self.cookie})
        with self.connection.getresponse() as response:
            response.read()
            if response.status != http.HTTPStatus.OK:
                sys.exit(f"GET {path} returned status {response.status}")
        self.connection.close()
        return time.perf_counter() - start_time


def choose_paths(rng: random.Random, job_count: int, *, is_admin: bool) -> dict[str, str]:
    """Return a path with random parameters for each view that the user may see."""
    month = rng.randint(1, 12)
    month_range = f"since=2025-{month:02}-01&until=2025-{month:02}-28"
    user = f"user{rng.randrange(7, 60):03}"
    common_paths = {
        "running jobs": f"/running?page={rng.randint(1, 2)}",
        "latest jobs": f"/jobs?before={YEAR_START + rng.randrange(YEAR_SECONDS)}",
        "search": f"/jobs?search=dock_{rng.randrange(997)}&state=FAILED",
        "a month's usage": f"/usage?{month_range}",
        "a year's usage": f"/usage?since=2025-01-01&until=2025-12-{rng.randint(1, 31):02}",
        "a month's waste": f"/waste?{month_range}",
        "a month's advice": f"/advice?{month_range}&user={user}" if is_admin else f"/advice?{month_range}",
    }
    admin_paths = {
        "one user's jobs": f"/jobs?user={user}",
        "an ended job": f"/jobs/{FIRST_JOB_ID + rng.randrange(job_count)}",
        "a running job": f"/jobs/{FIRST_RUNNING_JOB_ID + rng.randrange(NODE_COUNT)}",
    }
    return common_paths | admin_paths if is_admin else common_paths


def compute_95th_percentile(label: str, durations: list[float]) -> Quantity:
    """Return the 95th percentile of durations in seconds."""
    return Quantity.from_seconds(statistics.quantiles(durations, n=20)[-1], label)


def measure_under_load(suite: Suite, site: Site, server_pid: int) -> Result:
    """Request pages while the agents report."""
    rng = random.Random(7)
    sessions = {user: DashboardSession(site, user) for user in ["root", "user020"]}
    durations_by_view = defaultdict(list)
    round_count = 2 if suite.is_quick else 4
    command = [str(site.binary.examples_directory / "many_agents"), str(NODE_COUNT), str(round_count)]
    with subprocess.Popen(command, env=site.build_environment(), stdout=subprocess.PIPE, text=True) as agents:
        time.sleep(WARM_UP_SECONDS)
        while agents.poll() is None:
            for user, session in sessions.items():
                for view, path in choose_paths(rng, suite.job_count, is_admin=user == "root").items():
                    durations_by_view[view].append(session.time_request(path))
                    time.sleep(REQUEST_INTERVAL_SECONDS)
        agent_summary = agents.communicate()[0].strip()
    status_lines = Path(f"/proc/{server_pid}/status").read_text().splitlines()
    peak_kib = next(int(line.split()[1]) for line in status_lines if line.startswith("VmHWM"))
    all_durations = [duration for durations in durations_by_view.values() for duration in durations]
    quantities = [
        Quantity.from_kib(peak_kib),
        compute_95th_percentile("all pages", all_durations),
        *(compute_95th_percentile(view, durations) for view, durations in durations_by_view.items()),
    ]
    return Result(quantities, f"{len(all_durations)} requests; {agent_summary}")


def measure_server(suite: Suite, binary: Binary) -> Result:
    """Start a server, measure it, and stop it."""
    site = create_site(suite, binary)
    command = [str(binary.path), "serve", "--site", "--offline", "--listen", f"127.0.0.1:{site.port}"]
    environment = site.build_environment()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            # The server prints its URL once it listens.
            if not (server.stdout and server.stdout.readline()):
                sys.exit(f"{' '.join(command)} exited with {server.wait()}")
            return measure_under_load(suite, site, server.pid)
        finally:
            server.kill()


def run_benchmarks(suite: Suite) -> None:
    """Print the server's row of "A site"."""
    row_name = f"A server with {NODE_COUNT:,} nodes of {JOBS_PER_NODE} jobs: memory, and pages' 95th percentile"
    suite.measure_row(row_name, partial(measure_server, suite))
