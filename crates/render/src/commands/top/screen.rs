//! The interactive screen, with three levels: jobs, a job's nodes, and a node's processes.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use model::{LiveJob, Text};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style as WidgetStyle};
use ratatui::text::Line;
use ratatui::widgets::{self, TableState};
use ratatui::{DefaultTerminal, Frame};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::process_table::{ProcessLayout, build_process_table};
use super::sorting::SortColumn;
use super::tables::{ACCOUNTING_NOTE, SortedTable, build_job_table, build_node_table, describe_node_errors};
use crate::style::Style;
use crate::table::{COLUMN_GAP, Cell, ColumnKind, Table};
use crate::text::{sanitize, truncate_text};

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const HELP_TEXT: &str = "↑↓ move  → open  ← back  sort: c cores m memory n name a alerts  t tree  q quit";
/// A header, one row and a blank line.
const SUMMARY_HEIGHT: u16 = 3;
/// A screen with more lines than this beyond a job's nodes also shows the selected node's processes.
const MIN_LINES_FOR_PREVIEW: usize = 12;

#[derive(Default)]
struct Screen {
    /// The id of the open job, and then the name of the open node.
    path: Vec<Text>,
    /// What Enter appends to `path`, as of the latest frame.
    selected_name: Option<Text>,
    table_state: TableState,
    sort_column: SortColumn,
    process_layout: ProcessLayout,
    has_color: bool,
    page_height: u16,
}

/// The tables of one frame.
struct Content {
    /// The row of the open job or node.
    summary: Option<Table>,
    body: Table,
    /// The processes of the selected node.
    preview: Option<Table>,
}

/// Runs on the terminal until the user quits or a termination signal arrives. `update_jobs` is called before each
/// frame, and must not block.
pub fn run_top_screen(has_color: bool, update_jobs: &mut dyn FnMut(&mut Vec<LiveJob>)) -> io::Result<()> {
    let is_signaled = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT] {
        signal_hook::flag::register(signal, is_signaled.clone())?;
    }
    let mut screen = Screen { has_color, ..Screen::default() };
    let mut jobs = Vec::new();
    update_jobs(&mut jobs);
    if let [only_job] = &jobs[..] {
        screen.path.push(only_job.job.id.clone());
    }
    let mut run_event_loop = |terminal: &mut DefaultTerminal| {
        while !is_signaled.load(Ordering::Relaxed) {
            update_jobs(&mut jobs);
            terminal.draw(|frame| screen.draw_frame(frame, &jobs))?;
            if event::poll(REDRAW_INTERVAL)?
                && let Event::Key(key) = event::read()?
                && screen.handle_key(key).is_break()
            {
                break;
            }
        }
        Ok(())
    };
    let mut terminal = ratatui::try_init()?;
    let result = run_event_loop(&mut terminal);
    let _ = terminal.show_cursor();
    let _ = ratatui::try_restore();
    // Its `Drop` panics on a terminal that has hung up.
    std::mem::forget(terminal);
    result
}

fn get_status_text(jobs: &[LiveJob], open_job: Option<&LiveJob>) -> String {
    match open_job {
        Some(job) if job.is_from_accounting => ACCOUNTING_NOTE.into(),
        Some(job) => describe_node_errors(job).unwrap_or_default(),
        None if jobs.is_empty() => "No job is running. New ones show up here.".into(),
        None if jobs.iter().any(|job| job.is_from_accounting) => ACCOUNTING_NOTE.into(),
        None => String::new(),
    }
}

