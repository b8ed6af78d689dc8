//! COPY INTO a location. No file appears until all are written.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::partition;
use futures::TryStreamExt;
use snowmelt_database::output::{Listing, Output};
use snowmelt_database::{blocking, read};
use snowmelt_formats::{FileFormat, FileWriter, Written};
use snowmelt_sql::bind::Binder;
use snowmelt_sql::statement::{Privilege, Unload};
use snowmelt_sql::{ast, parse_query};
use snowmelt_stages::draft::AtomicFile;
use snowmelt_stages::location::StageLocation;
use snowmelt_types::{Column, ColumnType, Error, ErrorKind, Result};
use uuid::Uuid;

use super::locate::{chosen_format, locate};
use crate::session::context::StatementContext;
use crate::session::transaction::Prepared;

const DEFAULT_FILE_BYTES: u64 = 16 << 20;
/// A file's size is checked after this many rows.
const ROWS_PER_WRITE: usize = 1024;

/// Its calls block.
struct Unloader {
    place: StageLocation,
    format: FileFormat,
    columns: Vec<Column>,
    has_header: bool,
    /// What every path starts with.
    stem: String,
    /// Under PARTITION BY: what paths have before and after the partition, which is the first column.
    around_partition: Option<(String, String)>,
    /// `None` makes one file, whose path is the stem.
    file_bytes: Option<u64>,
    open: Option<(Part, FileWriter)>,
    done: Vec<(Part, Written)>,
}

struct Part {
    path: String,
    draft: AtomicFile,
    rows: u64,
}

