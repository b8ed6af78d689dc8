//! Calls of the functions that users write in SQL. Each is inlined, so a plan never shows one.
//!
//! The arguments are bound where the call is, and the body by a planner of its own, in which a name
//! can only be an argument or something that the body itself reads. So neither captures a name of
//! the other. Within the body's queries, the caller's columns become outer references, and the call
//! is then a correlated subquery like any other.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, TableReference};
use datafusion::logical_expr::{Expr, ExprSchemable};
use snowmelt_functions::{self as functions, HigherOrder, Typed, from_datafusion, to_datafusion};
use snowmelt_types::{Column, ColumnType, Error, ErrorKind, ObjectName, QualifiedName, Result};

use super::call::plain_arguments;
use super::constant::is_constant;
use super::errors::{Locate, name_start, refuse_any};
use super::expr::unnested;
use super::from::{qualify, reference};
use super::ledger::QUERY_NESTING;
use super::planner::{Field, Planner, Rows};
use super::policy::{AppliedPolicy, Definer, discreet};
use super::scope::Scope;
use super::subquery::subquery_of;
use super::{Binder, window};
use crate::names::{fold, object_name};
use crate::overload::{Choice, choose};
use crate::parse::parse_function_body;
use crate::statement::{ObjectKind, Returns, Routine};
use crate::{ast, select_of};

/// A call whose overload is chosen.
struct Application {
    name: QualifiedName,
    routine: Routine,
    body: ast::Expr,
    /// For each parameter, its value, unless it takes its default.
    values: Vec<Option<Typed>>,
    /// Whose rights its body has, unless it is only being checked.
    definer: Option<Definer>,
    is_policy: bool,
}

impl Binder<'_> {
    /// Binds a function's body, as a call with NULLs would.
    pub fn check_function(&self, name: &QualifiedName, routine: &Routine) -> Result<()> {
        let parameters = routine.parameters.iter();
        let values = parameters.map(|it| it.default.is_none().then(Typed::null)).collect();
        let call = Application::new(name.clone(), routine.clone(), values)?;
        self.with_planner(|planner| match routine.returns {
            Returns::Value(_) => Scope::for_select(planner, &[], &[]).inline(call).map(drop),
            Returns::Table(_) => planner.inline_table(call).map(drop),
        })
    }
}

impl Application {
    fn new(name: QualifiedName, routine: Routine, values: Vec<Option<Typed>>) -> Result<Self> {
        let body = parse_function_body(&routine.body).map_err(|error| error.at(None))?;
        Ok(Self { name, routine, body, values, definer: None, is_policy: false })
    }

    fn reference(&self) -> TableReference {
        let name = self.routine.signature(&self.name.name);
        reference(&QualifiedName { name, ..self.name.clone() })
    }

    /// Binds with the planner of the body, whose arguments have their declared types.
    fn within<T>(
        &self,
        caller: &Planner<'_>,
        bind: impl FnOnce(&Planner<'_>) -> Result<T>,
    ) -> Result<T> {
        let name = &self.name;
        let namespace = self.name.namespace();
        if caller.views.contains(&self.reference()) {
            return Err(Error::invalid(format!(
                "Function '{name}' is defined in terms of itself."
            )));
        }
        let _level = caller.ledger.descend(QUERY_NESTING)?;
        let owner = self.definer.as_ref().map(|it| it.owner.clone());
        let _acting = owner.as_ref().map(|owner| caller.acting_as(owner));
        let planner = Planner {
            namespace: &namespace,
            invoker: owner.filter(|_| !self.is_policy).or(caller.invoker.clone()),
            views: caller.views.iter().cloned().chain([self.reference()]).collect(),
            reading: caller.reading.clone(),
            ..Planner::new(caller.binder, caller.ledger)
        };
        let arguments = self.routine.parameters.iter().zip(&self.values).map(|(it, value)| {
            let value = match (value, &it.default) {
                (Some(value), _) => value.clone(),
                (None, Some(default)) => {
                    let value = Scope::new(&planner, &[]).row_value(default, "DEFAULT")?;
                    refuse_any(&[(!is_constant(&value.expr), "a default that is no constant")])?;
                    value
                }
                (None, None) => Typed::null(),
            };
            Ok((it.name.clone(), as_declared(value, it.column_type, functions::cast)?))
        });
        let arguments = arguments.collect::<Result<_>>();
        let bound = arguments.and_then(|arguments| bind(&Planner { arguments, ..planner.clone() }));
        let bound =
            bound.map_err(|it| if self.definer.is_some() { it.without_suggestion() } else { it });
        // The position is in the function's own text.
        bound.map_err(|error| match caller.views.len() {
            _ if self.definer.as_ref().is_some_and(|it| it.is_secret) => discreet(error, name),
            _ if self.is_policy
                && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) =>
            {
                Error::invalid(
                    "A policy's body uses something that is gone, or that its owner may not use.",
                )
                .with_code("002037", "42601")
            }
            ..4 => error.at(None).context(format!("In function '{name}'")),
            _ => error.at(None),
        })
    }
}

