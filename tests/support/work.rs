//! A workload with known resource usage, for tests. Its arguments are operations, which run in order:
//!
//! | Operation | Effect |
//! | --- | --- |
//! | `hold MIB`, `free` | Allocates private memory; unmaps all allocations |
//! | `share MIB`, `touch` | Allocates shared memory; reads every page of all allocations |
//! | `burn S`, `sleep S` | Computes until the process's CPU time is S, including page faults; sleeps |
//! | `pause` | Creates a file whose name starts with `$PAUSED`, and blocks until a test removes it |
//! | `cache MIB` | Writes a file, and keeps it open |
//! | `fault N` | Reads N pages of a mapped file that is not cached, and prints the process's major page faults |
//! | `children N` | Runs N children of 2 ms each |
//! | `fork N` | Continues in N additional processes |
//! | `daemon N` | Runs the next N operations in a detached grandchild |
//! | `exit CODE` | Exits with this code |

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

const PAGE_BYTES: usize = 4096;
const MIB: usize = 1 << 20;
const CHILD_CPU_SECONDS: f64 = 0.002;
/// Makes a failed test release its nodes.
const PAUSE_TIMEOUT: Duration = Duration::from_mins(4);
const PAUSE_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A mapping in which every byte is 1.
struct Mapping {
    start: *mut u8,
    length: usize,
}

impl Mapping {
    fn allocate(size_mib: f64, flags: i32) -> Self {
        let length = size_mib as usize * MIB;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the mapping is new, and is written only within its length.
        unsafe {
            let start =
                libc::mmap(std::ptr::null_mut(), length, protection, flags | libc::MAP_ANONYMOUS, -1, 0).cast::<u8>();
            start.write_bytes(1, length);
            Self { start, length }
        }
    }

    fn read_pages(&self) {
        for offset in (0..self.length).step_by(PAGE_BYTES) {
            // SAFETY: the offset is within the mapping.
            assert_eq!(unsafe { self.start.add(offset).read_volatile() }, 1);
        }
    }

    fn unmap(self) {
        // SAFETY: `self` is the only reference to the mapping.
        assert_eq!(unsafe { libc::munmap(self.start.cast(), self.length) }, 0);
    }
}

/// Returns the process's major page faults. The pages cause none if the directory is in memory.
fn read_uncached_pages(page_count: usize) -> i64 {
    let length = page_count * PAGE_BYTES;
    let mut file = tempfile::tempfile_in(".").unwrap();
    file.write_all(&vec![1; length]).unwrap();
    file.sync_all().unwrap();
    // SAFETY: the mapping has the file's length, and `rusage` is valid when zeroed.
    unsafe {
        libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED);
        let start = libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0);
        // Disables readahead.
        libc::madvise(start, length, libc::MADV_RANDOM);
        Mapping { start: start.cast(), length }.read_pages();
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage.ru_majflt
    }
}

fn get_cpu_seconds() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn compute_until(cpu_seconds: f64) {
    while get_cpu_seconds() < cpu_seconds {
        std::hint::black_box((0..2000u64).map(std::hint::black_box).sum::<u64>());
    }
}

fn wait_for_marker_removal() {
    let marker = tempfile::NamedTempFile::with_prefix_in(std::env::var("PAUSED").unwrap(), ".").unwrap();
    let started_at = Instant::now();
    while marker.path().exists() {
        assert!(started_at.elapsed() < PAUSE_TIMEOUT, "{:?} was not removed within {PAUSE_TIMEOUT:?}", marker.path());
        std::thread::sleep(PAUSE_POLL_INTERVAL);
    }
}

/// Returns true in the child.
fn fork_process() -> bool {
    // SAFETY: there is only one thread.
    unsafe { libc::fork() == 0 }
}

fn wait_for_children() {
    while rustix::process::wait(rustix::process::WaitOptions::empty()).is_ok() {}
}

/// Each operation with its operand, which defaults to 0.
fn parse_operations() -> VecDeque<(String, f64)> {
    let mut operations = VecDeque::new();
    let mut arguments = std::env::args().skip(1).peekable();
    while let Some(operation) = arguments.next() {
        let operand = arguments.next_if_map_mut(|argument| argument.parse().ok());
        operations.push_back((operation, operand.unwrap_or(0.0)));
    }
    operations
}

fn main() {
    let mut operations = parse_operations();
    let mut mappings = Vec::new();
    let mut open_files = Vec::new();
    while let Some((operation, operand)) = operations.pop_front() {
        let count = operand as usize;
        match operation.as_str() {
            "hold" => mappings.push(Mapping::allocate(operand, libc::MAP_PRIVATE)),
            "share" => mappings.push(Mapping::allocate(operand, libc::MAP_SHARED)),
            "free" => mappings.drain(..).for_each(Mapping::unmap),
            "touch" => mappings.iter().for_each(Mapping::read_pages),
            "burn" => compute_until(operand),
            "sleep" => std::thread::sleep(Duration::from_secs_f64(operand)),
            "pause" => wait_for_marker_removal(),
            "cache" => {
                let file = open_files.push_mut(tempfile::tempfile_in(".").unwrap());
                let block = vec![1; MIB];
                for _ in 0..count {
                    file.write_all(&block).unwrap();
                }
            }
            "fault" => println!("{}", read_uncached_pages(count)),
            "children" => {
                for _ in 0..count {
                    if fork_process() {
                        compute_until(CHILD_CPU_SECONDS);
                        std::process::exit(0);
                    }
                    wait_for_children();
                }
            }
            "fork" => {
                for _ in 0..count {
                    if fork_process() {
                        break;
                    }
                }
            }
            "daemon" if fork_process() => {
                rustix::process::setsid().unwrap();
                if !fork_process() {
                    std::process::exit(0);
                }
                operations.truncate(count);
            }
            "daemon" => drop(operations.drain(..count)),
            "exit" => std::process::exit(operand as i32),
            unknown => panic!("unknown operation {unknown:?}"),
        }
    }
    wait_for_children();
}
