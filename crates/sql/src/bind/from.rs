//! The things that FROM can name: tables, views, CTEs, subqueries and table functions.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use snowmelt_types::{Error, ErrorKind, ObjectName, QualifiedName, Result};

use super::call::plain_arguments;
use super::errors::{Locate, name_start, query_start, refuse_any, start};
use super::flatten::Expansion;
use super::function_names::misspelt_table_function;
use super::ledger::QUERY_NESTING;
use super::planner::{Field, Planner, Reading, Rows};
use super::policy::{Definer, discreet};
use super::{Argument, Relation, TableVersion, plan};
use crate::ast;
use crate::names::{fold, from_parts, object_name, position};
use crate::statement::ObjectKind;

const BOUNDARY: &str = "DYNAMIC_TABLE_REFRESH_BOUNDARY";
/// What DUAL stands for, unless the user has made something of that name.
const DUAL: &str = "SELECT NULL AS column1";

/// The supported parts of `ast::TableFactor::Table`.
pub struct TableName<'t> {
    pub name: &'t ast::ObjectName,
    pub alias: Option<&'t ast::TableAlias>,
    pub args: Option<&'t ast::TableFunctionArgs>,
    pub version: Option<&'t ast::TableVersion>,
    pub sample: Option<&'t ast::TableSampleKind>,
}

impl<'t> TableName<'t> {
    pub fn of(factor: &'t ast::TableFactor) -> Result<Option<Self>> {
        let ast::TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } = factor
        else {
            return Ok(None);
        };
        refuse_any(&[
            (!with_hints.is_empty() || !index_hints.is_empty(), "table hints"),
            (*with_ordinality, "WITH ORDINALITY"),
            (!partitions.is_empty(), "PARTITION after a table"),
            (json_path.is_some(), "a path after a table's name"),
        ])
        .located(name_start(name))?;
        Ok(Some(Self {
            name,
            alias: alias.as_ref(),
            args: args.as_ref(),
            version: version.as_ref(),
            sample: sample.as_ref(),
        }))
    }
}

