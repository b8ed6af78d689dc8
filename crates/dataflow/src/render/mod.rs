//! Builds one worker's share of a plan's dataflow. Rendering decides nothing.
//!
//! Every operator does a bounded amount of work before it yields, so that one large refresh does
//! not starve the other dataflows of the worker, and can be cancelled.

mod accumulate;
mod attempt;
mod compaction;
mod consolidate;
mod copies;
mod differential;
mod index;
mod join;
mod map;
mod matching;
mod multi_join;
mod percentiles;
mod range_join;
mod recompute;
mod recursion;
mod sort;
mod threshold;
mod top_k;
mod totals;
mod unnest;
mod window;
mod work;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::Int32Array;
use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, Interrupt, Result};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::{Concat, Concatenate, Inspect, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, Scope, Stream};

use self::differential::Arrangement;
use self::index::Reader;
pub use self::index::{Indexes, Version};
pub use self::map::filter;
use crate::data::{Gauge, Layout, Rows, Run, digests};
use crate::health::{Health, Tally};
use crate::plan::{IndexKey, Node, NodeId, Operator, Plan, SourceIndex};

/// Counts a dataflow's refreshes.
type Time = u64;

/// At this time arrangements receive their saved contents, and nothing is computed.
const RESTORE_TIME: Time = 0;

type RowStream<'scope> = Stream<'scope, Time, Rows>;
type RunStream<'scope> = Stream<'scope, Time, Vec<Run>>;
type Input = InputHandle<Time, CapacityContainerBuilder<Rows>>;

#[derive(Clone)]
struct Context {
    health: Health,
    gauge: Gauge,
}

/// Where rows enter a dataflow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Inlet {
    /// The plan's input of this number.
    Input(usize),
    /// Straight into the output, to be netted with it.
    Output,
}

/// What all of a process's workers build their shares from.
#[derive(Clone)]
pub struct Blueprint {
    pub plan: Arc<Plan>,
    pub gauge: Gauge,
    pub interrupt: Interrupt,
    /// Whether the rows that are fed have passed each source's [`Plan::first_filter`].
    pub is_prefiltered: bool,
}

/// One worker's, in the plan's order.
pub type SavedArrangements = Vec<SavedArrangement>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedArrangement {
    pub index: Option<IndexKey>,
    pub runs: Vec<Run>,
}

/// One worker's share of a dataflow, seen from outside.
pub struct WorkerDataflow {
    /// The last one is [`Inlet::Output`].
    inputs: Vec<Input>,
    time: Time,
    probe: ProbeHandle<Time>,
    output: Rc<Cell<Run>>,
    arrangements: Vec<(NodeId, Option<SourceIndex>, Rc<Reader>)>,
    plan: Arc<Plan>,
    health: Health,
}

impl WorkerDataflow {
    pub fn render(
        scope: Scope<'_, Time>,
        blueprint: &Blueprint,
        saved: SavedArrangements,
        indexes: &Indexes,
    ) -> Self {
        let Blueprint { plan, gauge, interrupt, is_prefiltered } = blueprint;
        let prefiltered = plan.sources().filter(|_| *is_prefiltered);
        let mut inputs: Vec<_> =
            (0..=plan.input_count()).map(|_| Input::new_with_builder()).collect();
        let mut streams: Vec<_> = inputs.iter_mut().map(|input| input.to_stream(scope)).collect();
        let direct = streams.pop().expect("there is an inlet for the output");
        let health = Health::new(interrupt.clone(), plan.nodes.len() + 1);
        let context = Context { health, gauge: gauge.clone() };
        let mut renderer = Renderer {
            scope,
            plan,
            inputs: streams,
            rendered: Vec::new(),
            saved: saved.into_iter(),
            context: context.clone(),
            indexes,
            arrangements: Vec::new(),
            prefiltered: prefiltered.filter_map(|(input, _)| plan.first_filter(input)).collect(),
        };
        // A plan that fails to render does so on every worker alike, and reports it as a fault.
        let computed = context.health.guard(|| renderer.render_all());
        let changes = computed.into_iter().fold(direct, Concat::concat);

        // Rows of one id end up side by side, where they can be checked.
        let by_row_id = Rc::new(Layout::sorted(1, Vec::new()));
        let output = Rc::new(Cell::default());
        let probe = ProbeHandle::new();
        let sink = Rc::clone(&output);
        let after_plan =
            Context { health: context.health.of_node(plan.nodes.len()), ..context.clone() };
        sort::render(changes, &by_row_id, false, &after_plan)
            .inspect(move |run: &Run| sink.set(run.clone()))
            .probe_with(&probe);

        let arrangements = renderer.arrangements;
        let plan = Arc::clone(plan);
        Self {
            inputs,
            time: RESTORE_TIME,
            probe,
            output,
            arrangements,
            plan,
            health: context.health,
        }
    }