impl Screen {
    /// Breaks if `key` quits.
    fn handle_key(&mut self, key: KeyEvent) -> ControlFlow<()> {
        match key.code {
            KeyCode::Char('c' | 'd') if key.modifiers.contains(KeyModifiers::CONTROL) => return ControlFlow::Break(()),
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Down | KeyCode::Char('j') => self.table_state.select_next(),
            KeyCode::Up | KeyCode::Char('k') => self.table_state.select_previous(),
            KeyCode::PageDown | KeyCode::Char(' ') => self.table_state.scroll_down_by(self.page_height),
            KeyCode::PageUp => self.table_state.scroll_up_by(self.page_height),
            KeyCode::Home | KeyCode::Char('g') => self.table_state.select_first(),
            KeyCode::End | KeyCode::Char('G') => self.table_state.select_last(),
            KeyCode::Enter | KeyCode::Right | KeyCode::Char('l') if self.selected_name.is_some() => {
                self.path.extend(self.selected_name.take());
                self.table_state = TableState::default();
            }
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace | KeyCode::Char('h') if !self.path.is_empty() => {
                self.path.pop();
                self.table_state = TableState::default();
            }
            KeyCode::Char('c') => self.sort_column = SortColumn::Cpu,
            KeyCode::Char('m') => self.sort_column = SortColumn::Memory,
            KeyCode::Char('n') => self.sort_column = SortColumn::Name,
            KeyCode::Char('a') => self.sort_column = SortColumn::Alert,
            KeyCode::Char('t') => {
                self.process_layout = match self.process_layout {
                    ProcessLayout::Tree => ProcessLayout::Flat,
                    ProcessLayout::Flat => ProcessLayout::Tree,
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn convert_style(&self, style: Style) -> WidgetStyle {
        match (style, self.has_color) {
            (Style::Dim, _) => WidgetStyle::new().dim(),
            (Style::Strong, _) | (Style::Poor, false) => WidgetStyle::new().bold(),
            (Style::Plain, _) | (_, false) => WidgetStyle::new(),
            (Style::Good, true) => Color::Green.into(),
            (Style::Fair, true) => Color::Yellow.into(),
            (Style::Poor, true) => Color::Red.into(),
            (Style::Active, true) => Color::Cyan.into(),
        }
    }

    fn build_row<'a>(
        &self,
        table: &Table,
        widths: &[usize],
        cells: impl Iterator<Item = Cell<'a>>,
    ) -> widgets::Row<'a> {
        let visible_cells = cells.zip(&table.headers).zip(widths).filter(|(_, width)| **width > 0);
        widgets::Row::new(visible_cells.map(|((cell, header), &width)| {
            let line = Line::styled(truncate_text(cell.text, width), self.convert_style(cell.style));
            if header.kind == ColumnKind::Number { line.right_aligned() } else { line }
        }))
    }

    fn build_widget<'a>(&self, table: &'a Table, max_width: u16) -> widgets::Table<'a> {
        let widths = table.fit_column_widths(Some(max_width.into()));
        let rows = table.iter_rows().map(|cells| self.build_row(table, &widths, cells));
        widgets::Table::new(rows, widths.iter().filter(|&&width| width > 0).map(|&width| width as u16))
            .header(self.build_row(table, &widths, table.iter_header_cells()))
            .column_spacing(COLUMN_GAP as u16)
    }

    /// Moves the selection into `table`, and returns its row.
    fn clamp_selection(&mut self, table: &Table) -> usize {
        let row = self.table_state.selected().unwrap_or(0).min(table.row_count().saturating_sub(1));
        self.table_state.select(Some(row));
        row
    }

    fn build_jobs_level(&mut self, jobs: &[LiveJob]) -> Content {
        let SortedTable { table, item_indexes } = build_job_table(jobs, self.sort_column);
        self.selected_name = item_indexes.get(self.clamp_selection(&table)).map(|&index| jobs[index].job.id.clone());
        Content { summary: None, body: table, preview: None }
    }

    fn build_nodes_level(&mut self, job: &LiveJob, screen_height: usize) -> Content {
        let SortedTable { table, item_indexes } = build_node_table(job, self.sort_column);
        let selected_node = item_indexes.get(self.clamp_selection(&table)).map(|&index| &job.nodes[index]);
        self.selected_name = selected_node.map(|node| node.name.clone());
        let preview = match selected_node {
            Some(node) if job.nodes.len() + MIN_LINES_FOR_PREVIEW < screen_height => {
                Some(build_process_table(std::slice::from_ref(node), self.sort_column, self.process_layout))
            }
            _ => None,
        };
        let summary = build_job_table(std::slice::from_ref(job), SortColumn::Name).table;
        Content { summary: Some(summary), body: table, preview }
    }

