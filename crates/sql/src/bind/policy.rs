//! Whose rights a name is looked up with, and what policies do to the rows that it stands for.
//!
//! A policy is inlined as a function is, directly above the scan. So nothing else in a statement can reach
//! a masked value, and a barrier keeps the reader's conditions away from the rows that are left out.

use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlan, lit};
use snowmelt_functions::{self as functions, Subplan, Typed, from_datafusion};
use snowmelt_types::{ColumnType, Error, ErrorKind, QualifiedName, Result, quote_identifier};

use super::catalog::Catalog;
use super::decorrelate::decorrelate;
use super::plan;
use super::planner::{Field, Planner, Rows, boolean};
use super::scope::Scope;
use crate::ast;
use crate::statement::Routine;

/// What stands between a table's rows and its readers.
#[derive(Default)]
pub struct Protection {
    pub policies: Vec<AppliedPolicy>,
    /// The virtual columns, which are computed again from the masked values.
    pub computed: Vec<(String, ast::Expr)>,
}

pub struct AppliedPolicy {
    pub name: QualifiedName,
    pub owner: String,
    pub routine: Routine,
    /// The one that it masks. A row access policy has none.
    pub column: Option<String>,
    pub arguments: Vec<String>,
}

/// What a policy tells readers apart by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reader {
    pub user: String,
    pub role: String,
    /// Every active role, with the database that it belongs to, if any.
    pub roles: Vec<(Option<String>, String)>,
}

/// Who owns a view or a function, and what it keeps from its reader.
pub struct Definer {
    pub owner: String,
    /// Whether a reader's conditions have to stay outside it.
    pub is_secure: bool,
    /// Whether the reader may not learn what its text names.
    pub is_secret: bool,
}

/// In place of an error that would show some of a secure object's text.
pub fn discreet(error: Error, name: impl std::fmt::Display) -> Error {
    match error.kind() {
        ErrorKind::Cancelled => error,
        kind => Error::new(kind, format!("Failure during expansion of '{name}', which is secure."))
            .with_code("002037", "42601"),
    }
}

/// For as long as it lives, names are looked up with an owner's rights.
pub struct Acting<'a>(&'a dyn Catalog, Option<String>);

impl Drop for Acting<'_> {
    fn drop(&mut self) {
        self.0.act_as(self.1.take());
    }
}

impl<'a> Planner<'a> {
    pub fn acting_as(&self, owner: &str) -> Acting<'a> {
        Acting(self.binder.catalog, self.binder.catalog.act_as(Some(owner.into())))
    }

    pub fn barrier(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let name = TableReference::bare(self.ledger.fresh_id("subplan")?);
        Subplan::barrier(name, plan).read().map_err(from_datafusion)
    }

    /// The plan keeps its columns, and gains one for each masked field.
    pub fn protected(
        &self,
        mut rows: Rows,
        Protection { policies, computed }: &Protection,
    ) -> Result<Rows> {
        if policies.is_empty() {
            return Ok(rows);
        }
        let planner = Planner {
            views: self.views.clone(),
            invoker: self.invoker.clone(),
            ..Planner::new(self.binder, self.ledger)
        };
        let stored = rows.fields.clone();
        let place = |name: &String| {
            stored.iter().position(|field| field.name == *name).ok_or_else(|| {
                Error::invalid(format!(
                    "A policy is on the column {}, which is gone.",
                    quote_identifier(name)
                ))
            })
        };
        let value_of = |policy: &AppliedPolicy, fields: &[Field]| {
            let values = policy
                .arguments
                .iter()
                .map(|name| Ok(fields[place(name)?].value()))
                .collect::<Result<_>>()?;
            let was_in_policy = self.ledger.is_in_policy.replace(true);
            let value = Scope::new(&planner, fields).apply_policy(policy, values);
            self.ledger.is_in_policy.set(was_in_policy);
            value
        };
        for policy in policies.iter().filter(|policy| policy.column.is_none()) {
            let (columns, condition) =
                (plan::columns(&rows.plan), functions::condition(value_of(policy, &stored)?)?);
            let kept = plan::project(plan::filter(rows.plan, Some(condition))?, columns)?;
            rows.plan = self.barrier(decorrelate(self.ledger, kept)?)?;
        }
        let masks = Vec::from_iter(
            policies.iter().filter_map(|policy| Some((policy.column.as_ref()?, policy))),
        );
        for (column, policy) in
            masks.iter().filter(|(column, _)| computed.iter().all(|(name, _)| name != *column))
        {
            rows = self.replaced(rows, place(column)?, value_of(policy, &stored)?)?;
        }
        for (column, expression) in computed.iter().filter(|_| !masks.is_empty()) {
            let (at, value) = (
                place(column)?,
                Scope::new(&planner, &rows.fields).row_value(expression, "a virtual column")?,
            );
            rows = self.replaced(
                rows,
                at,
                functions::cast(value, stored[at].column_type.unwrap_or(ColumnType::Variant))?,
            )?;
            if let Some((_, policy)) = masks.iter().find(|(masked, _)| *masked == column) {
                let value = value_of(policy, &rows.fields)?;
                rows = self.replaced(rows, at, value)?;
            }
        }
        Ok(rows)
    }

    fn replaced(&self, Rows { plan, mut fields }: Rows, at: usize, value: Typed) -> Result<Rows> {
        let id = self.ledger.fresh_id(&fields[at].name)?;
        fields[at] = Field { id: id.clone(), column_type: value.column_type, ..fields[at].clone() };
        let plan = plan::extend(plan, vec![self.ledger.define_as(id, value.expr)?])?;
        Ok(Rows { plan: decorrelate(self.ledger, plan)?, fields })
    }

    /// The functions that ask who reads. Their answers are constants of the plan.
    pub fn role_function(&self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let is_test = matches!(name, "IS_ROLE_IN_SESSION" | "IS_DATABASE_ROLE_IN_SESSION");
        let is_known = is_test || matches!(name, "CURRENT_ROLE" | "CURRENT_USER" | "INVOKER_ROLE");
        let Some(reader) =
            is_known.then(|| self.binder.catalog.reader(self.ledger.is_in_policy.get())).flatten()
        else {
            return Ok(None);
        };
        let text = |value: String| Typed::new(lit(value), ColumnType::TEXT);
        Ok(Some(match (name, args) {
            ("CURRENT_USER", []) => text(reader.user),
            ("CURRENT_ROLE", []) => text(reader.role),
            ("INVOKER_ROLE", []) => text(self.invoker.clone().unwrap_or(reader.role)),
            (_, [role]) if is_test => {
                let within =
                    self.namespace.database.clone().filter(|_| name != "IS_ROLE_IN_SESSION");
                let names = reader.roles.into_iter().filter(|(database, _)| *database == within);
                let names = Vec::from_iter(names.map(|(_, name)| lit(name)));
                let role = functions::cast(role.clone(), ColumnType::TEXT)?.expr;
                boolean(if names.is_empty() { lit(false) } else { role.in_list(names, false) })
            }
            _ => {
                return Err(Error::invalid(format!(
                    "Invalid arguments: write {name}({}).",
                    if is_test { "'ROLE'" } else { "" }
                )));
            }
        }))
    }
}
