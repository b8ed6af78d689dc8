//! Joins rows with bounds that move, such as the current time or their group's average.
//!
//! A key's rows are kept in the order of the compared value, so those that pass a bound are a prefix. When a
//! bound gives way to another, only the rows between the two are read. A NULL on either side passes.
//!
//! If the one bound is expected only to tighten, the rows beyond it are let go. Should it loosen after all,
//! the dataflow fails, and is rebuilt.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::iter;
use std::ops::Range;
use std::rc::Rc;

use arrow::datatypes::DataType;
use snowmelt_types::{Error, ErrorKind, Result};

use super::differential::{Arrangement, on_change};
use super::index::Reader;
use super::work::{Work, by_key, or_error};
use super::{Context, RowStream};
use crate::data::{
    Bookmark, Cursor, DiffColumn, Gauge, Layout, Picker, RowRef, Rows, Run, Update, batch_size,
};
use crate::plan::{JoinColumn, Threshold};
use crate::sizes;

struct Shape {
    threshold: Threshold,
    /// Of the rows, and of the bounds.
    layouts: [Rc<Layout>; 2],
    types: Vec<DataType>,
    contents: Rc<Reader>,
    gauge: Gauge,
}

/// Rows to be paired with one bound.
struct Segment {
    run: Run,
    rows: Range<usize>,
    bound: Bookmark,
    weight: i128,
}

pub fn render<'scope>(
    inputs: [Arrangement<'scope>; 2],
    threshold: &Threshold,
    types: &[DataType],
    context: &Context,
) -> RowStream<'scope> {
    let shape = Rc::new(Shape {
        threshold: threshold.clone(),
        layouts: inputs.each_ref().map(|input| Rc::clone(&input.layout)),
        types: types.to_vec(),
        contents: Rc::clone(&inputs[0].reader),
        gauge: context.gauge.clone(),
    });
    on_change(inputs, "Threshold", &context.health, move |[rows, bounds]| {
        let forgotten = if shape.threshold.forgets { shape.forget(&bounds) } else { Ok(()) };
        or_error(forgotten.map(|()| {
            let moves = shape.meet(rows.earlier, bounds.change.clone());
            Box::new(shape.changed_rows(rows.change, bounds).chain(moves)) as Work
        }))
    })
}

/// The column with a bound's value.
fn limit(bound: RowRef) -> usize {
    bound.chunk.rows.columns.len() - 1
}

impl Shape {
    /// Changed rows meet the bounds as they are now. The smaller side is looked up in the larger.
    fn changed_rows(self: &Rc<Self>, change: Run, bounds: Update) -> Work {
        let this = Rc::clone(self);
        if bounds.all().map(Run::len).sum::<usize>() < change.len() / 2 {
            let runs = Vec::from_iter(bounds.all().cloned());
            return Box::new(
                runs.into_iter().flat_map(move |run| this.meet(vec![change.clone()], run)),
            );
        }
        by_key(change.clone(), &self.layouts[0], move |keys| {
            let mut segments = VecDeque::new();
            let mut cursor = Cursor::new(&bounds, &this.layouts[1]);
            for key in keys.take(sizes().step_rows.div_ceil(8)) {
                cursor.seek_key(key.place());
                for bound in (&mut cursor).filter(|bound| bound.after != 0) {
                    let rows = this.start(&change, key.place())..this.end(&change, bound.place);
                    segments.extend(Segment::new(&change, rows, bound.place, bound.after));
                }
                if segments.len() >= sizes().step_rows {
                    break;
                }
            }
            Ok(this.emit(segments))
        })
    }

    /// Pairs rows with one run of bounds. Among bounds that differ only in their values, a row's weight is
    /// the sum of all that it passes.
    fn meet(self: &Rc<Self>, rows: Vec<Run>, bounds: Run) -> Work {
        if rows.iter().all(Run::is_empty) {
            return Box::new(iter::empty());
        }
        let this = Rc::clone(self);
        by_key(bounds.clone(), &self.layouts[1], move |keys| {
            let layout = &*this.layouts[1];
            let mut segments = VecDeque::new();
            for key in keys.take(sizes().step_rows.div_ceil(8)) {
                let first = bounds.number_of(bounds.start_of(key.place(), layout, layout.keys));
                let end = bounds.number_of(bounds.end_of(key.place(), layout, layout.keys));
                let mut weight = 0;
                for number in (first..end).rev() {
                    let bound = bounds.row(number);
                    let tighter = (number > first).then(|| bounds.row(number - 1));
                    let tighter =
                        tighter.filter(|it| it.compare(bound, layout, limit(bound)).is_eq());
                    weight += bound.diff(0);
                    for run in rows.iter().filter(|_| weight != 0) {
                        let start =
                            tighter.map_or_else(|| this.start(run, bound), |it| this.end(run, it));
                        segments.extend(Segment::new(
                            run,
                            start..this.end(run, bound),
                            bound,
                            weight,
                        ));
                    }
                    if tighter.is_none() {
                        weight = 0;
                    }
                }
                if segments.len() >= sizes().step_rows {
                    break;
                }
            }
            Ok(this.emit(segments))
        })
    }

