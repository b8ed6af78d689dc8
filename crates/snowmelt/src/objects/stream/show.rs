//! SHOW STREAMS.

use snowmelt_catalog::Stream;
use snowmelt_database::State;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::ObjectKind;
use snowmelt_types::Result;

use crate::objects::listing::{Item, comment, named, terse_listing};
use crate::session::context::StatementContext;
use crate::session::streams::{open_stream, stale_after, stream_of};

pub fn show_streams(
    cx: &StatementContext,
    state: &State,
    items: &[Item],
    terse: bool,
) -> Result<Output> {
    let catalog = &cx.rights(&state.catalog).seen();
    let resolver = cx.resolver(state);
    let source = |(_, object): &Item| catalog.live(stream_of(object)?.source);
    let source_name = |item: &Item| {
        source(item)
            .map_or("No privilege or table dropped".into(), |o| catalog.name_of(o).to_string())
    };
    if terse {
        return terse_listing(items).text("tableOn", source_name).finish();
    }
    let base_tables = |(_, object): &Item| {
        let reads = stream_of(object)?.reads.iter().filter_map(|id| catalog.live(*id));
        let mut names = Vec::from_iter(
            reads.filter(|o| o.layout().is_some()).map(|o| catalog.name_of(o).to_string()),
        );
        names.sort();
        names.dedup();
        Some(names.join(", "))
    };
    let source_type =
        |item: &Item| Some(source(item)?.object_kind().noun().replace(" table", " Table"));
    let mode = |stream: &Stream| {
        let source = catalog.get(stream.source).map(|source| source.object_kind());
        String::from(if source == Some(ObjectKind::ExternalTable) || stream.insert_only {
            "INSERT_ONLY"
        } else if stream.append_only {
            "APPEND_ONLY"
        } else {
            "DEFAULT"
        })
    };
    named(items)
        .text("owner", |(_, object)| object.owner.clone())
        .text("comment", comment)
        .text("table_name", source_name)
        .text("source_type", source_type)
        .text("base_tables", base_tables)
        .constant("type", "DELTA")
        .text("stale", |(_, o)| {
            stream_of(o).map(|stream| open_stream(&resolver, o, stream).is_err().to_string())
        })
        .text("mode", |(_, object)| stream_of(object).map(mode))
        .time("stale_after", |(_, o)| {
            stale_after(state, stream_of(o)?, *catalog.offsets.get(&o.id)?)
        })
        .constant("invalid_reason", "N/A")
        .constant("owner_role_type", "ROLE")
        .finish()
}
