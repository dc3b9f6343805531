//! `doctor`: what can be measured on this cluster.

use analysis::report::DoctorReport;
use model::{SchedulerDiagnosis, SchedulerProperty};

use crate::engine::Engine;
use crate::error::Result;

fn make_property(key: &'static str, label: &'static str, value: impl Into<String>) -> SchedulerProperty {
    SchedulerProperty { key, label, value: value.into() }
}

impl Engine {
    fn diagnose_scheduler(&self) -> SchedulerDiagnosis {
        let Some(scheduler) = self.context.get_scheduler() else {
            self.context.report_failure(scheduler::Error::NoScheduler);
            let property =
                make_property("scheduler", "Scheduler", "none: `run`, `--from` and the store work without one");
            return SchedulerDiagnosis { properties: vec![property], issues: Vec::new() };
        };
        let (diagnosis, errors) = scheduler.diagnose(&collector::get_current_user_name());
        errors.into_iter().for_each(|error| self.context.report_failure(error));
        diagnosis
    }

    fn check_store(&self) -> Result<String> {
        let store = self.context.open_store()?;
        store.check_writable()?;
        Ok(store.root().display().to_string())
    }

    /// Checks the scheduler, the site's server, this machine and the store.
    pub fn diagnose(&self) -> Result<DoctorReport> {
        let SchedulerDiagnosis { mut properties, issues } = self.diagnose_scheduler();
        let is_server_reachable = self.get_source().check_server(&self.context)?;
        if let Some(is_reachable) = is_server_reachable {
            properties.push(make_property(
                "site_server",
                "Server",
                if is_reachable { "answers" } else { "doesn't answer" },
            ));
        }
        let cgroup = collector::detect_cgroup_version()
            .map_or("no cgroups".into(), |version| format!("cgroup {}", version.name()));
        let gpus = if collector::has_gpu_driver() { "found here" } else { "none here; a probe looks on each node" };
        let store = self.check_store().unwrap_or_else(|error| format!("nothing can be recorded: {error}"));
        properties.extend([
            make_property("cgroup", "Here", cgroup),
            make_property("gpu_driver", "GPUs", gpus),
            make_property("store", "Store", store),
        ]);
        Ok(DoctorReport { properties, issues, is_site_server_reachable: is_server_reachable == Some(true) })
    }
}