impl Planner<'_> {
    /// The overloads that a name stands for.  A built-in function comes before them.
    fn user_functions(&self, name: &ObjectName) -> Result<Option<(QualifiedName, Vec<Routine>)>> {
        let plain = name.name.as_str();
        let is_built_in = functions::is_scalar(plain)
            || functions::is_aggregate(plain)
            || window::is_window_function(plain)
            || HigherOrder::named(plain).is_some();
        if is_built_in && name.schema.is_none() {
            return Ok(None);
        }
        let Ok(name) = self.search(ObjectKind::Function, name) else { return Ok(None) };
        let overloads = self.binder.catalog.functions(&name)?;
        Ok((!overloads.is_empty()).then_some((name, overloads)))
    }

    /// The rows of `TABLE(f(...))`, if a user wrote `f`.
    pub fn user_table(&self, factor: &ast::TableFactor, before: &[Field]) -> Result<Option<Rows>> {
        let ast::TableFactor::TableFunction { expr: ast::Expr::Function(call), alias } = factor
        else {
            return Ok(None);
        };
        if object_name(&call.name)?.to_string() == "GETNEXTVAL" {
            return Err(Error::unsupported("GETNEXTVAL")
                .with_hint("Give name.NEXTVAL an alias in a subquery.")
                .at(name_start(&call.name)));
        }
        let mut lateral: Planner<'_> = self.clone();
        lateral.outer.push(before);
        let rows = Scope::new(&lateral, &[]).application(call).and_then(|found| {
            let Some(found) = found else { return Ok(None) };
            let name = ObjectName { database: None, schema: None, name: found.name.name.clone() };
            qualify(self.inline_table(found)?, Some(name), alias.as_ref()).map(Some)
        });
        rows.located(name_start(&call.name))
    }

    fn inline_table(&self, call: Application) -> Result<Rows> {
        let (Returns::Table(columns), name) = (&call.routine.returns, &call.name) else {
            return Err(Error::invalid(format!("'{}' is not a table function.", call.name)));
        };
        let ast::Expr::Subquery(query) = unnested(&call.body) else {
            return Err(Error::invalid(format!("The body of '{name}' must be a query.")));
        };
        if call.values.iter().flatten().any(|value| value.expr.is_volatile()) {
            return Err(Error::unsupported("a random value as the argument of a table function")
                .with_hint("Compute the value in a subquery."));
        }
        let secure = call.definer.as_ref().filter(|it| it.is_secure);
        // A barrier cannot hold the caller's columns.
        let is_lateral = call
            .values
            .iter()
            .flatten()
            .any(|value| value.expr.contains_outer() || value.expr.any_column_refs());
        refuse_any(&[(
            is_lateral && secure.is_some_and(|it| it.is_secret),
            "a column as the argument of another role's secure table function",
        )])?;
        call.within(self, |planner| {
            let mut rows = planner.query(query)?;
            if secure.is_some() && !is_lateral {
                rows.plan = planner.barrier(rows.plan)?;
            }
            let declared = columns.len();
            let found = rows.fields.len();
            if declared != found {
                let problem = format!("It declares {declared} columns, but its query has {found}.");
                return Err(Error::invalid(problem));
            }
            let values = rows.fields.iter().zip(columns).map(|(field, column)| {
                let value = as_declared(field.value(), column.column_type, functions::assign);
                Ok((column.name.clone(), value.map_err(|error| error.context(&column.name))?))
            });
            planner.output(rows.plan.clone(), values.collect::<Result<_>>()?)
        })
    }
}

