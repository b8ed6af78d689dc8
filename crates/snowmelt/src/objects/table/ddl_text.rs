//! What follows the name in the statement that creates a table.

use snowmelt_catalog::{Catalog, ColumnDefault, Constraint, Layout, Object, Rule, TableColumn};
use snowmelt_sql::{write_identifier, write_string as string};

use crate::objects::ddl_text::{clustering, collate, column, full_name, list, properties};
use crate::objects::source;

fn table_column(it: &TableColumn) -> String {
    let default = match &it.default {
        Some(ColumnDefault::Expression { text, .. }) => format!(" DEFAULT {text}"),
        Some(ColumnDefault::Identity(numbering)) => format!(" AUTOINCREMENT {}", numbering.text()),
        Some(ColumnDefault::Virtual(text)) => format!(" AS ({text})"),
        None => String::new(),
    };
    let rules = format!(
        "{}{}{default}",
        collate(it.collation.as_deref()),
        if it.not_null { " NOT NULL" } else { "" }
    );
    column(&it.name, Some(it.column_type), &rules, it.comment.as_deref())
}

pub fn constraint(catalog: &Catalog, layout: &Layout, constraint: &Constraint) -> String {
    let Constraint { name, is_named, rule, rely, comment } = constraint;
    let names =
        |names: Vec<String>| Vec::from_iter(names.iter().map(|it| write_identifier(it))).join(", ");
    let mut text =
        if *is_named { format!("constraint {} ", write_identifier(name)) } else { String::new() };
    let within = match rule {
        Rule::Check(condition) => condition.clone(),
        key => names(layout.names_of(key.columns()).unwrap_or_default()),
    };
    text += &format!("{} ({within})", rule.kind_name().to_lowercase());
    if let Some(parent) = catalog.referenced(constraint) {
        text +=
            &format!(" references {}({})", full_name(catalog, parent.table), names(parent.columns));
    }
    text.extend(rely.then_some(" rely"));
    text.extend(comment.as_deref().map(|comment| format!(" comment {}", string(comment))));
    text
}

pub fn table_text(catalog: &Catalog, object: &Object, layout: &Layout) -> String {
    if object.external_iceberg().is_some() {
        return properties(object);
    } else if let Some(text) = source::mirror_text(catalog, object) {
        return text;
    }
    let constraints = catalog.constraints(object).into_iter();
    let constraints = constraints.map(|it| constraint(catalog, layout, it));
    let declared = layout.declared();
    let columns = declared.columns.iter().map(table_column).chain(constraints);
    format!("{}{}{}", list(columns), clustering(layout), properties(object))
}
