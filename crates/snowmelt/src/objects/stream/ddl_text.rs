//! What follows the name in the statement that creates a stream.

use snowmelt_catalog::{Catalog, Kind, Object, Stream};

use crate::objects::ddl_text::{full_name, properties};

pub fn stream_text(
    catalog: &Catalog,
    object: &Object,
    Stream { source, append_only, insert_only, .. }: &Stream,
) -> String {
    let is_external =
        catalog.get(*source).is_some_and(|it| matches!(it.kind, Kind::ExternalTable(_)));
    let source = catalog.get(*source).map_or("table \"?\"".into(), |source| {
        let name = full_name(catalog, source);
        format!("{} {name}", source.kind_name().to_lowercase().replace('_', " "))
    });
    let mode = match (is_external || *insert_only, append_only) {
        (true, _) => " insert_only = true",
        (false, true) => " append_only = true",
        (false, false) => "",
    };
    format!(" on {source}{mode}{}", properties(object))
}
