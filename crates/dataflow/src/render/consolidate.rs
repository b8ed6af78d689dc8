//! Adds up equal rows that are not to be kept, so that what follows has fewer to handle.

use std::rc::Rc;

use arrow::array::{AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use foldhash::HashMap;
use snowmelt_types::Result;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use super::differential::{Queue, drain};
use super::{Context, RowStream, sort};
use crate::data::{DiffColumn, Layout, Rows, Run};

/// The net change of each refresh.
pub fn net<'scope>(
    rows: RowStream<'scope>,
    types: &[DataType],
    context: &Context,
) -> RowStream<'scope> {
    let scope = rows.scope();
    let health = context.health.clone();
    let types = Rc::<[_]>::from(types);
    let runs = sort::render(rows, &Rc::new(Layout::hashed(types.len())), false, context);
    runs.unary(Pipeline, "Net", move |_, info| {
        let activator = scope.activator_for(info.address);
        let mut queue = Queue::new();
        move |input, output| {
            input.for_each(|time, runs| {
                let types = Rc::clone(&types);
                let chunks = std::mem::take(runs).into_iter().flat_map(Run::into_chunks);
                let health = health.clone();
                let rows =
                    Box::new(chunks.map_while(move |it| health.guard(|| it.to_rows(&types))));
                queue.extend(time.retain_least(0).map(|capability| (capability, rows as _)));
            });
            if !drain(&mut queue, |capability, rows| {
                output.session(capability).give_container(rows)
            }) {
                activator.activate();
            }
        }
    })
}

/// The first row of each digest, which is the first column, with the weights of all in the
/// batch. That is before their large values are copied.
pub fn by_digest(rows: &Rows) -> Result<Rows> {
    let digests = rows.columns[0].as_fixed_size_binary();
    let mut totals = HashMap::<&[u8], (u32, i128)>::default();
    for row in 0..rows.len {
        totals.entry(digests.value(row)).or_insert((row as u32, 0)).1 += rows.weights().get(row);
    }
    let (firsts, weights): (Vec<_>, Vec<_>) =
        totals.into_values().filter(|(_, weight)| *weight != 0).unzip();
    let firsts = UInt32Array::from(firsts);
    let columns = rows.columns.iter().map(|column| Ok(take(column, &firsts, None)?));
    let columns = columns.collect::<Result<_>>()?;
    Ok(Rows { columns, diffs: vec![DiffColumn::new(&weights)], len: firsts.len() })
}
