//! Runs a statement: parses it, hands it to its handler, and records how it ended.
//!
//! Scripts are in this layer too, since they and [`dispatch`] call each other.

mod array_binding;
pub mod backup;
pub mod builtins;
pub mod columns;
mod describe;
mod rules;
mod script;
mod show;
mod side_effects;
mod strict;
mod table_functions;
mod untyped_times;
mod variables;

use futures::{FutureExt, StreamExt, TryStreamExt};
use snowmelt_database::output::Output;
use snowmelt_database::read;
use snowmelt_sql::statement::{Class, FileStatement, Statement};
use snowmelt_sql::{Parsed, Source, ast, parse_in};
use snowmelt_types::{Error, Result};

use self::array_binding::{Values, run_for_each};
use self::describe::describe_container;
use self::script::call::call_procedure;
use self::script::{anonymous_block, execute_immediate};
use self::side_effects::take_effect;
use self::variables::{set_variables, unset_variables};
use crate::dml;
use crate::objects::drop::{drop_object, undrop};
use crate::objects::{
    access, account, alert, container, dynamic_table, external_table, file_format, iceberg, pipe,
    policy, routine, sequence, source, stage, stream, table, tag, task, view,
};
use crate::session::context::StatementContext;
use crate::session::deadline;
use crate::session::details::Details;
use crate::session::disclosure::Discloser;
use crate::session::queries::Query;
use crate::session::streams::renew_streams;

/// `stop` cancels it, unless it is committing.
pub async fn execute(
    cx: &mut StatementContext,
    source: &Source,
    (parameters, later_rows): (Values, Vec<Values>),
    stop: impl Future<Output = ()>,
) -> Result<Output> {
    cx.parameters = parameters;
    cx.committed = None;
    cx.is_creating = false;
    cx.scripting.variables.clear();
    cx.scripting.files.clear();
    cx.reads.get_mut().clear();
    let query = cx.services.queries.begin(Query::starting(cx, &source.text), &cx.database.clock);
    // Values that earlier statements drew can live on in these.
    *cx.has_drawn.get_mut() &= cx.session.transaction.is_some() || !cx.session.variables.is_empty();
    let deadline = cx.deadline();
    let database = cx.database.clone();
    let commit_guard = cx.commit_guard.clone();
    let output = match deadline.interrupt().within(|| parse_in(source, &cx.visible())) {
        Ok(parsed) => {
            query.classify(parsed.statement.class());
            let is_dml = parsed.statement.class().is_dml();
            let stopped = deadline.or(stop);
            let work = Box::pin(run_outermost(cx, source, parsed, later_rows));
            let output =
                commit_guard.unless(deadline.interrupt().around(work), stopped.map(Err)).await;
            // Any other statement has had its effect by now, and must not be said to have failed.
            let deadline = if cx.class == Class::Query { deadline } else { Default::default() };
            // The answer of DML only counts rows.
            let database = (*cx.has_drawn.get_mut() && !is_dml).then_some(database);
            output.map(|it| deadline::guarded(it, database, deadline))
        }
        Err(error) => Err(error),
    };
    let output = Discloser::after(cx).output(output);
    let output = cx.abort_on_error(output);
    task::finish_runs(cx).await?;
    access::keep_denials(cx).await;
    let seen = cx.database.state().at;
    let output = cx.session.results.record(output, cx.committed, seen, cx.database.memory.spool());
    query.answered(cx.session.results.id(-1), output)
}

async fn run_outermost(
    cx: &mut StatementContext,
    source: &Source,
    parsed: Parsed,
    later_rows: Vec<Values>,
) -> Result<Output> {
    cx.class = parsed.statement.class();
    cx.details = Details { parameters: parsed.parameters, ..Details::default() };
    if !later_rows.is_empty() {
        return Box::pin(run_for_each(cx, source, parsed, later_rows)).await;
    }
    if let (Statement::Files(files), true) = (&parsed.statement, cx.session.is_remote) {
        match &**files {
            FileStatement::Put(put) => return stage::leave_put_to_caller(cx, put),
            FileStatement::Get { files, directory } => {
                return Box::pin(stage::leave_get_to_caller(cx, files, directory)).await;
            }
            _ => {}
        }
    }
    dispatch(cx, parsed).await
}