impl Unloader {
    /// Rows come in the order of their partitions, so only one file is open.
    fn write_partitions(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some((before, after)) = self.around_partition.clone() else { return self.write(batch) };
        let partitions = batch.column(0).as_string::<i32>();
        let rows = batch.project(&Vec::from_iter(1..batch.num_columns()))?;
        for range in partition(&batch.columns()[..1])?.ranges() {
            let name = if partitions.is_null(range.start) {
                "_NULL_"
            } else {
                partitions.value(range.start).trim_matches('/')
            };
            let stem = if name.is_empty() {
                format!("{before}{after}")
            } else {
                format!("{before}{name}/{after}")
            };
            if stem != std::mem::replace(&mut self.stem, stem.clone()) {
                self.close()?;
            }
            self.write(&rows.slice(range.start, range.len()))?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if let Some((part, writer)) = self.open.take() {
            self.done.push((part, writer.finish()?));
        }
        Ok(())
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for start in (0..batch.num_rows()).step_by(ROWS_PER_WRITE) {
            let rows = batch.slice(start, ROWS_PER_WRITE.min(batch.num_rows() - start));
            let (mut part, mut writer) = self.open.take().map_or_else(|| self.start(), Ok)?;
            writer.write(rows.columns())?;
            part.rows += rows.num_rows() as u64;
            match self.file_bytes.is_some_and(|limit| writer.bytes_written() >= limit) {
                true => self.done.push((part, writer.finish()?)),
                false => self.open = Some((part, writer)),
            }
        }
        Ok(())
    }

    fn start(&self) -> Result<(Part, FileWriter)> {
        let path = match self.file_bytes {
            Some(_) => format!("{}_0_0_{}{}", self.stem, self.done.len(), self.format.extension()),
            None => self.stem.clone(),
        };
        let draft = self.place.draft(&path)?;
        let writer =
            FileWriter::create(draft.file()?, &self.format, &self.columns, self.has_header)?;
        Ok((Part { path, draft, rows: 0 }, writer))
    }

    /// Each file's path, rows and sizes.
    fn publish(mut self) -> Result<Vec<(String, u64, Written)>> {
        // One file is written even for no rows, or an earlier one would pass for this result.
        if self.file_bytes.is_none() && self.open.is_none() {
            self.open = Some(self.start()?);
        }
        self.close()?;
        let publish = |(part, written): (Part, Written)| {
            part.draft.publish().map(|_| (part.path, part.rows, written))
        };
        self.done.into_iter().map(publish).collect()
    }
}

pub async fn unload(cx: &mut StatementContext, unload: &Unload) -> Result<Output> {
    let partitioned =
        unload.partition_by.as_ref().map(|key| partitioned(unload, key)).transpose()?;
    let bind =
        |binder: &Binder, _: &[_]| binder.query(partitioned.as_ref().unwrap_or(&unload.query));
    let Prepared { mut bound, effects, .. } = cx.prepare_query(bind).await?;
    let catalog = cx.state()?.catalog;
    let source = locate(cx, &catalog, &unload.location, Privilege::Write)?;
    let format = chosen_format(cx, &catalog, unload.format.as_ref(), &source)?;
    let mut stem = source.place.prefix.clone();
    let mut around_partition = None;
    if partitioned.is_some() {
        if !matches!(bound.columns.remove(0).column_type, ColumnType::Varchar { .. }) {
            return Err(Error::invalid("PARTITION BY takes an expression that gives a string."));
        }
        let separator = if stem.is_empty() || stem.ends_with('/') { "" } else { "/" };
        let name = format!("data_{}", Uuid::new_v4());
        around_partition = Some((format!("{stem}{separator}"), name.clone()));
        stem += &name;
    } else if stem.is_empty() || stem.ends_with('/') {
        stem += "data";
    }
    if unload.includes_query_id {
        stem += &format!("_{}", Uuid::new_v4());
    }
    let file_bytes = unload.max_file_size.unwrap_or(DEFAULT_FILE_BYTES);
    let prefix = if unload.is_single { stem.clone() } else { format!("{stem}_0_0_") };
    let place = StageLocation {
        prefix,
        names_file: unload.is_single,
        is_written_out: false,
        ..source.place
    };
    let mut earlier = if place.bucket.is_some() || place.directory.exists() {
        place.matching(None).await?
    } else {
        Vec::new()
    };
    let extension = format.extension();
    earlier.retain(|file| {
        let number = file.path[place.prefix.len()..].strip_suffix(&extension);
        unload.is_single || number.is_some_and(|number| number.parse::<u64>().is_ok())
    });
    if let Some(file) = earlier.first().filter(|_| !unload.overwrites) {
        let problem = format!("Files already exist at the destination, such as '{}'.", file.name);
        return Err(Error::new(ErrorKind::AlreadyExists, problem)
            .with_code("001030", "22000")
            .with_hint("Set OVERWRITE = TRUE, or choose another path."));
    }

    let mut batches = read::run(&cx.database, &bound.plan).await?;
    let mut unloader = Unloader {
        place,
        columns: bound.columns,
        has_header: unload.has_header,
        file_bytes: (!unload.is_single).then_some(file_bytes),
        around_partition,
        stem,
        format,
        open: None,
        done: Vec::new(),
    };
    while let Some(batch) = batches.try_next().await? {
        unloader = blocking(move || unloader.write_partitions(&batch).map(|()| unloader)).await?;
    }
    let files = blocking(move || unloader.publish()).await?;
    // The rest of a longer, earlier result would be taken for part of this one.
    for file in &earlier {
        if files.iter().all(|(path, ..)| *path != file.path) {
            file.remove().await?;
        }
    }
    cx.finish(effects).await?;
    if unload.is_detailed {
        return Listing::of(&files)
            .text("FILE_NAME", |(path, ..)| path.clone())
            .int("FILE_SIZE", |(.., written)| written.output_bytes)
            .int("ROW_COUNT", |(_, rows, _)| *rows)
            .finish();
    }
    Output::counts([
        ("rows_unloaded", files.iter().map(|(_, rows, _)| rows).sum()),
        ("input_bytes", files.iter().map(|(.., written)| written.input_bytes).sum()),
        ("output_bytes", files.iter().map(|(.., written)| written.output_bytes).sum()),
    ])
}

/// The query with each row's partition before its columns, and in that order.
fn partitioned(unload: &Unload, key: &ast::Expr) -> Result<Box<ast::Query>> {
    if unload.is_single || unload.overwrites {
        return Err(Error::invalid(
            "PARTITION BY cannot go with SINGLE = TRUE or OVERWRITE = TRUE.",
        ));
    }
    let mut query = parse_query("SELECT 1, * FROM (SELECT 1) ORDER BY 1")?;
    if let ast::SetExpr::Select(select) = &mut *query.body
        && let ast::TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        subquery.clone_from(&unload.query);
        select.projection[0] = ast::SelectItem::UnnamedExpr(key.clone());
    }
    Ok(query)
}
