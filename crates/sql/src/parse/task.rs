//! The statements on tasks.

use std::ops::ControlFlow;

use snowmelt_types::{Error, OptionValue, Result};

use super::cursor::Cursor;
use crate::statement::{
    CreateMode, Execution, ObjectKind, ShowKind, Statement, TaskAction, TaskClauses, TaskCondition,
    TaskDefinition, TaskStatement,
};
use crate::tokenizer::Token;
use crate::{Source, ast};

const REFUSED: &[&str] = &["CONTACT", "EXECUTE AS USER", "COPY GRANTS"];

type Rule = fn(&mut Cursor) -> Result<TaskStatement>;

const TASK_RULES: &[(&str, Rule)] = &[
    ("CREATE TASK IF NOT EXISTS", |c| c.create_task(CreateMode::IfNotExists)),
    ("CREATE TASK", |c| c.create_task(CreateMode::New)),
    ("CREATE OR REPLACE TASK", |c| c.create_task(CreateMode::OrReplace)),
    ("CREATE OR ALTER TASK", |c| c.create_task(CreateMode::OrAlter)),
    ("ALTER TASK", |c| c.alter_task()),
    ("DROP TASK", |c| {
        Ok(TaskStatement::Drop { if_exists: c.eat("IF EXISTS"), name: c.object_name()? })
    }),
    ("DESCRIBE TASK", |c| c.object_name().map(TaskStatement::Describe)),
    ("DESC TASK", |c| c.object_name().map(TaskStatement::Describe)),
    ("SHOW TASKS", |c| c.show_tasks(false)),
    ("SHOW TERSE TASKS", |c| c.show_tasks(true)),
    ("EXECUTE TASK", |c| c.execute_task()),
];