impl Scope<'_> {
    /// A call of any function.
    pub fn any_call(&mut self, call: &ast::Function) -> Result<Typed> {
        match self.user_call(call)? {
            Some(value) => Ok(value),
            None => self.call(&self.with_null_order(call)),
        }
    }

    /// Kept apart, so that the frames of nested built-in calls stay small.
    #[inline(never)]
    fn user_call(&mut self, call: &ast::Function) -> Result<Option<Typed>> {
        self.application(call)?.map(|found| self.inline(found)).transpose()
    }

    fn application(&mut self, call: &ast::Function) -> Result<Option<Application>> {
        let Some((name, mut overloads)) = self.planner.user_functions(&object_name(&call.name)?)?
        else {
            return Ok(None);
        };
        let mut values = Vec::new();
        let mut names = Vec::new();
        for (name, value) in plain_arguments(call)? {
            if name.is_none() && !names.is_empty() {
                return Err(Error::invalid("Named arguments come after the others."));
            }
            names.extend(name.map(|name| name.value.to_ascii_uppercase()));
            values.push(self.expr(value)?);
        }
        let Choice { overload, given } =
            choose("function", &name, &Vec::from_iter(&overloads), &values, &names)?;
        let values = given.iter().map(|index| index.map(|at| values[at].clone())).collect();
        let call = Application::new(name, overloads.swap_remove(overload), values)?;
        let overload =
            QualifiedName { name: call.routine.signature(&call.name.name), ..call.name.clone() };
        Ok(Some(Application { definer: self.planner.binder.catalog.call(&overload)?, ..call }))
    }

    pub fn apply_policy(&mut self, policy: &AppliedPolicy, values: Vec<Typed>) -> Result<Typed> {
        let call = Application::new(
            policy.name.clone(),
            policy.routine.clone(),
            values.into_iter().map(Some).collect(),
        )?;
        self.inline(Application {
            definer: Some(Definer {
                owner: policy.owner.clone(),
                is_secure: false,
                is_secret: false,
            }),
            is_policy: true,
            ..call
        })
    }

    fn inline(&mut self, mut call: Application) -> Result<Typed> {
        let Returns::Value(result) = call.routine.returns else {
            return Err(Error::invalid(format!("'{}' is a table function.", call.name))
                .with_hint("Call it in FROM, as TABLE(name(...))."));
        };
        call.body = without_select(call.body)?;
        let has_query = has_query(&call.body);
        for (parameter, value) in call.routine.parameters.iter().zip(&mut call.values) {
            let Some(value) = value else { continue };
            if has_query || mentions(&call.body, &parameter.name) > 1 {
                *value = self.reusable(value.clone())?;
            }
        }
        let fields = self.hidden_fields()?;
        let mut draws = self.draws.take();
        let value = call.within(self.planner, |planner| {
            let mut scope = Scope::new(planner, &fields);
            scope.draws = draws.take();
            let value = scope.row_value(&call.body, "the body of a function");
            draws = scope.draws;
            as_declared(value?, result, functions::assign)
        });
        self.draws = draws;
        value
    }

    /// The columns that an argument can read, in a form that no name reaches.
    fn hidden_fields(&self) -> Result<Vec<Field>> {
        let hidden =
            |id: &str, column_type| Field { merged: true, ..Field::new("", id, column_type) };
        let mut fields =
            Vec::from_iter(self.fields.iter().map(|it| hidden(&it.id, it.column_type)));
        for draw in self.draws.iter().flatten() {
            let data_type = draw.expr.get_type(&DFSchema::empty()).map_err(from_datafusion)?;
            fields.push(hidden(&draw.id, ColumnType::from_arrow(&data_type)));
        }
        Ok(fields)
    }

    /// In a function's body, an argument hides a column of the same name.
    pub fn argument_or_column(&mut self, word: &ast::Ident) -> Result<Typed> {
        if let Some((_, value)) =
            self.lambda_parameters.iter().rfind(|(name, _)| *name == fold(word))
        {
            return Ok(value.clone());
        }
        let is_named = |name: &str| name.eq_ignore_ascii_case(&word.value);
        let Some((_, value)) = self.planner.arguments.iter().find(|(name, _)| is_named(name))
        else {
            return self.identifier(std::slice::from_ref(word));
        };
        match self.planner.outer.first() {
            Some(caller) => Ok(value.with_expr(from_within(value.expr.clone(), caller)?)),
            None => Ok(value.clone()),
        }
    }
}

