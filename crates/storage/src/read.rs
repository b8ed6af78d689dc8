//! Turns slices into record batches.
//!
//! Columns come from the cache where they can, and else are decoded on a blocking thread. Large
//! slices are cut into batches and small ones joined. A batch with no deleted rows is not copied.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions,
    new_null_array,
};
use arrow::compute::{CastOptions, FilterBuilder, cast_with_options, concat_batches};
use arrow::datatypes::{Field, Schema, SchemaRef};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use snowmelt_types::{Error, Result, row_id};

use crate::StoredColumn;
use crate::ids::Ids;
use crate::part::{Part, Parts};
use crate::slice::Slice;
use crate::store::{Shared, Tuning};

/// Small slices are joined only up to this size.
const JOINED_BYTES: usize = 8 << 20;

/// What a batch holds: these columns in this order, then the row id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Projection {
    pub columns: Vec<StoredColumn>,
    pub row_id: bool,
}

type Predicate = dyn Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync;

/// A condition that a scan tests before it reads or copies any other column.
#[derive(Clone)]
pub struct RowFilter {
    /// What the predicate is given. It never sees a deleted row.
    pub projection: Projection,
    /// Keeps the rows for which it is true.
    pub predicate: Arc<Predicate>,
}

/// Reads one projection.
pub(crate) struct Reader {
    projection: Projection,
    schema: SchemaRef,
    /// Whether the columns that it decodes are cached.
    keeps: bool,
}

/// The whole columns of one part, as the projection asks for them.
struct Columns {
    /// `None` where the part lacks the column.
    arrays: Vec<Option<ArrayRef>>,
    ids: Ids,
}

impl Reader {
    pub fn new(projection: Projection) -> Arc<Self> {
        Self::build(projection, true)
    }

    /// A reader that adds nothing to the cache.
    pub fn passing(projection: Projection) -> Arc<Self> {
        Self::build(projection, false)
    }

    fn build(projection: Projection, keeps: bool) -> Arc<Self> {
        let field = |column: &StoredColumn| {
            Field::new(format!("c{}", column.id.0), column.column_type.arrow(), true)
        };
        let fields = projection.columns.iter().map(field);
        let fields: Vec<_> = fields.chain(projection.row_id.then(row_id::field)).collect();
        Arc::new(Self { projection, schema: Arc::new(Schema::new(fields)), keeps })
    }

    pub fn stream(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        slices: Vec<Slice>,
        filter: Option<RowFilter>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let reader = self.clone();
        let shared = shared.clone();
        let filter = filter.map(|filter| (Self::new(filter.projection), filter.predicate));
        let groups = stream::iter(group(slices, shared.tuning.batch_rows)).map(move |mut group| {
            let reader = reader.clone();
            let shared = shared.clone();
            let filter = filter.clone();
            async move {
                if let Some((tester, predicate)) = filter {
                    group = tester.matching(&shared, group, &*predicate).await?;
                }
                reader.batches(&shared, group).await
            }
        });
        // The next part is decoded while this one is consumed.
        groups.buffered(2).try_flatten().boxed()
    }

    /// All the rows of `slices` as one batch. Blocks.
    pub fn gather(&self, parts: &Parts, slices: &[Slice]) -> Result<RecordBatch> {
        self.join(slices, &self.load(parts, slices)?)
    }

    async fn batches(
        self: Arc<Self>,
        shared: &Arc<Shared>,
        mut group: Vec<Slice>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut columns = self.fetch(shared, &group).await?;
        if group.len() > 1 {
            return Ok(stream::iter([self.join(&group, &columns)]).boxed());
        }
        let Some((slice, columns)) = group.pop().zip(columns.pop()) else {
            return Ok(stream::empty().boxed());
        };
        let Tuning { batch_rows, part_bytes, .. } = shared.tuning;
        let row_bytes = slice.decoded_bytes().div_ceil(slice.count()).max(1);
        let pieces = slice.split((part_bytes / 4 / row_bytes).clamp(1, batch_rows));
        Ok(stream::iter(pieces.map(move |piece| self.batch(&piece, &columns))).boxed())
    }

    /// Narrows `group` to the rows that satisfy `predicate`.
    async fn matching(
        self: Arc<Self>,
        shared: &Arc<Shared>,
        group: Vec<Slice>,
        predicate: &Predicate,
    ) -> Result<Vec<Slice>> {
        let mut answers = BooleanBufferBuilder::new(group.iter().map(Slice::count).sum());
        let mut batches = self.batches(shared, group.clone()).await?;
        while let Some(batch) = batches.try_next().await? {
            let answer = predicate(&batch)?;
            if answer.len() != batch.num_rows() {
                return Err(Error::internal("a row filter must answer once for each row"));
            }
            match answer.nulls() {
                Some(valid) => answers.append_buffer(&(answer.values() & valid.inner())),
                None => answers.append_buffer(answer.values()),
            }
        }
        let answers = answers.finish();
        let mut offset = 0;
        let narrowed = group.iter().map(|slice| {
            offset += slice.count();
            slice.choose(answers.slice(offset - slice.count(), slice.count()))
        });
        Ok(narrowed.filter(|slice| slice.count() > 0).collect())
    }

