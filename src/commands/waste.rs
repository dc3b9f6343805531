//! `jobmeter waste`.

use std::io::Write;
use std::path::{Path, PathBuf};

use analysis::waste::{Resource, WasteGrouping};
use anyhow::{Context, Result};
use engine::{WasteQuery, WasteResult};
use render::Format;

use crate::args::{FilterArgs, create_choice_parser};
use crate::invocation::Invocation;
use crate::output::replace_file;

#[derive(clap::Args)]
pub struct WasteArgs {
    /// What to rank; without --since, over the last 30 days
    #[arg(long, value_parser = create_choice_parser(WasteGrouping::ALL, |grouping| grouping.name()), default_value = "user", conflicts_with = "letters")]
    by: WasteGrouping,
    /// The resource to rank by
    #[arg(long, value_parser = create_choice_parser(Resource::ALL, |resource| resource.name()), default_value = "cpu", value_name = "RESOURCE")]
    sort: Resource,
    /// Only those with at least this many idle hours of it: core-, GiB- or GPU-hours
    #[arg(long, value_name = "HOURS", default_value_t = 0.0)]
    min_idle: f64,
    /// Only those that used at most this much of it
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u8).range(0..=100))]
    max_efficiency: u8,
    /// The most rows [default: 20 in a table, else 1000]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Write a message for each user, fit for `sendmail -t`, into this directory, or with - to the output
    #[arg(long, value_name = "DIR|-")]
    letters: Option<PathBuf>,
    #[command(flatten)]
    pub filters: FilterArgs,
}

fn write_letters(invocation: &Invocation, directory: &Path, result: &WasteResult) -> Result<()> {
    let format_letter = |row| render::format_waste_letter(row, result.since, &invocation.engine.options().zone);
    if directory == "-" {
        return invocation.write_output(|output| {
            result.rows.iter().try_for_each(|row| writeln!(output.sink, "{}", format_letter(row)))
        });
    }
    std::fs::create_dir_all(directory).with_context(|| directory.display().to_string())?;
    for row in &result.rows {
        let file_stem =
            row.user.replace(|character: char| !character.is_alphanumeric() && !"_-@.".contains(character), "_");
        let letter = format_letter(row);
        replace_file(&directory.join(format!("{file_stem}.txt")), |mut file| Ok(file.write_all(letter.as_bytes())?))?;
    }
    Ok(())
}

impl WasteArgs {
    pub fn run(self, invocation: &Invocation) -> Result<()> {
        let result = invocation.engine.query_waste(&WasteQuery {
            selection: self.filters.into_selection(),
            grouping: self.by,
            resource: self.sort,
            min_idle_hours: self.min_idle,
            max_efficiency_percent: self.max_efficiency,
            limit: self.limit,
            is_for_terminal: invocation.format == Format::Table && self.letters.is_none(),
        })?;
        match &self.letters {
            Some(directory) => write_letters(invocation, directory, &result),
            None => invocation.write_output(|output| render::write_waste(output, &result.rows, self.by)),
        }
    }
}