impl Planner<'_> {
    /// `items` are the select list, whose aliases a nested join's condition may use.
    /// `before` are the columns that LATERAL may read.
    pub fn factor(
        &self,
        factor: &ast::TableFactor,
        before: &[Field],
        items: &[ast::SelectItem],
    ) -> Result<Rows> {
        use ast::TableFactor as F;
        if let Some(table) = TableName::of(factor)? {
            let rows = self.named(&table).and_then(|rows| self.sample(rows, table.sample));
            return rows.located(name_start(table.name));
        }
        if let Some(call) = Expansion::of(factor)? {
            let nothing = Rows { plan: plan::one_row()?, fields: Vec::new() };
            return self.expand(nothing, before, &call, false);
        }
        if let Some(rows) = self.user_table(factor, before)? {
            return Ok(rows);
        }
        match factor {
            F::Derived { lateral, subquery, alias, sample } => {
                let rows = self.query_within(if *lateral { before } else { &[] }, subquery)?;
                let rows = self.for_readers(rows, false)?;
                let rows = self.sample(rows, sample.as_ref()).located(query_start(subquery))?;
                qualify(rows, None, alias.as_ref())
            }
            F::NestedJoin { table_with_joins, alias } => {
                let _level = self.ledger.descend(QUERY_NESTING)?;
                let mut rows = self.joins(table_with_joins, before, items)?;
                if alias.is_none() {
                    return Ok(rows);
                }
                rows.fields.retain(|field| !field.merged);
                qualify(rows, None, alias.as_ref())
            }
            F::TableFunction { expr, alias } => {
                self.table_expression(expr, alias.as_ref()).located(start(expr))
            }
            F::Function { name, .. } => {
                let called = object_name(name)?;
                let refused = || Error::unsupported(format!("LATERAL {called}"));
                Err(misspelt_table_function(&called.name)
                    .unwrap_or_else(refused)
                    .at(name_start(name)))
            }
            F::Pivot { .. } => self.pivot(factor, before),
            F::Unpivot { .. } => self.unpivot(factor, before),
            F::MatchRecognize { .. } => self.match_recognize(factor, before),
            F::SemanticView { .. } => Err(Error::unsupported("SEMANTIC_VIEW")),
            _ => Err(Error::unsupported(format!("{factor} in FROM"))),
        }
    }

    fn named(&self, table: &TableName<'_>) -> Result<Rows> {
        if let Some(rows) = self.staged(table)? {
            return qualify(rows, None, table.alias);
        }
        let name = object_name(table.name)?;
        let (name, reading) = match (table.args, table.version) {
            (None, None) => (name, None),
            (None, Some(version)) => {
                (name, Some(Reading::Version(Box::new(self.version(version)?))))
            }
            (Some(args), None) if name.schema.is_none() && name.name == BOUNDARY => {
                (boundary_argument(args)?, Some(Reading::Boundary))
            }
            (Some(_), _) => {
                return Err(Error::unsupported(format!("{name}(...) in FROM"))
                    .with_hint("A table function is written TABLE(name(...))."));
            }
        };
        self.read(name, reading, table.alias)
    }

    /// Reads a CTE, a table or a view. `reading` is what this reference itself asks for.
    pub fn read(
        &self,
        name: ObjectName,
        reading: Option<Reading>,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Rows> {
        let cte = self.ctes.iter().rfind(|cte| name.schema.is_none() && cte.name == name.name);
        match (cte, reading) {
            (Some(cte), None) => qualify(self.read_again(&cte.rows)?, Some(name), alias),
            (Some(_), Some(_)) => {
                Err(Error::unsupported(format!("AT, BEFORE, CHANGES or {BOUNDARY} on a CTE"))
                    .with_hint("Put it on the tables that the CTE reads."))
            }
            (None, reading) => {
                let is_dual = reading.is_none() && name.schema.is_none() && name.name == "DUAL";
                let name = match self.search(ObjectKind::Table, &name) {
                    Err(_) if is_dual => return qualify(self.dual()?, Some(name), alias),
                    found => found?,
                };
                let reading = reading.unwrap_or_else(|| self.reading.clone());
                let rows = self.stored(&name, reading, is_dual)?;
                qualify(rows, Some(in_full(name)), alias)
            }
        }
    }

    fn dual(&self) -> Result<Rows> {
        self.query(&*crate::parse_query(DUAL)?)
    }

    fn stored(&self, name: &QualifiedName, reading: Reading, is_dual: bool) -> Result<Rows> {
        let protection = match self.binder.catalog.protection(name) {
            Err(error) if is_dual && error.kind() == ErrorKind::NotFound => return self.dual(),
            protection => protection?,
        };
        let mut rows = self.protected(self.unprotected(name, reading, is_dual)?, &protection)?;
        if !protection.policies.is_empty() {
            rows.plan =
                plan::project(rows.plan, rows.fields.iter().map(|field| plan::column(&field.id)))?;
        }
        Ok(rows)
    }

    fn unprotected(&self, name: &QualifiedName, reading: Reading, is_dual: bool) -> Result<Rows> {
        if let Some(rows) = self.known_view(&reference(name), &reading)? {
            return self.read_again(&rows);
        }
        let catalog = self.binder.catalog;
        let relation = match &reading {
            Reading::Current => catalog.relation(name, None),
            Reading::Version(version) => catalog.relation(name, Some(TableVersion::clone(version))),
            Reading::Boundary => catalog.boundary(name),
        };
        match relation {
            Err(error) if is_dual && error.kind() == ErrorKind::NotFound => self.dual(),
            found => self.relation(found?, reference(name), reading),
        }
    }

    /// A view that the statement has read before. Its later readers share one plan.
    fn known_view(&self, name: &TableReference, reading: &Reading) -> Result<Option<Rows>> {
        let mut views = self.ledger.views.borrow_mut();
        let mut readings = views.get_mut(name).into_iter().flatten();
        let Some((_, rows)) = readings.find(|(known, _)| known == reading) else { return Ok(None) };
        *rows = self.for_readers(rows.clone(), true)?;
        Ok(Some(rows.clone()))
    }

    pub fn relation(
        &self,
        relation: Relation,
        name: TableReference,
        reading: Reading,
    ) -> Result<Rows> {
        match relation {
            Relation::Table { columns, provider } => {
                let types = columns.iter().map(|column| (&column.name, Some(column.column_type)));
                let fields = self.fresh_fields(types)?;
                let plan = scan(name, provider, fields.iter().map(|field| field.id.as_str()))?;
                Ok(Rows { plan, fields })
            }
            Relation::Hiding { relation, hidden } => {
                let mut rows = self.relation(*relation, name, reading)?;
                rows.fields.iter_mut().for_each(|it| it.is_hidden |= hidden.contains(&it.name));
                Ok(rows)
            }
            Relation::Extended { relation, extras } => {
                self.extended(self.relation(*relation, name, reading)?, &extras)
            }
            Relation::View { query, column_names, namespace, settings, definer } => {
                let Definer { owner, is_secure, is_secret } = definer;
                let _acting = self.acting_as(&owner);
                let inner = Planner {
                    namespace: &namespace,
                    reading,
                    invoker: Some(owner),
                    ..Planner::new(self.binder, self.ledger)
                };
                let bind = || {
                    self.view(
                        inner,
                        name.clone(),
                        &query,
                        &column_names.unwrap_or_default(),
                        is_secure,
                    )
                };
                let rows = match settings {
                    Some(settings) => settings.within(bind),
                    None => bind(),
                };
                rows.map_err(|error| match error.kind() {
                    _ if is_secret => discreet(error, &name),
                    ErrorKind::Denied => error.with_code("002037", "42601"),
                    _ => error.without_suggestion(),
                })
            }
        }
    }

    /// `inner` is the planner of its query.
    fn view(
        &self,
        inner: Planner<'_>,
        name: TableReference,
        query: &ast::Query,
        column_names: &[String],
        is_secure: bool,
    ) -> Result<Rows> {
        if self.views.contains(&name) {
            return Err(Error::invalid(format!("View '{name}' is defined in terms of itself.")));
        }
        let views = self.views.iter().cloned().chain([name.clone()]).collect();
        let planner = Planner { views, ..inner };
        let rows = planner.query(query).and_then(|rows| rename(rows, column_names));
        let rows = rows
            .and_then(|rows| match is_secure {
                true => Ok(Rows { plan: planner.barrier(rows.plan)?, ..rows }),
                false => planner.for_readers(rows, false),
            })
            .map_err(|error| {
                // The position is in the view's own text. Of a long chain, only the first views are named.
                let error = error.at(None);
                if self.views.len() < 4 {
                    error.context(format!("In view '{name}'"))
                } else {
                    error
                }
            })?;
        let mut known = self.ledger.views.borrow_mut();
        known.entry(name).or_default().push((planner.reading, rows.clone()));
        Ok(rows)
    }

    /// `TABLE(function(...))` or `TABLE('name')`.
    fn table_expression(&self, expr: &ast::Expr, alias: Option<&ast::TableAlias>) -> Result<Rows> {
        let ast::Expr::Function(function) = expr else {
            return match self.constant(expr)?.try_as_str() {
                Some(Some(text)) => {
                    let name = crate::parse_name(text).map_err(|error| error.at(None))?;
                    self.read(name, None, alias)
                }
                _ => Err(Error::invalid("TABLE(...) takes a table function or a table's name.")),
            };
        };
        let name = object_name(&function.name)?;
        let is_validate = name.schema.is_none() && name.name == "VALIDATE";
        let args = plain_arguments(function)?.into_iter().map(|(name, value)| {
            let value = match value {
                // It names its table bare.
                ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) if is_validate => {
                    value.to_string().into()
                }
                _ => self.constant(value)?,
            };
            Ok(Argument { name: name.map(fold), value })
        });
        let relation = self.binder.catalog.table_function(&name, args.collect::<Result<_>>()?)?;
        let rows =
            self.relation(relation, TableReference::bare(&*name.name), self.reading.clone())?;
        qualify(rows, Some(name), alias)
    }
}

