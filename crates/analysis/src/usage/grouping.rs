//! The name that a job is counted under.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::{AllocationInterval, CpuSource, Job, Text, named_enum};

use crate::layout::get_node_allocations;

named_enum! {
    /// What usage is grouped by. Except for `Node`, each name is also that of the store's column.
    UsageKey {
        /// The charged account.
        Account = "account",
        /// The Unix group, or the group in a groups file.
        Group = "group",
        /// The owner.
        User = "user",
        /// The partition or queue.
        Partition = "partition",
        /// The quality of service.
        Qos = "qos",
        /// Each node, with its part of a job.
        Node = "node",
        /// The cluster.
        Cluster = "cluster",
    }
}

/// One row of a groups file.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    /// A login name.
    pub user: Text,
    /// The user's group.
    pub group: Text,
    /// If empty, the row applies to all of the user's jobs.
    pub account: Text,
}

/// Maps jobs to names.
#[derive(Clone, Debug)]
pub struct Grouping {
    pub(super) key: UsageKey,
    /// By user, in lower case.
    memberships: Option<HashMap<Text, Vec<Membership>>>,
    ancestor_by_account: HashMap<Text, Text>,
}

impl Grouping {
    /// By the jobs' own field.
    pub fn new(key: UsageKey) -> Self {
        Self { key, memberships: None, ancestor_by_account: HashMap::default() }
    }

    /// By the groups in `rows`, in place of Unix groups.
    pub fn with_members(mut self, rows: Vec<Membership>) -> Self {
        let memberships = self.memberships.get_or_insert_default();
        for row in rows {
            memberships.entry(row.user.to_lowercase()).or_default().push(row);
        }
        self
    }

    /// Counts each account under its ancestor `level` levels below the root.
    pub fn with_rollup(mut self, parents: &BTreeMap<String, String>, level: usize) -> Self {
        for account in parents.keys() {
            // The limit ends a cycle.
            let ancestors: Vec<_> =
                std::iter::successors(Some(account), |child| parents.get(*child)).take(parents.len() + 1).collect();
            self.ancestor_by_account
                .insert(account.into(), ancestors[ancestors.len().saturating_sub(level.saturating_add(1))].into());
        }
        self
    }

    /// The one column whose value determines a job's name through [`Grouping::map_value`], if one suffices.
    pub fn get_single_column(&self) -> Option<&'static str> {
        (self.key != UsageKey::Node && self.memberships.is_none()).then(|| self.key.name())
    }

    pub(super) fn get_columns(&self) -> Vec<&'static str> {
        match self.key {
            UsageKey::Node => vec!["node_list", "node_cpus", "node_cpus_source"],
            UsageKey::Group => vec!["group", "user", "account"],
            key => vec![key.name()],
        }
    }

    /// The name for a `value` of the key's own field.
    pub fn map_value<'a>(&'a self, value: &'a str) -> &'a str {
        if self.ancestor_by_account.is_empty() {
            value
        } else {
            self.ancestor_by_account.get(value).map_or(value, Text::as_str)
        }
    }

    fn find_group<'a>(&'a self, job: &'a Job) -> &'a str {
        let Some(memberships) = &self.memberships else { return &job.group };
        let rows = memberships
            .get(&job.user)
            .or_else(|| memberships.get(&job.user.to_lowercase()))
            .map_or(&[][..], Vec::as_slice);
        rows.iter()
            .find(|row| row.account.eq_ignore_ascii_case(&job.account))
            .or_else(|| rows.iter().find(|row| row.account.is_empty()))
            .or_else(|| rows.first().filter(|first| rows.iter().all(|row| row.group == first.group)))
            .map_or("", |row| &row.group)
    }

    /// Calls `visit` for each name that `job` counts under, with that part of `allocation` and whether it is estimated.
    pub(super) fn split_job(
        &self,
        job: &Job,
        allocation: AllocationInterval,
        mut visit: impl FnMut(&str, AllocationInterval, bool),
    ) {
        let name = match self.key {
            UsageKey::Account => self.map_value(&job.account),
            UsageKey::Group => self.find_group(job),
            UsageKey::User => &job.user,
            UsageKey::Partition => &job.partition,
            UsageKey::Qos => &job.qos,
            UsageKey::Cluster => &job.cluster,
            UsageKey::Node if job.node_list.is_empty() => "",
            UsageKey::Node => return split_by_node(job, allocation, visit),
        };
        visit(name, allocation, false);
    }
}

fn split_by_node(job: &Job, allocation: AllocationInterval, mut visit: impl FnMut(&str, AllocationInterval, bool)) {
    let nodes = get_node_allocations(job);
    let node_count = nodes.len() as u32;
    for (node, index) in nodes.into_iter().zip(0..) {
        let fraction =
            node.cpu_count.zip(job.cpu_count).map_or(0.0, |(count, total)| f64::from(count) / f64::from(total.max(1)));
        let part = AllocationInterval {
            cpu_count: node.cpu_count,
            allocated_cpu_seconds: allocation
                .allocated_cpu_seconds
                .map(|seconds| (seconds as f64 * fraction).round() as u64),
            gpu_count: allocation.gpu_count.map(|count| count / node_count + u32::from(index < count % node_count)),
            cpu_seconds: node.cpu_seconds,
            ..allocation
        };
        visit(&node.name, part, node.cpu_source == Some(CpuSource::Estimated));
    }
}
