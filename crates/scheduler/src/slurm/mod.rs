//! Slurm 20.11 and later.

mod accounting;
mod backend;
mod client;
mod cluster;
mod config;
mod config_cache;
mod controller;
mod diagnosis;
mod environment;
mod fields;
mod formats;
mod history;
mod job_query;
mod jobstats;
mod kind;
mod launcher;
mod locator;
mod sacct;
mod sacctmgr;
mod sstat;
mod syntax;
mod table;
mod tres;

pub(crate) use backend::SLURM_BACKEND;
