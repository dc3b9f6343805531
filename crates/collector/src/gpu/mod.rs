//! The job's GPUs. A node without GPUs or without a driver is not an error.

mod amd;
mod collector;
mod device;
mod nvml;

pub(crate) use collector::GpuCollector;
pub use collector::has_gpu_driver;
pub use device::GpuInfo;