impl Cursor<'_> {
    /// Reads the statement if it is about a task.
    pub fn task_statement(&mut self) -> Result<Option<Statement>> {
        if let Some(rule) = self.eat_one_of(TASK_RULES) {
            if self.at("GRAPH") && matches!(self.peek(1), Token::Word(_)) {
                return Err(self.unsupported("TASK GRAPH"));
            }
            return Ok(Some(Statement::Task(Box::new(rule(self)?))));
        }
        Ok(None)
    }

    fn create_task(&mut self, mode: CreateMode) -> Result<TaskStatement> {
        if self.at("IF NOT EXISTS") {
            let message = "IF NOT EXISTS cannot be combined with OR REPLACE or OR ALTER.";
            return Err(Error::invalid(message).at(self.position()));
        }
        let name = self.object_name()?;
        if self.eat("CLONE") {
            let definition = TaskDefinition::Clone(self.object_name()?);
            return Ok(TaskStatement::Create { mode, name, definition });
        }
        let mut clauses = TaskClauses::default();
        self.options(REFUSED, |c, name| {
            match name {
                "AFTER" => clauses.after = c.list(Self::object_name)?,
                "WHEN" => clauses.condition = Some(c.task_condition()?),
                _ => c.task_option(name, &mut clauses)?,
            }
            Ok(true)
        })?;
        self.expect("AS")?;
        let definition = TaskDefinition::Written { clauses, body: self.task_body()? };
        Ok(TaskStatement::Create { mode, name, definition })
    }

    fn task_option(&mut self, name: &str, into: &mut TaskClauses) -> Result<()> {
        let value = match name {
            "FINALIZE" => {
                self.expect_token(&Token::Eq)?;
                into.finalize = Some(match self.peek(0) {
                    Token::SingleQuotedString(_) => super::parse_name(&self.string()?)?,
                    _ => self.object_name()?,
                });
                return Ok(());
            }
            "WAREHOUSE" => OptionValue::Text(self.warehouse()?),
            _ => self.value()?,
        };
        into.options.push((name.into(), value));
        Ok(())
    }

    fn task_condition(&mut self) -> Result<TaskCondition> {
        let start = self.position();
        let mut tests_a_stream = false;
        let condition = self.written_expression()?;
        let refused = ast::visit_expressions(&*condition.ast, |part| match part {
            ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
                ControlFlow::Break("a subquery in the WHEN of a task".into())
            }
            ast::Expr::Function(call) => match &*call.name.to_string().to_ascii_uppercase() {
                name @ ("SYSTEM$PREDECESSORS_STATE" | "SYSTEM$TASK_COMPLETION_STATE") => {
                    ControlFlow::Break(name.to_owned())
                }
                name => {
                    tests_a_stream |= name == "SYSTEM$STREAM_HAS_DATA";
                    ControlFlow::Continue(())
                }
            },
            _ => ControlFlow::Continue(()),
        });
        match refused {
            ControlFlow::Break(feature) => Err(Error::unsupported(feature).at(start)),
            ControlFlow::Continue(()) => Ok(TaskCondition { text: condition.text, tests_a_stream }),
        }
    }

    /// The rest of the text, unparsed, so that tasks which create tasks cannot nest the parser.
    pub fn task_body(&mut self) -> Result<Source> {
        if self.at_end() {
            return Err(self.expected("a statement"));
        }
        let start = self.position();
        let rest = self.written(|c| {
            while !c.at_end() {
                c.advance();
            }
            Ok(Box::new(()))
        })?;
        Ok(Source { text: rest.text, start })
    }

    fn alter_task(&mut self) -> Result<TaskStatement> {
        let if_exists = self.eat("IF EXISTS");
        let name = self.object_name()?;
        let mut clauses = TaskClauses::default();
        let action = if self.eat("RESUME") {
            TaskAction::Resume
        } else if self.eat("SUSPEND") {
            TaskAction::Suspend
        } else if self.eat("ADD AFTER") {
            TaskAction::Add(TaskClauses { after: self.list(Self::object_name)?, ..clauses })
        } else if self.eat("REMOVE AFTER") {
            TaskAction::RemoveAfter(self.list(Self::object_name)?)
        } else if self.eat("MODIFY WHEN") {
            TaskAction::Add(TaskClauses { condition: Some(self.task_condition()?), ..clauses })
        } else if self.eat("REMOVE WHEN") {
            TaskAction::RemoveCondition
        } else if self.eat("MODIFY AS") {
            TaskAction::Body(self.task_body()?)
        } else if self.eat("SET") {
            self.some_options(REFUSED, |c, name| c.task_option(name, &mut clauses).map(|()| true))?;
            TaskAction::Add(clauses)
        } else if self.eat("UNSET") {
            TaskAction::Unset(self.unset(|name| Some(name.into()))?)
        } else {
            let expected = "RESUME, SUSPEND, SET, UNSET, ADD, REMOVE or MODIFY";
            return Err(self.refusal(&["RENAME TO"], "ALTER TASK ... ", expected));
        };
        Ok(TaskStatement::Alter { name, if_exists, action })
    }

    fn show_tasks(&mut self, terse: bool) -> Result<TaskStatement> {
        let mut roots_only = false;
        let as_tables = ShowKind::Objects(ObjectKind::Table);
        let filter = self.show_filter(as_tables, |c| roots_only = c.eat("ROOT ONLY"))?;
        Ok(TaskStatement::Show { terse, roots_only, filter })
    }

    fn execute_task(&mut self) -> Result<TaskStatement> {
        let name = self.object_name()?;
        let how = if self.eat("RETRY LAST") {
            Execution::Retry(None)
        } else if self.eat("RETRY GRAPH RUN GROUP") {
            Execution::Retry(Some(self.string()?))
        } else {
            let config = self.after("USING CONFIG", |c| c.text_value("CONFIG"))?;
            Execution::New { config, awaits: self.eat("AWAIT") }
        };
        Ok(TaskStatement::Execute { name, how })
    }
}
