//! A table of styled cells, and the fitting of its columns to a width. All cells share one string, so that a table of
//! 100,000 jobs needs no allocation for each cell.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use crate::style::Style;
use crate::text::{UNKNOWN, count_filled_columns, format_bar, measure_width, sanitize};

pub(crate) const COLUMN_GAP: usize = 2;
const MIN_TEXT_WIDTH: usize = 10;
const BAR_WIDTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnKind {
    /// Left-aligned, and never truncated.
    Fixed,
    /// Left-aligned, and truncated to fit.
    Text,
    /// As `Text`, but optional columns are dropped before it gets less than 40% of the width.
    LongText,
    /// Right-aligned, and never truncated.
    Number,
}

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub title: String,
    pub kind: ColumnKind,
    /// To fit a width, the column with the highest value is dropped first. 0 is a required column.
    drop_priority: u8,
}

impl Header {
    /// A required column.
    pub fn new(title: &str, kind: ColumnKind) -> Self {
        Self { title: sanitize(title).into(), kind, drop_priority: 0 }
    }

    pub fn fixed(title: &str) -> Self {
        Self::new(title, ColumnKind::Fixed)
    }

    pub fn text(title: &str) -> Self {
        Self::new(title, ColumnKind::Text)
    }

    pub fn number(title: &str) -> Self {
        Self::new(title, ColumnKind::Number)
    }

    pub fn with_drop_priority(self, drop_priority: u8) -> Self {
        Self { drop_priority, ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    /// The position among all cells, in order of insertion.
    pub index: usize,
    pub text: &'a str,
    pub style: Style,
}

#[derive(Default)]
pub(crate) struct Table {
    pub headers: Vec<Header>,
    text: String,
    /// The end of each cell in `text`.
    end_offsets: Vec<usize>,
    styles: Vec<Style>,
    /// The cell index and the filled share of each bar, in order of index.
    bar_shares: Vec<(usize, f64)>,
    /// 0 hides a column.
    widths: Vec<usize>,
    /// The row indexes in display order, if that differs from the order of insertion.
    pub row_order: Option<Vec<usize>>,
}

impl Table {
    pub fn new(headers: impl IntoIterator<Item = Header>) -> Self {
        let headers: Vec<_> = headers.into_iter().collect();
        let widths = headers.iter().map(|header| measure_width(&header.title).max(1)).collect();
        Self { widths, headers, ..Self::default() }
    }

    /// Adds the next cell, in row-major order.
    pub fn add_styled(&mut self, value: impl Display, style: impl Into<Style>) -> &mut Self {
        let start = self.text.len();
        let _ = write!(self.text, "{value}");
        if let Cow::Owned(escaped) = sanitize(&self.text[start..]) {
            self.text.replace_range(start.., &escaped);
        }
        let column = self.end_offsets.len() % self.headers.len();
        self.widths[column] = self.widths[column].max(measure_width(&self.text[start..]));
        self.end_offsets.push(self.text.len());
        self.styles.push(style.into());
        self
    }

    pub fn add_plain(&mut self, value: impl Display) -> &mut Self {
        self.add_styled(value, Style::Plain)
    }

    pub fn add_unknown(&mut self) -> &mut Self {
        self.add_styled(UNKNOWN, Style::Dim)
    }

    /// Adds a dash if `value` is `None`.
    pub fn add_optional_styled(&mut self, value: Option<impl Display>, style: impl Into<Style>) -> &mut Self {
        match value {
            Some(value) => self.add_styled(value, style),
            None => self.add_unknown(),
        }
    }

    pub fn add_optional(&mut self, value: Option<impl Display>) -> &mut Self {
        self.add_optional_styled(value, Style::Plain)
    }

    /// Adds a bar, which has the same resolution in every backend.
    pub fn add_bar(&mut self, share: Option<f64>, style: impl Into<Style>) -> &mut Self {
        let filled_count = count_filled_columns(share.unwrap_or(0.0), BAR_WIDTH);
        self.bar_shares.push((self.end_offsets.len(), filled_count as f64 / BAR_WIDTH as f64));
        self.add_styled(format_bar(share, BAR_WIDTH), style)
    }

    /// Returns `None` if `cell` is not a bar.
    pub fn get_bar_share(&self, cell: Cell) -> Option<f64> {
        let position = self.bar_shares.binary_search_by_key(&cell.index, |&(index, _)| index).ok()?;
        Some(self.bar_shares[position].1)
    }

    pub fn row_count(&self) -> usize {
        self.end_offsets.len() / self.headers.len()
    }

    pub fn iter_header_cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.headers.iter().enumerate().map(|(index, header)| Cell { index, text: &header.title, style: Style::Strong })
    }

    /// The rows in display order, including hidden columns.
    pub fn iter_rows(&self) -> impl Iterator<Item = impl Iterator<Item = Cell<'_>>> {
        (0..self.row_count()).map(|position| {
            let first_index = self.row_order.as_ref().map_or(position, |order| order[position]) * self.headers.len();
            (first_index..first_index + self.headers.len()).map(|index| {
                let start = index.checked_sub(1).map_or(0, |previous| self.end_offsets[previous]);
                Cell { index, text: &self.text[start..self.end_offsets[index]], style: self.styles[index] }
            })
        })
    }

