//! The names in a statement, and what it does with each.
//!
//! Nothing is bound, so this also works on a statement that could not run just now. A name that
//! only a variable gives is not found, and neither is one in text that does not parse.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use snowmelt_types::{ObjectName, OptionValue, Result};

use crate::ast::{self, Visit, Visitor};
use crate::bind::{boundary_argument, recursive_terms, stage_text};
use crate::names::{fold, object_name};
use crate::parse::{parse_function_body, parse_location};
use crate::statement::{
    Action, Block, FileStatement, Fragment, Location, LoopKind, MergeAction, Root, RowSource,
    Statement, Step, TableSource, TaskStatement, Use,
};
use crate::{Source, Variables, parse_block, parse_expression, parse_in, parse_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mention {
    /// A table, a view or a stream.
    Read(ObjectName),
    /// A table that is filled, changed or refreshed.
    Write(ObjectName),
    ReadStage(ObjectName),
    WriteStage(ObjectName),
    /// It may be a built-in one.
    Function(ObjectName),
    Procedure(ObjectName),
    Task(ObjectName),
    /// It bears on the names that follow.
    Use(Use),
}

impl Mention {
    /// Whether it reads or writes rows, which takes a warehouse.
    pub fn touches_rows(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Write(_) | Self::ReadStage(_))
    }
}

/// Those of a query, a block or any other statement, in their order.
pub fn in_statement(text: &str) -> Vec<Mention> {
    collect(|found| found.text(text))
}

pub fn in_parsed(statement: &Statement) -> Vec<Mention> {
    collect(|found| found.statement(statement))
}

pub fn in_expression(text: &str) -> Vec<Mention> {
    collect(|found| parse_expression(text).iter().for_each(|it| found.tree(it)))
}

pub fn in_function_body(text: &str) -> Vec<Mention> {
    collect(|found| parse_function_body(text).iter().for_each(|it| found.tree(it)))
}

pub fn in_procedure_body(text: &str) -> Vec<Mention> {
    collect(|found| parse_block(text).iter().for_each(|it| found.block(it)))
}

fn collect(look: impl FnOnce(&mut Found)) -> Vec<Mention> {
    let mut found = Found::default();
    look(&mut found);
    found.mentions
}

/// Gives each `IDENTIFIER(variable)` a name that stands for nothing.
struct Unnamed;

impl Variables for Unnamed {
    fn has(&self, _: &str) -> bool {
        false
    }

    fn literal(&self, _: &str) -> Result<OptionValue> {
        Ok(OptionValue::Text("\"<the value of a variable>\"".into()))
    }
}

#[derive(Default)]
struct Found {
    mentions: Vec<Mention>,
    /// Of the queries around the current place, from the outermost in.
    scopes: Vec<Scope>,
}

/// The CTEs of one query. They are its first subqueries to be visited.
struct Scope {
    visible: Vec<String>,
    /// Each with whether it can see itself.
    coming: VecDeque<(String, bool)>,
}

impl Found {
    fn tree(&mut self, tree: &impl Visit) {
        let _ = tree.visit(self);
    }

    fn text(&mut self, text: &str) {
        if let Ok(parsed) = parse_in(&Source::new(text), &Unnamed) {
            self.statement(&parsed.statement);
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Query(query) => self.tree(query),
            Statement::Insert(insert) => {
                self.tree(&insert.query);
                self.write(&insert.table);
            }
            Statement::MultiInsert(insert) => {
                self.tree(&insert.query);
                insert.branches.iter().for_each(|branch| self.tree(&branch.condition));
                let targets = insert.branches.iter().flat_map(|branch| &branch.targets);
                for target in targets.chain(&insert.otherwise) {
                    self.tree(&target.values);
                    self.write(&target.table);
                }
            }
            Statement::Update(update) => {
                self.tree(&update.assignments);
                self.tree(&update.from);
                self.tree(&update.selection);
                self.target(&update.table);
            }
            Statement::Delete(delete) => {
                self.tree(&delete.from);
                self.tree(&delete.selection);
                self.target(&delete.table);
            }
            Statement::Merge(merge) => {
                self.tree(&merge.source);
                self.tree(&merge.on);
                for clause in &merge.clauses {
                    self.tree(&clause.condition);
                    match &clause.action {
                        MergeAction::Update(assignments) => self.tree(assignments),
                        MergeAction::Insert { values, .. } => self.tree(values),
                        _ => {}
                    }
                }
                self.target(&merge.table);
            }
            Statement::Truncate(truncate) => self.write(&truncate.table),
            Statement::Refresh(refresh) => refresh.names.iter().for_each(|name| self.write(name)),
            Statement::CreateTable(create) => {
                match &create.source {
                    TableSource::Query { query, .. } | TableSource::Template(query) => {
                        self.tree(query)
                    }
                    TableSource::Clone { source, .. } => {
                        self.mentions.push(Mention::Read(source.clone()));
                    }
                    TableSource::Columns(_) | TableSource::Mirror { .. } | TableSource::Like(_) => {
                        return;
                    }
                }
                self.write(&create.name);
            }
            Statement::Files(statement) => match &**statement {
                FileStatement::Load(load) => {
                    self.stage(&load.files.location, Mention::ReadStage);
                    self.write(&load.table);
                }
                FileStatement::Unload(unload) => {
                    self.tree(&unload.query);
                    self.stage(&unload.location, Mention::WriteStage);
                }
                _ => {}
            },
            Statement::Task(task) => {
                if let TaskStatement::Execute { name, .. } = &**task {
                    self.mentions.push(Mention::Task(name.clone()));
                }
            }
            Statement::Block(block) => self.block(block),
            Statement::Tagged(create, _) => self.statement(create),
            Statement::Chain(parts) => parts.iter().for_each(|part| self.statement(part)),
            Statement::Call(call) => {
                self.tree(&call.arguments);
                self.mentions.push(Mention::Procedure(call.name.clone()));
            }
            Statement::ExecuteImmediate(execute) => {
                self.tree(&execute.text);
                self.tree(&execute.using);
                string(&execute.text).iter().for_each(|text| self.text(text));
            }
            Statement::Use(target) => self.mentions.push(Mention::Use(target.clone())),
            _ => {}
        }
    }

