//! The terminal backend: writes a document as text.

use std::fmt::Write as _;
use std::io::{self, Write};

use anstyle::AnsiColor;
use model::units::{HumanBytes, Percent};

use crate::document::{AxisUnit, Block, Chart, Document, Gauge};
use crate::style::Style;
use crate::table::{COLUMN_GAP, Cell, ColumnKind, Table};
use crate::text::{
    MIN_VISIBLE_FILL, format_bar, format_number, get_block_character, measure_width, sanitize, truncate_text, wrap_text,
};

const MIN_LINE_WIDTH: usize = 40;
const MAX_LINE_WIDTH: usize = 80;
const LABEL_WIDTH: usize = 10;
const MAX_BAR_WIDTH: usize = 20;
const CODE_INDENT: usize = 2;
const LINE_CONTINUATION: &str = " \\";
/// A line of code is continued only once it is wider than this.
const MIN_CONTINUED_WIDTH: usize = 4;
const CHART_HEIGHT: usize = 3;
/// The labels and the line of a chart's vertical axis.
const AXIS_WIDTH: usize = LABEL_WIDTH + 2;
const MIN_AXIS_MAX: f64 = 0.01;
pub(crate) const MAX_CHART_WIDTH: usize = 66;

pub(crate) struct TerminalOptions {
    /// The number of columns, if it is limited.
    pub width: Option<usize>,
    /// Whether to write ANSI styles.
    pub has_color: bool,
}

/// Builds one line at a time.
struct LineWriter<'a> {
    writer: &'a mut dyn Write,
    has_color: bool,
    max_width: usize,
    line: String,
}

pub(crate) fn write_document(writer: &mut dyn Write, document: &Document, options: TerminalOptions) -> io::Result<()> {
    let max_width = options.width.unwrap_or(MAX_LINE_WIDTH).clamp(MIN_LINE_WIDTH, MAX_LINE_WIDTH);
    let max_table_width = if document.is_wide { options.width } else { Some(max_width) };
    let mut writer = LineWriter { writer, has_color: options.has_color, max_width, line: String::new() };
    let mut previous_block = None;
    for block in &document.blocks {
        // Only a page draws stacked charts.
        if matches!(block, Block::Charts(charts) if charts.iter().all(|chart| chart.is_stacked)) {
            continue;
        }
        let continues_paragraph = matches!(
            (previous_block, block),
            (None | Some(&Block::Heading(_)), _)
                | (Some(Block::Title { .. }), Block::Properties(_))
                | (Some(Block::Table(_) | Block::Note(_)), Block::Note(_))
        );
        if !continues_paragraph {
            writer.end_line()?;
        }
        writer.write_block(block, max_table_width)?;
        previous_block = Some(block);
    }
    Ok(())
}

