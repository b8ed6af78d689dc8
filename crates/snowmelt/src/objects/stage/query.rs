//! SELECT from a stage.

use std::sync::Arc;

use futures::stream::{self, StreamExt, TryStreamExt};
use futures::{FutureExt, TryFutureExt};
use snowmelt_database::output::{self, Batches, schema};
use snowmelt_database::read;
use snowmelt_formats::{FileType, Shape};
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::{Files, FormatChoice, Privilege};
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::rows::{FileScan, Finish, Reading, columns_of};
use snowmelt_types::{Error, Result};

use super::locate::{chosen_format, locate};
use crate::session::resolver::Resolver;

/// For the order of joins. Nothing is known of the files until they are read.
const ASSUMED_ROWS: usize = 1_000_000;

pub fn read_staged_files(
    resolver: &Resolver,
    files: &Files,
    format: Option<&FormatChoice>,
    width: usize,
) -> Result<Relation> {
    let cx = resolver.cx;
    let catalog = &resolver.state.catalog;
    let source = locate(cx, catalog, &files.location, Privilege::Read)?;
    let format = chosen_format(cx, catalog, format, &source)?;
    let shape = Shape::Fields(width);
    let columns = columns_of(&shape, &format);
    // How many fields a line of CSV has is not known, so `*` cannot stand for them.
    let shown = usize::from(format.file_type() != FileType::Csv);
    let hidden = columns[shown..].iter().map(|column| column.name.clone()).collect();
    let finish = Finish::WithMetadata;
    let started = resolver.now;
    let recipe = Arc::new(FileScan { format, shape, finish, skips_bad_rows: false, started });
    let chosen = Arc::new((source.place, files.clone()));
    let relation = read::computed(columns, ASSUMED_ROWS, move || {
        let chosen = chosen.clone();
        let recipe = recipe.clone();
        let files = async move { chosen.0.chosen(&chosen.1).await };
        let files =
            files.map_ok(|files| stream::iter(files).map(Ok::<_, Error>)).try_flatten_stream();
        files.and_then(move |file| rows_of(recipe.clone(), file).boxed()).try_flatten().boxed()
    });
    Ok(Relation::Hiding { relation: Box::new(relation), hidden })
}

async fn rows_of(recipe: Arc<FileScan>, file: StagedFile) -> Result<Batches> {
    let checksum = if file.is_stream() { String::new() } else { file.checksum().await? };
    let schema = schema(&columns_of(&recipe.shape, &recipe.format));
    let reading = Reading::start(&recipe, &file, &checksum);
    let batches =
        stream::try_unfold((reading, schema, file), |(mut reading, schema, file)| async {
            let Some(rows) = reading.next().await else {
                let ending = reading.end().await?;
                for warning in &ending.summary.warnings {
                    tracing::warn!(file = file.name, warning, "a file may have been misread");
                }
                return ending.failure.map_or(Ok(None), Err);
            };
            let count = rows.columns[0].len();
            Ok(Some((output::with_schema(&schema, rows.columns, count)?, (reading, schema, file))))
        });
    Ok(batches.boxed())
}
