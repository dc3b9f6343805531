//! Determines which GPUs belong to the job, and aggregates their readings between samples.

use std::path::Path;

use foldhash::HashMap;
use model::{GpuValues, MIB, Metric, NodeValues, Sample, Text};

use super::device::{Device, DeviceReading, GpuInfo};
use super::{amd, nvml};
use crate::context::{Collector, PollContext};
use crate::process_table::{Process, ProcessTable};
use crate::procfs::{self, ProcessEnvironment};

/// Used if no scheduler's variable is set; a scheduler may renumber the devices in these.
const VENDOR_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
/// A process that uses a GPU has one of these open.
const CONTROL_DEVICES: [&str; 2] = ["/dev/nvidiactl", "/dev/kfd"];
/// NVML takes tens of MiB, so it is not loaded with less headroom.
const MIN_HEADROOM_BYTES: u64 = 128 * MIB;
/// During `exec` a process has no environment, so it is read at each of the process's first polls.
const ENVIRONMENT_POLL_COUNT: u32 = 3;
/// Initializing CUDA takes over 50 MiB, so the descriptors of a smaller process are not searched.
const MIN_GPU_PROCESS_BYTES: u64 = 32 * MIB;
const MAX_SEARCHED_PROCESSES: usize = 4;
const MAX_SEARCHED_DESCRIPTORS: usize = 256;
/// The weight of the first reading, which has no preceding interval.
const MIN_READING_SECONDS: f64 = 0.001;
const BASIS_POINTS_PER_PERCENT: u64 = 100;
const MILLIWATTS_PER_WATT: u64 = 1000;

/// One GPU's readings since the previous sample.
#[derive(Default)]
struct Accumulator {
    utilization_percent_seconds: f64,
    utilization_seconds: f64,
    peak_memory_bytes: Option<u64>,
    last_power_milliwatts: Option<u64>,
}

impl Accumulator {
    fn add_reading(&mut self, reading: &DeviceReading, seconds: f64) {
        if let Some(percent) = reading.utilization_percent {
            self.utilization_percent_seconds += f64::from(percent) * seconds;
            self.utilization_seconds += seconds;
        }
        self.peak_memory_bytes = self.peak_memory_bytes.max(reading.memory_bytes);
        self.last_power_milliwatts = reading.power_milliwatts;
    }

    /// Rounds to whole percent, MiB and watts.
    fn into_values(self) -> GpuValues {
        let mut values = GpuValues::default();
        if self.utilization_seconds > 0.0 {
            let percent = (self.utilization_percent_seconds / self.utilization_seconds).round() as u64;
            values.set(Metric::GpuUtilization, percent * BASIS_POINTS_PER_PERCENT);
        }
        values.set(Metric::GpuMemory, self.peak_memory_bytes.map(|bytes| bytes - bytes % MIB));
        values.set(Metric::GpuPower, self.last_power_milliwatts.map(|power| power - power % MILLIWATTS_PER_WATT));
        values
    }
}

struct JobGpu {
    device_index: usize,
    accumulator: Accumulator,
}

#[derive(Default)]
pub(crate) struct GpuCollector {
    /// `None` until the job shows a sign of using a GPU.
    devices: Option<Vec<Box<dyn Device>>>,
    /// The numbers and UUIDs in the job's environment.
    assigned_ids: Vec<Text>,
    /// In order of detection.
    job_gpus: Vec<JobGpu>,
    memory_bytes_by_pid: HashMap<u32, u64>,
}

fn open_devices() -> Vec<Box<dyn Device>> {
    nvml::open_devices().into_iter().chain(amd::open_devices(Path::new("/sys/class"))).collect()
}

/// Whether this process can read at least one GPU.
pub fn has_gpu_driver() -> bool {
    !open_devices().is_empty()
}

/// Detects the use of a GPU without loading any library.
fn has_open_gpu(pid: u32) -> bool {
    let descriptors = std::fs::read_dir(&*procfs::build_path(pid, "fd")).into_iter().flatten().flatten();
    descriptors
        .take(MAX_SEARCHED_DESCRIPTORS)
        .filter_map(|descriptor| std::fs::read_link(descriptor.path()).ok())
        .any(|target| CONTROL_DEVICES.iter().any(|device| target == Path::new(device)))
}

/// Whether the process has grown by more than an eighth since the previous poll, to a size that a GPU runtime needs.
fn may_have_initialized_gpu(process: &Process) -> bool {
    let high_water_bytes = process.memory.high_water_bytes;
    high_water_bytes > MIN_GPU_PROCESS_BYTES && high_water_bytes / 9 > process.previous_memory.high_water_bytes / 8
}

impl GpuCollector {
    /// In the order of [`Sample::gpus`].
    pub fn list_gpus(&self) -> Vec<GpuInfo> {
        let devices = self.devices.as_deref().unwrap_or_default();
        self.job_gpus.iter().map(|gpu| devices[gpu.device_index].read_info()).collect()
    }

