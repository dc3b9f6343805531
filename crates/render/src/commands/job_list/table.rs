//! The table of a job list, with its totals and its legend.

use analysis::array::{ArrayFold, LeadingState};
use analysis::figures::Totals;
use foldhash::HashMap;
use jiff::tz::TimeZone;
use model::runs::ArrayReuseDetector;
use model::units::{Count, Percent};
use model::{Job, Text};

use crate::columns::{Column, PeakBound};
use crate::document::{Block, Document};
use crate::selection::{ColumnSelection, iter_default_columns};
use crate::table::Table;
use crate::text::{format_hours, format_optional};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ArrayRows {
    PerTask,
    Collapsed,
}

#[derive(PartialEq, Eq, Hash)]
struct ArrayKey {
    cluster: Text,
    user: Text,
    number: u64,
}

struct CollapsedArray {
    /// Its index in [`JobTable::row_order`], which is that of its first task.
    position: usize,
    first_task_id: Text,
    tasks: ArrayFold,
    reuse_detector: ArrayReuseDetector,
}

/// The symbols that the table uses.
#[derive(Default)]
struct Legend {
    has_lower_bound: bool,
    has_upper_bound: bool,
    has_collapsed_array: bool,
}

impl Legend {
    fn format_entries(&self) -> String {
        let entries = [
            self.has_lower_bound.then_some("≥ only a lower bound."),
            self.has_upper_bound.then_some("≤ counts file cache."),
            self.has_collapsed_array
                .then_some("[×N] an array, with its longest run and highest peak; --tasks lists them."),
        ];
        entries.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

pub(crate) struct JobTable {
    table: Table,
    columns: Vec<&'static Column>,
    zone: TimeZone,
    totals: Totals,
    /// The row indexes in display order. A collapsed array's row is added last, when all of its tasks are known.
    row_order: Vec<usize>,
    /// Whether the last job is displayed first.
    pub is_reversed: bool,
    array_rows: ArrayRows,
    arrays: HashMap<ArrayKey, CollapsedArray>,
    /// The arrays whose number a later array has reused.
    superseded_arrays: Vec<CollapsedArray>,
    legend: Legend,
}

impl JobTable {
    pub fn new(selection: Option<&ColumnSelection>, array_rows: ArrayRows, zone: TimeZone) -> Self {
        let (columns, headers): (_, Vec<_>) = match selection {
            Some(selection) => selection.columns.iter().map(|&column| (column, column.build_header())).unzip(),
            None => iter_default_columns()
                .map(|(column, priority)| (column, column.build_header().with_drop_priority(priority)))
                .unzip(),
        };
        Self {
            table: Table::new(headers),
            columns,
            zone,
            totals: Totals::default(),
            row_order: Vec::new(),
            is_reversed: false,
            array_rows,
            arrays: HashMap::default(),
            superseded_arrays: Vec::new(),
            legend: Legend::default(),
        }
    }

    pub fn add_job(&mut self, job: &Job) {
        self.totals.add(job);
        if self.array_rows == ArrayRows::Collapsed && job.split_array_id().is_some() {
            return self.add_array_task(job);
        }
        self.row_order.push(self.table.row_count());
        self.add_row(job, None);
    }

    fn add_array_task(&mut self, task: &Job) {
        let next_position = self.row_order.len();
        let create_array = |reuse_detector| CollapsedArray {
            position: next_position,
            first_task_id: task.id.clone(),
            tasks: ArrayFold::default(),
            reuse_detector,
        };
        let key = ArrayKey { cluster: task.cluster.clone(), user: task.user.clone(), number: task.number() };
        let array = self.arrays.entry(key).or_insert_with(|| create_array(ArrayReuseDetector::default()));
        if array.reuse_detector.starts_new_array(task) {
            self.superseded_arrays.push(std::mem::replace(array, create_array(array.reuse_detector)));
        }
        if array.position == next_position {
            // A placeholder until `add_array_rows`.
            self.row_order.push(0);
        }
        array.tasks.add(task);
    }

    /// For a collapsed array, `job` is the aggregate of its `tasks`.
    fn add_row(&mut self, job: &Job, tasks: Option<&ArrayFold>) {
        if job.usage.memory_peak_bytes.is_some() {
            let bound = PeakBound::from_job(job);
            self.legend.has_lower_bound |= bound == PeakBound::Lower;
            self.legend.has_upper_bound |= bound == PeakBound::Upper;
        }
        let table = &mut self.table;
        for column in &self.columns {
            let Some(tasks) = tasks else {
                column.add_cell(table, job, &self.zone);
                continue;
            };
            let LeadingState { state: leading_state, task_count: state_count, total_task_count: task_count } =
                tasks.get_leading_state();
            match (column.name, leading_state) {
                ("id", _) if job.id.ends_with(']') => table.add_plain(format_args!("{}[×{task_count}]", job.number())),
                ("id", _) => table.add_plain(format_args!("{}_[×{task_count}]", job.id)),
                ("state", Some(state)) if state_count < task_count => {
                    table.add_styled(format_args!("{state_count} {}", state.name()), leading_state)
                }
                ("cpu_hours_allocated", _) => table.add_optional(tasks.totals().core_seconds.map(format_hours)),
                _ => column.add_cell(table, job, &self.zone),
            };
        }
    }

    fn add_array_rows(&mut self) {
        let arrays = std::mem::take(&mut self.arrays).into_values().chain(std::mem::take(&mut self.superseded_arrays));
        for CollapsedArray { position, first_task_id, tasks, .. } in arrays {
            self.row_order[position] = self.table.row_count();
            if tasks.totals().job_count == 1 {
                self.add_row(&Job { id: first_task_id, ..tasks.to_job() }, None);
            } else {
                self.add_row(&tasks.to_job(), Some(&tasks));
                self.legend.has_collapsed_array = true;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.row_order.is_empty()
    }

    pub fn into_document(mut self) -> Document {
        let mut document = Document::new_wide("Jobs");
        if self.is_empty() {
            document.add_note("No jobs.");
            return document;
        }
        self.add_array_rows();
        if self.is_reversed {
            self.row_order.reverse();
        }
        self.table.row_order = Some(self.row_order);
        self.table.hide_redundant_columns(&["USER", "CLUSTER"]);
        document.add_table(self.table);
        document.push(Block::Heading(format!(
            "Total: {}, {} core-hours, CPU efficiency {}, memory efficiency {}",
            Count(self.totals.job_count, "job"),
            format_optional(self.totals.core_seconds.map(format_hours)),
            format_optional(self.totals.cpu_efficiency().map(Percent)),
            format_optional(self.totals.memory_efficiency().map(Percent)),
        )));
        let legend = self.legend.format_entries();
        if !legend.is_empty() {
            document.add_note(legend);
        }
        document
    }
}
