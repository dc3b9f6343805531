//! `doctor`: the cluster's settings, and what they make wrong or unknown.

use std::io;

use analysis::findings::Severity;
use analysis::report::DoctorReport;

use crate::document::{Block, Document, Message};
use crate::output::Output;
use crate::record::{Record, Value, record};
use crate::wording::setup_issues::{IssueText, describe_setup_issue};

const SITE_SERVER_NOTE: &str = "The site's agents record jobs with nothing added to their scripts. \
    What follows is for nodes without one, and for when the server is down.";

/// Writes the properties of `report`, and each of its issues with a fix.
pub fn write_doctor_report(output: &mut Output, report: &DoctorReport) -> io::Result<()> {
    let issues = report.issues.iter().copied().map(describe_setup_issue);
    if !output.format.is_human_readable() {
        let properties: Record =
            report.properties.iter().map(|property| (property.key, property.value.as_str().into())).collect();
        let findings = issues.map(|IssueText { problem, fix }| record! { "problem": problem, "fix": fix });
        return output.write_record(&properties.concat(record! { "findings": Value::from_items(findings) }));
    }
    let mut document = Document::new("What can be measured here");
    document.add_properties(report.properties.iter().map(|property| (property.label, property.value.clone())));
    if report.is_site_server_reachable && !report.issues.is_empty() {
        document.add_note(SITE_SERVER_NOTE);
    }
    for IssueText { problem, fix } in issues {
        document.push(Block::Messages(vec![
            Message { severity: Severity::Warning, text: problem },
            Message { severity: Severity::Info, text: fix },
        ]));
    }
    output.write_document(&document)
}
