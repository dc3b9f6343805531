//! Packs a job's steps into a few bytes, by predicting each field from the job and from the earlier steps.
//!
//! The tags and the predictions in [`code_step`] are part of the format, and never change. A new field takes the next
//! tag, with unknown as its first prediction.

use model::{Job, Metric, State, Step, StepKind, Text};

use super::field_codec::TextStream::{Layout, Literals};
use super::field_codec::{self, FieldCodec, FieldDecoder, FieldEncoder};

/// A duration's code is in milliseconds below this, and otherwise the bits of a float.
const MIN_FLOAT_CODE: u64 = f64::MIN_POSITIVE.to_bits();
const KIND_NAMES: [&str; 3] = ["numbered", "script", "extern"];

/// [`Job::packed_steps`], as the two byte strings of a [`FieldEncoder`].
#[derive(Clone, Copy)]
pub(super) struct PackedSteps<'a> {
    pub layout: &'a [u8],
    pub literals: &'a [u8],
}

impl<'a> PackedSteps<'a> {
    /// Returns `None` for a job without packed steps.
    #[inline]
    pub fn from_job(job: &'a Job) -> Option<Self> {
        let mut literals = &*job.packed_steps;
        if literals.is_empty() {
            return None;
        }
        Some(Self { layout: field_codec::take_length_prefixed(&mut literals)?, literals })
    }

    pub fn to_bytes(self) -> Box<[u8]> {
        let prefix_length = prost::length_delimiter_len(self.layout.len());
        let mut bytes = Vec::with_capacity(prefix_length + self.layout.len() + self.literals.len());
        field_codec::write_varint(self.layout.len() as u64, &mut bytes);
        bytes.extend(self.layout);
        bytes.extend(self.literals);
        bytes.into()
    }
}

/// Accounting reports whole milliseconds, which take fewer bytes than a float.
#[inline]
fn encode_seconds(seconds: f64) -> u64 {
    let milliseconds = (seconds * 1000.0 + 0.5) as u64;
    let is_exact = milliseconds < MIN_FLOAT_CODE && milliseconds as f64 / 1000.0 == seconds;
    if is_exact || seconds.is_subnormal() { milliseconds } else { seconds.to_bits() }
}

#[inline]
fn decode_seconds(code: u64) -> f64 {
    if code < MIN_FLOAT_CODE { code as f64 / 1000.0 } else { f64::from_bits(code) }
}

/// The first host of a list of several. It is only a prediction, so it need not be right for every list.
fn predict_first_host(node_list: &str) -> Text {
    let Some(offset) = node_list.bytes().position(|byte| byte == b'[' || byte == b',') else { return Text::default() };
    let (prefix, suffix) = node_list.split_at(offset);
    let mut host = Text::from(prefix);
    if let Some(ranges) = suffix.strip_prefix('[') {
        host += &ranges[..ranges.bytes().take_while(u8::is_ascii_digit).count()];
    }
    host
}

/// The job's totals minus the values of the steps so far, which predicts the last step that contributes to each.
struct Remainders {
    cpu_time: Option<u64>,
    /// Of the upper bound, without the step that has the peak.
    memory_bytes: Option<u64>,
    disk_read_bytes: Option<u64>,
    disk_written_bytes: Option<u64>,
}

#[inline]
fn subtract_from(remainder: &mut Option<u64>, value: Option<u64>) {
    *remainder = remainder.map(|remainder| remainder.saturating_sub(value.unwrap_or(0)));
}

/// What the predictions for the steps of one job derive from.
struct Context<'a> {
    job: &'a Job,
    first_host: Text,
    remainders: Remainders,
}

impl<'a> Context<'a> {
    #[inline]
    fn new(job: &'a Job) -> Self {
        let mut remainders = Remainders {
            cpu_time: job.usage.cpu_seconds.map(encode_seconds),
            memory_bytes: job.usage.memory_upper_bound_bytes,
            disk_read_bytes: job.usage.totals.get(Metric::DiskRead),
            disk_written_bytes: job.usage.totals.get(Metric::DiskWritten),
        };
        subtract_from(&mut remainders.memory_bytes, job.usage.memory_peak_bytes);
        Self { job, first_host: predict_first_host(&job.node_list), remainders }
    }
}