async fn dispatch(
    cx: &mut StatementContext,
    Parsed { statement, parameters }: Parsed,
) -> Result<Output> {
    if parameters != cx.parameters.len() {
        let given = cx.parameters.len();
        let problem = format!("The statement has {parameters} parameters, but got {given} values.");
        return Err(Error::invalid(problem).with_code("002049", "42601"));
    }
    let rule = rules::rule_of(&statement);
    cx.is_creating = rule == rules::Rule::Creates;
    let output = async {
        rules::check(cx, &statement, rule)?;
        strict::check(cx, &statement)?;
        if statement.class() == Class::Ddl {
            cx.commit_transaction().await?;
        }
        let slots = source::Slots::at_stake(&cx.services, &statement);
        let output = hand_over(cx, statement).await?;
        slots.release(cx, output).await
    }
    .await;
    cx.is_creating = false;
    output
}

async fn hand_over(cx: &mut StatementContext, statement: Statement) -> Result<Output> {
    match statement {
        Statement::Policy(statement) => policy::policy_statement(cx, &statement).await,
        Statement::Source(statement) => source::source_statement(cx, &statement).await,
        Statement::Query(query) => run_query(cx, &query).await,
        Statement::Explain(explain) => dynamic_table::explain(cx, &explain),
        Statement::Insert(insert) => dml::insert(cx, &insert).await,
        Statement::MultiInsert(insert) => dml::multi_insert(cx, &insert).await,
        Statement::Update(update) => dml::update(cx, &update).await,
        Statement::Delete(delete) => dml::delete(cx, &delete).await,
        Statement::Truncate(truncate) => dml::truncate(cx, &truncate).await,
        Statement::Merge(merge) => dml::merge(cx, &merge).await,
        Statement::Files(files) => Box::pin(file_statement(cx, &files)).await,
        Statement::CreateDatabase(create) => container::create_database(cx, &create).await,
        Statement::CreateSchema(create) => container::create_schema(cx, &create).await,
        Statement::AlterContainer(alter) => container::alter_container(cx, &alter).await,
        Statement::CreateTable(create) => table::create_table(cx, &create).await,
        Statement::AlterTable(alter) => table::alter_table(cx, &alter).await,
        Statement::CreateView(create) => view::create_view(cx, &create).await,
        Statement::AlterView(alter) => view::alter_view(cx, &alter).await,
        Statement::CreateDynamicTable(create) => {
            dynamic_table::create_dynamic_table(cx, &create).await
        }
        Statement::AlterDynamicTable(alter) => dynamic_table::alter_dynamic_table(cx, &alter).await,
        Statement::CloneDynamicTable(clone) => dynamic_table::clone_dynamic_table(cx, &clone).await,
        Statement::Refresh(refresh) => dynamic_table::refresh_statement(cx, &refresh).await,
        Statement::CreateStream(create) => stream::create_stream(cx, &create).await,
        Statement::AlterStream(alter) => stream::alter_stream(cx, &alter).await,
        Statement::CloneStream(clone) => stream::clone_stream(cx, &clone).await,
        Statement::CreateProcedure(create) => routine::create_procedure(cx, &create).await,
        Statement::CreateFunction(create) => routine::create_function(cx, &create).await,
        Statement::CreateSequence(create) => sequence::create_sequence(cx, &create).await,
        Statement::AlterSequence(alter) => sequence::alter_sequence(cx, &alter).await,
        Statement::Task(task) => task::task_statement(cx, &task).await,
        Statement::Alert(statement) => alert::alert_statement(cx, &statement).await,
        Statement::CreateTag(create) => tag::create_tag(cx, &create).await,
        Statement::AlterTag(alter) => tag::alter_tag(cx, &alter).await,
        Statement::SetTags(tags) => tag::set_tags(cx, &tags).await,
        Statement::Tagged(create, tags) => script::create_with_tags(cx, *create, &tags).await,
        Statement::Chain(statements) => script::chain(cx, statements).await,
        Statement::ExecuteFile(location) => script::execute_file(cx, &location).await,
        Statement::Account(statement) => account::account_statement(cx, &statement).await,
        Statement::Drop(drop) => drop_object(cx, &drop).await,
        Statement::Undrop(object) => undrop(cx, &object).await,
        Statement::Show(show) => show::show(cx, &show),
        Statement::Describe(describe) => describe::describe(cx, &describe),
        Statement::DescribeContainer(named) => describe_container(cx, &named),
        Statement::Block(block) => anonymous_block(cx, &block).await,
        Statement::Call(call) => call_procedure(cx, &call).await,
        Statement::ExecuteImmediate(execute) => execute_immediate(cx, &execute).await,
        Statement::Use(target) => container::use_object(cx, target),
        Statement::Begin { name: _ } => cx.begin_own().await.and_then(|()| Output::done()),
        Statement::Commit => cx.commit_transaction().await.and_then(|()| Output::done()),
        Statement::Rollback => cx.rollback(),
        Statement::AlterSession(change) => account::alter_session(cx, &change).await,
        Statement::AlterAccount(change) => account::alter_account(cx, &change).await,
        Statement::SetVariables(set) => set_variables(cx, &set).await,
        Statement::UnsetVariables(names) => unset_variables(cx, &names),
        Statement::Wait(wait) => {
            match &cx.session.task {
                Some(task_run) => task_run.wait(wait.duration).await,
                None => cx.services.background.wait(&cx.services, wait.duration).await?,
            }
            Output::line("SYSTEM$WAIT", format!("waited {}", wait.text))
        }
    }
}

