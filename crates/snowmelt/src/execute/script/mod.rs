//! Snowflake Scripting: blocks, CALL and EXECUTE IMMEDIATE.
//!
//! A block's statements run on the caller's context, each as if the user had sent it. Its
//! variables live in its own future, and a statement is lent only those that it names. Whatever a
//! call changes in the session for its own duration is put back by a [`frame::Frame`] when dropped.
//! So a block that fails or is cancelled leaves only what its finished statements did.

mod block;
pub mod call;
mod cursors;
mod exceptions;
mod file;
mod frame;
mod loops;
mod native;
mod variables;

use std::ops::ControlFlow;

use futures::TryStreamExt;
use snowmelt_database::output::Output;
use snowmelt_sql::ast::{self, Visit, Visitor};
use snowmelt_sql::bind::reads_nothing;
use snowmelt_sql::statement::{Block, ExecuteImmediate, SetTags, Statement};
use snowmelt_sql::{Parsed, Source, parse_in, select_of};
use snowmelt_types::{Error, Result};

use self::block::{Interpreter, Returned};
use self::frame::{Deep, Frame};
use super::{dispatch, run_query};
use crate::objects::tag;
use crate::session::context::StatementContext;
use crate::session::value::{Table, Value, Values};

pub use self::file::execute_file;

pub fn anonymous_block<'a>(
    cx: &'a mut StatementContext,
    block: &'a Block,
) -> Deep<'a, Result<Output>> {
    Deep::new(async move {
        let mut frame = Frame::scope(cx)?;
        let (returned, _) = Interpreter::run(&mut frame, block, Vec::new()).await?;
        frame.end()?;
        Ok(match returned {
            Returned::Value(value) => Table::of_value("anonymous block", value)?,
            Returned::Table(table) => table,
        }
        .into())
    })
}

pub fn execute_immediate<'a>(
    cx: &'a mut StatementContext,
    execute: &'a ExecuteImmediate,
) -> Deep<'a, Result<Output>> {
    Deep::new(async move {
        let text = value_of(cx, &execute.text).await?.into_text("EXECUTE IMMEDIATE")?;
        let mut using = Vec::new();
        for value in &execute.using {
            using.push(value_of(cx, value).await?);
        }
        let mut frame = Frame::call(cx)?;
        frame.scripting.variables = Values::default();
        bind_using(&mut frame, using);
        // A position in the string is none in the script.
        let parsed = parse_in(&Source::new(text), &frame.visible()).map_err(|error| match error
            .position()
        {
            Some(position) => error.context(format_args!("In the string, at {position}")).at(None),
            None => error,
        })?;
        run_within(&mut frame, parsed).await.map_err(|error| error.at(None))
    })
}

/// Statements that `->>` joins. Each has a query id of its own, by which the later ones read its answer.
pub fn chain(
    cx: &mut StatementContext,
    mut statements: Vec<Statement>,
) -> Deep<'_, Result<Output>> {
    Deep::new(async move {
        let parameters = cx.parameters.len();
        let last = statements.pop().ok_or_else(|| Error::internal("a chain is empty"))?;
        for statement in statements {
            run_nested(cx, Parsed { statement, parameters }, 0).await?;
        }
        cx.class = last.class();
        run_within(cx, Parsed { statement: last, parameters }).await
    })
}

/// A CREATE with TAG clauses.
pub fn create_with_tags<'a>(
    cx: &'a mut StatementContext,
    statement: Statement,
    tags: &'a SetTags,
) -> Deep<'a, Result<Output>> {
    Deep::new(async move {
        tag::check_tags(cx, &cx.state()?.catalog, tags)?;
        cx.committed = None;
        let parameters = cx.parameters.len();
        let created = run_within(cx, Parsed { statement, parameters }).await?;
        // IF NOT EXISTS may have found one.
        if cx.committed.is_some() {
            tag::set_tags(cx, tags).await?;
        }
        Ok(created)
    })
}

/// Gives each `?` its value. They are also variables, so as to keep their SQL types.
fn bind_using(cx: &mut StatementContext, values: Vec<Value>) {
    cx.parameters = values.iter().map(|value| value.scalar.clone()).collect();
    for (value, number) in values.into_iter().zip(1_usize..) {
        cx.scripting.variables.insert(number.to_string(), value);
    }
}

fn run_within(cx: &mut StatementContext, parsed: Parsed) -> Deep<'_, Result<Output>> {
    let is_dml = match &parsed.statement {
        Statement::ExecuteImmediate(_) => None,
        statement => Some(statement.class().is_dml()),
    };
    Deep::new(async move {
        let output = dispatch(cx, parsed).await?;
        cx.scripting.was_dml = is_dml.unwrap_or(cx.scripting.was_dml);
        Ok(output)
    })
}

/// Runs a statement of a block to its end. Also counts its rows, as not all may be wanted.
async fn run_nested(
    cx: &mut StatementContext,
    parsed: Parsed,
    wanted: usize,
) -> Result<(Table, usize)> {
    cx.committed = None;
    cx.scripting.outs.clear();
    let output = run_within(cx, parsed).await;
    let output = cx.abort_on_error(output);
    let seen = cx.database.state().at;
    let Output { columns, mut batches } =
        cx.session.results.record(output, cx.committed.take(), seen, cx.database.memory.spool())?;
    let mut table = Table { columns, batches: Vec::new() };
    let mut count = 0;
    while let Some(batch) = batches.try_next().await? {
        let is_wanted = count < wanted;
        count += batch.num_rows();
        table.batches.extend(is_wanted.then_some(batch));
    }
    Ok((table, count))
}

pub async fn value_of(cx: &mut StatementContext, expr: &ast::Expr) -> Result<Value> {
    if expr.visit(&mut NeedsQuery).is_break() {
        return queried_value(cx, expr).await;
    }
    let (bound, _) = cx.bind(&cx.state()?, |binder| binder.scalar(expr))?;
    if reads_nothing(&bound.expr) {
        return Value::of(bound);
    }
    // It calls a function whose body has a query.
    queried_value(cx, expr).await
}

async fn queried_value(cx: &mut StatementContext, expr: &ast::Expr) -> Result<Value> {
    let query = select_of(expr.clone(), "VALUE")?;
    let table = async { Table::collect(run_query(cx, &query).await?).await }.await;
    cx.abort_on_error(table)?.first_value()
}

/// Lets the runtime in now and then, or a loop that never waits could not be cancelled.
async fn breathe(cx: &mut StatementContext) {
    cx.scripting.steps = cx.scripting.steps.wrapping_add(1);
    if cx.scripting.steps.is_multiple_of(32) {
        tokio::task::yield_now().await;
    }
}

/// Finds a subquery, or a system function, which may have effects that only a query carries out.
struct NeedsQuery;

impl Visitor for NeedsQuery {
    type Break = ();

    fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        match expr {
            ast::Expr::Function(call) if call.name.to_string().contains('$') => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
