//! Ranks users, accounts or groups of jobs by the resources that they left idle.

use foldhash::HashMap;
use model::{GIB, Span, State, Text, named_enum};

use crate::advice::{Advice, compute_advice};
use crate::groups::{JobGroup, JobGroups};
use crate::run_summary::{Confidence, RunSummary};

const MAX_ADVICE_PER_ROW: usize = 3;

named_enum! {
    /// What a row stands for.
    WasteGrouping {
        /// A user.
        User = "user",
        /// An account.
        Account = "account",
        /// A group of similar jobs.
        JobGroup = "kind",
    }
}

named_enum! {
    /// A resource that can be idle.
    Resource {
        /// In core-hours.
        Cpu = "cpu",
        /// In GiB-hours.
        Memory = "memory",
        /// In GPU-hours.
        Gpu = "gpu",
    }
}

/// The hours of one resource, over the jobs whose use of it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceHours {
    allocated: f64,
    idle: f64,
}

impl ResourceHours {
    fn add(&mut self, other: ResourceHours) {
        self.allocated += other.allocated;
        self.idle += other.idle;
    }

    fn add_job(&mut self, allocated: f64, used: Option<f64>) {
        if let Some(used) = used {
            self.add(Self { allocated, idle: (allocated - used).max(0.0) });
        }
    }

    /// Unknown if no job's use is known.
    pub fn idle_hours(self) -> Option<f64> {
        (self.allocated > 0.0).then_some(self.idle)
    }

    /// The used share of the allocation, 0 to 1.
    pub fn efficiency(self) -> Option<f64> {
        Some(1.0 - self.idle_hours()? / self.allocated)
    }
}

/// One user, account or group of jobs.
#[derive(Clone, Debug, Default)]
pub struct WasteRow {
    /// Of the user, the account or the group.
    pub name: Text,
    /// Empty for an account.
    pub user: Text,
    /// Empty for a user.
    pub account: Text,
    /// All of its runs.
    pub job_count: u64,
    /// Allocated to all of them.
    pub core_hours: f64,
    /// In core-hours.
    pub cpu: ResourceHours,
    /// In GiB-hours.
    pub memory: ResourceHours,
    /// In GPU-hours.
    pub gpu: ResourceHours,
    /// For its groups of jobs with the most idle hours.
    pub advice: Vec<Advice>,
}

impl WasteRow {
    /// The hours of `resource`.
    pub fn get_hours(&self, resource: Resource) -> ResourceHours {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::Gpu => self.gpu,
        }
    }

    fn add_row(&mut self, other: &WasteRow) {
        self.job_count += other.job_count;
        self.core_hours += other.core_hours;
        self.cpu.add(other.cpu);
        self.memory.add(other.memory);
        self.gpu.add(other.gpu);
    }

    fn for_group(group: &JobGroup) -> Self {
        Self { name: group.name.clone(), user: group.user.clone(), account: group.account.clone(), ..Self::default() }
    }

    /// Only the time within `range` counts.
    fn add_run(&mut self, group: &JobGroup, run: &RunSummary, range: Span) {
        let request = &group.request;
        let elapsed_seconds = i64::from(run.elapsed_seconds);
        let seconds_in_range =
            run.start.map(|start| Span { start, end: start + elapsed_seconds }.intersect(range).duration_seconds());
        let hours = seconds_in_range.unwrap_or(elapsed_seconds) as f64 / 3600.0;
        let core_hours = f64::from(request.cpu_count.unwrap_or(0)) * hours;
        self.job_count += 1;
        self.core_hours += core_hours;

        // A busy thread occupies its whole core.
        let cpus_used = run.cpu_seconds.map(|seconds| {
            f64::from(seconds) / f64::from(run.elapsed_seconds.max(1)) * f64::from(group.threads_per_core)
        });
        self.cpu.add_job(core_hours, cpus_used.map(|cpus| cpus * hours));

        if run.confidence > Confidence::LowerBound && run.state != Some(State::OutOfMemory) {
            let to_gib_hours = |bytes: u64| bytes as f64 / GIB as f64 * hours;
            let used = run.node_memory_bytes.map(|bytes| to_gib_hours(bytes) * f64::from(request.node_count));
            self.memory.add_job(run.memory_requested_bytes.map_or(0.0, to_gib_hours), used);
        }

        let gpu_count = f64::from(request.gpu_count.unwrap_or(0));
        self.gpu.add_job(
            gpu_count * hours,
            run.gpu_utilization.map(|utilization| f64::from(utilization) * gpu_count * hours),
        );
    }
}

/// Which rows [`rank_waste`] returns.
#[derive(Clone, Copy, Debug)]
pub struct WasteOptions {
    /// What a row stands for.
    pub grouping: WasteGrouping,
    /// The resource to rank by.
    pub resource: Resource,
    /// In hours of that resource.
    pub min_idle_hours: f64,
    /// Of that resource, 0 to 1.
    pub max_efficiency: f64,
    /// The limit on the rows.
    pub max_row_count: usize,
    /// Only the time within it counts.
    pub range: Span,
}

/// A row, with the indexes of its groups that have the most idle hours.
type RankedRow = (WasteRow, Vec<usize>);

impl WasteOptions {
    fn get_idle_hours(&self, row: &WasteRow) -> f64 {
        row.get_hours(self.resource).idle_hours().unwrap_or(0.0)
    }

