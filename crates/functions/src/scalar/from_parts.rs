//! Dates and times from numbers. A part beyond its range carries over, so day 0 is the last of the
//! month before, and a TIME wraps around midnight.

use snowmelt_types::{ColumnType, Result};

use super::Entry;
use super::call::Call;
use super::date_math::map_in_range;
use super::time_zone::in_zone;
use super::unit::Unit;
use crate::calendar::Moment;
use crate::kernel::kernel;
use crate::{Typed, cast};

const TIME: ColumnType = ColumnType::Time { precision: 9 };

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["DATE_FROM_PARTS", "DATEFROMPARTS"], "year, month, day", |mut call| {
        from_parts(&mut call, ColumnType::Date)
    }),
    Entry::new(
        &["TIME_FROM_PARTS", "TIMEFROMPARTS"],
        "hour, minute, second [, nanosecond]",
        |mut call| from_parts(&mut call, TIME),
    ),
    Entry::new(
        &[
            "TIMESTAMP_FROM_PARTS",
            "TIMESTAMPFROMPARTS",
            "TIMESTAMP_NTZ_FROM_PARTS",
            "TIMESTAMPNTZFROMPARTS",
        ],
        "year, month, day, hour, minute, second [, nanosecond] | date, time",
        |mut call| match call.args.len() {
            2 => from_date_and_time(call),
            _ => from_parts(&mut call, ColumnType::TIMESTAMP_NTZ),
        },
    ),
    Entry::new(
        &["TIMESTAMP_LTZ_FROM_PARTS", "TIMESTAMPLTZFROMPARTS"],
        "year, month, day, hour, minute, second [, nanosecond]",
        |mut call| from_parts(&mut call, ColumnType::TIMESTAMP_LTZ),
    ),
    Entry::new(
        &["TIMESTAMP_TZ_FROM_PARTS", "TIMESTAMPTZFROMPARTS"],
        "year, month, day, hour, minute, second [, nanosecond] [, zone]",
        with_zone,
    ),
];

/// Each part's unit, and the value that it has at the start of 1970.
const PARTS: [(Unit, i64); 7] = [
    (Unit::YEAR, 1970),
    (Unit::MONTH, 1),
    (Unit::DAY, 1),
    (Unit::HOUR, 0),
    (Unit::MINUTE, 0),
    (Unit::SECOND, 0),
    (Unit::Nanosecond, 0),
];

fn from_parts(call: &mut Call, result: ColumnType) -> Result<Typed> {
    let args = (0..call.args.len()).map(|_| call.int()).collect::<Result<Vec<_>>>()?;
    kernel(call.name, result, args).run(|batch| {
        let parts = if batch.result == TIME { &PARTS[3..] } else { &PARTS[..] };
        let values: Vec<_> = (0..batch.columns.len()).map(|part| batch.ints(part)).collect();
        map_in_range(batch, |row| {
            parts
                .iter()
                .zip(&values)
                .try_fold(Moment::reading(0), |moment, (&(unit, first), value)| {
                    unit.add(moment, value(row).checked_sub(first)?)
                })
        })
    })
}

fn from_date_and_time(mut call: Call) -> Result<Typed> {
    let args = [cast(call.any()?, ColumnType::Date)?, cast(call.any()?, TIME)?];
    kernel(call.name, ColumnType::TIMESTAMP_NTZ, args).run(|batch| {
        let date = batch.moments(0);
        let time = batch.moments(1);
        map_in_range(batch, |row| date(row).plus(time(row).local))
    })
}

fn with_zone(mut call: Call) -> Result<Typed> {
    let has_zone = call.args.len() == 8 || call.args.get(6).is_some_and(Typed::is_text);
    let zone = has_zone.then(|| call.args.pop_back()).flatten();
    match zone {
        Some(zone) => in_zone(
            from_parts(&mut call, ColumnType::TIMESTAMP_NTZ)?,
            cast(zone, ColumnType::TEXT)?,
        ),
        None => from_parts(&mut call, ColumnType::TIMESTAMP_TZ),
    }
}
