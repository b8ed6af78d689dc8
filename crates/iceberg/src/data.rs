//! Reads a Parquet file of a table on a thread of its own, a little ahead of whoever takes the rows.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use futures::stream::{self, BoxStream, StreamExt};
use iceberg::spec::{MappedField, NameMapping, NestedFieldRef};
use snowmelt_database::blocking;
use snowmelt_formats::{Contents, ParquetColumns};
use snowmelt_types::{Error, ErrorKind, Result};
use tokio::sync::mpsc;

use crate::types::Scalar;
use crate::{Volume, conform};

const BATCHES_AHEAD: usize = 2;

#[derive(Clone)]
pub struct DataReader {
    pub volume: Volume,
    /// One that is damaged matters only to a file without field ids.
    mapping: Result<Arc<[Arc<MappedField>]>>,
}

/// What is to be read of a file.
pub struct Request {
    pub location: String,
    pub fields: Vec<NestedFieldRef>,
    /// The values that its partition gives, by field id.
    pub constants: Vec<(i32, Scalar)>,
    /// How many rows its manifest says that it has.
    pub rows: u64,
}

pub struct Rows {
    /// The position of the first in its file.
    pub start: u64,
    pub columns: Vec<ArrayRef>,
}

impl DataReader {
    pub fn new(volume: &Volume, mapping: Result<Option<NameMapping>>) -> Self {
        Self {
            volume: volume.clone(),
            mapping: mapping.map(|mapping| {
                mapping.iter().flat_map(|it| it.fields()).cloned().map(Arc::new).collect()
            }),
        }
    }

    /// Reading starts at once.
    pub fn read(&self, request: Request) -> BoxStream<'static, Result<Rows>> {
        let (sender, mut batches) = mpsc::channel(BATCHES_AHEAD);
        let reader = self.clone();
        let thread = tokio::spawn(async move {
            let file = reader.volume.file(&request.location).await?;
            // Sending fails once nobody wants the rest.
            let send = move |rows| sender.blocking_send(Ok(rows)).is_ok();
            let in_file = |error: Error, request: &Request| match error.kind() {
                ErrorKind::Data => crate::damaged(&request.location, error.message()),
                _ => error,
            };
            blocking(move || {
                file.read(|contents| reader.decode(contents, &request, send))
                    .map_err(|error| in_file(error, &request))
            })
            .await
        });
        let failure = stream::once(snowmelt_storage::joined(thread))
            .filter_map(async |ended| ended.err().map(Err));
        stream::poll_fn(move |context| batches.poll_recv(context)).chain(failure).boxed()
    }

    fn decode(
        &self,
        contents: Contents,
        request: &Request,
        send: impl Fn(Rows) -> bool,
    ) -> Result<()> {
        let file = ParquetColumns::open(contents, &request.location)?;
        let (stored, total) = (file.fields(), file.rows());
        if total != request.rows {
            return Err(Error::data(format!(
                "it has {total} rows, and its manifest says {}",
                request.rows
            )));
        }
        let has_ids = |field: &FieldRef| conform::field_id(field).is_some();
        let mapping = match &self.mapping {
            Ok(mapping) => &mapping[..],
            Err(_) if stored.iter().all(has_ids) => &[],
            Err(error) => return Err(error.clone()),
        };
        if mapping.is_empty() && !stored.iter().any(has_ids) {
            return Err(Error::data("it has no field ids, and the table has no name mapping"));
        }
        let found = Vec::from_iter(
            request.fields.iter().map(|field| conform::find(stored, field.id, mapping)),
        );
        let wanted = Vec::from_iter((0..stored.len()).filter(|at| found.contains(&Some(*at))));
        let mut start = 0;
        for batch in file.read(wanted.clone())? {
            let batch = batch?;
            let column = |(field, at): (&NestedFieldRef, &Option<usize>)| {
                let values = match (at, request.constants.iter().find(|(id, _)| *id == field.id)) {
                    (Some(at), _) => {
                        Some(batch.column(wanted.partition_point(|other| other < at)).clone())
                    }
                    (None, constant) => constant
                        .map(|(_, value)| value.repeated(&field.field_type, batch.num_rows()))
                        .transpose()?,
                };
                conform::column(values.as_ref(), field, mapping, batch.num_rows())
            };
            if !send(Rows {
                start,
                columns: request.fields.iter().zip(&found).map(column).collect::<Result<_>>()?,
            }) {
                return Ok(());
            }
            start += batch.num_rows() as u64;
        }
        if start == total {
            Ok(())
        } else {
            Err(Error::data(format!("only {start} of its {total} rows are there")))
        }
    }
}
