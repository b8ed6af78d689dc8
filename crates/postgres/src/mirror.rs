//! One table that we follow, and the writes that are staged for its next commit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use futures::TryStreamExt;
use snowmelt_catalog::{Layout, Object};
use snowmelt_database::{Database, blocking, read};
use snowmelt_storage::{Pending, Projection, StagedWrite, TableWriter};
use snowmelt_types::{Error, ErrorKind, Result, row_id};

use crate::changes::{Changes, Outcome};
use crate::pgoutput::Change;
use crate::tables::Description;

/// A table's description, and the columns that go with it here.
pub struct Shape {
    pub name: String,
    pub description: Description,
    pub layout: Layout,
    /// The description's key, or else every column.
    pub key: Vec<usize>,
}

impl Shape {
    pub fn new(name: &str, description: Description, layout: Layout) -> Arc<Self> {
        let key = if description.key.is_empty() {
            (0..description.columns.len()).collect()
        } else {
            description.key.clone()
        };
        Arc::new(Self { name: name.into(), description, layout, key })
    }

    fn column(&self, column: usize, texts: &StringArray) -> Result<ArrayRef> {
        self.description.columns[column].convert(texts, self.layout.columns[column].column_type)
    }

    /// An error names the row that is at fault.
    pub fn rows(&self, texts: &[StringArray]) -> Result<Vec<ArrayRef>> {
        let convert = |(column, own): (usize, &StringArray)| {
            self.column(column, own).map_err(|error| {
                let alone = (0..own.len())
                    .find_map(|row| Some((row, self.column(column, &own.slice(row, 1)).err()?)));
                alone.map_or(error, |(row, cause)| self.cannot_hold(texts, (row, column), &cause))
            })
        };
        texts.iter().enumerate().map(convert).collect()
    }

    fn cannot_hold(
        &self,
        texts: &[StringArray],
        (row, column): (usize, usize),
        cause: &Error,
    ) -> Error {
        let short = |text: &str| text[..text.floor_char_boundary(200)].to_owned();
        let name = |column: usize| &self.description.columns[column].name;
        let key = self.key.iter().map(|at| {
            format!(
                "{} = {}",
                name(*at),
                if texts[*at].is_valid(row) { short(texts[*at].value(row)) } else { "NULL".into() }
            )
        });
        let (key, column_type) =
            (short(&Vec::from_iter(key).join(", ")), self.layout.columns[column].column_type);
        let cause = short(cause.message().trim_end_matches('.'));
        Error::data(format!("In the table '{}', the row with {key} has a value in the column {} that {column_type} cannot hold: {cause}.", self.name, name(column)))
            .with_hint("Change the value in PostgreSQL, or create the mirror again with another type for that column, such as STRING.")
    }
}

pub struct Mirror {
    pub object: Arc<Object>,
    /// As of its last copy.
    pub shape: Option<Arc<Shape>>,
    /// `None` while it is stale.
    staged: Option<Staged>,
    /// Whether the stream's rows have that shape just now.
    fits: bool,
}

struct Staged {
    changes: Changes,
    row_bytes: usize,
    /// It stays open for as long as rows only come.
    writer: Option<TableWriter>,
    writes: Vec<StagedWrite>,
    pending: Pending,
}

impl Mirror {
    /// It starts out stale.
    pub fn new(object: Arc<Object>, shape: Option<Arc<Shape>>) -> Self {
        Self { object, shape, staged: None, fits: false }
    }

    /// The table's name in PostgreSQL.
    pub fn name(&self) -> &str {
        self.object.properties.mirror.as_ref().map_or("", |mirror| &mirror.table)
    }

    /// Says that the stored rows are those of the place where the stream now is.
    pub fn mark_current(&mut self, database: &Database) {
        let row_bytes = database
            .state()
            .snapshot
            .table(self.object.table_id())
            .map_or(0, |table| table.row_bytes());
        self.staged = self.shape.as_ref().map(|shape| {
            let changes = Changes::new(shape.description.columns.len(), shape.key.len());
            Staged {
                changes,
                row_bytes,
                writer: None,
                writes: Vec::new(),
                pending: Pending::default(),
            }
        });
    }

    pub fn mark_stale(&mut self) {
        self.staged = None;
    }

