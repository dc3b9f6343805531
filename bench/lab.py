"""Runs scripts on the lab's hosts. Requires root and a running lab."""

import subprocess

from measurement import JOBMETER, REPOSITORY_ROOT

SLURM_LAB = REPOSITORY_ROOT / "lab/slurm-lab"
WAIT_TIMEOUT_SECONDS = 120


def is_running() -> bool:
    """Return whether this user can use the lab."""
    return subprocess.run([SLURM_LAB, "status"], capture_output=True).returncode == 0


def run_script(script: str, user: str = "root", node: str = "head") -> str:
    """Run a Bash script with jobmeter and `work` on its PATH, and return its stdout."""
    directory = JOBMETER.parent
    script = f"PATH={directory}:{directory}/examples:$PATH\n{script}"
    command = [str(SLURM_LAB), "exec", "--user", user, "--node", node, "--", "bash", "-ec", script]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def wait_until(condition: str) -> None:
    """Poll a shell condition on the head node until it succeeds."""
    script = f"until {{ {condition}; }} &>/dev/null; do ((SECONDS < {WAIT_TIMEOUT_SECONDS})); sleep 0.3; done"
    run_script(script)


def wait_for_accounting(job_id: str) -> None:
    """Wait until the database has the final record of a job and its steps."""
    wait_until(f"states=$(sacct -n -j {job_id} -o state,jobname) && [[ $states && ! $states =~ RUNN|PEND|allocation ]]")