/// As in Snowflake, a function ignores the precision, scale and length that it declares.
fn as_declared(
    value: Typed,
    declared: ColumnType,
    convert: fn(Typed, ColumnType) -> Result<Typed>,
) -> Result<Typed> {
    use ColumnType::{Int, Number, Varchar};
    match (value.column_type, declared) {
        (Some(Int | Number { .. }), Int | Number { .. }) => Ok(value),
        (_, Varchar { .. }) => convert(value, ColumnType::TEXT),
        _ => convert(value, declared),
    }
}

/// An expression over the caller's columns, as a subquery has to write it.
fn from_within(expr: Expr, caller: &[Field]) -> Result<Expr> {
    let moved = expr.transform_up(|mut part| {
        if let Expr::Column(column) = &part {
            let field = caller.iter().find(|field| field.id == column.name);
            let Some((field, column_type)) = field.and_then(|it| Some((it, it.column_type?)))
            else {
                let feature =
                    "an aggregate or a window as the argument of a function that has a query";
                return Err(to_datafusion(
                    Error::unsupported(feature).with_hint("Compute the value in a subquery."),
                ));
            };
            let field = Arc::new(Column::new(&field.id, column_type).field());
            return Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column.clone())));
        }
        if subquery_of(&part).is_none() {
            return Ok(Transformed::no(part));
        }
        // A subquery lists only what it reads of the query that it is directly in.
        match &mut part {
            Expr::ScalarSubquery(inner) => inner.outer_ref_columns.clear(),
            Expr::Exists(it) => it.subquery.outer_ref_columns.clear(),
            Expr::InSubquery(it) => it.subquery.outer_ref_columns.clear(),
            Expr::SetComparison(it) => it.subquery.outer_ref_columns.clear(),
            _ => {}
        }
        Ok(Transformed::yes(part))
    });
    Ok(moved.map_err(from_datafusion)?.data)
}

/// `SELECT x` and nothing more is `x`, which needs no join.
fn without_select(body: ast::Expr) -> Result<ast::Expr> {
    use ast::SelectItem::{ExprWithAlias, UnnamedExpr};
    if let ast::Expr::Subquery(query) = unnested(&body)
        && let ast::SetExpr::Select(select) = &*query.body
        && let [UnnamedExpr(expr) | ExprWithAlias { expr, .. }] = &select.projection[..]
    {
        let mut bare = select_of(expr.clone(), "")?;
        if let ast::SetExpr::Select(bare) = &mut *bare.body {
            bare.projection.clone_from(&select.projection);
        }
        if bare == *query {
            return Ok(expr.clone());
        }
    }
    Ok(body)
}

pub fn has_query(body: &ast::Expr) -> bool {
    use ast::Expr::{Exists, Function, InSubquery, Subquery};
    let found = ast::visit_expressions(body, |part| match part {
        Subquery(_) | Exists { .. } | InSubquery { .. } => ControlFlow::Break(()),
        Function(ast::Function { args: ast::FunctionArguments::Subquery(_), .. }) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

fn mentions(body: &ast::Expr, argument: &str) -> usize {
    let mut count = 0;
    let _ = ast::visit_expressions(body, |part| {
        if matches!(part, ast::Expr::Identifier(word) if fold(word).eq_ignore_ascii_case(argument))
        {
            count += 1;
        }
        ControlFlow::<()>::Continue(())
    });
    count
}