    pub fn feed(&mut self, inlet: Inlet, mut rows: Rows) {
        let index = match inlet {
            Inlet::Input(index) => {
                let node = self.plan.node_of_input(index);
                node.into_iter().for_each(|node| self.health.of_node(node).count_output(rows.len));
                index
            }
            Inlet::Output => self.inputs.len() - 1,
        };
        self.inputs[index].send_batch(&mut rows);
    }

    /// Says that this worker has been fed all of the current time.
    pub fn advance(&mut self) {
        self.time += 1;
        self.inputs.iter_mut().for_each(|input| input.advance_to(self.time));
    }

    /// Whether every worker has finished with the times before the current one.
    pub fn has_caught_up(&self) -> bool {
        !self.probe.less_than(&self.time)
    }

    pub fn take_output(&self) -> Result<(Run, Tally)> {
        for (node, _, reader) in &self.arrangements {
            self.health.of_node(*node).note_state(reader.bytes());
        }
        Ok((self.output.take(), self.health.take_tally()?))
    }

    /// Ends a time that has succeeded on every worker. `versions` has what is known of each input.
    pub fn settle(&self, versions: &[Option<Version>]) {
        for (_, index, reader) in &self.arrangements {
            reader.settle(index.and_then(|index| *versions.get(index.input)?));
        }
    }

    /// Does a step of merging, if there is any to do.
    pub fn compact(&self) -> bool {
        self.arrangements.iter().any(|(.., reader)| reader.step().is_some())
    }

    pub fn shorten(&self) {
        self.arrangements.iter().for_each(|(.., reader)| reader.shorten());
    }

    /// A merge may have found a file damaged since the last reply.
    pub fn save(&self) -> Result<SavedArrangements> {
        self.health.check()?;
        let saved = self.arrangements.iter().map(|(_, index, reader)| SavedArrangement {
            index: index.map(|index| index.key),
            runs: reader.runs(),
        });
        Ok(saved.collect())
    }
}

impl Drop for WorkerDataflow {
    fn drop(&mut self) {
        self.arrangements.iter().for_each(|(.., reader)| reader.retire_if_damaged());
    }
}