impl LineWriter<'_> {
    fn push_text(&mut self, text: &str, style: Style) -> &mut Self {
        if !self.has_color {
            self.line += text;
            return self;
        }
        let ansi_style = match style {
            Style::Plain => anstyle::Style::new(),
            Style::Dim => anstyle::Style::new().dimmed(),
            Style::Strong => anstyle::Style::new().bold(),
            Style::Good => AnsiColor::Green.on_default(),
            Style::Fair => AnsiColor::Yellow.on_default(),
            Style::Poor => AnsiColor::Red.on_default(),
            Style::Active => AnsiColor::Cyan.on_default(),
        };
        let _ = write!(self.line, "{ansi_style}{text}{ansi_style:#}");
        self
    }

    fn push_spaces(&mut self, count: usize) -> &mut Self {
        self.line.extend(std::iter::repeat_n(' ', count));
        self
    }

    fn push_label(&mut self, label: &str) -> &mut Self {
        self.push_text(label, Style::Dim).push_spaces(LABEL_WIDTH.saturating_sub(measure_width(label)))
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.line.truncate(self.line.trim_end_matches(' ').len());
        self.line.push('\n');
        self.writer.write_all(self.line.as_bytes())?;
        self.line.clear();
        Ok(())
    }

    fn write_block(&mut self, block: &Block, max_table_width: Option<usize>) -> io::Result<()> {
        match block {
            Block::Title { text, badge, badge_style } => {
                let text_width = self.max_width.saturating_sub(measure_width(badge) + COLUMN_GAP);
                self.push_text(&truncate_text(&sanitize(text), text_width), Style::Strong);
                self.push_spaces(COLUMN_GAP).push_text(badge, *badge_style).end_line()
            }
            Block::Heading(text) => self.write_wrapped(text, 0, Style::Strong),
            Block::Properties(properties) => properties
                .iter()
                .try_for_each(|(label, value)| self.push_label(label).write_wrapped(value, LABEL_WIDTH, Style::Plain)),
            Block::Gauges(gauges) => gauges.iter().try_for_each(|gauge| self.write_gauge(gauge)),
            Block::Table(table) => self.write_table(table, max_table_width),
            Block::Charts(charts) => self.write_charts(charts),
            Block::Messages(messages) => messages.iter().try_for_each(|message| {
                let (marker, style) = message.get_marker();
                self.push_text(marker, style).push_spaces(1).write_wrapped(&message.text, 2, Style::Plain)
            }),
            Block::Note(note) => self.write_wrapped(note, 0, Style::Dim),
            Block::Code(code) => self.write_code(code),
        }
    }

    /// The current line must be `indent` columns wide.
    fn write_wrapped(&mut self, text: &str, indent: usize, style: Style) -> io::Result<()> {
        let text = sanitize(text);
        for (index, line) in wrap_text(&text, self.max_width - indent).into_iter().enumerate() {
            self.push_spaces(if index == 0 { 0 } else { indent }).push_text(line, style).end_line()?;
        }
        Ok(())
    }

    /// Continues long lines with backslashes, so that a shell accepts them.
    fn write_code(&mut self, code: &str) -> io::Result<()> {
        for line in code.lines().map(sanitize) {
            let mut width = 0;
            for word in line.split(' ') {
                let continued_width = width + 1 + measure_width(word) + LINE_CONTINUATION.len();
                if width > MIN_CONTINUED_WIDTH && continued_width > self.max_width {
                    self.push_text(LINE_CONTINUATION, Style::Active).end_line()?;
                    width = 0;
                }
                let gap = if width == 0 { CODE_INDENT } else { 1 };
                self.push_spaces(gap).push_text(word, Style::Active);
                width += gap + measure_width(word);
            }
            self.end_line()?;
        }
        Ok(())
    }

    fn write_gauge(&mut self, gauge: &Gauge) -> io::Result<()> {
        const PERCENT_WIDTH: usize = 5;
        let bar_width = MAX_BAR_WIDTH.min(self.max_width / 4);
        let bar_style = if gauge.share.is_some() { gauge.style } else { Style::Dim };
        let percent = gauge.share.map(|share| Percent(share).to_string()).unwrap_or_default();
        let indent = LABEL_WIDTH + bar_width + PERCENT_WIDTH + COLUMN_GAP;
        self.push_label(gauge.label).push_text(&format_bar(gauge.share, bar_width), bar_style);
        self.push_text(&format!("{percent:>PERCENT_WIDTH$}  "), gauge.style);
        self.write_wrapped(&gauge.text, indent, Style::Plain)?;
        if !gauge.source.is_empty() {
            self.push_spaces(indent).write_wrapped(gauge.source, indent, Style::Dim)?;
        }
        Ok(())
    }

    fn write_table(&mut self, table: &Table, max_width: Option<usize>) -> io::Result<()> {
        let widths = table.fit_column_widths(max_width);
        self.write_row(table, &widths, table.iter_header_cells())?;
        table.iter_rows().try_for_each(|cells| self.write_row(table, &widths, cells))
    }

    fn write_row<'c>(
        &mut self,
        table: &Table,
        widths: &[usize],
        cells: impl Iterator<Item = Cell<'c>>,
    ) -> io::Result<()> {
        for ((cell, header), &width) in cells.zip(&table.headers).zip(widths).filter(|(_, width)| **width > 0) {
            let text = truncate_text(cell.text, width);
            let padding = width.saturating_sub(measure_width(&text));
            let left_padding = if header.kind == ColumnKind::Number { padding } else { 0 };
            self.push_spaces(left_padding)
                .push_text(&text, cell.style)
                .push_spaces(padding - left_padding + COLUMN_GAP);
        }
        self.end_line()
    }

    /// Writes `charts` above their common horizontal axis.
    fn write_charts(&mut self, charts: &[Chart]) -> io::Result<()> {
        let width = MAX_CHART_WIDTH.min(self.max_width - AXIS_WIDTH);
        for chart in charts {
            self.write_chart(chart, width)?;
        }
        let Some([first_label, .., last_label]) = charts.first().map(|chart| &chart.labels[..]) else { return Ok(()) };
        self.push_spaces(AXIS_WIDTH).push_text(first_label, Style::Dim);
        self.push_spaces(width.saturating_sub(measure_width(first_label) + measure_width(last_label)));
        self.push_text(last_label, Style::Dim).end_line()
    }

    fn write_chart(&mut self, chart: &Chart, width: usize) -> io::Result<()> {
        let line = &chart.lines[0];
        let known_values = line.values.iter().flatten().copied().map(f64::from);
        let axis_max = known_values.fold(line.limit.unwrap_or(0.0), f64::max).max(MIN_AXIS_MAX);
        let get_column_max = |column: usize| {
            let range = column * line.values.len() / width..((column + 1) * line.values.len()).div_ceil(width);
            line.values[range].iter().flatten().copied().reduce(f32::max)
        };
        let axis_max_label = match chart.unit {
            AxisUnit::Bytes => HumanBytes(axis_max as u64).to_string(),
            AxisUnit::Count => format_number(axis_max),
        };
        // A title that would shift its row gets a line of its own.
        let mut inline_title = chart.title.as_str();
        if measure_width(inline_title) > LABEL_WIDTH {
            self.push_spaces(AXIS_WIDTH).push_text(std::mem::take(&mut inline_title), Style::Plain).end_line()?;
        }
        let labels: [_; CHART_HEIGHT] =
            [("0", Style::Dim), (inline_title, Style::Plain), (&axis_max_label, Style::Dim)];
        for (row, (label, label_style)) in labels.into_iter().enumerate().rev() {
            let to_character = |value: f32| {
                let min_fill = if row == 0 && value > 0.0 { MIN_VISIBLE_FILL } else { 0.0 };
                get_block_character((f64::from(value) / axis_max * CHART_HEIGHT as f64 - row as f64).max(min_fill))
            };
            let plot: String = (0..width).map(|column| get_column_max(column).map_or(' ', to_character)).collect();
            self.push_text(&format!("{label:>LABEL_WIDTH$}"), label_style);
            self.push_text(if row == 0 { " ┴" } else { " │" }, Style::Dim)
                .push_text(&plot, Style::Active)
                .end_line()?;
        }
        Ok(())
    }
}
