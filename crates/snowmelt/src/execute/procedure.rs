//! CREATE, SHOW and DESCRIBE of procedures.

use snowmelt_sql::statement::{CreateProcedure, Returns, Routine, overload_name, type_family};
use snowmelt_types::{ObjectName, Result};

use super::Context;
use super::show::Item;
use crate::catalog::{Kind, Procedure, Properties};
use crate::output::{Listing, Output};

impl Context {
    pub(super) async fn create_procedure(&mut self, create: &CreateProcedure) -> Result<Output> {
        let CreateProcedure { mode, name, routine, text } = create;
        let types = routine.parameters.iter().map(|parameter| parameter.column_type);
        let overload = ObjectName { name: overload_name(&name.name, types), ..name.clone() };
        let kind = Kind::Procedure(Procedure { name: name.name.clone(), text: text.clone() });
        let properties = Properties { comment: routine.comment.clone(), ..Properties::default() };
        let object =
            self.new_object(&self.database.state().catalog, &overload, properties, kind)?;
        self.create(object, *mode, |_| Ok(())).await
    }
}

fn returns(routine: &Routine) -> String {
    match &routine.returns {
        Returns::Value(column_type) => column_type.to_string(),
        Returns::Table(columns) => {
            let columns = columns.iter().map(|c| format!("{} {}", c.name, c.column_type));
            format!("TABLE ({})", Vec::from_iter(columns).join(", "))
        }
    }
}

pub fn show(items: &[Item]) -> Result<Output> {
    let mut rows = Vec::new();
    for (name, object) in items {
        if let Some(procedure) = object.procedure() {
            rows.push((name, *object, procedure.routine()?));
        }
    }
    Listing::of(&rows)
        .time("created_on", |(_, object, _)| object.created_on)
        .text("name", |(name, ..)| name.name.clone())
        .text("schema_name", |(name, ..)| name.schema.clone())
        .constant("is_builtin", "N")
        .constant("is_aggregate", "N")
        .constant("is_ansi", "N")
        .int("min_num_arguments", |(.., routine)| {
            routine.parameters.iter().filter(|parameter| parameter.default.is_none()).count() as u64
        })
        .int("max_num_arguments", |(.., routine)| routine.parameters.len() as u64)
        .text("arguments", |(_, object, routine)| match routine.returns {
            Returns::Value(value) => format!("{} RETURN {}", object.name, type_family(value)),
            Returns::Table(_) => format!("{} RETURN {}", object.name, returns(routine)),
        })
        .text("description", |(.., routine)| {
            routine.comment.clone().unwrap_or_else(|| "user-defined procedure".into())
        })
        .text("catalog_name", |(name, ..)| name.database.clone())
        .text("is_table_function", |(.., routine)| {
            String::from(if matches!(routine.returns, Returns::Table(_)) { "Y" } else { "N" })
        })
        .constant("valid_for_clustering", "N")
        .constant("is_secure", "N")
        .finish()
}

pub fn describe(procedure: &Procedure) -> Result<Output> {
    let routine = procedure.routine()?;
    let parameters = routine.parameters.iter().map(|parameter| {
        let mode = if parameter.is_out { " OUT" } else { "" };
        format!("{}{mode} {}", parameter.name, type_family(parameter.column_type))
    });
    let on_null =
        if routine.strict { "RETURNS NULL ON NULL INPUT" } else { "CALLED ON NULL INPUT" };
    let rows = [
        ("signature", &*format!("({})", Vec::from_iter(parameters).join(", "))),
        ("returns", &returns(&routine)),
        ("language", "SQL"),
        ("null handling", on_null),
        ("volatility", if routine.immutable { "IMMUTABLE" } else { "VOLATILE" }),
        ("execute as", if routine.as_caller { "CALLER" } else { "OWNER" }),
        ("body", &routine.body),
    ];
    Listing::of(&rows)
        .text("property", |(property, _)| property.to_string())
        .text("value", |(_, value)| value.to_string())
        .finish()
}
