//! CPU time and peak memory by process name.

use std::cmp::Reverse;

use foldhash::HashMap;
use model::{CommandUsage, MIB, Text};

const MAX_TRACKED_COMMANDS: usize = 256;
const MAX_REPORTED_COMMANDS: usize = 8;

#[derive(Default)]
pub(crate) struct CommandTotals(HashMap<Text, CommandUsage>);

impl CommandTotals {
    /// Finds or creates the entry for `name`. A full table evicts its smallest entry, where 1 MiB weighs as 1 ms.
    pub fn get_entry(&mut self, name: &Text) -> &mut CommandUsage {
        if self.0.len() >= MAX_TRACKED_COMMANDS && !self.0.contains_key(name) {
            let smallest = self.0.values().min_by_key(|command| command.cpu_ms + command.memory_peak_bytes / MIB);
            let evicted_name = smallest.map(|command| command.name.clone()).unwrap_or_default();
            self.0.remove(&evicted_name);
        }
        self.0.entry(name.clone()).or_insert_with(|| CommandUsage { name: name.clone(), ..CommandUsage::default() })
    }

    /// Selects one half by CPU time, and the other half by memory.
    pub fn select_top(&self) -> Vec<CommandUsage> {
        let mut commands: Vec<_> = self.0.values().cloned().collect();
        commands.sort_by_key(|command| Reverse(command.cpu_ms));
        if let Some(remaining) = commands.get_mut(MAX_REPORTED_COMMANDS / 2..) {
            remaining.sort_by_key(|command| Reverse(command.memory_peak_bytes));
        }
        commands.truncate(MAX_REPORTED_COMMANDS);
        commands
    }
}
