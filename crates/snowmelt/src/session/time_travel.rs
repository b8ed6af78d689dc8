//! AT and BEFORE: points in a table's history.

use std::time::Duration;

use datafusion::common::ScalarValue;
use snowmelt_catalog::{DAY, Object};
use snowmelt_database::clock::{MILLISECOND, start_of_millisecond};
use snowmelt_functions::{TimeSettings, cast_value};
use snowmelt_sql::bind::{LAST_REFRESH, Point};
use snowmelt_sql::statement::{Anchor, ObjectKind, PointInTime, Privilege};
use snowmelt_types::{ColumnType, Error, Result, Timestamp};

use super::resolver::Resolver;
use super::streams::stream_offset;

fn timestamp(value: &ScalarValue, settings: &TimeSettings) -> Result<Timestamp> {
    match settings.cast_value(value, ColumnType::TIMESTAMP_LTZ)? {
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Ok(Timestamp(micros)),
        _ => Err(Error::invalid("A point in time cannot be NULL.")),
    }
}

fn unavailable(problem: String) -> Error {
    Error::invalid(format!("Time travel data is not available: {problem}."))
        .with_code("000707", "02000")
}

/// Evaluates a clause that is not inside a query.
pub fn evaluate_point(
    resolver: &Resolver,
    PointInTime { anchor, value, before: _ }: &PointInTime,
) -> Result<Point> {
    let kind = match anchor {
        Anchor::Timestamp => "TIMESTAMP",
        Anchor::Offset => "OFFSET",
        Anchor::Statement => "STATEMENT",
        Anchor::Stream => "STREAM",
    };
    Ok(Point {
        kind: kind.into(),
        value: resolver.binder(&resolver.cx.session.namespace).constant(value)?,
    })
}

/// A point at which `table` can still be read.
pub fn readable_point(
    resolver: &Resolver,
    table: &Object,
    point: &Point,
    before: bool,
) -> Result<Timestamp> {
    let at = time_of(resolver, point, before)?;
    let catalog = &resolver.state.catalog;
    let name = catalog.name_of(table);
    let days = catalog.retention_days(table);
    // A stream holds history beyond the retention time.
    if point.kind != "STREAM" && at < resolver.now.minus(DAY * days) {
        return Err(unavailable(format!("{at} is beyond the {days}-day retention of '{name}'")));
    }
    let oldest = resolver.state.snapshot.table(table.table_id())?.oldest_readable();
    if at < oldest {
        return Err(unavailable(format!("the history of '{name}' starts at {oldest}")));
    }
    Ok(at)
}

/// It is never after a commit that is still to come.
pub fn time_of(
    resolver: &Resolver,
    Point { kind, value }: &Point,
    before: bool,
) -> Result<Timestamp> {
    let time = match kind.as_str() {
        "TIMESTAMP" => timestamp(value, &resolver.settings)?,
        LAST_REFRESH => return Err(Error::invalid("CHANGES must be followed by AT or BEFORE.")),
        "OFFSET" => match cast_value(value, ColumnType::Float)? {
            ScalarValue::Float64(Some(seconds)) if seconds <= 0.0 => resolver
                .now
                .minus(Duration::try_from_secs_f64(seconds.abs()).unwrap_or(Duration::MAX)),
            _ => return Err(Error::invalid("OFFSET is a negative number of seconds.")),
        },
        "STATEMENT" => {
            let point = value
                .try_as_str()
                .flatten()
                .and_then(|id| resolver.cx.session.results.point_of(id, before));
            let unknown = || Error::invalid(format!("Statement '{value}' is not known."));
            return point.filter(|at| *at <= resolver.state.at).ok_or_else(unknown);
        }
        _ => {
            let name =
                resolver.name_in(value).ok_or_else(|| Error::invalid("STREAM takes a name."))?;
            let stream = resolver.cx.resolve(
                &resolver.state.catalog,
                ObjectKind::Stream,
                &name?,
                Privilege::Select,
            )?;
            return Ok(stream_offset(resolver, stream)?.at);
        }
    };
    let start = start_of_millisecond(time);
    if start > resolver.now.max(resolver.state.at) {
        return Err(unavailable(format!("{time} is in the future")));
    }
    if kind == "TIMESTAMP" && time != start {
        return Ok(Timestamp(time.0 - i64::from(before)).min(resolver.state.at));
    }
    // Any other time stands for its whole millisecond, in which a still clock puts many commits.
    let end = Timestamp(start.0.saturating_add(if before { -1 } else { MILLISECOND - 1 }));
    let is_present = !before && end >= resolver.now;
    let end = resolver.cx.database.clock.history_through(end);
    Ok(if is_present { resolver.state.at } else { end.min(resolver.state.at) })
}