    /// The sum over the job's GPUs, at the latest poll.
    pub fn get_process_memory_bytes(&self, pid: u32) -> Option<u64> {
        self.memory_bytes_by_pid.get(&pid).copied()
    }

    fn read_assigned_ids(&mut self, table: &ProcessTable) {
        let is_new_root = |process: &&Process| process.poll_count <= ENVIRONMENT_POLL_COUNT && table.is_root(process);
        for process in table.iter_measured().filter(is_new_root) {
            let environment = ProcessEnvironment::read(process.pid);
            let scheduler_variables =
                scheduler::KINDS.iter().flat_map(|&kind| scheduler::get_locator(kind).get_gpu_variables());
            let list = scheduler_variables.chain(&VENDOR_VARIABLES).find_map(|name| environment.get(name));
            for id in list.unwrap_or_default().split(',') {
                let is_valid = id.starts_with("GPU-") || id.parse::<u32>().is_ok();
                if is_valid && self.assigned_ids.iter().all(|known_id| known_id != id) {
                    self.assigned_ids.push(id.into());
                }
            }
        }
    }

    fn is_gpu_expected(&self, table: &ProcessTable) -> bool {
        let candidates = table.iter_measured().filter(|process| may_have_initialized_gpu(process));
        !self.assigned_ids.is_empty()
            || candidates.take(MAX_SEARCHED_PROCESSES).any(|process| has_open_gpu(process.pid))
    }

    /// `seconds` is the weight of this poll's readings.
    fn read_devices(&mut self, table: &ProcessTable, seconds: f64) {
        let Some(devices) = &self.devices else { return };
        self.memory_bytes_by_pid.clear();
        for (device_index, device) in devices.iter().enumerate() {
            let (job_processes, other_processes): (Vec<_>, Vec<_>) =
                device.list_processes().into_iter().partition(|process| table.contains(process.pid));
            // A scheduler that hides other jobs' GPUs also renumbers the visible ones.
            let is_assigned =
                self.assigned_ids.len() >= devices.len() || self.assigned_ids.iter().any(|id| device.matches_id(id));
            let gpu = match self.job_gpus.iter().position(|gpu| gpu.device_index == device_index) {
                Some(index) => &mut self.job_gpus[index],
                None if is_assigned || !job_processes.is_empty() => {
                    self.job_gpus.push_mut(JobGpu { device_index, accumulator: Accumulator::default() })
                }
                None => continue,
            };
            for process in &job_processes {
                *self.memory_bytes_by_pid.entry(process.pid).or_default() += process.memory_bytes.unwrap_or(0);
            }
            // In a container the driver reports the host's pids, so all processes appear to be another job's.
            let reading = if other_processes.is_empty() || (is_assigned && job_processes.is_empty()) {
                device.read_usage()
            } else {
                // On a device that another job shares, only memory can be attributed.
                let memory_bytes = job_processes.iter().map(|process| process.memory_bytes).sum();
                DeviceReading { memory_bytes, ..DeviceReading::default() }
            };
            gpu.accumulator.add_reading(&reading, seconds);
        }
    }
}

impl Collector for GpuCollector {
    fn poll(&mut self, context: &mut PollContext, _values: &mut NodeValues) {
        if self.devices.is_none() && context.compute_headroom_bytes().is_some_and(|bytes| bytes <= MIN_HEADROOM_BYTES) {
            return;
        }
        self.read_assigned_ids(&context.table);
        if self.devices.is_none() && self.is_gpu_expected(&context.table) {
            self.devices = Some(open_devices());
        }
        let seconds = context.poll_interval.unwrap_or_default().as_secs_f64().max(MIN_READING_SECONDS);
        self.read_devices(&context.table, seconds);
    }

    fn write_sample(&mut self, _context: &mut PollContext, sample: &mut Sample) {
        sample.gpus = self.job_gpus.iter_mut().map(|gpu| std::mem::take(&mut gpu.accumulator).into_values()).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_are_aggregated_and_rounded_in_registry_units() {
        let mut accumulator = Accumulator::default();
        for (percent, memory_bytes, seconds) in [(10, 3 * MIB + 1, 2.0), (90, MIB, 1.0)] {
            let reading = DeviceReading {
                utilization_percent: Some(percent),
                memory_bytes: Some(memory_bytes),
                power_milliwatts: Some(60_999),
            };
            accumulator.add_reading(&reading, seconds);
        }
        let expected = [(Metric::GpuUtilization, 3700), (Metric::GpuMemory, 3 * MIB), (Metric::GpuPower, 60_000)];
        assert_eq!(accumulator.into_values(), GpuValues::from_iter(expected));
        assert_eq!(Accumulator::default().into_values(), GpuValues::default());
    }
}