    /// Hides the optional columns that have no known value.
    pub fn hide_empty_columns(&mut self) {
        self.hide_redundant_columns(&[]);
    }

    /// As [`Table::hide_empty_columns`], and also hides those of `titles` that have only one distinct value.
    pub fn hide_redundant_columns(&mut self, titles: &[&str]) {
        for (column, header) in self.headers.iter().enumerate().filter(|(_, header)| header.drop_priority > 0) {
            let is_redundant = {
                let mut values = self
                    .iter_rows()
                    .filter_map(|mut row| row.nth(column))
                    .map(|cell| cell.text)
                    .filter(|text| !matches!(*text, "" | UNKNOWN));
                let first_value = values.next();
                first_value.is_none_or(|first| titles.contains(&&*header.title) && values.all(|text| text == first))
            };
            if is_redundant {
                self.widths[column] = 0;
            }
        }
    }

    /// The width of each column, or 0 for a hidden one. Truncates text first, and then drops optional columns.
    pub fn fit_column_widths(&self, max_width: Option<usize>) -> Vec<usize> {
        let mut widths = self.widths.clone();
        let Some(max_width) = max_width else { return widths };
        loop {
            let truncated = self.truncate_widths(&widths, max_width);
            let droppable = (0..widths.len())
                .filter(|&column| widths[column] > 0 && self.headers[column].drop_priority > 0)
                .max_by_key(|&column| self.headers[column].drop_priority);
            match droppable {
                Some(column) if sum_widths(&truncated) > max_width => widths[column] = 0,
                _ => return truncated,
            }
        }
    }

    /// Narrows the widest text column until `widths` fit `max_width`, or all are at their minimum.
    fn truncate_widths(&self, widths: &[usize], max_width: usize) -> Vec<usize> {
        let get_min_width = |column: usize| match self.headers[column].kind {
            ColumnKind::Text => MIN_TEXT_WIDTH,
            ColumnKind::LongText => max_width * 2 / 5,
            ColumnKind::Fixed | ColumnKind::Number => usize::MAX,
        };
        let columns = 0..widths.len();
        let mut widths: Vec<_> =
            columns.clone().map(|column| widths[column].min(max_width.max(get_min_width(column)))).collect();
        while sum_widths(&widths) > max_width
            && let Some(widest) = columns
                .clone()
                .filter(|&column| widths[column] > get_min_width(column))
                .max_by_key(|&column| widths[column])
        {
            widths[widest] -= 1;
        }
        widths
    }
}

/// The width of a row, with the gaps between its visible columns.
fn sum_widths(widths: &[usize]) -> usize {
    widths.iter().filter(|&&width| width > 0).map(|width| width + COLUMN_GAP).sum::<usize>().saturating_sub(COLUMN_GAP)
}