#[inline(always)]
fn code_count<const N: usize>(
    codec: &mut impl FieldCodec,
    tag: u64,
    count: Option<u32>,
    predictions: [Option<u32>; N],
) -> Option<u32> {
    let widen = |count: Option<u32>| count.map(u64::from);
    codec.code_integer(tag, widen(count), &predictions.map(widen)).map(|count| count as u32)
}

/// Codes `time` as its offset from `origin`.
#[inline(always)]
fn code_time<const N: usize>(
    codec: &mut impl FieldCodec,
    tag: u64,
    time: Option<i64>,
    origin: Option<i64>,
    predictions: [Option<i64>; N],
) -> Option<i64> {
    let origin = origin.unwrap_or(0);
    let to_offset = |time: Option<i64>| time.map(|time| time.wrapping_sub(origin).cast_unsigned());
    codec
        .code_integer(tag, to_offset(time), &predictions.map(to_offset))
        .map(|offset| origin.wrapping_add_unsigned(offset))
}

#[inline(always)]
fn code_identity(codec: &mut impl FieldCodec, step: &mut Step, previous: Option<&Step>, job: &Job) {
    if let Some(id) = codec.code_text(1, &step.id, Layout, &["0", "batch", "extern"]) {
        step.id = id;
    }
    let [numbered, script, external] = KIND_NAMES;
    let kind_name = match step.kind {
        StepKind::Numbered => numbered,
        StepKind::Script => script,
        StepKind::Extern => external,
    };
    match codec.code_text(2, kind_name, Layout, &KIND_NAMES) {
        Some(name) if name == script => step.kind = StepKind::Script,
        Some(name) if name == external => step.kind = StepKind::Extern,
        _ => {}
    }
    let previous_name = previous.map_or("", |previous| &previous.name);
    if let Some(name) = codec.code_text(3, &step.name, Layout, &[&step.id, previous_name, &job.name]) {
        step.name = name;
    }
    let get_name = |state: Option<State>| state.map_or("", State::name);
    if let Some(name) = codec.code_text(4, get_name(step.state), Layout, &[get_name(job.state), "COMPLETED"]) {
        step.state = State::from_name(&name);
    }
}

#[inline(always)]
fn code_allocation(codec: &mut impl FieldCodec, step: &mut Step, previous: Option<&Step>, context: &Context) {
    let job = context.job;
    let previous_start = previous.map_or(job.start, |previous| previous.start);
    let previous_end = previous.and_then(|previous| previous.end);
    step.start = code_time(codec, 5, step.start, previous_start, [previous_start, previous_end]);
    step.end = code_time(codec, 6, step.end, step.start, [job.end]);
    let duration = step.start.zip(step.end).map(|(start, end)| end.wrapping_sub(start) as u32);
    step.elapsed_seconds = code_count(codec, 7, step.elapsed_seconds, [duration, job.elapsed_seconds]);
    step.node_count = code_count(codec, 8, step.node_count, [job.node_count, Some(1)]);
    let cpus_per_node = job.cpu_count.zip(job.node_count).and_then(|(cpus, nodes)| cpus.checked_div(nodes));
    let previous_cpu_count = previous.and_then(|previous| previous.cpu_count);
    step.cpu_count = code_count(codec, 9, step.cpu_count, [job.cpu_count, cpus_per_node, previous_cpu_count]);
    step.task_count = code_count(codec, 10, step.task_count, [step.node_count, step.cpu_count, job.task_count]);
    let previous_node_list = previous.map_or("", |previous| &previous.node_list);
    let predictions = [&job.node_list, context.first_host.as_str(), previous_node_list];
    if let Some(node_list) = codec.code_text(11, &step.node_list, Literals, &predictions) {
        step.node_list = node_list;
    }
}

