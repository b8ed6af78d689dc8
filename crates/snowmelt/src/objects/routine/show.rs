//! SHOW and DESCRIBE of procedures and functions.

use snowmelt_catalog::{Kind, Object, StoredRoutine};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{Returns, Routine, type_family};
use snowmelt_sql::without_secrets;
use snowmelt_types::Result;

use crate::objects::listing::{Item, yes_or_no};

/// Such as `(A NUMBER, B VARCHAR)`.
pub fn signature(routine: &Routine) -> String {
    let parameters = routine.parameters.iter().map(|parameter| {
        let mode = if parameter.is_out { " OUT" } else { "" };
        format!("{}{mode} {}", parameter.name, type_family(parameter.column_type))
    });
    format!("({})", Vec::from_iter(parameters).join(", "))
}

pub fn returns(routine: &Routine) -> String {
    match &routine.returns {
        Returns::Value(column_type) => column_type.to_string(),
        Returns::Table(columns) => {
            let columns = columns.iter().map(|c| format!("{} {}", c.name, c.column_type));
            format!("TABLE ({})", Vec::from_iter(columns).join(", "))
        }
    }
}

pub fn show_routines(items: &[Item]) -> Result<Output> {
    let mut rows = Vec::new();
    for (name, object) in items {
        if let Some(procedure) = object.routine() {
            rows.push((name, *object, procedure.parse()?));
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
        .text("description", |(_, object, _)| {
            let plain = || format!("user-defined {}", object.kind_name().to_lowercase());
            object.properties.comment.clone().unwrap_or_else(plain)
        })
        .text("catalog_name", |(name, ..)| name.database.clone())
        .text("is_table_function", |(.., routine)| {
            String::from(if matches!(routine.returns, Returns::Table(_)) { "Y" } else { "N" })
        })
        .constant("valid_for_clustering", "N")
        .text("is_secure", |(_, object, _)| yes_or_no(object.properties.secure))
        .constant("is_external_function", "N")
        .constant("language", "SQL")
        .finish()
}

pub fn describe_routine(
    object: &Object,
    stored: &StoredRoutine,
    shows_body: bool,
) -> Result<Output> {
    let routine = stored.parse()?;
    let on_null =
        if routine.strict { "RETURNS NULL ON NULL INPUT" } else { "CALLED ON NULL INPUT" };
    let mut rows = vec![
        ("signature", signature(&routine)),
        ("returns", returns(&routine)),
        ("language", "SQL".into()),
    ];
    if let Kind::Procedure(_) = object.kind {
        rows.extend([
            ("null handling", on_null.into()),
            ("volatility", if routine.immutable { "IMMUTABLE" } else { "VOLATILE" }.into()),
            ("execute as", if routine.as_caller { "CALLER" } else { "OWNER" }.into()),
        ]);
    }
    rows.push((
        "body",
        if shows_body { without_secrets(&routine.body).into() } else { String::new() },
    ));
    Listing::of(&rows)
        .text("property", |(property, _)| property.to_string())
        .text("value", |(_, value)| value.to_string())
        .finish()
}
