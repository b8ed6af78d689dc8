//! ENABLE_SCHEMA_EVOLUTION: before a load by name, a table gains the columns that its files add, and loses
//! NOT NULL where they lack one. That is an ALTER TABLE of its own, which stays if the load then fails.

use snowmelt_database::blocking;
use snowmelt_formats::{ColumnMatch, FileColumn, file_columns};
use snowmelt_sql::statement::{
    AlterTable, ColumnAction, ColumnDefinition, Load, LoadOptions, ObjectKind, Privilege,
    TableAction,
};
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::rows::FileScan;
use snowmelt_types::{ColumnType, Error, ErrorKind, Result};

use super::infer::merged;
use super::load::Pending;
use crate::objects::table;
use crate::session::context::StatementContext;
use crate::session::transaction::Target;

const MAX_NEW_COLUMNS: usize = 100;

/// What these files ask of the table, if anything.
pub async fn evolution(
    load: &Load,
    (target, options, scan): (&Target, &LoadOptions, &FileScan),
    files: &[Pending],
) -> Result<Option<[AlterTable; 2]>> {
    let column_match = options.column_match;
    if !target.object.properties.schema_evolution
        || column_match == ColumnMatch::ByPosition
        || !load.columns.is_empty()
    {
        return Ok(None);
    }
    let format = scan.format.clone();
    let file_type = format.file_type();
    let files =
        Vec::from_iter(files.iter().map(|it| it.file.clone()).filter(|file| !file.is_stream()));
    let read = move |file: StagedFile| {
        // What is wrong with a file is for the load to report, as ON_ERROR says. A store that fails would hide a column.
        let columns = file.read(|contents| {
            match file_columns(contents, &file.name, &format, usize::MAX, true) {
                Err(error) if error.kind() == ErrorKind::Storage => Err(error),
                other => Ok(other.unwrap_or_default()),
            }
        })?;
        let columns = Vec::from_iter(
            columns.into_iter().map(|it| FileColumn { name: it.name.trim().into(), ..it }),
        );
        Ok((!columns.is_empty()).then_some((file.path, columns)))
    };
    let files: Vec<_> =
        blocking(move || files.into_iter().filter_map(|file| read(file).transpose()).collect())
            .await?;
    let count = files.len();
    let ignores_case = column_match == ColumnMatch::CaseInsensitive;
    let found = merged(files, file_type, ignores_case);
    let key =
        |name: &str| if ignores_case { name.trim().to_uppercase() } else { name.trim().into() };
    let old = target.layout.declared().columns;
    let added =
        found.iter().filter(|new| old.iter().all(|it| key(&it.name) != new.name)).map(|new| {
            // Later files will have larger numbers than these.
            let column_type = match new.stored.column_type {
                Some(ColumnType::Number { scale, .. }) => {
                    ColumnType::Number { precision: 38, scale }
                }
                other => other.unwrap_or(ColumnType::TEXT),
            };
            ColumnDefinition {
                name: new.name.clone(),
                column_type,
                not_null: false,
                comment: None,
                default: None,
                collation: None,
            }
        });
    let columns = Vec::from_iter(added);
    if columns.len() > MAX_NEW_COLUMNS {
        return Err(Error::data(format!(
            "The files have {} new columns, and a load can add at most {MAX_NEW_COLUMNS}.",
            columns.len()
        )));
    }
    let is_filled = |name: &String| {
        load.metadata.iter().any(|(column, _)| column == name)
            || found.iter().any(|it| it.name == key(name) && it.files.len() == count)
    };
    let loosened = old.iter().filter(|it| it.not_null && count > 0 && !is_filled(&it.name));
    let loosened =
        Vec::from_iter(loosened.map(|it| (it.name.clone(), ColumnAction::NotNull(false))));
    if columns.is_empty() && loosened.is_empty() {
        return Ok(None);
    }
    let actions = [
        TableAction::AddColumns { columns, if_not_exists: true, constraints: Vec::new() },
        TableAction::AlterColumns(loosened),
    ];
    Ok(Some(actions.map(|action| AlterTable {
        name: load.table.clone(),
        if_exists: false,
        action,
    })))
}

/// The load has to have given up its lock, and starts over afterwards.
pub async fn evolve(cx: &mut StatementContext, changes: [AlterTable; 2]) -> Result<()> {
    let catalog = cx.state()?.catalog;
    let table =
        cx.resolve_any(&catalog, ObjectKind::Table, &changes[0].name, "EVOLVE SCHEMA".into())?;
    let mut owners = StatementContext::new(cx.services.clone()).acting_as(&table.owner);
    owners.session.namespace = cx.session.namespace.clone();
    let cx = if cx.rights(&catalog).may(table, &Privilege::Ownership) { cx } else { &mut owners };
    for change in &changes {
        Box::pin(table::alter_table(cx, change)).await?;
    }
    Ok(())
}
