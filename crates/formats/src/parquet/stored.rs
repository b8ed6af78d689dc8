//! A file's columns as they are stored, for a table format that has its own schema for them.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Fields};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use snowmelt_types::{OptionValue, Result};

use super::reader::{batch_rows, guarded};
use super::{nested, schema};
use crate::{Contents, FileFormat};

/// Its calls block.
pub struct ParquetColumns {
    file: std::fs::File,
    metadata: ArrowReaderMetadata,
}

impl ParquetColumns {
    pub fn open(contents: Contents, name: &str) -> Result<Self> {
        let file = crate::reader::seekable(contents, name)?;
        Ok(Self { metadata: guarded(|| schema::load_metadata(&file))?, file })
    }

    /// Each has its Parquet field id in its metadata, if the file gives one.
    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().unsigned_abs()
    }

    /// Those at these positions, in the file's order.
    pub fn read(self, positions: Vec<usize>) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let mut batches = guarded(|| {
            let projection = ProjectionMask::roots(self.metadata.parquet_schema(), positions);
            let rows = batch_rows(self.metadata.metadata());
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.file, self.metadata);
            builder.with_projection(projection).with_batch_size(rows).build()
        })?;
        Ok(std::iter::from_fn(move || guarded(|| batches.next().transpose()).transpose()))
    }
}

/// Lists, structs and maps as VARIANTs, in which bytes stay bytes and a NULL field is JSON's null.
pub fn nested_as_variants(array: &ArrayRef) -> Result<ArrayRef> {
    let format = FileFormat::from_options(&[
        ("TYPE".into(), OptionValue::Text("PARQUET".into())),
        ("BINARY_AS_TEXT".into(), OptionValue::Boolean(false)),
        ("USE_VECTORIZED_SCANNER".into(), OptionValue::Boolean(true)),
    ])?;
    nested::to_variants(array, &Field::new("", array.data_type().clone(), true), &format)
}
