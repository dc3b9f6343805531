//! The markup of the dashboard around a document.

use maud::{Markup, PreEscaped, html};
use model::{Job, JobRef};

use crate::page::{FormControl, FormField, Page, Tab};
use crate::text::sanitize;

fn get_tab_title(tab: Tab) -> &'static str {
    match tab {
        Tab::Running => "Running",
        Tab::Jobs => "Jobs",
        Tab::Usage => "Usage",
        Tab::Waste => "Waste",
        Tab::Advice => "Advice",
    }
}

fn render_field(field: &FormField) -> Markup {
    html! {
        label {
            span.dim { (field.label) }
            @match &field.control {
                FormControl::Text { placeholder } => {
                    input name=(field.name) value=(field.value) placeholder=(placeholder) autocapitalize="off";
                },
                FormControl::Select(options) => select name=(field.name) {
                    @for option in options {
                        option value=(option) selected[option.eq_ignore_ascii_case(&field.value)] {
                            @if option.is_empty() { "any" } @else { (option) }
                        }
                    }
                },
            }
        }
    }
}

/// The reference for a displayed job `id`. A range of tasks or a collapsed array refers to the whole array.
fn convert_job_id(id: &str) -> Option<JobRef> {
    if !id.starts_with(|character: char| character.is_ascii_digit()) {
        return None;
    }
    let job = Job { id: id.into(), ..Job::default() };
    let (number, suffix) = job.id_sort_key();
    let array_index = job.split_array_id().and_then(|(_, indexes)| indexes.parse().ok());
    Some(JobRef { array_index, component: job.is_component().then_some(suffix), ..JobRef::from_number(number) })
}

/// The target of a cell with `text` in the column `column_title`, if it is a link on this `tab`.
pub(super) fn build_cell_url(tab: Tab, column_title: &str, text: &str) -> Option<String> {
    let encode_url = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    match (column_title, tab) {
        ("JOB", _) => {
            let id = convert_job_id(text)?;
            let target_tab = if tab == Tab::Running { tab } else { Tab::Jobs };
            Some(format!("{}/{}", target_tab.name(), encode_url(&id.to_string())))
        }
        ("USER", Tab::Waste) if !text.is_empty() => Some(format!("{}?user={}", Tab::Advice.name(), encode_url(text))),
        _ => None,
    }
}

pub(super) fn render_layout(page: &Page, content: Markup) -> Markup {
    html! {
        style { (PreEscaped(include_str!("../../../../web/src/dashboard.css"))) }
        header {
            b { "jobmeter" }
            nav {
                @for &tab in Tab::ALL {
                    a href=(tab.name()) aria-current=[(tab == page.tab).then_some("page")] { (get_tab_title(tab)) }
                }
            }
            span.dim { (sanitize(&page.user)) }
            @if page.can_sign_out { form method="post" action="/logout" { button { "Sign out" } } }
        }
        @if !page.fields.is_empty() {
            form.filters action=(page.tab.name()) role="search" {
                @for field in &page.fields { (render_field(field)) }
                button { "Show" }
            }
        }
        main data-live[page.tab == Tab::Running] {
            @for note in &page.notes { p.fair { (sanitize(note)) } }
            (content)
            p.links { @for link in &page.links { a href=(link.url) { (link.text) } } }
        }
        p #status .poor role="status" {}
        script type="module" { (PreEscaped(include_str!("../../../../web/src/dashboard.js"))) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_cells_link_to_their_job_task_or_array() {
        for (text, expected_url) in [
            ("12", "/jobs/12"),
            ("12_3", "/jobs/12_3"),
            ("12[3]", "/jobs/12_3"),
            ("12+1", "/jobs/12%2B1"),
            ("12_[1-9]", "/jobs/12"),
            ("12_[×4]", "/jobs/12"),
            ("12[×4]", "/jobs/12"),
        ] {
            assert_eq!(build_cell_url(Tab::Jobs, "JOB", text).as_deref(), Some(expected_url));
        }
        assert_eq!(build_cell_url(Tab::Jobs, "JOB", "-"), None);
    }
}