pub fn boundary_argument(args: &ast::TableFunctionArgs) -> Result<ObjectName> {
    use ast::{FunctionArg::Unnamed, FunctionArgExpr};
    let ast::TableFunctionArgs { args, settings } = args;
    match (args.as_slice(), settings) {
        ([Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(name)))], None) => {
            from_parts(vec![fold(name)])
        }
        ([Unnamed(FunctionArgExpr::Expr(ast::Expr::CompoundIdentifier(parts)))], None) => {
            from_parts(parts.iter().map(fold).collect())
        }
        _ => Err(Error::invalid(format!("{BOUNDARY} takes the name of one table or view."))),
    }
}

pub fn reference(name: &QualifiedName) -> TableReference {
    TableReference::full(&*name.database, &*name.schema, &*name.name)
}

pub fn in_full(QualifiedName { database, schema, name }: QualifiedName) -> ObjectName {
    ObjectName { database: Some(database), schema: Some(schema), name }
}

/// Scans a whole table, and shows as many of its columns as there are `ids`.
pub fn scan<'i>(
    name: TableReference,
    provider: Arc<dyn TableProvider>,
    ids: impl Iterator<Item = &'i str>,
) -> Result<LogicalPlan> {
    let scan = plan::build(LogicalPlanBuilder::scan(name, provider_as_source(provider), None))?;
    let columns = scan.schema().columns().into_iter().zip(ids);
    plan::project(scan, columns.map(|(column, id)| Expr::Column(column).alias(id)))
}