enum Rendered<'scope> {
    Rows(RowStream<'scope>),
    Arranged(Arrangement<'scope>),
}

struct Renderer<'scope, 'a> {
    scope: Scope<'scope, Time>,
    plan: &'a Plan,
    inputs: Vec<RowStream<'scope>>,
    rendered: Vec<Rendered<'scope>>,
    saved: std::vec::IntoIter<SavedArrangement>,
    context: Context,
    indexes: &'a Indexes,
    arrangements: Vec<(NodeId, Option<SourceIndex>, Rc<Reader>)>,
    prefiltered: Vec<NodeId>,
}

impl<'scope> Renderer<'scope, '_> {
    fn render_all(&mut self) -> Result<RowStream<'scope>> {
        let indexes = self.plan.source_indexes()?;
        for (id, node) in self.plan.nodes.iter().enumerate() {
            self.context.health = self.context.health.of_node(id);
            let rendered = match &node.operator {
                Operator::Arrange(layout) => {
                    let index = indexes[id].filter(|_| crate::sizes().shares_indexes);
                    Rendered::Arranged(self.arrange(id, layout, index))
                }
                _ if self.prefiltered.contains(&id) => {
                    let rows = self.rows(node.inputs[0]);
                    Rendered::Rows(map::render(rows, "Filter", &self.context.health, |it| {
                        Ok(it.clone())
                    }))
                }
                _ => Rendered::Rows(self.render(node)?),
            };
            self.rendered.push(rendered);
        }
        Ok(self.rows(self.rendered.len() - 1))
    }

    fn rows(&self, node: usize) -> RowStream<'scope> {
        let Rendered::Rows(rows) = &self.rendered[node] else { panic!("node {node} is arranged") };
        rows.clone()
    }

    fn arranged(&self, node: usize) -> Arrangement<'scope> {
        let Rendered::Arranged(arrangement) = &self.rendered[node] else {
            panic!("node {node} is not arranged")
        };
        arrangement.clone()
    }

    fn arrange(
        &mut self,
        id: NodeId,
        layout: &Layout,
        index: Option<SourceIndex>,
    ) -> Arrangement<'scope> {
        let saved = self.saved.next().unwrap_or_default().runs;
        let key = index.map(|index| index.key);
        let reader = Reader::new(self.indexes, key, saved, layout.clone(), &self.context);
        let context = Context { gauge: reader.gauge.clone(), ..self.context.clone() };
        let rows = self.rows(self.plan.nodes[id].inputs[0]);
        let runs = sort::render(rows, &reader.layout, true, &context);
        self.arrangements.push((id, index, Rc::clone(&reader)));
        Arrangement::new(runs, reader)
    }

    fn render(&self, Node { operator, inputs, types }: &Node) -> Result<RowStream<'scope>> {
        let context = &self.context;
        let health = &context.health;
        let input_types = || &self.plan.nodes[inputs[0]].types;
        let both = || [self.arranged(inputs[0]), self.arranged(inputs[1])];
        let all = || Vec::from_iter(inputs.iter().map(|input| self.arranged(*input)));
        Ok(match operator {
            Operator::Input(input) => self.inputs[*input].clone(),
            Operator::Map(expressions) => map::render(
                self.rows(inputs[0]),
                "Map",
                health,
                map::map(expressions, input_types())?,
            ),
            Operator::Filter { predicate, outputs } => {
                let filter = map::filter(predicate, outputs.clone(), input_types())?;
                map::render(self.rows(inputs[0]), "Filter", health, filter)
            }
            Operator::Attempt(values) => map::render(
                self.rows(inputs[0]),
                "Attempt",
                health,
                attempt::attempt(values, input_types())?,
            ),
            &Operator::Raise(count) => {
                map::render(self.rows(inputs[0]), "Raise", health, move |rows| {
                    attempt::raise(count, rows)
                })
            }
            Operator::Digest => map::render(self.rows(inputs[0]), "Digest", health, with_digests),
            Operator::Net => consolidate::net(self.rows(inputs[0]), types, context),
            Operator::Union => self.scope.concatenate(inputs.iter().map(|input| self.rows(*input))),
            Operator::Unnest(outputs) => unnest::render(self.rows(inputs[0]), outputs, health),
            Operator::Consolidate => {
                map::render(self.rows(inputs[0]), "Consolidate", health, consolidate::by_digest)
            }
            Operator::Contribute(arguments) => {
                let arguments = arguments.clone();
                let contribute = move |rows: &Rows| accumulate::contribute(&arguments, rows);
                map::render(self.rows(inputs[0]), "Contribute", health, contribute)
            }
            Operator::Gate(gate) => {
                let gate = gate.clone();
                let width = types.len();
                map::render(self.rows(inputs[0]), "Gate", health, move |rows| {
                    accumulate::gate(&gate, width, rows)
                })
            }
            Operator::DropSums => {
                map::render(self.rows(inputs[0]), "DropSums", health, accumulate::drop_sums)
            }
            Operator::Join(outputs) => join::render(
                self.arranged(inputs[0]),
                self.arranged(inputs[1]),
                outputs,
                types,
                health,
            ),
            Operator::RangeJoin { outputs, bounds } => {
                range_join::render(both(), *bounds, (outputs, types), context)
            }
            Operator::MultiJoin(join) => {
                let types = inputs.iter().map(|input| self.plan.nodes[*input].types.clone());
                multi_join::render(all(), types.collect(), join, context)
            }
            Operator::Totals(totals) => {
                totals::render(self.arranged(inputs[0]), totals, types, health)
            }
            Operator::Match { is_present, outputs } => {
                let keys = &self.plan.nodes[inputs[1]].types;
                matching::render(both(), *is_present, outputs, types, keys, health)
            }
            Operator::Threshold(threshold) => threshold::render(both(), threshold, types, context),
            Operator::Percentiles(percentiles) => {
                percentiles::render(self.arranged(inputs[0]), percentiles, input_types(), context)
            }
            Operator::Recompute(aggregates) => {
                recompute::render(self.arranged(inputs[0]), aggregates, input_types(), health)?
            }
            Operator::NumberCopies => {
                copies::render(self.arranged(inputs[0]), input_types(), health)
            }
            Operator::TopK(top) => top_k::render(self.arranged(inputs[0]), top, types, health),
            Operator::Window(window) => {
                window::render(all(), window, (input_types(), types), context)?
            }
            Operator::Recursion(steps) => {
                let typed = |at: &usize| (self.arranged(*at), &*self.plan.nodes[*at].types);
                recursion::render(inputs.iter().map(typed).collect(), steps, &self.context)?
            }
            Operator::Previous(_) => return Err(Error::internal("a recursion has no loop")),
            Operator::Arrange(_) => return Err(Error::internal("an arrangement gives no rows")),
        })
    }
}

fn with_digests(rows: &Rows) -> Result<Rows> {
    let digests = digests(&rows.columns, rows.len)?.map(|it| it as i32 >> (32 - digest_bits()));
    Ok(rows.with_columns(
        [&[Arc::new(Int32Array::from_iter_values(digests)) as _], &rows.columns[..]].concat(),
    ))
}

/// A test that shortens the hashes of keys makes digests collide too.
fn digest_bits() -> u32 {
    crate::sizes().key_hash_bits.min(32)
}
