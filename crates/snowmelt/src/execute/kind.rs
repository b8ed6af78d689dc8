//! What sort a statement is, and what it would answer with.

use datafusion::common::ScalarValue;
use futures::{StreamExt, stream};
use snowmelt_sql::statement::{FileStatement, Statement};
use snowmelt_sql::{Parsed, Source, parse_in};
use snowmelt_types::Result;

use super::{Context, task_effects};
use crate::StatementKind;
use crate::output::Output;

pub fn kind_of(statement: &Statement) -> StatementKind {
    use StatementKind as Kind;
    match statement {
        Statement::Query(_) | Statement::Wait(_) => Kind::Query,
        Statement::Explain(_) => Kind::Explain,
        Statement::Insert(_) => Kind::Insert,
        Statement::MultiInsert(_) => Kind::MultiInsert,
        Statement::Update(_) => Kind::Update,
        Statement::Delete(_) => Kind::Delete,
        Statement::Merge(_) => Kind::Merge,
        Statement::Files(files) => match **files {
            FileStatement::Load(_) => Kind::Load,
            FileStatement::Unload(_) => Kind::Unload,
            FileStatement::Put(_) => Kind::Put,
            FileStatement::Get { .. } => Kind::Get,
            FileStatement::List(_) => Kind::List,
            FileStatement::Remove(_) => Kind::Remove,
            _ => Kind::Other,
        },
        Statement::Show(_) => Kind::Show,
        Statement::Describe(_) | Statement::DescribeContainer(_) => Kind::Describe,
        Statement::Block(_) | Statement::Call(_) | Statement::ExecuteImmediate(_) => Kind::Call,
        Statement::Use(_) => Kind::Use,
        Statement::Begin { .. } | Statement::Commit | Statement::Rollback => Kind::Transaction,
        Statement::AlterSession(_) | Statement::SetVariables(_) | Statement::UnsetVariables(_) => {
            Kind::Session
        }
        _ => Kind::Other,
    }
}

impl Context {
    /// The columns of a statement that only reads. Nothing is changed, and no query is run.
    pub fn columns_of(&mut self, source: &Source, values: Vec<ScalarValue>) -> Result<Output> {
        self.parameters = values;
        let Parsed { statement, parameters } = parse_in(source, &self.visible())?;
        self.parameters.resize(parameters, ScalarValue::Null);
        self.kind = kind_of(&statement);
        let columns = match &statement {
            Statement::Query(query) if task_effects::split(query).is_none() => {
                self.bind(&self.state()?, |binder| binder.query(query))?.0.columns
            }
            Statement::Explain(explain) => self.explain(explain)?.columns,
            Statement::Show(show) => self.show(show)?.columns,
            Statement::Describe(describe) => self.describe(describe)?.columns,
            Statement::DescribeContainer(named) => self.describe_container(named)?.columns,
            _ => Vec::new(),
        };
        Ok(Output { columns, batches: stream::empty().boxed() })
    }
}
