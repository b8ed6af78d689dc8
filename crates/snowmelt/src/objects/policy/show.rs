//! What SHOW, DESCRIBE, GET_DDL and POLICY_REFERENCES say of policies.

use std::sync::Arc;

use snowmelt_catalog::{ACCOUNT, Attachment, Catalog, Object, Policy};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::bind::Relation;
use snowmelt_sql::write_identifier;
use snowmelt_types::Result;

use crate::objects::ddl_text::{full_name, properties, type_text};
use crate::objects::listing::{Item, named, with_owner};
use crate::objects::routine;
use crate::objects::table_function::Arguments;
use crate::session::services::Services;

pub fn show_policies(items: &[Item]) -> Result<Output> {
    with_owner(named(items).text("kind", |(_, object)| object.kind_name())).finish()
}

pub fn describe_policy(object: &Object, policy: &Policy) -> Result<Output> {
    Listing::of(&[()])
        .constant("name", &object.name)
        .constant("signature", &routine::signature(&policy.routine()))
        .constant("return_type", &policy.returns.to_string())
        .constant("body", &policy.body)
        .finish()
}

pub fn policy_text(object: &Object, policy: &Policy) -> String {
    let parameters = policy.parameters.iter().map(|(name, column_type)| {
        format!("{} {}", write_identifier(name), type_text(*column_type))
    });
    format!(
        " as ({}) returns {} ->\n{}\n{}",
        Vec::from_iter(parameters).join(", "),
        type_text(policy.returns),
        policy.body,
        properties(object)
    )
}

/// The clauses of ALTER that give a table its policies. One for a policy that is out of sight cannot be run.
pub fn attachment_clauses(catalog: &Catalog, table: &Object) -> Vec<String> {
    let text = |Attachment { policy, column, arguments }: &Attachment| {
        let policy =
            catalog.live(*policy).map_or("#UNKNOWN_POLICY".into(), |it| full_name(catalog, it));
        let arguments = Vec::from_iter(arguments.iter().map(|it| write_identifier(it))).join(", ");
        let change = match column {
            Some(column) => format!(
                "alter column {} set masking policy {policy} using",
                write_identifier(column)
            ),
            None => format!("add row access policy {policy} on"),
        };
        format!("{change} ({arguments})")
    };
    table.properties.policies.iter().map(text).collect()
}

pub fn policy_references(_: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let catalog = arguments.cx.rights(&arguments.cx.state()?.catalog).seen();
    let (policy, table) = (arguments.name("POLICY_NAME")?, arguments.name("REF_ENTITY_NAME")?);
    arguments.text("REF_ENTITY_DOMAIN")?;
    let places = catalog
        .contents(ACCOUNT)
        .into_iter()
        .flat_map(|table| table.properties.policies.iter().map(move |it| (table, it)));
    let mut rows = Vec::from_iter(
        places.filter_map(|(table, it)| Some((catalog.live(it.policy)?, table, it))),
    );
    let is = |wanted: &Option<_>, object: &Object| {
        wanted.as_ref().is_none_or(|wanted| *wanted == catalog.name_of(object))
    };
    rows.retain(|row| is(&policy, row.0) && is(&table, row.1));
    Listing::of(&rows)
        .text("POLICY_DB", |row| catalog.name_of(row.0).database)
        .text("POLICY_SCHEMA", |row| catalog.name_of(row.0).schema)
        .text("POLICY_NAME", |row| row.0.name.clone())
        .text("POLICY_KIND", |row| row.0.kind_name())
        .text("REF_DATABASE_NAME", |row| catalog.name_of(row.1).database)
        .text("REF_SCHEMA_NAME", |row| catalog.name_of(row.1).schema)
        .text("REF_ENTITY_NAME", |row| row.1.name.clone())
        .text("REF_ENTITY_DOMAIN", |row| row.1.kind_name())
        .text("REF_COLUMN_NAME", |row| row.2.column.clone())
        .text("REF_ARG_COLUMN_NAMES", |row| {
            serde_json::json!(row.2.arguments[usize::from(row.2.column.is_some())..]).to_string()
        })
        .constant("POLICY_STATUS", "ACTIVE")
        .into_relation()
}