#[inline(always)]
fn code_usage(codec: &mut impl FieldCodec, step: &mut Step, context: &mut Context) {
    let usage = &context.job.usage;
    let remainders = &mut context.remainders;

    let cpu_time = codec.code_integer(12, step.cpu_seconds.map(encode_seconds), &[remainders.cpu_time, Some(0)]);
    subtract_from(&mut remainders.cpu_time, cpu_time);
    step.cpu_seconds = cpu_time.map(decode_seconds);
    let max_task_cpu_time = codec.code_integer(13, step.max_task_cpu_seconds.map(encode_seconds), &[None, cpu_time]);
    step.max_task_cpu_seconds = max_task_cpu_time.map(decode_seconds);

    let memory = codec.code_integer(14, step.total_memory_bytes, &[usage.memory_peak_bytes, remainders.memory_bytes]);
    if memory != usage.memory_peak_bytes {
        subtract_from(&mut remainders.memory_bytes, memory);
    }
    step.total_memory_bytes = memory;
    let task_mean = memory.map(|bytes| bytes / u64::from(step.task_count.unwrap_or(1).max(1)));
    step.max_task_memory_bytes =
        codec.code_integer(15, step.max_task_memory_bytes, &[task_mean, usage.memory_peak_bytes]);
    step.min_task_memory_bytes =
        codec.code_integer(16, step.min_task_memory_bytes, &[None, step.max_task_memory_bytes]);
    step.total_virtual_memory_bytes = codec.code_integer(17, step.total_virtual_memory_bytes, &[None, memory, Some(0)]);

    step.disk_read_bytes = codec.code_integer(18, step.disk_read_bytes, &[remainders.disk_read_bytes, Some(0)]);
    subtract_from(&mut remainders.disk_read_bytes, step.disk_read_bytes);
    step.disk_written_bytes =
        codec.code_integer(19, step.disk_written_bytes, &[remainders.disk_written_bytes, Some(0)]);
    subtract_from(&mut remainders.disk_written_bytes, step.disk_written_bytes);

    step.energy_joules = codec.code_integer(20, step.energy_joules, &[usage.energy_joules, Some(0)]);
    step.gpu_percent = code_count(codec, 21, step.gpu_percent, [None, Some(0)]);
    step.gpu_memory_bytes = codec.code_integer(22, step.gpu_memory_bytes, &[usage.gpu_memory_peak_bytes, Some(0)]);
}

/// Encodes `step`, or decodes into it if it is the default.
fn code_step(codec: &mut impl FieldCodec, step: &mut Step, previous: Option<&Step>, context: &mut Context) {
    code_identity(codec, step, previous, context.job);
    code_allocation(codec, step, previous, context);
    code_usage(codec, step, context);
    codec.end_record();
}

/// Moves each job's `steps` into [`Job::packed_steps`]. The jobs must then go unmodified to a [`crate::JobWriter`].
///
/// The writer packs any steps that it is given, so this is only an optimization: a parser thread can do the work while
/// the steps are in its cache, and free their memory early.
pub fn pack_steps(jobs: &mut [Job]) {
    let mut encoder = FieldEncoder::default();
    for job in jobs.iter_mut().filter(|job| !job.steps.is_empty()) {
        let mut steps = std::mem::take(&mut job.steps);
        let mut context = Context::new(job);
        let mut previous = None;
        for step in &mut steps {
            code_step(&mut encoder, step, previous, &mut context);
            previous = Some(step);
        }
        job.packed_steps = PackedSteps { layout: &encoder.layout, literals: &encoder.literals }.to_bytes();
        encoder.layout.clear();
        encoder.literals.clear();
    }
}

/// Reverses [`pack_steps`].
pub(super) fn unpack_steps(job: &mut Job) {
    let Some(packed) = PackedSteps::from_job(job) else { return };
    let mut decoder = FieldDecoder::new(packed.layout, packed.literals);
    let mut context = Context::new(job);
    let mut steps = Vec::new();
    while decoder.has_more_records() {
        let mut step = Step::default();
        code_step(&mut decoder, &mut step, steps.last(), &mut context);
        steps.push(step);
    }
    if decoder.is_valid() {
        job.steps = steps;
    } else {
        tracing::warn!("cannot decode the stored steps of job {} ({} bytes)", job.id, job.packed_steps.len());
    }
    job.packed_steps = Box::default();
}

#[cfg(test)]
mod tests {
    use model::ResourceUsage;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    /// Small numbers often equal a prediction.
    fn generate_numbers<const N: usize>() -> impl Strategy<Value = [Option<u64>; N]> {
        prop::array::uniform(option::of(prop_oneof![4 => 0..3u64, 1 => Just(4096), 1 => any::<u64>()]))
    }

    fn generate_seconds() -> impl Strategy<Value = Option<f64>> {
        option::of(prop_oneof![select(&[0.0, 1.0, 61.234]), prop::num::f64::NORMAL])
    }

    fn generate_text() -> impl Strategy<Value = Text> {
        select(&["", "0", "batch", "n1", "n[1-3]", "n1,ü2", "["]).prop_map(Text::from)
    }