    pub fn is_stale(&self) -> bool {
        self.staged.is_none()
    }

    pub fn has_writes(&self) -> bool {
        self.staged.as_ref().is_some_and(|it| it.writer.is_some() || !it.writes.is_empty())
    }

    pub fn expect(&mut self, columns: &[(String, u32)]) {
        let own = self.shape.iter().flat_map(|shape| &shape.description.columns);
        self.fits = own
            .map(|it| (&it.name, &it.type_oid))
            .eq(columns.iter().map(|(name, type_oid)| (name, type_oid)));
    }

    /// Gives the bytes that it adds to those in memory.
    pub fn push(&mut self, change: Change) -> usize {
        let (Some(Staged { changes, row_bytes, .. }), Some(shape)) =
            (&mut self.staged, &self.shape)
        else {
            return 0;
        };
        let before = changes.bytes(*row_bytes);
        if self.fits && changes.push(change, &shape.key) {
            return changes.bytes(*row_bytes) - before;
        }
        self.mark_stale();
        0
    }

    /// Turns the changes in memory into writes. A value that we cannot hold only makes the mirror stale, since it may
    /// have been mended since. If it has not, the copy says so.
    pub async fn stage(&mut self, database: &Arc<Database>) -> Result<()> {
        let (Some(staged), Some(shape)) = (&mut self.staged, &self.shape) else { return Ok(()) };
        match staged.stage(database, &self.object, shape).await {
            Ok(true) => {}
            Err(error) if error.kind() != ErrorKind::Data => return Err(error),
            _ => self.mark_stale(),
        }
        Ok(())
    }

    /// Hands over all that has been staged.
    pub async fn finish(&mut self, database: &Database) -> Result<Vec<StagedWrite>> {
        let Some(staged) = &mut self.staged else { return Ok(Vec::new()) };
        staged.seal(database).await?;
        let writes = std::mem::take(&mut staged.writes);
        self.mark_current(database);
        Ok(writes)
    }
}

impl Staged {
    async fn seal(&mut self, database: &Database) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            self.pending.add(&database.store, self.writes.push_mut(writer.finish().await?));
        }
        Ok(())
    }

    /// False if the changes do not fit the stored rows.
    async fn stage(
        &mut self,
        database: &Arc<Database>,
        object: &Object,
        shape: &Arc<Shape>,
    ) -> Result<bool> {
        if self.changes.is_empty() {
            return Ok(true);
        }
        let (script, rows, keys) = (
            self.changes.take_script(),
            self.changes.new_rows.take(),
            self.changes.old_keys.take(),
        );
        let own = shape.clone();
        let (rows, keys) = blocking(move || {
            let convert = |(column, texts)| own.column(column, texts);
            let rows = rows.iter().enumerate().map(convert).collect::<Result<Vec<_>>>()?;
            Ok((rows, own.key.iter().copied().zip(&keys).map(convert).collect::<Result<Vec<_>>>()?))
        })
        .await?;
        let new_writer = || database.writer(object.table_id(), &shape.layout);
        if keys[0].is_empty() {
            return self.writer.get_or_insert_with(new_writer).insert(rows).await.map(|()| true);
        }
        self.seal(database).await?;
        let table =
            database.state().snapshot.with_pending(&self.pending)?.table(object.table_id())?;
        let columns = shape.layout.stored();
        let key = shape.key.iter().map(|at| columns[*at]).collect();
        let stored: Vec<_> =
            read::by_key(&table, key, &keys, Projection { columns, row_id: true })?
                .try_collect()
                .await?;
        let own = shape.clone();
        let Some(Outcome { deleted, inserted }) =
            blocking(move || script.play(&own.key, &stored, &keys, &rows)).await?
        else {
            return Ok(false);
        };
        let mut fresh =
            database.store.new_row_ids(inserted.0.iter().filter(|id| id.is_none()).count());
        let ids =
            row_id::array(inserted.0.into_iter().filter_map(|id| id.or_else(|| fresh.next())));
        let writer = self.writer.insert(new_writer());
        writer.delete(row_id::array(deleted.0), deleted.1).await?;
        writer.insert_with_ids(ids, inserted.1).await.map(|()| true)
    }
}
