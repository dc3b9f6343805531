//! NVIDIA's GPUs, through NVML, which is loaded at run time.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::rc::Rc;

use libloading::Library;
use model::Text;

use super::device::{Device, DeviceProcess, DeviceReading, GpuInfo};

const NVML_SUCCESS: c_int = 0;
const NVML_VALUE_NOT_AVAILABLE: u64 = u64::MAX;
const MAX_PROCESS_COUNT: usize = 256;
const MAX_STRING_BYTES: usize = 127;

type DeviceHandle = *mut c_void;

/// `nvmlProcessInfo_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProcessInfo {
    pid: c_uint,
    used_memory_bytes: u64,
    instance_ids: [c_uint; 2],
}

/// `nvmlMemory_t`.
#[repr(C)]
#[derive(Default)]
struct MemoryInfo {
    total_bytes: u64,
    free_bytes: u64,
    used_bytes: u64,
}

/// `nvmlUtilization_t`.
#[repr(C)]
#[derive(Default)]
struct Utilization {
    gpu_percent: c_uint,
    memory_percent: c_uint,
}

struct NvmlDevice {
    library: Rc<Library>,
    handle: DeviceHandle,
    /// The N of /dev/nvidiaN, by which schedulers number devices.
    minor_number: Option<c_uint>,
    uuid: Text,
}

/// Calls an NVML function, and evaluates to whether it exists and has succeeded.
macro_rules! call_nvml {
    ($library:expr, $name:expr $(, $argument:expr => $type:ty)*) => {
        // SAFETY: each use states the function's signature from nvml.h, and passes buffers of the stated size.
        unsafe {
            let function = $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name);
            function.is_ok_and(|function| function($($argument),*) == NVML_SUCCESS)
        }
    };
}

pub(super) fn open_devices() -> Vec<Box<dyn Device>> {
    // SAFETY: loading runs only the driver's own initialization code.
    let Ok(library) = (unsafe { Library::new("libnvidia-ml.so.1") }).map(Rc::new) else { return Vec::new() };
    let mut device_count = 0;
    if !call_nvml!(library, "nvmlInit_v2")
        || !call_nvml!(library, "nvmlDeviceGetCount_v2", &mut device_count => *mut c_uint)
    {
        return Vec::new();
    }
    let devices = (0..device_count).filter_map(|index| NvmlDevice::open(library.clone(), index));
    devices.map(|device| Box::new(device) as Box<dyn Device>).collect()
}

impl NvmlDevice {
    /// Returns `None` for a device that is counted but inaccessible, such as another job's.
    fn open(library: Rc<Library>, index: c_uint) -> Option<Self> {
        let mut handle = std::ptr::null_mut();
        if !call_nvml!(library, "nvmlDeviceGetHandleByIndex_v2", index => c_uint, &mut handle => *mut DeviceHandle) {
            return None;
        }
        let mut device = Self { library, handle, minor_number: None, uuid: Text::default() };
        device.minor_number = device.query_value("nvmlDeviceGetMinorNumber");
        device.uuid = device.query_string("nvmlDeviceGetUUID");
        Some(device)
    }

    /// `T` must have the layout of the function's output parameter.
    fn query_value<T: Default>(&self, function_name: &str) -> Option<T> {
        let mut value = T::default();
        call_nvml!(self.library, function_name, self.handle => DeviceHandle, &mut value => *mut T).then_some(value)
    }

    /// Returns the empty string on failure.
    fn query_string(&self, function_name: &str) -> Text {
        let mut buffer = [0u8; MAX_STRING_BYTES + 1];
        let _ = call_nvml!(
            self.library,
            function_name,
            self.handle => DeviceHandle,
            buffer.as_mut_ptr() => *mut u8,
            MAX_STRING_BYTES as c_uint => c_uint
        );
        CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into()
    }

    fn query_memory(&self) -> Option<MemoryInfo> {
        self.query_value("nvmlDeviceGetMemoryInfo")
    }
}

impl Device for NvmlDevice {
    fn read_info(&self) -> GpuInfo {
        GpuInfo {
            model: self.query_string("nvmlDeviceGetName"),
            minor_number: self.minor_number,
            uuid: self.uuid.clone(),
            total_memory_bytes: self.query_memory().map(|memory| memory.total_bytes),
        }
    }

    fn matches_id(&self, id: &str) -> bool {
        id.parse().map_or_else(|_| self.uuid.starts_with(id), |number| self.minor_number == Some(number))
    }

    fn list_processes(&self) -> Vec<DeviceProcess> {
        let mut entries = [ProcessInfo::default(); MAX_PROCESS_COUNT];
        let mut entry_count = MAX_PROCESS_COUNT as c_uint;
        let has_succeeded = call_nvml!(
            self.library,
            "nvmlDeviceGetComputeRunningProcesses_v3",
            self.handle => DeviceHandle,
            &mut entry_count => *mut c_uint,
            entries.as_mut_ptr() => *mut ProcessInfo
        );
        if !has_succeeded {
            return Vec::new();
        }
        let to_process = |entry: &ProcessInfo| DeviceProcess {
            pid: entry.pid,
            memory_bytes: Some(entry.used_memory_bytes).filter(|&bytes| bytes != NVML_VALUE_NOT_AVAILABLE),
        };
        entries.iter().take(entry_count as usize).map(to_process).collect()
    }

    fn read_usage(&self) -> DeviceReading {
        let utilization = self.query_value::<Utilization>("nvmlDeviceGetUtilizationRates");
        DeviceReading {
            utilization_percent: utilization.map(|utilization| utilization.gpu_percent),
            memory_bytes: self.query_memory().map(|memory| memory.used_bytes),
            power_milliwatts: self.query_value::<c_uint>("nvmlDeviceGetPowerUsage").map(u64::from),
        }
    }
}
