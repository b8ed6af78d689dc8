//! SHOW: finds the handler for each kind.

use snowmelt_database::State;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{ObjectKind, Show, ShowKind};
use snowmelt_types::Result;

use super::variables::show_variables;
use crate::objects::listing::{filtered, in_scope, terse_listing};
use crate::objects::{
    account, activity, alert, container, dynamic_table, external_table, file_format, iceberg, pipe,
    policy, routine, sequence, source, stage, stream, table, tag, task, view,
};
use crate::session::context::StatementContext;

pub fn show(cx: &StatementContext, show: &Show) -> Result<Output> {
    let state = cx.state()?;
    match show.kind {
        ShowKind::Parameters => account::show_parameters(cx, &show.filter),
        ShowKind::Variables => show_variables(cx, &show.filter),
        ShowKind::Columns
        | ShowKind::PrimaryKeys
        | ShowKind::UniqueKeys
        | ShowKind::ImportedKeys
        | ShowKind::ExportedKeys => table::show_parts(cx, &state, show),
        ShowKind::Channels => pipe::show_channels(cx, &state.catalog, show),
        ShowKind::Locks => activity::show_locks(cx, &state.catalog),
        ShowKind::Transactions => activity::show_transactions(cx),
        ShowKind::MaterializedViews => {
            let mut items = in_scope(cx, &state.catalog, show)?;
            items.retain(|(_, object)| object.is_materialized_view());
            dynamic_table::show_materialized_views(cx, &state, &filtered(items, &show.filter)?)
        }
        ShowKind::IcebergTables => {
            let mut items = in_scope(cx, &state.catalog, show)?;
            items.retain(|(_, object)| object.properties.iceberg.is_some());
            let items = filtered(items, &show.filter)?;
            if show.terse {
                terse_listing(&items).finish()
            } else {
                iceberg::show_iceberg_tables(cx, &state.catalog, &items)
            }
        }
        ShowKind::Objects(kind) => show_objects(cx, &state, kind, show),
        ShowKind::Relations => {
            let items = filtered(in_scope(cx, &state.catalog, show)?, &show.filter)?;
            if show.terse {
                terse_listing(&items).finish()
            } else {
                table::show_relations(&state, &items)
            }
        }
    }
}

fn show_objects(
    cx: &StatementContext,
    state: &State,
    kind: ObjectKind,
    show: &Show,
) -> Result<Output> {
    let catalog = &state.catalog;
    let mut items = in_scope(cx, catalog, show)?;
    items.retain(|(_, object)| !object.is_materialized_view());
    let mut items = filtered(items, &show.filter)?;
    // dbt gives a table's name as the pattern, in which `_` is a wildcard, and takes the first row.
    if let (ShowKind::Objects(ObjectKind::Table | ObjectKind::DynamicTable), Some(pattern)) =
        (show.kind, &show.filter.like)
    {
        items.sort_by_key(|(it, _)| (it.name != *pattern, !it.name.eq_ignore_ascii_case(pattern)));
    }
    match kind {
        ObjectKind::Stream => stream::show_streams(cx, state, &items, show.terse),
        ObjectKind::Task => task::show_tasks(cx, show.terse, false, &show.filter),
        ObjectKind::Alert => alert::show_alerts(&items, show.terse),
        _ if show.terse => terse_listing(&items).finish(),
        ObjectKind::Database | ObjectKind::Schema => {
            container::show_containers(cx, catalog, &items, kind)
        }
        ObjectKind::Table => table::show_tables(state, &items),
        ObjectKind::View => view::show_views(&cx.rights(catalog), &items),
        ObjectKind::DynamicTable => dynamic_table::show_dynamic_tables(cx, state, &items),
        ObjectKind::Procedure | ObjectKind::Function => routine::show_routines(&items),
        ObjectKind::Sequence => sequence::show_sequences(catalog, &items),
        ObjectKind::ExternalTable => external_table::show_external_tables(cx, &items),
        ObjectKind::Stage => stage::show_stages(&items),
        ObjectKind::FileFormat => file_format::show_file_formats(&items),
        ObjectKind::Tag => tag::show_tags(&items),
        ObjectKind::MaskingPolicy | ObjectKind::RowAccessPolicy => policy::show_policies(&items),
        ObjectKind::Secret => source::show_secrets(&items),
        ObjectKind::Source => source::show_sources(cx, catalog, &items),
        ObjectKind::Pipe => pipe::show_pipes(cx, &items),
    }
}
