//! USING TEMPLATE: columns from an array of their descriptions, as INFER_SCHEMA's rows give them.

use serde::Deserialize;
use snowmelt_catalog::duplicate_column;
use snowmelt_database::read;
use snowmelt_sql::statement::ColumnDefinition;
use snowmelt_sql::{ast, parse_column_type};
use snowmelt_types::{ColumnType, Error, Result};

use crate::session::context::StatementContext;
use crate::session::value::Table;

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct Described {
    column_name: String,
    r#type: String,
    nullable: Option<bool>,
    order_id: Option<i64>,
}

pub async fn template_columns(
    cx: &StatementContext,
    query: &ast::Query,
) -> Result<Vec<ColumnDefinition>> {
    let misuse = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "A template is one array of objects with COLUMN_NAME, TYPE and NULLABLE: {cause}."
        ))
        .with_hint("Write (SELECT ARRAY_AGG(OBJECT_CONSTRUCT(*)) FROM TABLE(INFER_SCHEMA(...))).")
    };
    let (bound, _) = cx.bind(&cx.state()?, |binder| binder.query(query))?;
    let rows = Table::collect(read::answer(&cx.database, bound).await?).await?;
    let text = rows
        .first_value()?
        .cast(ColumnType::TEXT)?
        .into_text("USING TEMPLATE")
        .map_err(|error| misuse(&error.message()))?;
    let mut described: Vec<Described> =
        serde_json::from_str(&text).map_err(|cause| misuse(&cause))?;
    if described.is_empty() {
        return Err(misuse(&"this one is empty"));
    }
    described.sort_by_key(|column| column.order_id);
    let mut columns = Vec::<ColumnDefinition>::new();
    for Described { column_name: name, r#type, nullable, .. } in described {
        if columns.iter().any(|earlier| earlier.name == name) {
            return Err(duplicate_column(&name));
        }
        let column_type =
            parse_column_type(&r#type).map_err(|error| error.at(None).context(&name))?;
        columns.push(ColumnDefinition {
            name,
            column_type,
            not_null: nullable == Some(false),
            comment: None,
            default: None,
            collation: None,
        });
    }
    Ok(columns)
}
