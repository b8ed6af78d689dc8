//! SHOW TAGS, and the statement that creates one.

use snowmelt_catalog::{Kind, Object, Tag};
use snowmelt_database::output::Output;
use snowmelt_sql::write_string;
use snowmelt_types::Result;

use crate::objects::ddl_text::properties;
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
