//! Matches the rows that go with the rows that come, by id.
//!
//! A pair with equal values is no change, and any other pair is an update. The rows that go are
//! spooled, and come out last. Those that come pass straight through.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray, RecordBatch, StringArray,
    make_comparator,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, filter_record_batch, interleave};
use arrow::datatypes::SchemaRef;
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_types::{Error, Result, row_id};

use super::Feed;
use crate::memory::{Held, Spool};
use crate::output::Batches;

const ID_DIGITS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Alone,
    Updated,
    Cancelled,
}

struct Pairing {
    schema: SchemaRef,
    is_view: bool,
    only_inserts: bool,
    /// Has the rows that go, until they are all there and move to `old`.
    spool: Option<Spool>,
    old: Vec<RecordBatch>,
    held: Option<Held>,
    old_fates: Vec<Vec<Fate>>,
    /// Where each id is in `old`.
    places: HashMap<u128, (usize, usize)>,
    /// A joined row comes once for each of its parts that changed. Only a view's ids are noted.
    arrived: HashSet<u128>,
}

pub fn labelled(
    feed: Feed,
    schema: SchemaRef,
    (is_view, only_inserts): (bool, bool),
    spool: Spool,
) -> Batches {
    let (old, held, old_fates, places, arrived) = Default::default();
    let pairing = Pairing {
        schema,
        is_view,
        only_inserts,
        spool: Some(spool),
        old,
        held,
        old_fates,
        places,
        arrived,
    };
    let batches = stream::try_unfold((feed.fuse(), pairing), |(mut feed, mut pairing)| async {
        while let Some(change) = feed.try_next().await? {
            if change.weight > 0 {
                return Ok(Some((pairing.arrive(&change.rows)?, (feed, pairing))));
            }
            pairing.depart(change.rows)?;
        }
        pairing.end_departures()?;
        let Some((rows, fates)) =
            pairing.old.pop().zip(pairing.old_fates.pop()).filter(|_| !pairing.only_inserts)
        else {
            return Ok(None);
        };
        Ok(Some((pairing.label(&rows, &fates, "DELETE")?, (feed, pairing))))
    });
    batches.boxed()
}

fn ids(rows: &RecordBatch) -> &FixedSizeBinaryArray {
    rows.column(rows.num_columns() - 1).as_fixed_size_binary()
}

impl Pairing {
    fn depart(&mut self, rows: RecordBatch) -> Result<()> {
        let fates = row_id::values(ids(&rows)).enumerate().map(|(row, id)| {
            let place = (self.old_fates.len(), row);
            if *self.places.entry(id).or_insert(place) == place {
                Fate::Alone
            } else {
                Fate::Cancelled
            }
        });
        let fates = fates.collect();
        self.old_fates.push(fates);
        self.spool
            .as_mut()
            .ok_or_else(|| Error::internal("a row went after one had come"))?
            .push(rows)
    }

    fn end_departures(&mut self) -> Result<()> {
        if let Some((old, held)) = self.spool.take().map(Spool::finish).transpose()? {
            (self.old, self.held) = (old, Some(held));
        }
        Ok(())
    }

    fn arrive(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.end_departures()?;
        let mut fates = vec![Fate::Alone; rows.num_rows()];
        let mut paired = Vec::new();
        let mut partners = Vec::new();
        for (row, id) in row_id::values(ids(rows)).enumerate() {
            if self.is_view && !self.arrived.insert(id) {
                fates[row] = Fate::Cancelled;
            } else if let Some(place) = self.places.get(&id) {
                fates[row] = Fate::Cancelled;
                paired.push(row);
                partners.push(*place);
            }
        }
        for column in (0..rows.num_columns() - 1).filter(|_| !paired.is_empty()) {
            let old = Vec::from_iter(self.old.iter().map(|rows| rows.column(column).as_ref()));
            let old = interleave(&old, &partners)?;
            let compare = make_comparator(&old, rows.column(column), SortOptions::default())?;
            for (pair, row) in paired.iter().enumerate() {
                if fates[*row] == Fate::Cancelled && compare(pair, *row).is_ne() {
                    fates[*row] = Fate::Updated;
                }
            }
        }
        for (row, (batch, old_row)) in paired.into_iter().zip(partners) {
            self.old_fates[batch][old_row] = fates[row];
        }
        self.label(rows, &fates, "INSERT")
    }

    fn label(&self, rows: &RecordBatch, fates: &[Fate], action: &str) -> Result<RecordBatch> {
        let is_shown = Vec::from_iter(fates.iter().map(|fate| *fate != Fate::Cancelled));
        let rows = filter_record_batch(rows, &is_shown.into())?;
        let shown = fates.iter().filter(|fate| **fate != Fate::Cancelled);
        let mut metadata: [ArrayRef; 3] = [
            Arc::new(StringArray::new_repeated(action, rows.num_rows())),
            Arc::new(BooleanArray::from(Vec::from_iter(
                shown.map(|fate| *fate == Fate::Updated && !self.only_inserts),
            ))),
            Arc::new(hexadecimal(ids(&rows))?),
        ];
        metadata.rotate_right(self.is_view.into());
        let values = &rows.columns()[..rows.num_columns() - 1];
        Ok(RecordBatch::try_new(self.schema.clone(), [values, &metadata].concat())?)
    }
}

/// Padded with zeros to the length that Snowflake's ids have.
fn hexadecimal(ids: &FixedSizeBinaryArray) -> Result<StringArray> {
    let mut text = Vec::new();
    for id in row_id::values(ids) {
        let digit =
            |place: usize| id.unbounded_shr(4 * (ID_DIGITS - 1 - place) as u32) as usize % 16;
        text.extend_from_slice(&std::array::from_fn::<_, ID_DIGITS, _>(|at| {
            b"0123456789abcdef"[digit(at)]
        }));
    }
    let offsets = OffsetBuffer::from_repeated_length(ID_DIGITS, text.len() / ID_DIGITS);
    Ok(StringArray::try_new(offsets, text.into(), None)?)
}
