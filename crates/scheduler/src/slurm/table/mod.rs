//! The columns and rows of sacct's and sstat's tables, independent of how their cells are separated.

mod assembler;
mod columns;
mod row;

pub(super) use assembler::JobAssembler;
pub(super) use columns::{CellType, Column, Columns, STANDARD_COLUMNS};
pub(super) use row::{Row, is_job_id, split_step_id};
