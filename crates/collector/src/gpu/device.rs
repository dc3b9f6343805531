//! The interface that each vendor's backend implements.

use model::Text;

/// The constant properties of a GPU.
#[derive(Clone, Debug, Default)]
pub struct GpuInfo {
    /// The product name.
    pub model: Text,
    /// The N of /dev/nvidiaN, or ROCm's index.
    pub minor_number: Option<u32>,
    /// Empty if the driver reports none.
    pub uuid: Text,
    /// The size of the device's memory.
    pub total_memory_bytes: Option<u64>,
}

/// The current usage of a whole device.
#[derive(Debug, Default, PartialEq)]
pub(super) struct DeviceReading {
    pub utilization_percent: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub power_milliwatts: Option<u64>,
}

/// A process that has a context on a device.
#[derive(Debug, PartialEq)]
pub(super) struct DeviceProcess {
    pub pid: u32,
    pub memory_bytes: Option<u64>,
}

pub(super) trait Device {
    fn read_info(&self) -> GpuInfo;

    /// Whether `id`, a number or a UUID from a job's environment, refers to this device.
    fn matches_id(&self, id: &str) -> bool;

    fn list_processes(&self) -> Vec<DeviceProcess>;

    fn read_usage(&self) -> DeviceReading;
}