    fn build_processes_level(&mut self, job: &LiveJob, node_index: usize) -> Content {
        let nodes = vec![job.nodes[node_index].clone()];
        let single_node_job = LiveJob { job: job.job.clone(), nodes, is_from_accounting: false };
        let body = build_process_table(&single_node_job.nodes, self.sort_column, self.process_layout);
        self.selected_name = None;
        Content { summary: Some(build_node_table(&single_node_job, SortColumn::Name).table), body, preview: None }
    }

    fn draw_frame(&mut self, frame: &mut Frame, jobs: &[LiveJob]) {
        let open_job = self.path.first().and_then(|id| jobs.iter().find(|job| job.job.id == *id));
        let open_node_index = open_job
            .zip(self.path.get(1))
            .and_then(|(job, node_name)| job.nodes.iter().position(|node| node.name == *node_name));
        // A job that has ended closes its levels.
        self.path.truncate(usize::from(open_job.is_some()) + usize::from(open_node_index.is_some()));
        let Content { summary, body, preview } = match (open_job, open_node_index) {
            (None, _) => self.build_jobs_level(jobs),
            (Some(job), None) => self.build_nodes_level(job, frame.area().height.into()),
            (Some(job), Some(node_index)) => self.build_processes_level(job, node_index),
        };
        let row_count = body.row_count();
        let [title_area, summary_area, body_area, preview_area, status_area, help_area] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(if summary.is_some() { SUMMARY_HEIGHT } else { 0 }),
            if preview.is_some() { Constraint::Length(row_count as u16 + 2) } else { Constraint::Fill(1) },
            Constraint::Fill(preview.is_some().into()),
            Constraint::Length(1),
            Constraint::Length(1),
        ])
        .areas(frame.area());
        self.page_height = body_area.height.saturating_sub(1);

        let breadcrumbs: String = self.path.iter().map(|name| format!(" › {name}")).collect();
        let row_number = (self.clamp_selection(&body) + 1).min(row_count);
        for (text, style, area) in [
            (format!("jobmeter top{breadcrumbs}   {row_number}/{row_count}").as_str(), Style::Strong, title_area),
            (&get_status_text(jobs, open_job), Style::Fair, status_area),
            (HELP_TEXT, Style::Dim, help_area),
        ] {
            frame.render_widget(Line::styled(sanitize(text), self.convert_style(style)), area);
        }
        for (table, area) in [(&summary, summary_area), (&preview, preview_area)] {
            if let Some(table) = table {
                frame.render_widget(self.build_widget(table, area.width), area);
            }
        }
        let body_widget = self.build_widget(&body, body_area.width).row_highlight_style(WidgetStyle::new().reversed());
        frame.render_stateful_widget(body_widget, body_area, &mut self.table_state);
    }
}

#[cfg(test)]
mod tests {
    use model::{Job, LiveNode, ProcessUsage, Snapshot};
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;

    #[test]
    fn sorting_by_alert_selects_the_one_idle_node_among_1000() {
        let create_node = |number: u32| {
            let processes =
                vec![ProcessUsage { pid: number, command: format!("rank\x1b{number}"), ..ProcessUsage::default() }];
            let cpus_used = Some(if number == 777 { 0.0 } else { 4.0 });
            let snapshot = Some(Snapshot { cpus_used, processes, ..Snapshot::default() });
            LiveNode { name: model::text!("n{number}"), cpu_count: Some(4), snapshot, ..LiveNode::default() }
        };
        let jobs = [LiveJob {
            job: Job { id: "9".into(), ..Job::default() },
            nodes: (0..1000).map(create_node).collect(),
            is_from_accounting: false,
        }];
        let mut screen = Screen::default();
        let mut press_and_draw = |key: KeyCode, width, height| {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            assert!(screen.handle_key(key.into()).is_continue());
            terminal.draw(|frame| screen.draw_frame(frame, &jobs)).unwrap();
            terminal.backend().to_string()
        };
        assert!(press_and_draw(KeyCode::Null, 80, 24).contains("1 idle"));
        press_and_draw(KeyCode::Enter, 3, 2);
        assert!(press_and_draw(KeyCode::Char('a'), 80, 24).lines().nth(5).unwrap().contains("n777"));
        assert!(press_and_draw(KeyCode::Enter, 80, 24).contains(r"rank\u{1b}777"));
    }
}
