//! Measures a job or a process tree on this node. Only this crate reads /proc and /sys.
//!
//! A probe is charged to the job's own allocation. So it reads a file only when that can change the result, and polls
//! less often as the job ages.
//!
//! A per-process counter is one entry in `counters.rs`. Any other group of metrics is one file in `collectors`.

mod cgroup;
mod cgroup_search;
mod child;
mod collectors;
mod command_totals;
mod context;
mod counters;
mod daemon;
mod discovery;
mod gpu;
mod job_scanner;
mod kernel_file;
mod memory_bounds;
mod meter;
mod node;
mod node_job;
mod node_name;
mod process_table;
mod procfs;
mod recorder;
mod recording_loop;
mod schedule;
mod scope;
mod shared_pages;
mod signals;
mod snapshot;
mod system;
mod topology;
mod users;
mod waiter;

pub use cgroup_search::detect_cgroup_version;
pub use child::{ChildProcess, Subreaper, exit_with_status};
pub use daemon::{StandardStreams, daemonize, spawn_detached};
pub use gpu::{GpuInfo, has_gpu_driver};
pub use meter::{Meter, UsageBreakdown};
pub use node::NodeMonitor;
pub use node_job::NodeJob;
pub use node_name::{find_local_node, get_node_name, query_configured_node_name};
pub use recorder::{Recorder, SampleMode};
pub use recording_loop::{RecordingEnd, record_until_end};
pub use schedule::SamplingSchedule;
pub use scope::{JobKey, RunTag, Scope};
pub use signals::block_signals;
pub use snapshot::CommandDetail;
pub use system::{get_own_session_id, raise_file_limit, retain_freed_memory, set_probe_name};
pub use users::{find_user_name, get_current_user_name, get_effective_uid, get_user_name, is_in_group};
pub use waiter::{Waiter, WakeReason};
