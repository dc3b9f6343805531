//! Writes a result into the response, with the notices of its query.

use jiff::tz::TimeZone;
use render::{Format, Link, Output, Page};

use crate::error::HttpError;
use crate::notices::NoticeLog;
use crate::streaming::BodyWriter;

pub(super) struct Responder<'a> {
    pub body: &'a mut BodyWriter,
    pub notices: &'a NoticeLog,
    pub format: Format,
    pub zone: TimeZone,
    pub page: Page,
}

impl Responder<'_> {
    pub fn prepend_link(&mut self, link: Option<Link>) {
        self.page.links.splice(..0, link);
    }

    /// Call this after the query, so that the page has its notices.
    pub fn write_result<E>(&mut self, write: impl FnOnce(&mut Output) -> Result<(), E>) -> Result<(), HttpError>
    where
        HttpError: From<E>,
    {
        write(&mut Output {
            sink: self.body,
            format: self.format,
            zone: self.zone.clone(),
            width: None,
            has_color: false,
            page: Some(Page { notes: self.notices.get_messages(), ..self.page.clone() }),
        })?;
        // A page shows what it lacks, but data has no field for that.
        if self.format != Format::Html && self.notices.has_failure() {
            return Err(HttpError::internal(self.notices.get_messages().join("; ")));
        }
        Ok(())
    }
}