    /// The number of a run's first row with this key.
    fn start(&self, run: &Run, key: RowRef) -> usize {
        run.number_of(run.start_of(key, &self.layouts[0], self.layouts[0].keys))
    }

    /// The number after those of a run's rows that pass a bound.
    fn end(&self, run: &Run, bound: RowRef) -> usize {
        let layout = &*self.layouts[0];
        let is_open = bound.is_null(limit(bound));
        let passes = |row: RowRef| match row.compare_column(
            layout.keys,
            bound,
            limit(bound),
            layout.order_of(layout.keys),
        ) {
            Ordering::Less => true,
            Ordering::Equal => self.threshold.is_inclusive,
            Ordering::Greater => false,
        };
        run.number_of(run.seek(bound, |row| {
            let by_key = row.compare(bound, layout, layout.keys);
            by_key.is_lt() || (by_key.is_eq() && (is_open || passes(row)))
        }))
    }

    fn forget(&self, bounds: &Update) -> Result<()> {
        let Some(any) = bounds.all().find(|run| !run.is_empty()) else { return Ok(()) };
        let mut cursor = Cursor::new(bounds, &self.layouts[1]);
        cursor.seek_key(any.row(0));
        let [old, new] = cursor.fold([None; 2], |[old, new], bound| {
            let place = |weight: i128| (weight > 0).then_some(bound.place);
            [old.or(place(bound.before)), new.or(place(bound.after))]
        });
        let loosens = |old: RowRef| {
            let at = limit(old);
            new.is_none_or(|new| {
                old.compare_column(at, new, at, self.layouts[1].order_of(at)).is_lt()
            })
        };
        if old.is_some_and(loosens) {
            let problem = "A bound on the clock went back, over rows that had been let go.";
            return Err(Error::new(ErrorKind::Storage, problem));
        }
        let Some(new) = new else { return Ok(()) };
        self.contents
            .replace(|run| run.truncated(self.end(run, new), &self.layouts[0], &self.gauge))
    }

    fn emit(self: &Rc<Self>, mut segments: VecDeque<Segment>) -> Work {
        let this = Rc::clone(self);
        Box::new(iter::from_fn(move || {
            let Segment { run, bound, .. } = segments.front()?;
            let bounds = &bound.place().chunk.rows;
            let size = batch_size(run.bytes() / run.len() + bounds.bytes() / bounds.len(), 1);
            let mut pickers = [Picker::default(), Picker::default()];
            let mut weights = Vec::new();
            while weights.len() < size
                && let Some(Segment { run, rows, bound, weight }) = segments.front_mut()
            {
                let count = rows.len().min(size - weights.len());
                for (chunk, rows) in run.slices(rows.start..rows.start + count) {
                    pickers[0].extend(chunk, rows.map(|row| row as u32));
                }
                let bound = bound.place();
                pickers[1].extend(bound.chunk, iter::repeat_n(bound.row as u32, count));
                weights.resize(weights.len() + count, *weight);
                rows.start += count;
                segments.pop_front_if(|it| it.rows.is_empty());
            }
            Some(this.pairs(&pickers, &weights))
        }))
    }

    fn pairs(&self, [rows, bounds]: &[Picker; 2], weights: &[i128]) -> Result<Rows> {
        let columns = self.threshold.outputs.iter().zip(&self.types).map(|output| match output {
            (JoinColumn::Left(at), data_type) => rows.column(*at, data_type),
            (JoinColumn::Right(at), data_type) => bounds.column(*at, data_type),
        });
        let len = weights.len();
        let weights = DiffColumn::new(weights);
        let diffs = rows.diffs().into_iter().map(|diff| diff.times(&weights, len));
        Ok(Rows {
            columns: columns.collect::<Result<_>>()?,
            diffs: diffs.collect::<Result<_>>()?,
            len,
        })
    }
}

impl Segment {
    fn new(run: &Run, rows: Range<usize>, bound: RowRef, weight: i128) -> Option<Self> {
        (!rows.is_empty()).then(|| Self { run: run.clone(), rows, bound: bound.bookmark(), weight })
    }
}
