//! Copies a table from a snapshot, and stages only how it differs from the stored rows.

use std::sync::Arc;

use futures::TryStreamExt;
use postgres_protocol::escape::escape_identifier;
use snowmelt_catalog::{Layout, Object, folded_name};
use snowmelt_database::reconcile::{PAIRING_BYTES, Reconciler};
use snowmelt_database::{Database, blocking};
use snowmelt_storage::{Projection, StagedWrite};
use snowmelt_types::{Column, ColumnType, Error, Result, Timestamp};

use crate::changes::Texts;
use crate::connection::{Connection, each_value};
use crate::malformed;
use crate::mirror::{Mirror, Shape};
use crate::tables::{Description, Published};

const BYTES_PER_STEP: usize = 4 << 20;

/// A column keeps its id, and so its history and its policy, through a change of name, or to a wider type.
fn layout_for(mirror: &Mirror, new: &Description) -> Result<Layout> {
    let before = mirror.object.layout().cloned().unwrap_or_default();
    let old =
        mirror.shape.as_ref().map(|shape| &shape.description).filter(|old| old.oid == new.oid);
    let chosen = mirror.object.properties.mirror.as_ref().map_or(&[][..], |it| &it.types);
    let mut layout = before.clone();
    layout.columns.clear();
    for (position, attribute) in new.columns.iter().enumerate() {
        let name = folded_name(&attribute.name, new.columns.iter().map(|it| &*it.name))?;
        let was = match old {
            Some(old) => old
                .columns
                .iter()
                .zip(&before.columns)
                .find(|(it, _)| it.number == attribute.number)
                .map(|(_, was)| was),
            None => before.find(&name),
        };
        let is_chosen = |name: &str| {
            chosen.iter().find(|(listed, _)| listed == name).map(|(_, chosen)| *chosen)
        };
        let column_type =
            is_chosen(was.map_or(&name, |was| &was.name)).unwrap_or(attribute.column_type());
        if new.key.contains(&position)
            && ![attribute.column_type(), ColumnType::TEXT].contains(&column_type)
        {
            return Err(Error::invalid(format!("The column {name} is in the key, and {column_type} might not tell its values apart.")).with_hint("It can have its own type, or STRING."));
        }
        let column = layout.add(Column::new(name, column_type));
        column.id = was
            .filter(|was| was.column_type.widens_to(column_type))
            .map_or(column.id, |was| was.id);
        column.comment = was.and_then(|was| was.comment.clone());
    }
    match chosen.iter().find(|(name, _)| before.columns.is_empty() && layout.find(name).is_none()) {
        Some((name, _)) => Err(Error::invalid(format!(
            "The table '{}' publishes no column {name}.",
            mirror.name()
        ))),
        None => layout.in_place_of(&before),
    }
}

/// The stored rows, ready to be paired with those of the copy. `None` if there are none.
async fn stored_rows(
    database: &Arc<Database>,
    connection: &mut Connection,
    object: &Object,
    (shape, rows): (&Shape, &str),
) -> Result<Option<Reconciler>> {
    let Some(table) = database
        .state()
        .snapshot
        .table(object.table_id())
        .ok()
        .filter(|it| it.row_count(Timestamp::MAX) > 0)
    else {
        return Ok(None);
    };
    let count = table.row_count(Timestamp::MAX) as usize
        + connection.row(&format!("SELECT count(*) FROM {rows}")).await?.get::<usize>(0)?;
    let mut reconciler = Reconciler::new(
        database,
        shape.layout.columns.len(),
        shape.key.clone(),
        count * (table.row_bytes() + PAIRING_BYTES),
    );
    let mut batches = table.scan_once(Projection { columns: shape.layout.stored(), row_id: true });
    while let Some(batch) = batches.try_next().await? {
        reconciler.went(batch.columns().to_vec())?;
    }
    Ok(Some(reconciler))
}

/// Leaves the mirror with its new shape.
pub async fn copy(
    database: &Arc<Database>,
    connection: &mut Connection,
    mirror: &mut Mirror,
    table: Published,
) -> Result<StagedWrite> {
    let layout = layout_for(mirror, &table.description)?;
    let shape = Shape::new(mirror.name(), table.description, layout);
    let mut reconciler =
        stored_rows(database, connection, &mirror.object, (&shape, &table.rows)).await?;
    let mut writer = database.writer(mirror.object.table_id(), &shape.layout);
    let names =
        Vec::from_iter(shape.description.columns.iter().map(|it| escape_identifier(&it.name)));
    connection.start(&format!("SELECT {} FROM {}", names.join(", "), table.rows)).await?;
    let (mut texts, mut values) = (Texts::new(names.len()), 0);
    loop {
        let row = connection.next_row().await.map_err(|error| {
            error.context(format_args!("Cannot copy the table '{}'", mirror.name()))
        })?;
        if let Some(row) = &row {
            each_value(row, |text| {
                texts.push(values % names.len(), text);
                values += 1;
            })?;
        }
        if values % names.len() != 0 {
            return Err(malformed());
        } else if texts.bytes >= BYTES_PER_STEP || row.is_none() && texts.bytes > 0 {
            let (shape, texts) = (shape.clone(), texts.take());
            let rows = blocking(move || shape.rows(&texts)).await?;
            match &mut reconciler {
                Some(reconciler) => reconciler.came(rows)?,
                None => writer.insert(rows).await?,
            }
        }
        if row.is_none() {
            break;
        }
    }
    while let Some(reconciler) = &mut reconciler
        && reconciler.write_next(&mut writer).await?.is_some()
    {}
    mirror.shape = Some(shape);
    writer.finish().await
}
