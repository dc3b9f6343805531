//! Finds a job's cgroup directories. The scheduler's locator recognizes their names.

use std::path::{Path, PathBuf};

use model::CgroupVersion;
use scheduler::locator::CgroupMatch;

use crate::cgroup::{CgroupDirectories, is_unified};
use crate::kernel_file::{ReadBuffer, list_subdirectories, parse_number};
use crate::procfs;
use crate::scope::JobKey;

pub(crate) const CGROUP_ROOT: &str = "/sys/fs/cgroup";
const MAX_SEARCH_DEPTH: usize = 6;
/// systemd's login sessions, which may be many and contain no job.
const USER_SLICE: &str = "user.slice";

/// Returns `None` if this machine has no cgroup file system with a memory controller.
pub fn detect_cgroup_version() -> Option<CgroupVersion> {
    let root = Path::new(CGROUP_ROOT);
    if is_unified(root) { Some(CgroupVersion::V2) } else { root.join("memory").exists().then_some(CgroupVersion::V1) }
}

pub(crate) fn find_job_directories(root: &Path, job: &JobKey) -> Option<CgroupDirectories> {
    if is_unified(root) {
        let path = search_directory(root, job, 0)?;
        return Some(CgroupDirectories { memory: Some(path.clone()), cpu: Some(path.clone()), processes: path });
    }
    let [memory, cpu, freezer] =
        ["memory", "cpuacct", "freezer"].map(|controller| search_directory(&root.join(controller), job, 0));
    let processes = freezer.or_else(|| memory.clone()).or_else(|| cpu.clone())?;
    Some(CgroupDirectories { memory, cpu, processes })
}

fn search_directory(directory: &Path, job: &JobKey, depth: usize) -> Option<PathBuf> {
    let mut candidates = Vec::new();
    for (name, path) in list_subdirectories(directory) {
        match job.get_locator().match_cgroup(directory, &name, &job.raw_id) {
            CgroupMatch::Job => return Some(path),
            CgroupMatch::AnonymousJob { daemon_cgroup } if has_step_daemon(&path, daemon_cgroup, job) => {
                return Some(path);
            }
            CgroupMatch::OtherJob => {}
            _ if depth < MAX_SEARCH_DEPTH && name != USER_SLICE => candidates.push((name, path)),
            _ => {}
        }
    }
    // Several node daemons may share one machine, each with its node's name in its directory's name.
    candidates.sort_by_key(|(name, _)| !name.contains(job.node.as_str()));
    candidates.iter().find_map(|(_, path)| search_directory(path, job, depth + 1))
}

/// Whether any step under `directory` has a daemon whose title names `job`.
fn has_step_daemon(directory: &Path, daemon_cgroup: &str, job: &JobKey) -> bool {
    let mut buffer = ReadBuffer::new();
    list_subdirectories(directory).any(|(_, step_directory)| {
        let pid = buffer.read(step_directory.join(daemon_cgroup).join("cgroup.procs")).and_then(parse_number);
        let title = pid.and_then(|pid| procfs::read_command_line(pid as u32, &mut buffer));
        title.is_some_and(|title| job.get_locator().parse_daemon_title(&title) == Some(&job.raw_id))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::process::CommandExt;
    use std::time::Duration;

    use super::*;

    fn build_key(scheduler_name: &str, raw_id: &str) -> JobKey {
        let scheduler = scheduler::find_kind(scheduler_name).unwrap();
        JobKey { scheduler, raw_id: raw_id.into(), node: "n1".into(), session_id: None, process_uid: None }
    }

    #[test]
    fn finds_the_job_in_every_layout_and_no_other_job() {
        for (scheduler_name, raw_id, expected, other) in [
            ("slurm", "12", "memory/slurm/uid_7/job_12", "memory/slurm/uid_7/job_120"),
            ("slurm", "12", "memory/slurm_n1/uid_7/job_12", "memory/slurm_n0/uid_7/job_12"),
            ("slurm", "12", "system.slice/slurmstepd.scope/job_12", "system.slice/slurmstepd.scope/job_1"),
            ("slurm", "12", "site.slice/n1_slurmstepd.scope/job_12", "site.slice/n0_slurmstepd.scope/job_12"),
            ("pbs", "12", "memory/pbs_jobs.service/jobid/12.head", "memory/pbs_jobs.service/jobid/12.head.orphan"),
            ("pbs", "12[3]", r"memory/pbspro.slice/pbspro-12\x5b3\x5d.head.slice", "memory/other/12[3].head"),
            ("pbs", "12", "pbs_jobs.service/jobs/12", "pbs_jobs.service/jobs/123"),
            ("torque", "12", "memory/torque/12.head", "memory/torque/1.head"),
        ] {
            let root = tempfile::tempdir().unwrap();
            fs::create_dir_all(root.path().join(other)).unwrap();
            fs::create_dir_all(root.path().join(expected)).unwrap();
            if !expected.starts_with("memory") {
                fs::write(root.path().join("cgroup.controllers"), "").unwrap();
            }
            let directories = find_job_directories(root.path(), &build_key(scheduler_name, raw_id)).unwrap();
            assert_eq!(directories.memory, Some(root.path().join(expected)));
        }
    }

    #[test]
    fn sluid_directory_is_identified_by_its_step_daemon() {
        let mut daemon = std::process::Command::new("sleep").arg0("slurmstepd: [12.batch]").arg("30").spawn().unwrap();
        let root = tempfile::tempdir().unwrap();
        let job_directory = root.path().join("system.slice/slurmstepd.scope/s8FXKTA79XAR00");
        let daemon_directory = job_directory.join("step_batch/slurm");
        fs::create_dir_all(&daemon_directory).unwrap();
        fs::write(daemon_directory.join("cgroup.procs"), format!("{}\n", daemon.id())).unwrap();
        fs::write(root.path().join("cgroup.controllers"), "").unwrap();
        let find_job = |raw_id: &str| find_job_directories(root.path(), &build_key("slurm", raw_id));
        // The title is readable only after `exec` completes.
        let found = (0..500).find_map(|_| {
            std::thread::sleep(Duration::from_millis(10));
            find_job("12")
        });
        let other = find_job("2");
        daemon.kill().and_then(|()| daemon.wait()).unwrap();
        assert_eq!((found.unwrap().processes, other), (job_directory, None));
    }
}
