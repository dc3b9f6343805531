//! Parses and edits arbitrary bytes as a job script. Advice without changes must preserve every byte.

#![no_main]

use model::{GIB, MIB, ResourceRequest};
use scheduler::script::Script;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for scheduler in scheduler::KINDS.iter().copied().map(Some) {
        let original = ResourceRequest {
            scheduler,
            node_count: 1,
            cpu_count: Some(4),
            gpu_count: Some(2),
            memory_bytes: Some(4 * GIB),
            time_limit_seconds: Some(7200),
            ..ResourceRequest::default()
        };
        let advised = ResourceRequest {
            cpu_count: Some(1),
            gpu_count: Some(1),
            memory_bytes: Some(256 * MIB),
            time_limit_seconds: Some(60),
            ..original.clone()
        };
        let script = Script::parse(bytes.to_vec(), scheduler);
        assert_eq!(script.apply_advice(&original, &original), bytes);
        script.apply_advice(&original, &advised);
    }
});