    prop_compose! {
        fn generate_step()(
            texts in prop::array::uniform3(generate_text()),
            kind in select(&[StepKind::Script, StepKind::Extern, StepKind::Numbered]),
            state in option::of(select(State::ALL)),
            seconds in prop::array::uniform2(generate_seconds()),
            numbers in generate_numbers::<15>(),
        ) -> Step {
            let [id, name, node_list] = texts;
            // No `..Step::default()`, so that a field that is added to `Step` must be added here too.
            Step {
                id,
                kind,
                name,
                state,
                start: numbers[0].map(u64::cast_signed),
                end: numbers[1].map(u64::cast_signed),
                elapsed_seconds: numbers[2].map(|number| number as u32),
                cpu_count: numbers[3].map(|number| number as u32),
                task_count: numbers[4].map(|number| number as u32),
                node_count: numbers[5].map(|number| number as u32),
                node_list,
                cpu_seconds: seconds[0],
                max_task_cpu_seconds: seconds[1],
                total_memory_bytes: numbers[6],
                total_virtual_memory_bytes: numbers[7],
                max_task_memory_bytes: numbers[8],
                min_task_memory_bytes: numbers[9],
                disk_read_bytes: numbers[10],
                disk_written_bytes: numbers[11],
                energy_joules: numbers[12],
                gpu_percent: numbers[13].map(|number| number as u32),
                gpu_memory_bytes: numbers[14],
            }
        }
    }

    prop_compose! {
        fn generate_job()(step in generate_step(), steps in prop::collection::vec(generate_step(), 0..5)) -> Job {
            let usage = ResourceUsage {
                cpu_seconds: step.cpu_seconds,
                memory_peak_bytes: step.max_task_memory_bytes,
                memory_upper_bound_bytes: step.total_memory_bytes,
                totals: step.disk_read_bytes.map(|bytes| (Metric::DiskRead, bytes)).into_iter().collect(),
                ..ResourceUsage::default()
            };
            let Step { name, state, start, end, cpu_count, node_count, node_list, .. } = step;
            Job { name, state, start, end, cpu_count, node_count, node_list, usage, steps, ..Job::default() }
        }
    }

    proptest! {
        #[test]
        fn any_steps_round_trip(expected in prop::collection::vec(generate_job(), 2)) {
            let mut jobs = expected.clone();
            pack_steps(&mut jobs);
            prop_assert!(jobs.iter().all(|job| job.steps.is_empty()));
            jobs.iter_mut().for_each(unpack_steps);
            prop_assert_eq!(jobs, expected);
        }

        #[test]
        fn any_bytes_unpack_without_panic(layout in any::<Vec<u8>>(), literals in any::<Vec<u8>>()) {
            let packed_steps = PackedSteps { layout: &layout, literals: &literals }.to_bytes();
            unpack_steps(&mut Job { packed_steps, ..Job::default() });
        }
    }

    /// Stored files depend on these bytes.
    #[test]
    fn encoding_is_stable() {
        let mut job = Job {
            start: Some(100),
            end: Some(160),
            cpu_count: Some(8),
            node_count: Some(2),
            node_list: "n[07-08]".into(),
            ..Job::default()
        };
        job.usage.cpu_seconds = Some(400.5);
        job.usage.memory_peak_bytes = Some(80_000);
        job.usage.memory_upper_bound_bytes = Some(85_000);
        let make_step = |id: &str, kind, cpu_seconds, memory_bytes: u64| Step {
            id: id.into(),
            kind,
            name: id.into(),
            start: job.start,
            end: job.end,
            elapsed_seconds: Some(60),
            cpu_count: job.cpu_count,
            task_count: job.node_count,
            node_count: job.node_count,
            node_list: job.node_list.clone(),
            cpu_seconds: Some(cpu_seconds),
            total_memory_bytes: Some(memory_bytes),
            max_task_memory_bytes: Some(memory_bytes / 2),
            ..Step::default()
        };
        job.steps = vec![
            Step { node_list: "n07".into(), ..make_step("batch", StepKind::Script, 0.1, 2048) },
            make_step("extern", StepKind::Extern, 0.0, 2952),
            make_step("0", StepKind::Numbered, 400.4, 80_000),
        ];
        let mut jobs = [job];
        pack_steps(&mut jobs);
        let packed = PackedSteps::from_job(&jobs[0]).unwrap();
        assert_eq!(packed.layout, [13, 21, 93, 97, 114, 0, 14, 22, 101, 117, 0, 0]);
        assert_eq!(packed.literals, [100, 2]);
    }
}