async fn run_query(cx: &mut StatementContext, query: &ast::Query) -> Result<Output> {
    let split = side_effects::split(query);
    let query = split.as_ref().map_or(query, |(arguments, _)| arguments);
    let (mut bound, mut uses) = cx.bind(&cx.state()?, |binder| binder.query(query))?;
    if cx.refresh_views(&uses).await? {
        (bound, uses) = cx.bind(&cx.state()?, |binder| binder.query(query))?;
    }
    renew_streams(cx, &uses).await?;
    if split.is_none() {
        cx.details.never_null = read::never_null(&bound.plan);
    }
    let output = read::answer(&cx.database, bound).await?;
    if let Some((_, effects)) = &split {
        return take_effect(cx, effects, output).await;
    }
    if !cx.session.settings.abort_on_error || cx.session.transaction.is_none() {
        return Ok(output);
    }
    // A failure has to be known before the next statement, which may be COMMIT.
    let batches: Vec<_> = output.batches.try_collect().await?;
    Ok(Output { batches: futures::stream::iter(batches).map(Ok).boxed(), ..output })
}

async fn file_statement(cx: &mut StatementContext, statement: &FileStatement) -> Result<Output> {
    let output = match statement {
        FileStatement::CreateFileFormat(create) => {
            file_format::create_file_format(cx, create).await
        }
        FileStatement::CreateStage(create) => stage::create_stage(cx, create).await,
        FileStatement::CreatePipe(create) => pipe::create_pipe(cx, create).await,
        FileStatement::CreateExternalTable(create) => {
            external_table::create_external_table(cx, create).await
        }
        FileStatement::Alter(alter) => stage::alter_file_object(cx, alter).await,
        FileStatement::AlterIcebergTable(alter) => iceberg::alter_iceberg_table(cx, alter).await,
        FileStatement::Load(load) => stage::copy_into_table(cx, load).await,
        FileStatement::Unload(unload) => stage::unload(cx, unload).await,
        FileStatement::Put(put) => stage::put_files(cx, put).await,
        FileStatement::Get { files, directory } => stage::get_files(cx, files, directory).await,
        FileStatement::List(files) => stage::list_files(cx, files).await,
        FileStatement::Remove(files) => stage::remove_files(cx, files).await,
    };
    cx.services.watcher.look_soon();
    output
}
