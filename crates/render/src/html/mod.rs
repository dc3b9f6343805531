//! The HTML backend: renders a document as one file that loads no other resource.

mod layout;

use layout::{build_cell_url, render_layout};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use model::units::Percent;

use crate::document::{Block, Chart, Document};
use crate::page::{Page, Tab};
use crate::style::Style;
use crate::table::{ColumnKind, Header, Table};
use crate::text::sanitize;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; \
    connect-src 'self'; form-action 'self'; img-src data:";

fn get_class(style: Style) -> Option<&'static str> {
    Some(match style {
        Style::Plain => return None,
        Style::Dim => "dim",
        Style::Strong => "strong",
        Style::Good => "good",
        Style::Fair => "fair",
        Style::Poor => "poor",
        Style::Active => "active",
    })
}

fn render_bar(share: Option<f64>, style: Style) -> Markup {
    html! {
        span.bar {
            @if let Some(share) = share {
                span class=[get_class(style)] style={ "width:" (Percent(share.min(1.0))) } {}
            }
        }
    }
}

/// Cells are links only in the dashboard, which is when there is a `tab`.
fn render_table(table: &Table, tab: Option<Tab>) -> Markup {
    let widths = table.fit_column_widths(None);
    let visible_headers: Vec<_> =
        table.headers.iter().zip(widths).map(|(header, width)| (width > 0).then_some(header)).collect();
    let get_number_attribute = |header: &Header| (header.kind == ColumnKind::Number).then_some("");
    html! {
        div.scroll tabindex="0" { table {
            thead { tr {
                @for header in visible_headers.iter().flatten() {
                    th data-number=[get_number_attribute(header)] { (header.title) }
                }
            } }
            tbody { @for row in table.iter_rows() { tr {
                @for (cell, header) in row.zip(&visible_headers) {
                    @if let Some(header) = header {
                        td class=[get_class(cell.style)] data-number=[get_number_attribute(header)] {
                            @if let Some(url) = tab.and_then(|tab| build_cell_url(tab, &header.title, cell.text)) {
                                a href=(url) { (cell.text) }
                            } @else if let Some(share) = table.get_bar_share(cell) {
                                (render_bar(Some(share), cell.style))
                            } @else {
                                (cell.text)
                            }
                        }
                    }
                }
            } } }
        } }
    }
}

fn render_charts(charts: &[Chart]) -> Markup {
    // Without a literal `<`, no string in the data can close the script element.
    let json = serde_json::to_string(charts).expect("a Chart has only string keys").replace('<', "\\u003c");
    html! {
        section.charts {
            script type="application/json" { (PreEscaped(json)) }
            noscript { "The charts need JavaScript." }
        }
    }
}

fn render_block(block: &Block, tab: Option<Tab>) -> Markup {
    html! {
        @match block {
            Block::Title { text, badge, badge_style } => h1 {
                (sanitize(text)) " " small class=[get_class(*badge_style)] { (badge) }
            },
            Block::Heading(text) => h2 { (sanitize(text)) },
            Block::Properties(properties) => dl {
                @for (label, value) in properties { dt { (label) } dd { (sanitize(value)) } }
            },
            Block::Gauges(gauges) => div.gauges { @for gauge in gauges {
                span.dim { (gauge.label) }
                (render_bar(gauge.share, gauge.style))
                span class=[get_class(gauge.style)] data-number {
                    @if let Some(share) = gauge.share { (Percent(share)) }
                }
                span { (gauge.text) " " small.dim { (gauge.source) } }
            } },
            Block::Table(table) => (render_table(table, tab)),
            Block::Charts(charts) => @if !charts.is_empty() { (render_charts(charts)) },
            Block::Messages(messages) => ul { @for message in messages {
                @let (marker, style) = message.get_marker();
                li { b class=[get_class(style)] { (marker) } (sanitize(&message.text)) }
            } },
            Block::Note(note) => p.dim { (sanitize(note)) },
            Block::Code(code) => pre { (code) },
        }
    }
}

pub(crate) fn render_page(document: &Document, page: Option<&Page>) -> String {
    let content = html! { @for block in &document.blocks { (render_block(block, page.map(|page| page.tab))) } };
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                title { (sanitize(&document.title)) " · jobmeter" }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("../../../../web/src/page.css"))) }
            }
            body {
                @if let Some(page) = page { (render_layout(page, content)) } @else { main { (content) } }
                footer.dim { "jobmeter " (env!("CARGO_PKG_VERSION")) }
                script type="module" { (PreEscaped(include_str!("../../../../web/src/charts.js"))) }
            }
        }
    };
    markup.into_string()
}
