//! MERGE, UPDATE FROM and DELETE USING: the statements in which a row can be chosen more than once.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_not_null};
use foldhash::HashMap;
use snowmelt_catalog::Layout;
use snowmelt_database::locks::LockMode;
use snowmelt_database::output::Output;
use snowmelt_functions::to_text;
use snowmelt_sql::ast;
use snowmelt_sql::bind::{Binder, BoundMerge, Change, Clause};
use snowmelt_sql::statement::{Merge, MergeAction};
use snowmelt_storage::TableWriter;
use snowmelt_types::{ColumnType, Error, Result, row_id};

use super::inserter::{Inserter, change_rows};
use super::routing::{Router, split};
use super::statements::table_name;
use crate::session::context::StatementContext;
use crate::session::rules::Rules;
use crate::session::transaction::{Prepared, Target, Verb, once_durable};

const CHARACTERS_SHOWN: usize = 200;

#[derive(Default)]
pub struct Counts {
    inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// The updated rows that were chosen more than once.
    pub multi_joined: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Deleted,
    Updated,
    MultiJoined,
}

/// By row id. Ids mostly follow each other, so neighbours share an entry.
#[derive(Default)]
struct Fates(HashMap<u128, [Option<Fate>; Self::NEIGHBOURS]>);

impl Fates {
    const NEIGHBOURS: usize = 32;

    fn of(&mut self, id: u128) -> &mut Option<Fate> {
        &mut self.0.entry(id / Self::NEIGHBOURS as u128).or_default()
            [id as usize % Self::NEIGHBOURS]
    }
}

/// Changes each row of the target at most once.
struct Changer<'a> {
    rules: &'a Rules,
    writer: TableWriter,
    fates: Fates,
    /// The session parameter that forbids an arbitrary choice, if it is set.
    forbidden_by: Option<&'a str>,
    counts: Counts,
}

pub async fn merge(cx: &mut StatementContext, merge: &Merge) -> Result<Output> {
    let bind = |binder: &Binder, _: &[Target]| binder.merge(merge);
    let mut kinds = [false; 3];
    for clause in &merge.clauses {
        kinds[match clause.action {
            MergeAction::Insert { .. } | MergeAction::InsertAllByName => 0,
            MergeAction::Update(_) | MergeAction::UpdateAllByName => 1,
            MergeAction::Delete => 2,
        }] = true;
    }
    let prepared = cx
        .prepare(Verb::Merge(kinds), &[&table_name(&merge.table)?], LockMode::Change, bind)
        .await?;
    let is_strict = cx.session.settings.error_on_nondeterministic_merge;
    let forbidden_by = is_strict.then_some("ERROR_ON_NONDETERMINISTIC_MERGE");
    let counts = apply_clauses(cx, prepared, forbidden_by).await?;

    let counts = [
        ("number of rows inserted", counts.inserted),
        ("number of rows updated", counts.updated),
        ("number of rows deleted", counts.deleted),
    ];
    Output::counts(
        counts.into_iter().zip(kinds).filter_map(|(count, is_shown)| is_shown.then_some(count)),
    )
}

/// UPDATE FROM, or DELETE USING if there are no assignments.
pub async fn joined_change(
    cx: &mut StatementContext,
    verb: Verb,
    table: &ast::TableFactor,
    assignments: &[ast::Assignment],
    from: &[ast::TableWithJoins],
    selection: Option<&ast::Expr>,
) -> Result<Counts> {
    let bind =
        |binder: &Binder, _: &[Target]| binder.joined_change(table, assignments, from, selection);
    let prepared = cx.prepare(verb, &[&table_name(table)?], LockMode::Change, bind).await?;
    let is_strict = cx.session.settings.error_on_nondeterministic_update;
    apply_clauses(cx, prepared, is_strict.then_some("ERROR_ON_NONDETERMINISTIC_UPDATE")).await
}

async fn apply_clauses(
    cx: &mut StatementContext,
    prepared: Prepared<BoundMerge>,
    forbidden_by: Option<&str>,
) -> Result<Counts> {
    once_durable(prepared.effects.rests_on.clone(), route_rows(cx, prepared, forbidden_by)).await
}