    async fn fetch(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        slices: &[Slice],
    ) -> Result<Vec<Columns>> {
        tokio::task::coop::consume_budget().await;
        shared.check_open()?;
        let cached = |Slice { part, .. }: &Slice| {
            shared.parts.cached(part, &self.slots(part)).map(|arrays| self.arrange(part, arrays))
        };
        if let Some(columns) = slices.iter().map(cached).collect() {
            return Ok(columns);
        }
        let reader = self.clone();
        let slices = slices.to_vec();
        shared.blocking(move |shared| reader.load(&shared.parts, &slices)).await
    }

    fn load(&self, parts: &Parts, slices: &[Slice]) -> Result<Vec<Columns>> {
        let load = |Slice { part, .. }: &Slice| {
            Ok(self.arrange(part, parts.load(part, &self.slots(part), self.keeps)?))
        };
        slices.iter().map(load).collect()
    }

    fn slots(&self, part: &Part) -> Vec<usize> {
        let columns = self.projection.columns.iter();
        let ids = part.description.id_slot().filter(|_| self.projection.row_id);
        columns.filter_map(|column| part.description.slot(column.id)).chain(ids).collect()
    }

    /// Puts the arrays of `self.slots(part)` in their places.
    fn arrange(&self, part: &Part, arrays: Vec<ArrayRef>) -> Columns {
        let mut loaded = arrays.into_iter();
        let next = |c: &StoredColumn| part.description.slot(c.id).and_then(|_| loaded.next());
        let arrays = self.projection.columns.iter().map(next).collect();
        let ids = loaded.next().map(|ids| Ids::new(&ids));
        Columns { arrays, ids: ids.unwrap_or(Ids::Consecutive(part.description.ids.min)) }
    }

    fn join(&self, slices: &[Slice], columns: &[Columns]) -> Result<RecordBatch> {
        let batches = slices.iter().zip(columns).map(|(slice, columns)| self.batch(slice, columns));
        Ok(concat_batches(&self.schema, &batches.collect::<Result<Vec<_>>>()?)?)
    }

    fn batch(&self, slice: &Slice, columns: &Columns) -> Result<RecordBatch> {
        let filter = slice.mask().filter(|_| !columns.arrays.is_empty()).map(|mask| {
            let builder = FilterBuilder::new(&BooleanArray::new(mask.clone(), None));
            if columns.arrays.len() > 1 { builder.optimize().build() } else { builder.build() }
        });
        let mut arrays = Vec::with_capacity(self.schema.fields().len());
        for (array, field) in columns.arrays.iter().zip(self.schema.fields()) {
            let Some(array) = array else {
                arrays.push(new_null_array(field.data_type(), slice.count()));
                continue;
            };
            let mut array = array.slice(slice.range.start, slice.range.len());
            if let Some(filter) = &filter {
                array = filter.filter(&array)?;
            }
            if array.data_type() != field.data_type() {
                let strict = CastOptions { safe: false, ..CastOptions::default() };
                array = cast_with_options(&array, field.data_type(), &strict)?;
            }
            arrays.push(array);
        }
        if self.projection.row_id {
            let id = |row| columns.ids.get(row);
            arrays.push(Arc::new(match slice.mask() {
                Some(mask) => row_id::array(mask.set_indices().map(|i| id(slice.range.start + i))),
                None => row_id::array(slice.range.clone().map(id)),
            }));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(slice.count()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}

/// Groups neighbours that fit in one batch. A slice that nearly fills one stays alone, uncopied.
fn group(slices: Vec<Slice>, batch_rows: usize) -> Vec<Vec<Slice>> {
    let mut groups: Vec<Vec<Slice>> = Vec::new();
    let mut rows = 0;
    let mut bytes = 0;
    for slice in slices.into_iter().filter(|slice| slice.count() > 0) {
        // A range counts in full, so that a group never holds many large parts in memory.
        let weight = if slice.range.len() > batch_rows / 4 { batch_rows } else { slice.count() };
        (rows, bytes) = (rows + weight, bytes + slice.decoded_bytes());
        match groups.last_mut() {
            Some(group) if rows <= batch_rows && bytes <= JOINED_BYTES => group.push(slice),
            _ => {
                (rows, bytes) = (weight, slice.decoded_bytes());
                groups.push(vec![slice]);
            }
        }
    }
    groups
}
