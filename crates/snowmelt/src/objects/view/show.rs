//! SHOW VIEWS.

use snowmelt_catalog::Rights;
use snowmelt_database::output::Output;
use snowmelt_types::Result;

use crate::objects::ddl_text;
use crate::objects::listing::{Item, change_tracking, comment, named};

pub fn show_views(rights: &Rights, items: &[Item]) -> Result<Output> {
    named(items)
        .text("owner", |(_, object)| object.owner.clone())
        .text("comment", comment)
        .text("text", |(_, object)| ddl_text::readable(rights, object).unwrap_or_default())
        .text("is_secure", |(_, object)| object.properties.secure.to_string())
        .constant("is_materialized", "false")
        .text("change_tracking", change_tracking)
        .finish()
}