    fn block(&mut self, block: &Block) {
        self.steps(&block.declarations);
        self.steps(&block.body);
        block.handlers.iter().for_each(|handler| self.steps(&handler.body));
    }

    fn steps(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.action(&step.action));
    }

    fn action(&mut self, action: &Action) {
        match action {
            Action::Block(block) => self.block(block),
            Action::Sql { statement: part, .. }
            | Action::Variable { value: Some(part), .. }
            | Action::Cursor { rows: RowSource::Query(part), .. }
            | Action::ResultSet { statement: Some(part), .. }
            | Action::Assign { value: part, .. }
            | Action::Log(part)
            | Action::Return(Some(part)) => self.fragment(part),
            Action::Open { using, .. } => using.iter().for_each(|part| self.fragment(part)),
            Action::Branch { operand, arms, otherwise } => {
                operand.iter().for_each(|part| self.fragment(part));
                for (condition, steps) in arms {
                    self.fragment(condition);
                    self.steps(steps);
                }
                self.steps(otherwise);
            }
            Action::Loop { kind, body, .. } => {
                match kind {
                    LoopKind::While(part)
                    | LoopKind::Until(part)
                    | LoopKind::Rows { rows: RowSource::Query(part), .. } => self.fragment(part),
                    LoopKind::Count { from, to, .. } => {
                        self.fragment(from);
                        self.fragment(to);
                    }
                    LoopKind::Forever | LoopKind::Rows { .. } => {}
                }
                self.steps(body);
            }
            _ => {}
        }
    }

    /// A statement, perhaps in parentheses, or else an expression.
    fn fragment(&mut self, fragment: &Fragment) {
        match fragment.unwrapped().as_ref().unwrap_or(fragment).statement(&Unnamed) {
            Ok(parsed) => self.statement(&parsed.statement),
            Err(_) => fragment.expression(&Unnamed).iter().for_each(|it| self.tree(it)),
        }
    }

    fn write(&mut self, name: &ObjectName) {
        self.mentions.push(Mention::Write(name.clone()));
    }

    fn target(&mut self, table: &ast::TableFactor) {
        if let ast::TableFactor::Table { name, .. } = table {
            self.mentions.extend(object_name(name).map(Mention::Write));
        }
    }

    fn read(&mut self, name: Result<ObjectName>) {
        let is_cte = |name: &ObjectName| {
            name.schema.is_none() && self.scopes.iter().any(|it| it.visible.contains(&name.name))
        };
        let name = name.ok().filter(|name| !is_cte(name));
        self.mentions.extend(name.map(Mention::Read));
    }

    fn stage(&mut self, location: &Location, mention: fn(ObjectName) -> Mention) {
        if let Root::Stage(name) = &location.root {
            self.mentions.push(mention(name.clone()));
        }
    }

    /// Whether the word is a location.
    fn read_stage(&mut self, word: &ast::Ident) -> bool {
        let Some(Ok(location)) = stage_text(word).map(parse_location) else { return false };
        self.stage(&location, Mention::ReadStage);
        true
    }
}

impl Visitor for Found {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if let Some(outer) = self.scopes.last_mut()
            && let Some((name, true)) = outer.coming.front()
        {
            outer.visible.push(name.clone());
        }
        let coming = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| {
            let name = fold(&cte.alias.name);
            let is_recursive = recursive_terms(&cte.query, &name).is_some();
            (name, is_recursive)
        });
        self.scopes.push(Scope { visible: Vec::new(), coming: coming.collect() });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.visible.extend(outer.coming.pop_front().map(|(name, _)| name));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &ast::TableFactor) -> ControlFlow<()> {
        match factor {
            ast::TableFactor::Table { name, args, .. } => match (&name.0[..], args) {
                ([ast::ObjectNamePart::Identifier(word)], _) if self.read_stage(word) => {}
                (_, Some(args)) => self.read(boundary_argument(args)),
                (_, None) => self.read(object_name(name)),
            },
            ast::TableFactor::TableFunction { expr, .. } => {
                string(expr).iter().for_each(|name| self.read(parse_name(name)));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        match expr {
            ast::Expr::Identifier(word) => _ = self.read_stage(word),
            ast::Expr::Function(call) => match object_name(&call.name) {
                Ok(name) if name.name == "SYSTEM$STREAM_HAS_DATA" => {
                    let stream = only_argument(call).and_then(string);
                    let stream = stream.and_then(|name| parse_name(&name).ok());
                    self.mentions.extend(stream.map(Mention::Read));
                }
                name => self.mentions.extend(name.map(Mention::Function)),
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn only_argument(call: &ast::Function) -> Option<&ast::Expr> {
    let ast::FunctionArguments::List(list) = &call.args else { return None };
    match &list.args[..] {
        [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(argument))] => Some(argument),
        _ => None,
    }
}

fn string(expr: &ast::Expr) -> Option<String> {
    if let ast::Expr::Value(literal) = expr { literal.value.clone().into_string() } else { None }
}
