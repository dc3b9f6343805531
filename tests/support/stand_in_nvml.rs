//! A mock of `libnvidia-ml.so.1`, with three GPUs: one idle, one busy, and one that is allocated to another job.
//! The file at the path in `STAND_IN_NVML_PID` contains the pid of the process that uses the busy one.

#![allow(unsafe_code, non_snake_case, missing_docs, clippy::missing_safety_doc)]

use std::ffi::c_uint;

const BUSY_INDEX: usize = 1;
const INACCESSIBLE_INDEX: c_uint = 2;
const NVML_SUCCESS: i32 = 0;
const NVML_ERROR_NO_PERMISSION: i32 = 4;
const GIB: u64 = 1 << 30;

unsafe fn write_output<T>(target: *mut T, value: T) -> i32 {
    unsafe { target.write_unaligned(value) };
    NVML_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn nvmlInit_v2() -> i32 {
    NVML_SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetCount_v2(count: *mut c_uint) -> i32 {
    unsafe { write_output(count, 3) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: c_uint, device: *mut usize) -> i32 {
    if index == INACCESSIBLE_INDEX { NVML_ERROR_NO_PERMISSION } else { unsafe { write_output(device, index as usize) } }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetMinorNumber(device: usize, minor: *mut c_uint) -> i32 {
    unsafe { write_output(minor, device as c_uint) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetName(_: usize, name: *mut [u8; 9], _: c_uint) -> i32 {
    unsafe { write_output(name, *b"Stand-in\0") }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetUtilizationRates(device: usize, rates: *mut [c_uint; 2]) -> i32 {
    unsafe { write_output(rates, [if device == BUSY_INDEX { 80 } else { 0 }, 7]) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetMemoryInfo(device: usize, memory: *mut [u64; 3]) -> i32 {
    let used_bytes = if device == BUSY_INDEX { 3 * GIB } else { 0 };
    unsafe { write_output(memory, [80 * GIB, 80 * GIB - used_bytes, used_bytes]) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetPowerUsage(device: usize, milliwatts: *mut c_uint) -> i32 {
    unsafe { write_output(milliwatts, if device == BUSY_INDEX { 300_000 } else { 60_000 }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvmlDeviceGetComputeRunningProcesses_v3(
    device: usize,
    count: *mut c_uint,
    processes: *mut [u64; 3],
) -> i32 {
    let pid = std::env::var("STAND_IN_NVML_PID")
        .ok()
        .and_then(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    match pid {
        Some(pid) if device == BUSY_INDEX => unsafe {
            write_output(processes, [pid, 3 * GIB, 0]);
            write_output(count, 1)
        },
        _ => unsafe { write_output(count, 0) },
    }
}
