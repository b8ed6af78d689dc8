//! The first rows of each key, in a sorted arrangement's order. MIN and MAX keep one.
//!
//! A change to a key reads only the head of its rows, however many follow.

use std::iter;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::DataType;
use snowmelt_types::{Error, Result};

use super::RowStream;
use super::differential::Arrangement;
use crate::data::{Chunk, Cursor, Lane, Layout, Picker, Place, Rows, Run, batch_size};

pub fn render<'scope>(
    rows: Arrangement<'scope>,
    limit: u64,
    types: &[DataType],
) -> RowStream<'scope> {
    let (layout, types): (_, Rc<[DataType]>) = (Rc::clone(&rows.layout), types.into());
    rows.on_change("TopK", move |mut runs, change| {
        let (layout, types) = (Rc::clone(&layout), Rc::clone(&types));
        let mut next_key = change.chunks().first().map(|chunk| (Arc::clone(chunk), 0));
        runs.push(change);
        Box::new(iter::from_fn(move || {
            let (chunk, row) = next_key.take()?;
            let first = Place { chunk: &chunk, row };
            Some(update(&runs, &layout, limit, first, &types).map(|(rows, resume)| {
                next_key = resume;
                rows
            }))
        }))
    })
}

type Resume = Option<(Arc<Chunk>, usize)>;

/// Handles one batch of the changed keys, starting at `first`.
fn update(
    runs: &[Run],
    layout: &Layout,
    limit: u64,
    first: Place,
    types: &[DataType],
) -> Result<(Rows, Resume)> {
    let change = &runs[runs.len() - 1];
    let mut cursor = Cursor::new(runs, layout);
    let (mut picker, mut weights) = (Picker::default(), Vec::new());
    let (mut next_key, mut visited) = (Some(first), 0);
    while let Some(key) = next_key.filter(|_| visited < batch_size(change.bytes(), change.len())) {
        cursor.seek_key(key);
        let (mut room_before, mut room_after) = (i128::from(limit), i128::from(limit));
        while room_before + room_after > 0
            && let Some((place, before, after)) = cursor.next()
        {
            if after < 0 {
                return Err(Error::internal("a row was deleted more often than inserted"));
            }
            let (was_kept, is_kept) = (before.min(room_before), after.min(room_after));
            room_before -= was_kept;
            room_after -= is_kept;
            if is_kept != was_kept {
                picker.extend(place.chunk, [place.row as u32]);
                weights.push(is_kept - was_kept);
            }
            visited += 1;
        }
        next_key = change.next_key(key, layout);
    }
    let rows = match picker.len() {
        0 => Rows::default(),
        len => Rows { columns: picker.columns(types)?, lanes: vec![Lane::new(&weights)], len },
    };
    Ok((rows, next_key.map(|key| (Arc::clone(key.chunk), key.row))))
}
