"""Deterministic synthetic scheduler output of any size."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

YEAR_START = 1_735_689_600
YEAR_SECONDS = 365 * 86_400
FIRST_JOB_ID = 1000
COLUMNS = [
    *["JobID", "JobIDRaw", "Cluster", "JobName", "User", "Group", "Account", "Partition", "QOS", "State"],
    *["ExitCode", "Submit", "Start", "End", "Elapsed", "Timelimit", "AllocCPUS", "NNodes", "NTasks", "NodeList"],
    *["ReqMem", "AllocTRES", "TotalCPU", "MaxRSS", "TRESUsageInTot"],
]
PROGRAMS = ["relax", "align", "train", "md_run", "sweep", "fit", "assemble", "post", "mesh", "dock"]


@dataclass
class Job:
    """A job, independent of the output format."""

    raw_id: int
    display_id: str
    name: str
    user_index: int
    state: str
    submit_time: int
    start_time: int
    elapsed_seconds: int
    cpu_count: int
    node_count: int
    first_node_index: int
    memory_gib: int
    cpu_seconds: int
    peak_kib: int
    has_srun_step: bool


def generate_jobs(job_count: int, array_size: int = 0) -> Iterator[Job]:
    """Yield jobs spread over 2025: in arrays of `array_size`, or if that is 0, a fifth of them in small arrays."""
    rng = random.Random(2025)
    generated_count = 0
    while generated_count < job_count:
        user_index = int(rng.paretovariate(0.6) * 7) % 600
        program_index = rng.randrange(len(PROGRAMS))
        # All jobs of one user and program have the same request and similar usage.
        group_rng = random.Random(user_index * 100 + program_index)
        task_count = min(array_size or (rng.randint(5, 45) if rng.random() < 0.01 else 1), job_count - generated_count)
        node_count = 1 if array_size else group_rng.choice([1] * 8 + [2, 4])
        cpu_count = group_rng.choice([1, 1, 2, 4, 8, 16, 32]) * node_count
        memory_gib = group_rng.choice([2, 4, 8, 16, 64]) * node_count
        median_seconds = group_rng.lognormvariate(7.5, 1.2)
        cpu_efficiency = group_rng.random()
        memory_efficiency = group_rng.uniform(0.05, 0.6)
        first_id = FIRST_JOB_ID + generated_count
        submit_time = YEAR_START + generated_count * YEAR_SECONDS // job_count
        for task_index in range(task_count):
            elapsed_seconds = 40 + min(int(median_seconds * rng.lognormvariate(0, 0.4)), 170_000)
            yield Job(
                raw_id=first_id + task_index,
                display_id=f"{first_id}_{task_index}" if task_count > 1 else str(first_id),
                name=f"{PROGRAMS[program_index]}_{generated_count % 997}",
                user_index=user_index,
                state=rng.choice(["COMPLETED"] * 17 + ["FAILED", "CANCELLED", "TIMEOUT"]),
                submit_time=submit_time,
                start_time=submit_time + int(rng.expovariate(1 / 900)),
                elapsed_seconds=elapsed_seconds,
                cpu_count=cpu_count,
                node_count=node_count,
                first_node_index=rng.randrange(900),
                memory_gib=memory_gib,
                cpu_seconds=1 + int(elapsed_seconds * cpu_count * cpu_efficiency * rng.uniform(0.9, 1)),
                peak_kib=int(memory_gib / node_count * 2**20 * memory_efficiency * rng.uniform(0.7, 1.3)),
                has_srun_step=node_count > 1 or group_rng.random() < 0.5,
            )
        generated_count += task_count


def _format_hours(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds % 3600 // 60:02}:{seconds % 60:02}"


def _format_slurm_duration(seconds: int) -> str:
    days, remainder = divmod(seconds, 86_400)
    return f"{days}-{_format_hours(remainder)}" if days else _format_hours(remainder)


def _format_timestamp(timestamp: int, time_format: str = "%Y-%m-%dT%H:%M:%S") -> str:
    return time.strftime(time_format, time.gmtime(timestamp))


def format_sacct_rows(job: Job) -> Iterator[list[str]]:
    """Yield the rows of a job and its steps, with cells in the order of COLUMNS."""
    start = _format_timestamp(job.start_time)
    end = _format_timestamp(job.start_time + job.elapsed_seconds)
    elapsed = _format_slurm_duration(job.elapsed_seconds)
    total_cpu = _format_slurm_duration(job.cpu_seconds)
    first_node = f"n{job.first_node_index:03}"
    last_node_index = job.first_node_index + job.node_count - 1
    node_list = first_node if job.node_count == 1 else f"n[{job.first_node_index:03}-{last_node_index:03}]"
    account = f"acct{job.user_index % 40:02}"
    exit_code = "1:0" if job.state == "FAILED" else "0:0"
    tres = f"cpu={job.cpu_count},mem={job.memory_gib}G,node={job.node_count}"
    yield [
        *[job.display_id, str(job.raw_id), "bench", job.name, f"user{job.user_index:03}"],
        *[f"group{job.user_index % 60:02}", account, "main", "normal", job.state, exit_code],
        *[_format_timestamp(job.submit_time), start, end, elapsed, "2-00:00:00", str(job.cpu_count)],
        *[str(job.node_count), "", node_list, f"{job.memory_gib}G", f"billing={job.cpu_count},{tres}", total_cpu],
        *["", ""],
    ]
    busy_step = "0" if job.has_srun_step else "batch"
    for step in ["batch", "extern", "0"] if job.has_srun_step else ["batch", "extern"]:
        step_cpu = total_cpu if step == busy_step else "00:00:00"
        peak_kib = job.peak_kib if step == busy_step else 1500 + job.raw_id % 900
        node_count = 1 if step == "batch" else job.node_count
        yield [
            *[f"{job.display_id}.{step}", f"{job.raw_id}.{step}", "bench", step, "", "", account, "", "", job.state],
            *[exit_code, start, start, end, elapsed, "", str(job.cpu_count // job.node_count * node_count)],
            *[str(node_count), str(node_count), first_node if node_count == 1 else node_list, "", tres, step_cpu],
            *[f"{peak_kib}K", f"cpu={step_cpu},mem={peak_kib * node_count}K"],
        ]


def generate_sacct_output(job_count: int, array_size: int = 0) -> Iterator[str]:
    """Yield the output of `sacct -P`."""
    yield "|".join(COLUMNS) + "\n"
    for job in generate_jobs(job_count, array_size):
        yield "".join("|".join(row) + "\n" for row in format_sacct_rows(job))


def generate_pbs_log(job_count: int) -> Iterator[str]:
    """Return the Q, S and E records of an OpenPBS accounting log, in order of time."""
    records = []
    for job in generate_jobs(job_count):
        cpus_per_node = job.cpu_count // job.node_count
        hosts = [f"n{job.first_node_index + index:03}" for index in range(job.node_count)]
        chunk = f"ncpus={cpus_per_node}:mem={job.memory_gib // job.node_count}gb"
        end_time = job.start_time + job.elapsed_seconds
        request = (
            f"Resource_List.mem={job.memory_gib}gb Resource_List.ncpus={job.cpu_count} "
            f"Resource_List.nodect={job.node_count} Resource_List.place=free "
            f"Resource_List.select={job.node_count}:{chunk} Resource_List.walltime=48:00:00"
        )
        submission = (
            f"user=user{job.user_index:03} group=group{job.user_index % 60:02} project=_pbs_project_default "
            f"jobname={job.name} queue=workq ctime={job.submit_time} qtime={job.submit_time} etime={job.submit_time}"
        )
        allocation = (
            f"start={job.start_time} exec_host={'+'.join(f'{host}/0*{cpus_per_node}' for host in hosts)} "
            f"exec_vnode={'+'.join(f'({host}:{chunk})' for host in hosts)}"
        )
        usage = (
            f"session=4242 end={end_time} Exit_status=0 resources_used.cpupercent=99 "
            f"resources_used.cput={job.cpu_seconds // 3600:02}:00:00 resources_used.mem={job.peak_kib}kb "
            f"resources_used.ncpus={job.cpu_count} resources_used.vmem={2 * job.peak_kib}kb "
            f"resources_used.walltime={_format_hours(job.elapsed_seconds)} run_count=1"
        )
        prefix = f"{job.raw_id}.head;{submission}"
        records += [
            (job.submit_time, f"Q;{prefix} {request}"),
            (job.start_time, f"S;{prefix} {allocation} {request} resource_assigned.ncpus={job.cpu_count}"),
            (end_time, f"E;{prefix} {allocation} {request} {usage}"),
        ]
    records.sort(key=lambda record: record[0])
    return (f"{_format_timestamp(timestamp, '%m/%d/%Y %H:%M:%S')};{text}\n" for timestamp, text in records)