async fn route_rows(
    cx: &mut StatementContext,
    Prepared { bound, targets, mut effects }: Prepared<BoundMerge>,
    forbidden_by: Option<&str>,
) -> Result<Counts> {
    let database = &cx.database;
    let target = &targets[0];
    let mut changer = Changer {
        rules: &target.rules,
        writer: database.writer(target.object.table_id(), &target.layout),
        fates: Fates::default(),
        forbidden_by,
        counts: Counts::default(),
    };
    let mut inserters = (bound.unmatched.iter())
        .map(|clause| Inserter::of(database, target, &clause.action.columns))
        .collect::<Result<Vec<_>>>()?;

    let mut router = Router::start(database, &bound.plan, bound.needs_plan()).await?;
    while let Some(rows) = router.next_round().await? {
        let sides = rows.into_iter().map(|rows| split(&rows, &is_not_null(rows.column(bound.id))?));
        let (mut matched, mut unmatched) = sides.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        for Clause { condition, action } in &bound.matched {
            let rows = router.take(condition, &mut matched).await?;
            changer.apply(&mut router, action, rows).await?;
        }
        for (Clause { condition, action }, inserter) in bound.unmatched.iter().zip(&mut inserters) {
            let rows = router.take(condition, &mut unmatched).await?;
            for (_, values) in router.compute(&action.values, rows).await? {
                inserter.insert(&values).await?;
            }
        }
    }
    drop(router);

    let Changer { writer, mut counts, .. } = changer;
    let inserts = futures::future::try_join_all(inserters.into_iter().map(Inserter::finish));
    let (changes, inserts) = futures::try_join!(writer.finish(), inserts)?;
    counts.inserted = inserts.iter().map(|write| write.inserted()).sum();
    effects.writes.push(changes);
    effects.writes.extend(inserts);
    cx.finish(effects).await.map(|()| counts)
}

impl Changer<'_> {
    async fn apply(
        &mut self,
        router: &mut Router<'_>,
        change: &Change,
        rows: Vec<RecordBatch>,
    ) -> Result<()> {
        let fate = if matches!(change, Change::Delete) { Fate::Deleted } else { Fate::Updated };
        let rows = rows.iter().map(|rows| self.claim(rows, fate)).collect::<Result<Vec<_>>>()?;
        let count: u64 = rows.iter().map(|rows| rows.num_rows() as u64).sum();
        match change {
            Change::Delete => {
                self.counts.deleted += count;
                for rows in rows {
                    change_rows(&mut self.writer, self.rules, &rows, &[], &[]).await?;
                }
            }
            Change::Update { assigned, values } => {
                self.counts.updated += count;
                for (rows, values) in router.compute(values, rows).await? {
                    change_rows(&mut self.writer, self.rules, &rows, assigned, &values).await?;
                }
            }
        }
        Ok(())
    }

    /// Keeps the rows whose target row has no fate yet. Only deletes agree with one another.
    fn claim(&mut self, rows: &RecordBatch, fate: Fate) -> Result<RecordBatch> {
        let ids = rows.column(self.rules.layout.columns.len()).as_fixed_size_binary();
        let mut is_first = vec![false; ids.len()];
        for (row, id) in row_id::values(ids).enumerate() {
            let known = self.fates.of(id);
            match (*known, fate, self.forbidden_by) {
                (None, ..) => (*known, is_first[row]) = (Some(fate), true),
                (Some(Fate::Deleted), Fate::Deleted, _) => {}
                (_, _, Some(parameter)) => {
                    return Err(duplicate(&self.rules.layout, &rows.slice(row, 1), parameter)?);
                }
                (Some(Fate::Updated), _, None) => {
                    *known = Some(Fate::MultiJoined);
                    self.counts.multi_joined += 1;
                }
                (_, _, None) => {}
            }
        }
        Ok(filter_record_batch(rows, &is_first.into())?)
    }
}

/// The error for a target row that is chosen in ways that disagree.
fn duplicate(layout: &Layout, row: &RecordBatch, parameter: &str) -> Result<Error> {
    let mut values = Vec::new();
    for (column, value) in layout.columns.iter().zip(row.columns()) {
        let text = to_text(value)?;
        let text = text.iter().next().flatten().map(|text| {
            let cut = text.char_indices().nth(CHARACTERS_SHOWN);
            cut.map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
        });
        values.push(match (text, column.column_type) {
            (None, _) => "NULL".into(),
            (Some(text), ColumnType::Varchar { .. }) => format!("\"{text}\""),
            (Some(text), _) => text,
        });
    }
    let values = values.join(", ");
    let problem = format!("Duplicate row detected during DML action. Row Values: [{values}]");
    Ok(Error::data(problem).with_code("100090", "42P18").with_hint(format!(
        "Several source rows would change this row. Keep one for each key, as with QUALIFY, or \
         set {parameter} to FALSE to have any one applied."
    )))
}
