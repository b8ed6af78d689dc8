//! Conversions between named time zones.

use snowmelt_types::{ColumnType, Result};

use super::call::Call;
use super::date_math::{dated, map_in_range};
use crate::calendar::{Moment, SECOND};
use crate::kernel::kernel;
use crate::zone::Zone;
use crate::{Typed, cast};

/// Looks each name up apart from the conversion, so that a constant one is looked up once.
fn zone_number(name: Typed) -> Result<Typed> {
    kernel("TIME_ZONE", ColumnType::Int, [name]).run(|batch| {
        let name = batch.texts(0);
        let mut last = 0;
        batch.map_int(|row| {
            if !Zone::numbered(last).name().eq_ignore_ascii_case(name(row)) {
                last = Zone::number_of(name(row))?;
            }
            Ok(last as i64)
        })
    })
}

pub fn convert(mut call: Call) -> Result<Typed> {
    let zone = zone_number(call.text()?)?;
    if call.args.len() == 2 {
        let target = zone_number(call.text()?)?;
        let args = [cast(dated(&mut call)?.0, ColumnType::TIMESTAMP_NTZ)?, zone, target];
        return kernel(call.name, ColumnType::TIMESTAMP_NTZ, args).run(|batch| {
            let reading = batch.moments(0);
            let source = batch.ints(1);
            let target = batch.ints(2);
            map_in_range(batch, |row| {
                let instant = reading(row).local
                    - numbered(source(row)).offset_of(reading(row).local)? * SECOND;
                Moment::reading(instant).plus(numbered(target(row)).offset_at(instant)? * SECOND)
            })
        });
    }
    // Text may hold an offset, which must not be dropped. What has none is in the session's zone.
    let value = match call.args[0].is_untyped() {
        true => call.any()?,
        false => dated(&mut call)?.0,
    };
    let value = match value.column_type {
        Some(ColumnType::TimestampLtz { .. }) => value,
        _ => cast(value, ColumnType::TIMESTAMP_TZ)?,
    };
    kernel(call.name, ColumnType::TIMESTAMP_TZ, [value, zone]).run(|batch| {
        let value = batch.moments(0);
        let zone = batch.ints(1);
        map_in_range(batch, |row| Some(numbered(zone(row)).at(value(row).instant())))
    })
}

/// The TIMESTAMP_TZ at which the clocks of a zone show `reading`.
pub fn in_zone(reading: Typed, zone: Typed) -> Result<Typed> {
    kernel("IN_ZONE", ColumnType::TIMESTAMP_TZ, [reading, zone_number(zone)?]).run(|batch| {
        let reading = batch.moments(0);
        let zone = batch.ints(1);
        map_in_range(batch, |row| numbered(zone(row)).place(reading(row)))
    })
}

/// From what `zone_number` gave.
fn numbered(number: i64) -> Zone {
    Zone::numbered(number as usize)
}
