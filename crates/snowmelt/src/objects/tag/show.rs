//! SHOW TAGS, and the statements that create a tag and set its values.

use snowmelt_catalog::{Catalog, Kind, Object, Tag, TagValue};
use snowmelt_database::output::Output;
use snowmelt_sql::{write_identifier, write_string};
use snowmelt_types::Result;

use crate::objects::ddl_text::{full_name, properties};
use crate::objects::listing::{Item, comment, named};

pub fn show_tags(items: &[Item]) -> Result<Output> {
    let allowed = |(_, object): &Item| {
        let Kind::Tag(tag) = &object.kind else { return None };
        (!tag.allowed_values.is_empty()).then(|| serde_json::json!(tag.allowed_values).to_string())
    };
    named(items)
        .text("owner", |(_, object)| object.owner.clone())
        .text("comment", comment)
        .text("allowed_values", allowed)
        .constant("owner_role_type", "ROLE")
        .finish()
}

pub fn tag_text(object: &Object, tag: &Tag) -> String {
    let values =
        Vec::from_iter(tag.allowed_values.iter().map(|value| write_string(value))).join(", ");
    let allowed = if values.is_empty() { values } else { format!(" allowed_values {values}") };
    allowed + &properties(object)
}

/// The clauses of ALTER that give an object and its columns their own tags, but for those out of sight.
pub fn value_clauses(catalog: &Catalog, object: &Object) -> Vec<String> {
    let clause = |TagValue { tag, column, value, .. }: &TagValue| {
        let tag = full_name(catalog, catalog.live(*tag)?);
        let column = column.as_ref().map(|it| format!("alter column {} ", write_identifier(it)));
        Some(format!("{}set tag {tag} = {}", column.unwrap_or_default(), write_string(value)))
    };
    catalog.tags_on(object.id).filter_map(clause).collect()
}
