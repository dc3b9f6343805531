//! The texts of the typed results of `analysis` and `scheduler`. Each variant has one match arm.

pub(crate) mod advice_reasons;
pub(crate) mod findings;
pub(crate) mod setup_issues;
