//! How Slurm's release and gatherer settings affect the usage that accounting records.

use model::{AccountingProfile, CgroupVersion, SetupIssue};
use serde::{Deserialize, Serialize};

/// A release as year, month and patch level.
pub(super) type Version = (u32, u32, u32);

/// From this release on, the cgroup gatherer reads the kernel's high-water mark.
const FIRST_WITH_HIGH_WATER_MARK: Version = (24, 11, 0);
/// From this release on, the cgroup gatherer counts the page cache under cgroup v2.
const FIRST_WITH_V2_PAGE_CACHE: Version = (23, 11, 0);
/// From this release on, `JobAcctGatherParams` accepts `no_file_cache`.
const FIRST_WITH_NO_FILE_CACHE: Version = (25, 11, 1);

/// The value of `JobAcctGatherType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Gatherer {
    None,
    Linux,
    Cgroup,
}

/// The settings that determine how a cluster measures its jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AccountingSettings {
    pub version: Version,
    pub gatherer: Gatherer,
    /// As in [`AccountingProfile::sample_interval_seconds`].
    pub interval_seconds: u32,
    pub cgroup_version: Option<CgroupVersion>,
    /// `UsePss` or `NoShared` is set.
    pub counts_shared_once: bool,
    /// `no_file_cache` is set.
    pub no_file_cache: bool,
}

impl AccountingSettings {
    pub fn to_profile(&self) -> AccountingProfile {
        let is_v1 = self.cgroup_version == Some(CgroupVersion::V1);
        let uses_cgroup = self.gatherer == Gatherer::Cgroup;
        let reads_charged_memory = uses_cgroup && (is_v1 || !self.no_file_cache);
        let has_high_water_mark = self.version >= FIRST_WITH_HIGH_WATER_MARK;
        let ignores_high_water_mark = !is_v1 && ((25, 11, 1)..=(25, 11, 3)).contains(&self.version);
        let includes_page_cache =
            if reads_charged_memory && !has_high_water_mark && self.version >= FIRST_WITH_V2_PAGE_CACHE {
                self.cgroup_version.map(|version| version == CgroupVersion::V2)
            } else {
                Some(reads_charged_memory && has_high_water_mark)
            };
        AccountingProfile {
            sample_interval_seconds: self.interval_seconds,
            includes_page_cache,
            captures_spikes: reads_charged_memory && has_high_water_mark && !ignores_high_water_mark,
            double_counts_shared_memory: self.gatherer == Gatherer::Linux && !self.counts_shared_once,
            omits_shared_memory: uses_cgroup && !has_high_water_mark && includes_page_cache != Some(true),
            omits_later_nodes: uses_cgroup && !has_high_water_mark,
        }
    }

    /// What these settings make wrong or unknown, in display order.
    pub fn find_issues(&self) -> impl Iterator<Item = SetupIssue> {
        let profile = self.to_profile();
        let gathers_usage = self.gatherer != Gatherer::None;
        let is_configurable =
            self.cgroup_version == Some(CgroupVersion::V2) && self.version >= FIRST_WITH_NO_FILE_CACHE;
        let lacks_step_cpu_time =
            ((25, 5, 0)..=(25, 5, 6)).contains(&self.version) || ((25, 11, 0)..=(25, 11, 2)).contains(&self.version);
        let interval_seconds = self.interval_seconds;
        let checks = [
            (!gathers_usage, SetupIssue::NoUsageGathering),
            (gathers_usage && !profile.captures_spikes, SetupIssue::SampledMemory { interval_seconds }),
            (profile.includes_page_cache == Some(true), SetupIssue::PageCacheIncluded { is_configurable }),
            (profile.omits_shared_memory, SetupIssue::SharedMemoryOmitted),
            (profile.double_counts_shared_memory, SetupIssue::SharedMemoryDoubleCounted),
            (self.gatherer == Gatherer::Linux, SetupIssue::DetachedCpuTimeLost),
            (profile.omits_later_nodes, SetupIssue::LaterNodesOmitted),
            (lacks_step_cpu_time, SetupIssue::StepCpuTimeMissing),
        ];
        checks.into_iter().filter_map(|(applies, issue)| applies.then_some(issue))
    }
}

#[cfg(test)]
mod tests {
    use CgroupVersion::{V1, V2};

    use super::*;

    fn create_settings(version: Version, cgroup_version: Option<CgroupVersion>) -> AccountingSettings {
        AccountingSettings {
            version,
            gatherer: Gatherer::Cgroup,
            interval_seconds: 30,
            cgroup_version,
            counts_shared_once: false,
            no_file_cache: false,
        }
    }

    #[test]
    fn profile_depends_on_the_release_and_the_cgroup_version() {
        // The expected values are includes_page_cache, captures_spikes, omits_shared_memory and omits_later_nodes.
        for (version, cgroup_version, expected) in [
            ((22, 5, 8), Some(V1), (Some(false), false, true, true)),
            ((23, 11, 4), Some(V2), (Some(true), false, false, true)),
            ((23, 11, 4), None, (None, false, true, true)),
            ((24, 11, 5), Some(V1), (Some(true), true, false, false)),
            ((25, 11, 2), Some(V2), (Some(true), false, false, false)),
        ] {
            let profile = create_settings(version, cgroup_version).to_profile();
            let AccountingProfile { includes_page_cache, captures_spikes, omits_shared_memory, .. } = profile;
            let actual = (includes_page_cache, captures_spikes, omits_shared_memory, profile.omits_later_nodes);
            assert_eq!(actual, expected, "{version:?} {cgroup_version:?}");
        }
    }

    #[test]
    fn linux_gatherer_samples_and_double_counts() {
        let settings = AccountingSettings { gatherer: Gatherer::Linux, ..create_settings((24, 11, 5), None) };
        let expected = [
            SetupIssue::SampledMemory { interval_seconds: 30 },
            SetupIssue::SharedMemoryDoubleCounted,
            SetupIssue::DetachedCpuTimeLost,
        ];
        assert_eq!(settings.find_issues().collect::<Vec<_>>(), expected);
    }
}
