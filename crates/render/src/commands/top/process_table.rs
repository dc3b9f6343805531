//! The table of a running job's processes.

use foldhash::{HashMap, HashSet};
use model::units::HumanBytes;
use model::{LiveNode, ProcessUsage};

use super::sorting::{SortColumn, SortValues, sort_indexes};
use crate::style::Style;
use crate::table::{ColumnKind, Header, Table};

/// A process that uses at most this many cores is dimmed.
const MAX_IDLE_CORES: f64 = 0.05;
const MAX_INDENTED_DEPTH: usize = 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ProcessLayout {
    #[default]
    Tree,
    Flat,
}

struct ProcessRow<'a> {
    process: &'a ProcessUsage,
    /// The number of its ancestors in the table.
    depth: usize,
}

/// Orders `processes` depth-first. Siblings keep their order.
fn arrange_as_tree<'a>(processes: &[&'a ProcessUsage]) -> Vec<ProcessRow<'a>> {
    let pids: HashSet<u32> = processes.iter().map(|process| process.pid).collect();
    let mut children: HashMap<u32, Vec<&ProcessUsage>> = HashMap::default();
    let mut stack = Vec::new();
    for &process in processes.iter().rev() {
        if pids.contains(&process.parent_pid) {
            children.entry(process.parent_pid).or_default().push(process);
        } else {
            stack.push(ProcessRow { process, depth: 0 });
        }
    }
    let mut rows = Vec::new();
    while let Some(row) = stack.pop() {
        let row_children = children.remove(&row.process.pid).unwrap_or_default();
        stack.extend(row_children.into_iter().map(|process| ProcessRow { process, depth: row.depth + 1 }));
        rows.push(row);
    }
    rows
}

fn arrange_rows(processes: &[ProcessUsage], sort_column: SortColumn, layout: ProcessLayout) -> Vec<ProcessRow<'_>> {
    let indexes = sort_indexes(processes.len(), sort_column, |index| SortValues {
        cpus_used: processes[index].cpus_used,
        memory_bytes: Some(processes[index].memory_bytes),
        alert: None,
    });
    let mut sorted: Vec<_> = indexes.into_iter().map(|index| &processes[index]).collect();
    if matches!(sort_column, SortColumn::Name | SortColumn::Alert) {
        sorted.sort_by_key(|process| process.pid);
    }
    match layout {
        ProcessLayout::Tree => arrange_as_tree(&sorted),
        ProcessLayout::Flat => sorted.into_iter().map(|process| ProcessRow { process, depth: 0 }).collect(),
    }
}

pub(super) fn build_process_table(nodes: &[LiveNode], sort_column: SortColumn, layout: ProcessLayout) -> Table {
    let mut table = Table::new([
        Header::fixed("NODE").with_drop_priority(1),
        Header::number("PID"),
        Header::number("STEP").with_drop_priority(3),
        Header::number("CORES"),
        Header::number("MEMORY"),
        Header::number("THREADS").with_drop_priority(4),
        Header::number("READ").with_drop_priority(5),
        Header::number("WRITTEN").with_drop_priority(6),
        Header::number("GPU MEM").with_drop_priority(2),
        Header::new("COMMAND", ColumnKind::LongText),
    ]);
    for node in nodes {
        let Some(snapshot) = &node.snapshot else { continue };
        let node_name = if nodes.len() > 1 { &node.name } else { "" };
        for ProcessRow { process, depth } in arrange_rows(&snapshot.processes, sort_column, layout) {
            table.add_plain(node_name).add_plain(process.pid).add_plain(&process.step_id);
            let cpu_style = if process.cpus_used > Some(MAX_IDLE_CORES) { Style::Good } else { Style::Dim };
            table.add_optional_styled(process.cpus_used.map(|cores| format!("{cores:.2}")), cpu_style);
            table.add_plain(HumanBytes(process.memory_bytes)).add_plain(process.thread_count);
            for bytes in [process.disk_read_bytes, process.disk_written_bytes, process.gpu_memory_bytes] {
                table.add_optional(bytes.map(HumanBytes));
            }
            let branch = if depth > 0 { "└ " } else { "" };
            let indent = 2 * depth.min(MAX_INDENTED_DEPTH);
            table.add_plain(format_args!("{branch:>indent$}{}", process.command));
        }
    }
    table.hide_empty_columns();
    table
}
