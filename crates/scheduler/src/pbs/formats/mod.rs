//! The saved formats of PBS and Torque.

mod accounting_log;
mod log_event;
mod log_tracker;
mod qstat_json;
mod qstat_record;
mod qstat_text;
mod torque_xml;

pub(super) use qstat_text::QstatTextFormat;
pub(super) use torque_xml::TorqueXmlFormat;

use crate::reader::InputFormat;

/// In order of precedence.
#[rustfmt::skip]
pub(super) const FORMATS: &[&dyn InputFormat] = &[
    &accounting_log::AccountingLogFormat,
    &QstatTextFormat,
    &TorqueXmlFormat,
    &qstat_json::QstatJsonFormat,
];