/// Makes rows a table of FROM, known by its alias or else by `name`.
pub fn qualify(
    mut rows: Rows,
    mut name: Option<ObjectName>,
    alias: Option<&ast::TableAlias>,
) -> Result<Rows> {
    if let Some(alias) = alias {
        rows = alias_columns(alias)
            .and_then(|names| rename(rows, &names))
            .located(position(alias.name.span))?;
        name = Some(ObjectName { database: None, schema: None, name: fold(&alias.name) });
    }
    let table = name.map(Rc::new);
    for (field, ordinal) in rows.fields.iter_mut().zip(1..) {
        (field.table, field.ordinal) = (table.clone(), ordinal);
    }
    Ok(rows)
}

pub fn alias_columns(alias: &ast::TableAlias) -> Result<Vec<String>> {
    let ast::TableAlias { explicit: _, name: _, columns, at } = alias;
    refuse_any(&[(at.is_some(), "AT after an alias")])?;
    let name = |ast::TableAliasColumnDef { name, data_type }: &_| {
        refuse_any(&[(data_type.is_some(), "a type in an alias's list of columns")])?;
        Ok(fold(name))
    };
    columns.iter().map(name).collect()
}

/// Applies a list of column names, unless it is empty.
pub fn rename(mut rows: Rows, names: &[String]) -> Result<Rows> {
    let listed = names.len();
    let width = rows.fields.iter().filter(|field| !field.is_hidden).count();
    if listed != 0 && listed != width {
        let message = format!("The list of names has {listed} columns, but the query has {width}.");
        return Err(Error::invalid(message));
    }
    for (field, name) in rows.fields.iter_mut().filter(|field| !field.is_hidden).zip(names) {
        field.name.clone_from(name);
    }
    Ok(rows)
}
