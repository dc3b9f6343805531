//! Reads the jobs' allocations directly from columns, without building a `Job` for each.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, TimestampMillisecondType};
use arrow_array::{Array, ArrowPrimitiveType, PrimitiveArray, RecordBatch};
use model::{AllocationInterval, Filter, Span};

use super::part::BATCH_ROWS;
use crate::error::Result;
use crate::store::Store;

const ALLOCATION_BATCH_ROWS: usize = 8 * BATCH_ROWS;

/// The columns of an [`AllocationInterval`].
pub const ALLOCATION_COLUMNS: [&str; 7] =
    ["start", "end", "elapsed_seconds", "cpus", "cpu_seconds_held", "gpus", "cpu_seconds"];

/// The allocations of consecutive jobs, each with its value in one key column.
pub struct AllocationBatch<'a> {
    batch: &'a RecordBatch,
    key_column: &'a str,
}

#[inline(always)]
fn get_value<T: ArrowPrimitiveType>(column: &PrimitiveArray<T>, row: usize) -> Option<T::Native> {
    column.is_valid(row).then(|| column.values()[row])
}

impl AllocationBatch<'_> {
    /// The distinct values of the key column. The last is the empty string, for jobs without a value.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let dictionary = self.batch[self.key_column].as_dictionary::<Int32Type>().values();
        dictionary.as_string::<i32>().iter().map(|key| key.unwrap_or("")).chain([""])
    }

    /// Calls `visit` for each job, with its index in [`AllocationBatch::keys`].
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(usize, AllocationInterval)) {
        let [start, end, elapsed, cpus, allocated, gpus, used] = ALLOCATION_COLUMNS.map(|name| &self.batch[name]);
        let [start, end] = [start, end].map(|column| column.as_primitive::<TimestampMillisecondType>());
        let [elapsed, cpus, gpus] = [elapsed, cpus, gpus].map(|column| column.as_primitive::<Int32Type>());
        let allocated = allocated.as_primitive::<Int64Type>();
        let used = used.as_primitive::<Float64Type>();
        let key_column = self.batch[self.key_column].as_dictionary::<Int32Type>();
        let null_key_index = key_column.values().len();
        for row in 0..self.batch.num_rows() {
            let interval = AllocationInterval {
                start: get_value(start, row).map(|time_ms| time_ms / 1000),
                end: get_value(end, row).map(|time_ms| time_ms / 1000),
                elapsed_seconds: get_value(elapsed, row).map(i32::cast_unsigned),
                cpu_count: get_value(cpus, row).map(i32::cast_unsigned),
                allocated_cpu_seconds: get_value(allocated, row).map(i64::cast_unsigned),
                gpu_count: get_value(gpus, row).map(i32::cast_unsigned),
                cpu_seconds: get_value(used, row),
            };
            visit(get_value(key_column.keys(), row).map_or(null_key_index, |index| index as usize), interval);
        }
    }
}

impl Store {
    /// As [`Store::fold_jobs`] and several times as fast, for every job that may have run in `span`.
    /// `key_column` names a string column.
    pub fn fold_allocations<T: Send>(
        &self,
        span: Span,
        key_column: &str,
        create_accumulator: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, AllocationBatch) + Sync,
    ) -> Result<Vec<T>> {
        let filter = Filter { since: Some(span.start), until: Some(span.end), ..Filter::default() };
        self.fold_parts(&filter, create_accumulator, |accumulator, reader| {
            for batch in reader.read_columns(&ALLOCATION_COLUMNS, &[key_column], ALLOCATION_BATCH_ROWS)? {
                add(accumulator, AllocationBatch { batch: &batch?, key_column });
            }
            Ok(())
        })
    }
}
