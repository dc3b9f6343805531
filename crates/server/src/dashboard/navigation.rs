//! The filter form and the links of a page.

use analysis::usage::{PeriodLength, UsageKey};
use analysis::waste::{Resource, WasteGrouping};
use model::{JobRef, State};
use render::{FormControl, FormField, Link, Page, Tab};

use super::request::DashboardRequest;
use super::tabs::{PAGING_PARAMETERS, get_command_name};

const DOWNLOADS: [(&str, &str); 3] = [("CSV", "csv"), ("Excel", "xlsx"), ("JSON", "json")];
const JOB_PAGES: [(Tab, &str); 3] =
    [(Tab::Running, "Its processes now"), (Tab::Jobs, "Its report"), (Tab::Advice, "Its advice")];

fn get_form_parameters(tab: Tab) -> &'static [&'static str] {
    match tab {
        Tab::Running => &["search", "user", "account", "partition"],
        Tab::Jobs => &["search", "user", "account", "partition", "state", "since", "until"],
        Tab::Usage => &["by", "per", "since", "until", "user", "account"],
        Tab::Waste => &["by", "sort", "since", "until", "user", "account"],
        Tab::Advice => &["search", "user", "since", "until"],
    }
}

fn create_select<T: Copy>(choices: &[T], get_name: fn(T) -> &'static str) -> FormControl {
    FormControl::Select(choices.iter().copied().map(get_name).collect())
}

fn create_field(request: &DashboardRequest, name: &'static str) -> FormField {
    let create_text = |placeholder| FormControl::Text { placeholder };
    let (label, control) = match (name, request.tab) {
        ("search", _) => ("Job", create_text("id or name")),
        ("user", _) => ("User", create_text("anyone")),
        ("account", _) => ("Account", create_text("any")),
        ("partition", _) => ("Partition", create_text("any")),
        ("state", _) => (
            "State",
            FormControl::Select([""].into_iter().chain(State::ALL.iter().map(|state| state.name())).collect()),
        ),
        ("since", _) => ("Since", create_text("a date, or 7d")),
        ("until", _) => ("Until", create_text("now")),
        ("per", _) => ("Per", create_select(PeriodLength::ALL, PeriodLength::name)),
        ("by", Tab::Usage) => ("By", create_select(UsageKey::ALL, UsageKey::name)),
        ("by", _) => ("By", create_select(WasteGrouping::ALL, WasteGrouping::name)),
        _ => ("Idle", create_select(Resource::ALL, Resource::name)),
    };
    let default_value = if name == "per" { PeriodLength::Day.name() } else { "" };
    FormField { name, label, control, value: request.parameters.get(name).unwrap_or(default_value).into() }
}

/// The same query under `path`, without its paging and with one `extra` parameter.
fn format_url(request: &DashboardRequest, path: &str, extra: (&str, &str)) -> String {
    // An empty `user` overrides the default.
    let is_kept = |&(name, value): &(&str, &str)| {
        (!value.is_empty() || name == "user") && name != "limit" && !PAGING_PARAMETERS.contains(&name)
    };
    let parameters = request.parameters.iter().filter(is_kept).chain([extra]);
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    let id_segment =
        request.id.as_ref().map(|id| format!("/{}", id.to_string().replace('+', "%2B"))).unwrap_or_default();
    format!("{path}{id_segment}?{query}")
}

/// A link to the page on which the paging parameter `name` has this `value`.
pub(super) fn create_paging_link(
    request: &DashboardRequest,
    text: &'static str,
    name: &str,
    value: impl ToString,
) -> Link {
    Link { text, url: format_url(request, request.tab.name(), (name, &value.to_string())) }
}

fn create_job_links(id: &JobRef, current_tab: Tab) -> Vec<Link> {
    let array_link =
        id.array_index.map(|_| Link { text: "Its array", url: format!("{}/{}", Tab::Jobs.name(), id.number) });
    let other_pages = JOB_PAGES.into_iter().filter(|&(tab, _)| tab != current_tab);
    array_link
        .into_iter()
        .chain(other_pages.map(|(tab, text)| Link { text, url: format!("{}/{id}", tab.name()) }))
        .collect()
}

/// The layout around the result of `request`, without its user and notes.
pub(super) fn create_page(request: &DashboardRequest) -> Page {
    let mut page = Page { tab: request.tab, ..Page::default() };
    match &request.id {
        Some(id) => page.links = create_job_links(id, request.tab),
        None => page.fields = get_form_parameters(request.tab).iter().map(|name| create_field(request, name)).collect(),
    }
    let api_path = format!("/api/{}", get_command_name(request.tab));
    page.links
        .extend(DOWNLOADS.map(|(text, format)| Link { text, url: format_url(request, &api_path, ("format", format)) }));
    page
}
