//! Reads the columns or the jobs of one part. Each part has its own schema, and a column that it lacks is null.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use bytes::Bytes;
use model::{Job, SchedulerKind};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};

use super::part::Part;
use super::schema::{self, DETAIL_COLUMNS, SCHEMA};
use crate::error::{Error, IoContext, Result};
use crate::store::Store;

/// Which columns to read.
#[derive(Clone, Copy)]
pub(super) enum Projection<'a> {
    All,
    /// All except [`DETAIL_COLUMNS`].
    WithoutDetails,
    Named(&'a [&'a str]),
}

/// A part's content, with its footer parsed.
pub(crate) struct PartReader {
    path: PathBuf,
    bytes: Bytes,
    metadata: ArrowReaderMetadata,
    scheduler_kinds: &'static [SchedulerKind],
}

impl Store {
    /// Reads the file of `part`, and verifies its checksum.
    pub(crate) fn load_part(&self, part: &Part) -> Result<PartReader> {
        let bytes = std::fs::read(&part.path).with_path(&part.path)?;
        match crc32fast::hash(&bytes) {
            checksum if checksum == part.checksum => {
                PartReader::new(part.path.clone(), bytes.into(), self.scheduler_kinds)
            }
            checksum => Err(Error::damaged(
                &part.path,
                format_args!("its checksum is {checksum:08x}, expected {:08x}", part.checksum),
            )),
        }
    }
}

impl PartReader {
    /// `path` is only for error messages.
    pub(super) fn new(path: PathBuf, bytes: Bytes, scheduler_kinds: &'static [SchedulerKind]) -> Result<Self> {
        let metadata = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new())
            .map_err(|error| Error::damaged(&path, error))?;
        Ok(Self { path, bytes, metadata, scheduler_kinds })
    }

    fn read_batches(
        &self,
        metadata: ArrowReaderMetadata,
        projection: Projection,
        rows: Option<RowSelection>,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<'_>> {
        let is_projected = |name: &str| match projection {
            Projection::All => true,
            Projection::WithoutDetails => !DETAIL_COLUMNS.contains(&name),
            Projection::Named(names) => names.contains(&name),
        };
        let fields = metadata.schema().fields();
        let indexes = (0..fields.len()).filter(|&index| is_projected(fields[index].name()));
        let mask = ProjectionMask::roots(metadata.parquet_schema(), indexes);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), metadata)
            .with_batch_size(batch_rows)
            .with_projection(mask);
        if let Some(rows) = rows {
            builder = builder.with_row_selection(rows);
        }
        let batches = builder.build().map_err(|error| Error::damaged(&self.path, error))?;
        Ok(batches.map(|batch| batch.map_err(|error| Error::damaged(&self.path, error))))
    }

    /// Reads the selected `rows`, or all for `None`. Any steps stay packed.
    pub(super) fn read_jobs(
        &self,
        projection: Projection,
        rows: Option<RowSelection>,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<Job>>> + use<'_>> {
        let batches = self.read_batches(self.metadata.clone(), projection, rows, batch_rows)?;
        Ok(batches.map(|batch| Ok(schema::read_batch(&batch?, self.scheduler_kinds))))
    }

    /// Reads `plain_columns` as they are, and the string columns in `dictionary_columns` as dictionary arrays.
    pub(super) fn read_columns(
        &self,
        plain_columns: &[&str],
        dictionary_columns: &[&str],
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let convert_field = |field: &FieldRef| match field.name() {
            name if dictionary_columns.contains(&name.as_str()) => {
                Arc::new(Field::new_dictionary(name, DataType::Int32, DataType::Utf8, true))
            }
            _ => field.clone(),
        };
        let names = [plain_columns, dictionary_columns].concat();
        let file_fields = self.metadata.schema().fields();
        let absent_names = names.iter().filter(|name| file_fields.find(name).is_none());
        let absent_fields: Vec<_> =
            absent_names.filter_map(|name| SCHEMA.fields().find(name)).map(|(_, field)| convert_field(field)).collect();
        let schema = Schema::new(file_fields.iter().map(convert_field).collect::<Vec<_>>());
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        let metadata = ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)
            .map_err(|error| Error::damaged(&self.path, error))?;
        let batches = self.read_batches(metadata, Projection::Named(&names), None, batch_rows)?;
        Ok(batches.map(move |batch| Ok(append_null_columns(batch?, &absent_fields))))
    }
}

fn append_null_columns(batch: RecordBatch, null_fields: &[FieldRef]) -> RecordBatch {
    if null_fields.is_empty() {
        return batch;
    }
    let (schema, mut columns, row_count) = batch.into_parts();
    columns.extend(null_fields.iter().map(|field| new_null_array(field.data_type(), row_count)));
    let schema = Schema::new([schema.fields(), null_fields].concat());
    RecordBatch::try_new(schema.into(), columns).expect("each column has the type of its field")
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, StringArray};
    use parquet::arrow::ArrowWriter;

    use super::*;

    #[test]
    fn absent_column_is_null_and_unknown_column_is_ignored() {
        let column: ArrayRef = Arc::new(StringArray::from(vec!["7", "8"]));
        let batch = RecordBatch::try_from_iter([("later_column", column.clone()), ("id", column)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let reader = PartReader::new(PathBuf::new(), writer.into_inner().unwrap().into(), &[]).unwrap();

        let jobs = reader.read_jobs(Projection::All, None, 10).unwrap().next().unwrap().unwrap();
        assert_eq!(jobs, ["7", "8"].map(|id| Job { id: id.into(), ..Job::default() }));
        let batch = reader.read_columns(&["cpus"], &["user"], 10).unwrap().next().unwrap().unwrap();
        assert_eq!([batch["cpus"].null_count(), batch["user"].null_count()], [2, 2]);
    }
}
