//! Writes one Parquet file with field ids, and describes it for a manifest, with the bounds by which readers skip it.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, NestedFieldRef,
    PrimitiveType,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use snowmelt_stages::draft::AtomicFile;
use snowmelt_stages::failed;
use snowmelt_types::{Error, Result};
use xxhash_rust::xxh3::Xxh3Default;

use crate::Volume;
use crate::types::{FILE_PATH, column_type};

/// A row group is held in memory until it is written.
const ROW_GROUP_BYTES: usize = 32 << 20;

/// Its calls block.
pub struct ParquetFile {
    location: String,
    draft: AtomicFile,
    fields: Vec<NestedFieldRef>,
    schema: SchemaRef,
    writer: ArrowWriter<File>,
    pub rows: u64,
}

fn unwritable(location: &str) -> impl Fn(ParquetError) -> Error {
    move |cause| failed("write", location, cause)
}

/// The least and the greatest value of a column in a row group. A double has none, since NaN would have to be counted.
fn bounds(statistics: &Statistics, of: &PrimitiveType) -> Option<[Datum; 2]> {
    let datum = |bytes: Option<&[u8]>| {
        let mut bytes = bytes?.to_vec();
        // Iceberg has a decimal's most significant byte first, and Parquet's integers have it last.
        if matches!(
            (of, statistics),
            (PrimitiveType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_))
        ) {
            bytes.reverse();
        }
        Datum::try_from_bytes(&bytes, of.clone()).ok().filter(|_| *of != PrimitiveType::Double)
    };
    Some([datum(statistics.min_bytes_opt())?, datum(statistics.max_bytes_opt())?])
}

fn bounds_of_all(chunks: &[&ColumnChunkMetaData], of: &PrimitiveType) -> Option<[Datum; 2]> {
    let has_values = |chunk: &&&ColumnChunkMetaData| {
        chunk.statistics().and_then(Statistics::null_count_opt)
            != Some(chunk.num_values().cast_unsigned())
    };
    let each = chunks
        .iter()
        .filter(has_values)
        .map(|chunk| bounds(chunk.statistics()?, of))
        .collect::<Option<Vec<_>>>()?;
    each.into_iter().reduce(|[least, most], [low, high]| {
        [if low < least { low } else { least }, if high > most { high } else { most }]
    })
}

impl ParquetFile {
    pub fn create(volume: &Volume, path: &str, fields: Vec<NestedFieldRef>) -> Result<Self> {
        let field = |it: &NestedFieldRef| {
            let field = Field::new(&it.name, column_type(&it.field_type)?.arrow(), !it.required);
            Ok(field.with_metadata([(PARQUET_FIELD_ID_META_KEY.to_string(), it.id.to_string())]))
        };
        let schema = Arc::new(Schema::new(fields.iter().map(field).collect::<Result<Vec<_>>>()?));
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let (location, draft) = (volume.url_of(path), volume.place.draft(path)?);
        let writer = ArrowWriter::try_new_with_options(draft.file()?, schema.clone(), options)
            .map_err(unwritable(&location))?;
        Ok(Self { location, draft, fields, schema, writer, rows: 0 })
    }

    pub fn write(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        self.rows += batch.num_rows() as u64;
        self.writer.write(&batch).map_err(unwritable(&self.location))
    }

    pub fn bytes(&self) -> u64 {
        (self.writer.bytes_written() + self.writer.in_progress_size()) as u64
    }

    /// Also gives its checksum. With a data file, it holds the positions that are deleted from that one.
    pub fn finish(self, deletes_from: Option<&str>) -> Result<(DataFile, u64)> {
        let footer = self.writer.close().map_err(unwritable(&self.location))?;
        let mut hasher = Xxh3Default::new();
        std::io::copy(&mut self.draft.file()?, &mut hasher)
            .map_err(|cause| self.draft.unwritable(cause))?;
        let (mut sizes, mut values, mut nulls, mut lower, mut upper) =
            <(HashMap<_, _>, HashMap<_, _>, HashMap<_, _>, HashMap<_, _>, HashMap<_, _>)>::default(
            );
        for (at, field) in self.fields.iter().enumerate() {
            let chunks = Vec::from_iter(footer.row_groups().iter().map(|group| group.column(at)));
            sizes.insert(
                field.id,
                chunks.iter().map(|chunk| chunk.compressed_size().cast_unsigned()).sum(),
            );
            values.insert(field.id, self.rows);
            nulls.extend(
                chunks
                    .iter()
                    .map(|chunk| chunk.statistics()?.null_count_opt())
                    .sum::<Option<u64>>()
                    .map(|count| (field.id, count)),
            );
            // Parquet cuts a long text short, and readers match a delete file to its data file by the whole path.
            let path = deletes_from
                .filter(|_| field.id == FILE_PATH)
                .map(|path| [path, path].map(Datum::string));
            if let Some([least, most]) =
                path.or_else(|| bounds_of_all(&chunks, field.field_type.as_primitive_type()?))
            {
                lower.insert(field.id, least);
                upper.insert(field.id, most);
            }
        }
        DataFileBuilder::default()
            .content(
                deletes_from.map_or(DataContentType::Data, |_| DataContentType::PositionDeletes),
            )
            .referenced_data_file(deletes_from.map(String::from))
            .file_path(self.location)
            .file_format(DataFileFormat::Parquet)
            .record_count(self.rows)
            .file_size_in_bytes(self.draft.publish()?)
            .column_sizes(sizes)
            .value_counts(values)
            .null_value_counts(nulls)
            .lower_bounds(lower)
            .upper_bounds(upper)
            .build()
            .map(|file| (file, hasher.digest()))
            .map_err(Error::internal)
    }
}
