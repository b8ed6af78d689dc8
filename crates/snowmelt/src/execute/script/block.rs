//! Runs a block.
//!
//! Each step ends in a [`Flow`], which the steps around it either act on or pass outwards. An `Err`
//! is always the failure of the step itself, and has not met the handlers yet. They are tried right
//! there, so that a CONTINUE handler has something to go on from.

use datafusion::common::ScalarValue;
use snowmelt_sql::ast;
use snowmelt_sql::statement::{Action, Block, Fragment, Step};
use snowmelt_types::{ColumnType, Error, Result};

use super::exceptions::{Failure, Guard, Raised};
use super::frame::Deep;
use super::variables::{Binding, Scope, Scopes, scope_of, widened};
use super::{bind_using, breathe, run_nested, value_of};
use crate::session::context::StatementContext;
use crate::session::value::{Table, Value};

pub enum Returned {
    Value(Value),
    Table(Table),
}

pub enum Flow<'a> {
    Next,
    Break(Option<&'a str>),
    Continue(Option<&'a str>),
    Return(Returned),
    /// Leaves the block whose guard has this index, and then flows on as given.
    Leave(usize, Box<Flow<'a>>),
    Uncaught(Error),
}

pub struct Interpreter<'a> {
    pub cx: &'a mut StatementContext,
    /// The first holds SQLROWCOUNT and its kind, and the second the arguments.
    pub scopes: Scopes<'a>,
    /// The blocks whose handlers cover this place, outermost first.
    pub guards: Vec<Guard<'a>>,
    /// What the innermost running handler caught.
    pub handling: Option<Raised>,
    /// How many loops are around this place.
    pub loops: usize,
}

impl<'a> Interpreter<'a> {
    /// Also gives the arguments as the block left them.
    pub async fn run(
        cx: &'a mut StatementContext,
        block: &'a Block,
        arguments: Vec<(String, Value)>,
    ) -> Result<(Returned, Scope<'a>)> {
        let scopes = Scopes(vec![Scope::default(), scope_of(arguments)]);
        let mut this = Self { cx, scopes, guards: Vec::new(), handling: None, loops: 0 };
        this.note_statement(None, None, None);
        let returned = match this.block(block).await {
            Flow::Return(returned) => returned,
            Flow::Uncaught(error) => return Err(error),
            _ => Returned::Value(Value::NULL),
        };
        Ok((returned, this.scopes.0.pop().unwrap_or_default()))
    }

    async fn block(&mut self, block: &'a Block) -> Flow<'a> {
        self.scopes.0.push(Scope::default());
        let mut flow = self.steps(&block.declarations).await;
        if let Flow::Next = flow {
            let scopes = self.scopes.0.len();
            let loops = self.loops;
            self.guards.push(Guard { handlers: &block.handlers, scopes, loops });
            flow = self.scoped(Scope::default(), &block.body).await;
            self.guards.pop();
        }
        self.scopes.0.pop();
        match flow {
            Flow::Leave(guard, then) if guard == self.guards.len() => *then,
            other => other,
        }
    }

    pub async fn scoped(&mut self, scope: Scope<'a>, steps: &'a [Step]) -> Flow<'a> {
        self.scopes.0.push(scope);
        let flow = self.steps(steps).await;
        self.scopes.0.pop();
        flow
    }

    fn steps<'s>(&'s mut self, steps: &'a [Step]) -> Deep<'s, Flow<'a>> {
        Deep::new(async move {
            for step in steps {
                breathe(self.cx).await;
                let flow = match self.step(step).await {
                    Ok(flow) => flow,
                    Err(failure) => self.handle(failure, step.at).await,
                };
                if !matches!(flow, Flow::Next) {
                    return flow;
                }
            }
            Flow::Next
        })
    }

    async fn step(&mut self, step: &'a Step) -> Result<Flow<'a>, Failure> {
        match &step.action {
            Action::Sql { statement, into } => self.sql(statement, into).await?,
            Action::Block(block) => return Ok(self.block(block).await),
            Action::Variable { name, column_type, value } => {
                let value = self.initial_value(name, *column_type, value.as_ref()).await;
                // A CONTINUE handler goes on from a failure here, and the name must hide any outer one.
                let null = || Value::NULL.cast(column_type.unwrap_or(ColumnType::TEXT));
                let initial = value.as_ref().map_or_else(|_| null(), |value| Ok(value.clone()))?;
                let binding = match (column_type, initial.column_type) {
                    (None, Some(ColumnType::Number { scale: 1.., .. })) => {
                        Binding::Fraction(initial)
                    }
                    _ => Binding::Variable(initial),
                };
                self.scopes.declare(name, binding)?;
                value?;
            }
            Action::Cursor { name, rows } => {
                let outer = self.scopes.outer_names();
                self.scopes.declare(name, Binding::Cursor { source: rows, rows: None, outer })?;
            }
            Action::ResultSet { name, statement } => {
                let rows = match statement {
                    Some(statement) => Some(self.result_set(statement).await?),
                    None => None,
                };
                self.scopes.declare(name, Binding::ResultSet(rows))?;
            }
            Action::Exception { name, code, message } => {
                let exception = Binding::Exception { declared: step.at, code: *code, message };
                self.scopes.declare(name, exception)?;
            }
            Action::Assign { name, value } => self.assign(name, value).await?,
            Action::Branch { operand, arms, otherwise } => {
                let taken = self.choose(operand.as_ref(), arms).await?.unwrap_or(otherwise);
                return Ok(self.scoped(Scope::default(), taken).await);
            }
            Action::Loop { kind, body, label } => {
                return self.repeat(kind, body, label.as_deref()).await;
            }
            Action::Break(label) => return Ok(Flow::Break(label.as_deref())),
            Action::Continue(label) => return Ok(Flow::Continue(label.as_deref())),
            Action::Open { cursor, using } => self.open(cursor, using).await?,
            Action::Fetch { cursor, into } => self.fetch(cursor, into)?,
            Action::Close(cursor) => *self.cursor(cursor)?.1 = None,
            Action::Raise(name) => return Err(self.raise(name.as_deref(), step.at)),
            Action::Log(call) => drop(self.value(call).await?),
            Action::Return(None) => return Ok(Flow::Return(Returned::Value(Value::NULL))),
            Action::Return(Some(value)) => {
                return Ok(Flow::Return(Returned::Value(self.value(value).await?)));
            }
            Action::ReturnTable(name) => {
                return Ok(Flow::Return(Returned::Table(self.rows(name)?)));
            }
            Action::ReturnCursor(name) => {
                return Ok(Flow::Return(Returned::Table(self.open_cursor(name)?.clone())));
            }
            Action::Null => {}
        }
        Ok(Flow::Next)
    }

    async fn initial_value(
        &mut self,
        name: &str,
        declared: Option<ColumnType>,
        fragment: Option<&Fragment>,
    ) -> Result<Value, Failure> {
        let value = match fragment {
            Some(fragment) => self.value(fragment).await?,
            None => Value::NULL,
        };
        let inferred = || {
            let is_literal = fragment.is_some_and(Fragment::is_number);
            value.column_type.map(|found| widened(found, is_literal))
        };
        let column_type = declared.or_else(inferred).ok_or_else(|| {
            Error::invalid(format!("The type of '{name}' cannot be inferred from its value."))
                .with_code("092228", "P0000")
        })?;
        self.cx
            .current_time_settings()
            .within(|| value.cast(column_type))
            .map_err(Failure::Expression)
    }

    async fn assign(&mut self, name: &String, fragment: &Fragment) -> Result<(), Failure> {
        if !matches!(self.scopes.get(name), Some(Binding::ResultSet(_))) {
            let value = self.value(fragment).await?;
            return self.scopes.assign([(name, value)], self.cx).map_err(Failure::Expression);
        }
        let rows = self.result_set(fragment).await?;
        if let Some(binding) = self.scopes.get_mut(name) {
            *binding = Binding::ResultSet(Some(rows));
        }
        Ok(())
    }

    async fn choose(
        &mut self,
        operand: Option<&Fragment>,
        arms: &'a [(Fragment, Vec<Step>)],
    ) -> Result<Option<&'a [Step]>, Failure> {
        let operand = match operand {
            Some(operand) => Some(self.value(operand).await?),
            None => None,
        };
        for (test, steps) in arms {
            let test = self.value(test).await?;
            let test = operand.as_ref().map_or(Ok(test.clone()), |operand| {
                self.cx.current_time_settings().within(|| operand.equals(&test))
            });
            if test.and_then(|test| test.is_true()).map_err(Failure::Expression)? {
                return Ok(Some(steps));
            }
        }
        Ok(None)
    }

    pub async fn value(&mut self, fragment: &Fragment) -> Result<Value, Failure> {
        if let Some(call) = fragment.call() {
            return Ok(self.statement(&call, Vec::new(), 2).await?.0.first_value()?);
        }
        let expr = self.expression(fragment).map_err(Failure::Expression)?;
        let value = value_of(self.cx, &expr).await;
        value.map_err(|error| Failure::Expression(self.scopes.explain(fragment, error)))
    }

    fn expression(&mut self, fragment: &Fragment) -> Result<ast::Expr> {
        self.cx.scripting.variables = self.scopes.values_for(fragment);
        fragment.expression(&self.cx.visible())
    }

    async fn sql(&mut self, statement: &Fragment, into: &[String]) -> Result<()> {
        let (mut table, count) = self.statement(statement, Vec::new(), 1).await?;
        if into.is_empty() {
            return Ok(());
        }
        let variables = into.len();
        let columns = table.columns.len();
        if variables != columns {
            let problem = format!("INTO has {variables} variables for {columns} columns.");
            return Err(Error::invalid(problem));
        }
        match table.next_row()? {
            Some(row) if count == 1 => self.scopes.assign(into.iter().zip(row), self.cx),
            _ => Err(Error::data(format!("INTO expects exactly 1 row, but got {count}."))),
        }
    }

    /// Gives at least the first `wanted` rows, and the number of all.
    pub async fn statement(
        &mut self,
        fragment: &Fragment,
        using: Vec<Value>,
        wanted: usize,
    ) -> Result<(Table, usize)> {
        self.cx.scripting.variables = self.scopes.values_for(fragment);
        bind_using(self.cx, using);
        let parsed = fragment.statement(&self.cx.visible())?;
        let ran = run_nested(self.cx, parsed, wanted).await;
        let ran = ran.map_err(|error| self.scopes.explain(fragment, error));
        let id = self.cx.session.results.id(-1);
        let (table, count) = ran.inspect_err(|_| self.note_statement(None, None, id.clone()))?;
        let changed = self.cx.scripting.was_dml.then(|| rows_changed(&table)).transpose()?;
        self.note_statement(changed, changed.or(i64::try_from(count).ok()), id);
        let outs = std::mem::take(&mut self.cx.scripting.outs);
        self.scopes.assign(outs.iter().map(|(name, value)| (name, value.clone())), self.cx)?;
        Ok((table, count))
    }

    fn note_statement(&mut self, changed: Option<i64>, activity: Option<i64>, id: Option<String>) {
        self.scopes.0[0] = scope_of([
            ("SQLROWCOUNT", Value::new(changed, ColumnType::Int)),
            ("SQLFOUND", Value::new(changed.map(|rows| rows > 0), ColumnType::Boolean)),
            ("SQLNOTFOUND", Value::new(changed.map(|rows| rows == 0), ColumnType::Boolean)),
            ("ACTIVITY_COUNT", Value::new(activity, ColumnType::Int)),
            ("SQLID", Value::new(ScalarValue::Utf8(id), ColumnType::TEXT)),
        ]);
    }
}

/// Reads the answer of a DML statement.
fn rows_changed(answer: &Table) -> Result<i64> {
    let mut unread = answer.clone();
    let mut total = 0;
    // A COPY has a row for each file.
    while let Some(row) = unread.next_row()? {
        for (column, value) in answer.columns.iter().zip(row) {
            let is_count =
                column.name.starts_with("number of rows") || column.name == "rows_loaded";
            if let (true, ScalarValue::Int64(Some(rows))) = (is_count, value.scalar) {
                total += rows;
            }
        }
    }
    Ok(total)
}
