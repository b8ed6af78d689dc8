//! SET, UNSET and SHOW VARIABLES.

use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::ast;
use snowmelt_sql::bind::unset_variable;
use snowmelt_sql::statement::{SetVariables, ShowFilter};
use snowmelt_types::{ColumnType, Error, Result};

use super::run_query;
use super::script::value_of;
use crate::objects::listing::filtered_by;
use crate::objects::table;
use crate::session::context::StatementContext;
use crate::session::value::{Table, Value};
use crate::session::variables::Variable;

pub async fn set_variables(cx: &mut StatementContext, set: &SetVariables) -> Result<Output> {
    let mut values = Vec::new();
    match &set.values[..] {
        [ast::Expr::Subquery(query)] if set.names.len() > 1 => {
            let mut table = Table::collect(run_query(cx, query).await?).await?;
            let wanted = set.names.len();
            let found = table.columns.len();
            if wanted != found {
                return Err(Error::invalid(format!(
                    "SET has {wanted} variables, but {found} values."
                )));
            }
            values = table.next_row()?.unwrap_or_else(|| vec![Value::NULL; wanted]);
            if table.next_row()?.is_some() {
                return Err(Error::data("Single-row subquery returns more than one row.")
                    .with_code("090150", "22000"));
            }
        }
        written => {
            for value in written {
                values.push(value_of(cx, value).await?);
            }
        }
    }
    let now = cx.database.clock.now();
    for (name, value) in set.names.iter().zip(values) {
        let created_on = cx.session.variables.get(name).map_or(now, |old| old.created_on);
        cx.session.variables.insert(name.clone(), Variable { value, created_on, updated_on: now });
    }
    Output::done()
}

pub fn unset_variables(cx: &mut StatementContext, names: &[String]) -> Result<Output> {
    if let Some(name) = names.iter().find(|name| !cx.session.variables.contains_key(*name)) {
        return Err(unset_variable(&format!("${name}")));
    }
    cx.session.variables.retain(|name, _| !names.contains(name));
    Output::done()
}

pub fn show_variables(cx: &StatementContext, filter: &ShowFilter) -> Result<Output> {
    let rows = cx
        .session
        .variables
        .iter()
        .map(|(name, it)| Ok((name, it, it.text(&cx.current_time_settings())?)));
    let rows = filtered_by(rows.collect::<Result<_>>()?, filter, |(name, ..)| name)?;
    Listing::of(&rows)
        .int("session_id", |_| cx.session.temporaries.session)
        .time("created_on", |(_, variable, _)| variable.created_on)
        .time("updated_on", |(_, variable, _)| variable.updated_on)
        .text("name", |(name, ..)| String::clone(name))
        .text("value", |(.., text)| text.clone())
        .text("type", |(_, it, _)| {
            table::type_name(it.value.column_type.unwrap_or(ColumnType::TEXT)).to_lowercase()
        })
        .constant("comment", "")
        .finish()
}
