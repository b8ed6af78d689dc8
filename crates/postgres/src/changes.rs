//! Turns a run of a table's changes, which name rows by their keys, into deletes and inserts by row id.
//!
//! Each key leads to the rows that have it just now: stored ones at first, and then those that the changes leave.
//! A row keeps its id through every update, even of its key.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::compute::{concat, interleave};
use foldhash::{HashMap, HashMapExt};
use snowmelt_database::reconcile::comparable;
use snowmelt_types::{Result, row_id};

use crate::pgoutput::{Cell, Change};

/// What a change takes in memory while it is applied, besides its values.
const CHANGE_BYTES: usize = 160;

/// Rows as text, by their columns.
pub struct Texts {
    pub columns: Vec<StringBuilder>,
    pub bytes: usize,
}

impl Texts {
    pub fn new(width: usize) -> Self {
        Self { columns: (0..width).map(|_| StringBuilder::with_capacity(0, 0)).collect(), bytes: 0 }
    }

    pub fn push(&mut self, column: usize, text: Option<&str>) {
        self.bytes += 16 + text.map_or(0, str::len);
        self.columns[column].append_option(text);
    }

    pub fn take(&mut self) -> Vec<StringArray> {
        self.bytes = 0;
        self.columns.iter_mut().map(StringBuilder::finish).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Insert,
    Update,
    Delete,
}

/// Changes, in their order.
pub struct Changes {
    /// A row for each insert and update.
    pub new_rows: Texts,
    /// A key for each update and delete.
    pub old_keys: Texts,
    script: Script,
}

#[derive(Default)]
pub struct Script {
    steps: Vec<Step>,
    /// The new rows and the columns whose values are those of the row before, in order.
    unchanged: Vec<(usize, usize)>,
    new_rows: usize,
}

/// Which batch, and which row. The stored batches come first, and the new rows last.
type Place = (usize, usize);

/// What the changes come to.
pub struct Outcome {
    pub deleted: (Vec<u128>, Vec<ArrayRef>),
    /// A row that is new has no id yet.
    pub inserted: (Vec<Option<u128>>, Vec<ArrayRef>),
}

impl Changes {
    pub fn new(width: usize, key_width: usize) -> Self {
        Self {
            new_rows: Texts::new(width),
            old_keys: Texts::new(key_width),
            script: Script::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.script.steps.is_empty()
    }

    /// With the stored rows that will be fetched, at `row_bytes` each.
    pub fn bytes(&self, row_bytes: usize) -> usize {
        let Script { steps, new_rows, .. } = &self.script;
        let fetched = steps.len() - new_rows + (*new_rows).min(self.old_keys.bytes / 16);
        self.new_rows.bytes + self.old_keys.bytes + steps.len() * CHANGE_BYTES + fetched * row_bytes
    }

    /// False if the change does not say enough, and these are then of no more use.
    pub fn push(&mut self, Change { is_insert, old, new }: Change, key: &[usize]) -> bool {
        let width = self.new_rows.columns.len();
        if [old, new].iter().any(|row| !row.is_empty() && row.len() != width)
            || old.len() + new.len() == 0
        {
            return false;
        }
        for (column, cell) in new.iter().enumerate() {
            let text = match (cell, old.get(column)) {
                (Cell::Text(text), _) | (Cell::Unchanged, Some(Cell::Text(text))) => Some(*text),
                (Cell::Null, _) => None,
                (Cell::Unchanged, _) if is_insert || key.contains(&column) => return false,
                (Cell::Unchanged, _) => {
                    self.script.unchanged.push((self.script.new_rows, column));
                    None
                }
            };
            self.new_rows.push(column, text);
        }
        for (at, column) in key.iter().enumerate().filter(|_| !is_insert) {
            match if old.is_empty() { new[*column] } else { old[*column] } {
                Cell::Text(text) => self.old_keys.push(at, Some(text)),
                Cell::Null => self.old_keys.push(at, None),
                Cell::Unchanged => return false,
            }
        }
        self.script.new_rows += usize::from(!new.is_empty());
        self.script.steps.push(if is_insert {
            Step::Insert
        } else if new.is_empty() {
            Step::Delete
        } else {
            Step::Update
        });
        true
    }

    pub fn take_script(&mut self) -> Script {
        std::mem::take(&mut self.script)
    }
}

impl Script {
    /// `stored` has the rows with the old keys, each followed by its id. `None` if a change is to a row that is not there.
    pub fn play(
        self,
        key: &[usize],
        stored: &[RecordBatch],
        old_keys: &[ArrayRef],
        new_rows: &[ArrayRef],
    ) -> Result<Option<Outcome>> {
        let batches = Vec::from_iter(stored.iter().map(RecordBatch::columns).chain([new_rows]));
        let parts = |column: usize| {
            Vec::from_iter(batches.iter().map(|batch| &*batch[column] as &dyn Array))
        };
        let places = Vec::<Place>::from_iter(
            batches
                .iter()
                .enumerate()
                .flat_map(|(at, batch)| (0..batch[0].len()).map(move |row| (at, row))),
        );
        let mut ids = Vec::from_iter(stored.iter().flat_map(|batch| {
            row_id::values(batch.column(new_rows.len()).as_fixed_size_binary()).map(Some)
        }));
        let first_new = ids.len();
        ids.resize(places.len(), None);

        // Rows are numbered as `places` has them. The old keys come after them all.
        let keys = key
            .iter()
            .zip(old_keys)
            .map(|(column, old)| concat(&[parts(*column), vec![&**old]].concat()));
        let keys = comparable(&keys.collect::<Result<Vec<_>, _>>()?)?;
        let mut latest = HashMap::with_capacity(places.len());
        let mut earlier = vec![None; places.len()];
        for (row, earlier) in earlier.iter_mut().enumerate().take(first_new) {
            *earlier = latest.insert(keys.row(row), Some(row)).flatten();
        }
        let mut is_gone = vec![false; places.len()];
        let mut borrowed = HashMap::<(usize, usize), usize>::new();
        let mut unchanged =
            self.unchanged.into_iter().map(|(row, column)| (first_new + row, column)).peekable();
        let (mut new, mut old_key) = (first_new, places.len());
        for step in self.steps {
            if step != Step::Insert {
                let Some(holder) = latest.get_mut(&keys.row(old_key)) else { return Ok(None) };
                let Some(old) = *holder else { return Ok(None) };
                (*holder, is_gone[old], old_key) = (earlier[old], true, old_key + 1);
                if step == Step::Delete {
                    continue;
                }
                ids[new] = ids[old];
                while let Some((_, column)) = unchanged.next_if(|(row, _)| *row == new) {
                    borrowed.insert(
                        (new, column),
                        borrowed.get(&(old, column)).copied().unwrap_or(old),
                    );
                }
            }
            earlier[new] = latest.insert(keys.row(new), Some(new)).flatten();
            new += 1;
        }

        let values = |rows: &[usize]| -> Result<Vec<ArrayRef>> {
            let column = |column| {
                let from =
                    rows.iter().map(|row| places[*borrowed.get(&(*row, column)).unwrap_or(row)]);
                Ok(interleave(&parts(column), &Vec::from_iter(from))?)
            };
            (0..new_rows.len()).map(column).collect()
        };
        let deleted = Vec::from_iter((0..first_new).filter(|row| is_gone[*row]));
        let inserted = Vec::from_iter((first_new..places.len()).filter(|row| !is_gone[*row]));
        Ok(Some(Outcome {
            deleted: (deleted.iter().filter_map(|row| ids[*row]).collect(), values(&deleted)?),
            inserted: (inserted.iter().map(|row| ids[*row]).collect(), values(&inserted)?),
        }))
    }
}
