//! The structure of a report, independent of the terminal and HTML backends.

use analysis::findings::Severity;
use serde::Serialize;

use crate::style::Style;
use crate::table::Table;

/// The used share of one requested resource.
pub(crate) struct Gauge {
    pub label: &'static str,
    pub share: Option<f64>,
    pub style: Style,
    pub text: String,
    /// The source of the figure, or empty.
    pub source: &'static str,
}

/// One item of a list of findings or reasons.
pub(crate) struct Message {
    pub severity: Severity,
    pub text: String,
}

impl Message {
    /// The bullet, whose shape conveys the severity without color.
    pub fn get_marker(&self) -> (&'static str, Style) {
        match self.severity {
            Severity::Error => ("✗", Style::Poor),
            Severity::Warning => ("!", Style::Fair),
            Severity::Info => ("·", Style::Plain),
            Severity::Good => ("✓", Style::Good),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AxisUnit {
    Count,
    Bytes,
}

#[derive(Serialize)]
pub(crate) struct ChartLine {
    pub name: String,
    pub values: Vec<Option<f32>>,
    pub limit: Option<f64>,
}

/// Serialized for `web/src/charts.js`.
#[derive(Serialize)]
pub(crate) struct Chart {
    pub title: String,
    pub unit: AxisUnit,
    /// One for each value of a line.
    pub labels: Vec<String>,
    /// Otherwise a page shows one line at a time, and a terminal the first.
    #[serde(rename = "stacked")]
    pub is_stacked: bool,
    pub lines: Vec<ChartLine>,
}

pub(crate) enum Block {
    Title {
        text: String,
        badge: String,
        badge_style: Style,
    },
    Heading(String),
    /// Pairs of a label and a value.
    Properties(Vec<(&'static str, String)>),
    Gauges(Vec<Gauge>),
    Table(Table),
    Charts(Vec<Chart>),
    Messages(Vec<Message>),
    Note(String),
    /// Text to paste into a shell.
    Code(String),
}

pub(crate) struct Document {
    pub title: String,
    pub blocks: Vec<Block>,
    /// Its tables may use more than 80 columns of a terminal.
    pub is_wide: bool,
}

impl Document {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), blocks: Vec::new(), is_wide: false }
    }

    pub fn new_wide(title: impl Into<String>) -> Self {
        Self { is_wide: true, ..Self::new(title) }
    }

    pub fn push(&mut self, block: Block) {
        self.blocks.push(block);
    }

    /// Adds a title without a badge.
    pub fn add_title(&mut self, text: String) {
        self.push(Block::Title { text, badge: String::new(), badge_style: Style::Plain });
    }

    pub fn add_note(&mut self, note: impl Into<String>) {
        self.push(Block::Note(note.into()));
    }

    pub fn add_notes(&mut self, notes: &[String]) {
        self.blocks.extend(notes.iter().cloned().map(Block::Note));
    }

    /// Omits the properties whose value is empty.
    pub fn add_properties(&mut self, properties: impl IntoIterator<Item = (&'static str, String)>) {
        self.push(Block::Properties(properties.into_iter().filter(|(_, value)| !value.is_empty()).collect()));
    }

    /// Adds `table` unless it has no rows.
    pub fn add_table(&mut self, table: Table) {
        if table.row_count() > 0 {
            self.push(Block::Table(table));
        }
    }
}
