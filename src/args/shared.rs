//! The options that every command takes.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use engine::EngineOptions;
use jiff::tz::TimeZone;
use model::SchedulerKind;
use render::Format;
use scheduler::DateOrder;

use super::values::create_choice_parser;

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct SharedArgs {
    /// By default a table, or what the ending of --output says
    #[arg(long, global = true, ignore_case = true, value_parser = create_choice_parser(Format::ALL, |format| format.name()))]
    pub format: Option<Format>,
    /// Write the result to this file, whole or not at all
    #[arg(long, short, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Read saved scheduler output in place of the scheduler and the store; may be repeated
    #[arg(long, global = true, value_name = "FILE|DIR|-")]
    from: Vec<PathBuf>,
    /// The columns of sacct output that has no header
    #[arg(long, global = true, value_name = "COLS")]
    sacct_format: Option<String>,
    /// The separator of sacct output, where its header doesn't show it
    #[arg(long, global = true, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    delimiter: Option<String>,
    /// How to read a date such as 03/04/2025, where the file doesn't show it
    #[arg(long, global = true, value_parser = create_choice_parser(DateOrder::ALL, |order| order.name()))]
    date_order: Option<DateOrder>,
    /// The directory for history and recordings [default: ~/.local/share/jobmeter]
    #[arg(long, global = true, env = "JOBMETER_STORE", hide_env_values = true, value_name = "DIR")]
    store: Option<OsString>,
    /// Use only the store, and ask neither the scheduler nor a server
    #[arg(long, global = true)]
    offline: bool,
    /// The site's server, or none [default: that of /etc/jobmeter/config.toml]
    #[arg(long, global = true, env = "JOBMETER_SERVER", hide_env_values = true, value_name = "URL")]
    server: Option<String>,
    /// A Prometheus or VictoriaMetrics with Jobstats' or CEEMS's series, or none
    #[arg(long, global = true, env = "JOBMETER_PROMETHEUS", hide_env_values = true, value_name = "URL")]
    prometheus: Option<String>,
    /// The scheduler, where it is detected wrongly
    #[arg(long, global = true, env = "JOBMETER_SCHEDULER", hide_env_values = true, value_parser = create_choice_parser(scheduler::KINDS, SchedulerKind::name))]
    scheduler: Option<SchedulerKind>,
    /// The zone of days, of printed times, and of input times that carry none [default: the machine's]
    #[arg(long, global = true, value_name = "ZONE", value_parser = engine::parse_zone, allow_hyphen_values = true)]
    tz: Option<TimeZone>,
}

impl SharedArgs {
    /// `--format`, else the format that the extension of `--output` implies, else a table.
    pub fn get_format(&self) -> Format {
        let infer_format = || match self.output.as_ref()?.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "htm" => Some(Format::Html),
            "ndjson" => Some(Format::Jsonl),
            extension => Format::from_name(extension),
        };
        self.format.or_else(infer_format).unwrap_or(Format::Table)
    }

    pub fn into_engine_options(self, clusters: Vec<String>) -> EngineOptions {
        EngineOptions {
            input_paths: self.from,
            sacct_format: self.sacct_format,
            delimiter: self.delimiter,
            date_order: self.date_order,
            store_directory: self.store.filter(|directory| !directory.is_empty()).map(PathBuf::from),
            is_offline: self.offline,
            server_url: self.server,
            prometheus_url: self.prometheus,
            scheduler: self.scheduler,
            clusters,
            zone: self.tz.unwrap_or_else(TimeZone::system),
        }
    }
}