    /// The most idle hours first.
    fn compare_rows(&self, a: &WasteRow, b: &WasteRow) -> std::cmp::Ordering {
        self.get_idle_hours(b)
            .total_cmp(&self.get_idle_hours(a))
            .then_with(|| (&a.name, &a.user).cmp(&(&b.name, &b.user)))
    }

    /// `group_rows` has one row for each group of jobs.
    fn rank_rows(&self, group_rows: &[WasteRow]) -> Vec<RankedRow> {
        let mut rows: HashMap<_, RankedRow> = HashMap::default();
        for (index, group_row) in group_rows.iter().enumerate() {
            let WasteRow { name, user, account, .. } = group_row;
            let (name, user, account) = match self.grouping {
                WasteGrouping::User => (user, user.clone(), Text::default()),
                WasteGrouping::Account => (account, Text::default(), account.clone()),
                WasteGrouping::JobGroup => (name, user.clone(), account.clone()),
            };
            // Different groups of jobs may have one name.
            let key = (name, if self.grouping == WasteGrouping::JobGroup { index } else { 0 });
            let create_row = || (WasteRow { name: name.clone(), user, account, ..WasteRow::default() }, Vec::new());
            let (row, group_indexes) = rows.entry(key).or_insert_with(create_row);
            row.add_row(group_row);
            group_indexes.push(index);
        }
        let is_selected = |(row, _): &RankedRow| {
            self.get_idle_hours(row) >= self.min_idle_hours
                && row.get_hours(self.resource).efficiency().is_some_and(|efficiency| efficiency <= self.max_efficiency)
        };
        let mut rows: Vec<_> = rows.into_values().filter(is_selected).collect();
        rows.sort_by(|(a, _), (b, _)| self.compare_rows(a, b));
        rows.truncate(self.max_row_count);
        for (_, group_indexes) in &mut rows {
            group_indexes.sort_by(|&a, &b| self.compare_rows(&group_rows[a], &group_rows[b]));
            group_indexes.truncate(MAX_ADVICE_PER_ROW);
        }
        rows
    }

    fn rank_split_groups(&self, groups: JobGroups) -> (Vec<RankedRow>, Vec<JobGroup>) {
        let groups = groups.finish();
        let sum_group = |group: &JobGroup| {
            let mut row = WasteRow::for_group(group);
            group.runs.iter().for_each(|run| row.add_run(group, run, self.range));
            row
        };
        (self.rank_rows(&groups.iter().map(sum_group).collect::<Vec<_>>()), groups)
    }

    /// Splitting by size is the slow step, and changes no user's or account's sum.
    fn rank_unsplit_groups(&self, groups: JobGroups) -> (Vec<RankedRow>, Vec<JobGroup>) {
        let mut group_rows: Vec<WasteRow> = groups.unsplit_groups().iter().map(WasteRow::for_group).collect();
        for (index, run) in groups.iter_runs() {
            group_rows[index].add_run(&groups.unsplit_groups()[index], run, self.range);
        }
        let rows = self.rank_rows(&group_rows);
        let mut needs_advice = vec![false; group_rows.len()];
        for &index in rows.iter().flat_map(|(_, group_indexes)| group_indexes) {
            needs_advice[index] = true;
        }
        (rows, groups.distribute_runs(|index| needs_advice[index]))
    }
}

/// The rows with the most idle hours first.
pub fn rank_waste(groups: JobGroups, options: WasteOptions) -> Vec<WasteRow> {
    let (rows, groups) = match options.grouping {
        WasteGrouping::JobGroup => options.rank_split_groups(groups),
        WasteGrouping::User | WasteGrouping::Account => options.rank_unsplit_groups(groups),
    };
    let mut groups: Vec<Option<JobGroup>> = groups.into_iter().map(Some).collect();
    let add_advice = |(row, group_indexes): RankedRow| {
        let own_groups =
            group_indexes.into_iter().filter_map(|index| groups[index].take()).flat_map(JobGroup::split_by_size);
        let advice =
            own_groups.map(|group| compute_advice(&group)).filter(Advice::has_changes).take(MAX_ADVICE_PER_ROW);
        WasteRow { advice: advice.collect(), ..row }
    };
    rows.into_iter().map(add_advice).collect()
}

#[cfg(test)]
mod tests {
    use model::{Job, ResourceUsage};

    use super::*;
    use crate::aggregator::Aggregator;
    use crate::test_support::make_job;

    #[test]
    fn unknown_usage_is_not_counted_as_waste() {
        let mut groups = JobGroups::default();
        groups.add(&Job { user: "ann".into(), ..make_job("1", "a", 1024) });
        groups.add(&Job { user: "ann".into(), ..make_job("2", "c", 2048) });
        groups.add(&Job { user: "bob".into(), usage: ResourceUsage::default(), ..make_job("3", "b", 1024) });
        let options = WasteOptions {
            grouping: WasteGrouping::User,
            resource: Resource::Cpu,
            min_idle_hours: 0.0,
            max_efficiency: 1.0,
            max_row_count: 9,
            range: Span { start: 0, end: i64::MAX },
        };
        let [row] = &rank_waste(groups, options)[..] else { panic!("expected one row") };
        assert_eq!(
            (row.cpu.idle_hours().map(f64::round), row.memory.idle_hours(), row.advice.len()),
            (Some(6.0), Some(13.0), 2)
        );
    }
}
