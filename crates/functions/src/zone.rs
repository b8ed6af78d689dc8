//! Named time zones.
//!
//! A clock reading that a zone has twice is taken as the first. One that it skips is read by the
//! offset before the change, and so lands after it.

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use snowmelt_types::{Error, Result};

use crate::calendar::{Anchor, DAY, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone(Tz);

impl Zone {
    pub const UTC: Self = Self(Tz::UTC);

    /// The place of a zone among all of them, for [`Zone::numbered`].
    pub fn number_of(name: &str) -> Result<usize> {
        TZ_VARIANTS.iter().position(|zone| zone.name().eq_ignore_ascii_case(name)).ok_or_else(
            || {
                Error::data(format!("Unknown timezone: '{name:.100}'"))
                    .with_code("100094", "22000")
                    .with_hint("Use an IANA name, such as 'Europe/Berlin'.")
            },
        )
    }

    pub fn numbered(number: usize) -> Self {
        Self(TZ_VARIANTS[number])
    }

    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// The seconds that the zone is ahead of UTC at an instant.
    pub fn offset_at(self, instant: i64) -> Option<i64> {
        let utc = DateTime::from_timestamp_micros(instant)?.naive_utc();
        Some(self.0.offset_from_utc_datetime(&utc).fix().local_minus_utc().into())
    }

    /// The same, when its clocks show `reading`.
    pub fn offset_of(self, reading: i64) -> Option<i64> {
        let local = DateTime::from_timestamp_micros(reading)?.naive_utc();
        match self.0.offset_from_local_datetime(&local).earliest() {
            Some(offset) => Some(offset.fix().local_minus_utc().into()),
            None => self.offset_at(reading - DAY),
        }
    }

    /// What the zone's clocks show at an instant.
    pub fn at(self, instant: i64) -> Moment {
        let seconds = if self == Self::UTC { None } else { self.offset_at(instant) };
        let moment = Moment::at_instant(instant, (seconds.unwrap_or(0) / 60) as i16);
        Moment { anchor: Anchor::Zone, ..moment }
    }

    /// Gives a moment the zone's offset, unless it has one.
    pub fn place(self, moment: Moment) -> Option<Moment> {
        match moment.anchor {
            Anchor::Offset | Anchor::Zone => Some(moment),
            Anchor::Epoch => Some(self.at(moment.local)),
            Anchor::Reading if self == Self::UTC => Some(self.at(moment.local)),
            // Offsets are whole minutes both ways, so a reading from before standard time survives.
            Anchor::Reading => {
                let offset = (self.offset_of(moment.local)? / 60) as i16;
                Some(self.at(Moment { offset, ..moment }.instant()))
            }
        }
    }
}
