//! The presentation of each command's result.

pub(crate) mod advice;
pub(crate) mod dashboard;
pub(crate) mod doctor;
pub(crate) mod job;
pub(crate) mod job_list;
pub(crate) mod seff;
pub(crate) mod top;
pub(crate) mod usage;
pub(crate) mod waste;
