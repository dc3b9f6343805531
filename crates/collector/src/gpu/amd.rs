//! AMD's GPUs, through sysfs.

use std::path::{Path, PathBuf};

use super::device::{Device, DeviceProcess, DeviceReading, GpuInfo};
use crate::kernel_file::{ReadBuffer, list_subdirectories, parse_number, parse_values};

struct AmdDevice {
    /// The position among the GPUs, by which ROCm numbers them.
    index: u32,
    /// The compute driver's id for the device.
    kfd_id: u64,
    device_directory: PathBuf,
    process_directory: PathBuf,
}

fn read_number(path: PathBuf) -> Option<u64> {
    parse_number(ReadBuffer::new().read(path)?)
}

/// `class_directory` is /sys/class.
pub(super) fn open_devices(class_directory: &Path) -> Vec<Box<dyn Device>> {
    let mut topology_nodes: Vec<_> = list_subdirectories(&class_directory.join("kfd/kfd/topology/nodes")).collect();
    topology_nodes.sort_by_key(|(name, _)| parse_number(name.as_bytes()));
    let mut devices: Vec<Box<dyn Device>> = Vec::new();
    for (_, directory) in topology_nodes {
        // CPUs are topology nodes too, with the id 0.
        if let Some(kfd_id @ 1..) = read_number(directory.join("gpu_id"))
            && let Some(properties) = ReadBuffer::new().read(directory.join("properties"))
            && let [Some(render_minor)] = parse_values(properties, ["drm_render_minor"])
        {
            devices.push(Box::new(AmdDevice {
                index: devices.len() as u32,
                kfd_id,
                device_directory: class_directory.join(format!("drm/renderD{render_minor}/device")),
                process_directory: class_directory.join("kfd/kfd/proc"),
            }));
        }
    }
    devices
}

impl Device for AmdDevice {
    fn read_info(&self) -> GpuInfo {
        let name = std::fs::read_to_string(self.device_directory.join("product_name")).unwrap_or_default();
        GpuInfo {
            model: if name.trim().is_empty() { "AMD GPU" } else { name.trim() }.into(),
            minor_number: Some(self.index),
            total_memory_bytes: read_number(self.device_directory.join("mem_info_vram_total")),
            ..GpuInfo::default()
        }
    }

    fn matches_id(&self, id: &str) -> bool {
        id.parse() == Ok(self.index)
    }

    fn list_processes(&self) -> Vec<DeviceProcess> {
        let read_process = |(name, directory): (String, PathBuf)| {
            let pid = name.parse().ok()?;
            let memory_bytes = read_number(directory.join(format!("vram_{}", self.kfd_id)))?;
            (memory_bytes > 0).then_some(DeviceProcess { pid, memory_bytes: Some(memory_bytes) })
        };
        list_subdirectories(&self.process_directory).filter_map(read_process).collect()
    }

    fn read_usage(&self) -> DeviceReading {
        let power_microwatts = list_subdirectories(&self.device_directory.join("hwmon")).find_map(|(_, sensor)| {
            read_number(sensor.join("power1_average")).or_else(|| read_number(sensor.join("power1_input")))
        });
        DeviceReading {
            utilization_percent: read_number(self.device_directory.join("gpu_busy_percent"))
                .map(|percent| percent as u32),
            memory_bytes: read_number(self.device_directory.join("mem_info_vram_used")),
            power_milliwatts: power_microwatts.map(|microwatts| microwatts / 1000),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_is_read_from_sysfs() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("kfd/kfd/topology/nodes/0/gpu_id", "0\n"),
            ("kfd/kfd/topology/nodes/0/properties", "drm_render_minor 0\n"),
            ("kfd/kfd/topology/nodes/1/gpu_id", "4242\n"),
            ("kfd/kfd/topology/nodes/1/properties", "simd_count 440\ndrm_render_minor 128\n"),
            ("kfd/kfd/proc/77/vram_4242", "4096\n"),
            ("drm/renderD128/device/gpu_busy_percent", "63\n"),
            ("drm/renderD128/device/mem_info_vram_used", "8192\n"),
            ("drm/renderD128/device/hwmon/hwmon3/power1_average", "210000000\n"),
        ] {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let devices = open_devices(root.path());
        assert!(devices.len() == 1 && devices[0].matches_id("0"));
        let expected =
            DeviceReading { utilization_percent: Some(63), memory_bytes: Some(8192), power_milliwatts: Some(210_000) };
        assert_eq!(devices[0].read_usage(), expected);
        assert_eq!(devices[0].list_processes(), [DeviceProcess { pid: 77, memory_bytes: Some(4096) }]);
    }
}
