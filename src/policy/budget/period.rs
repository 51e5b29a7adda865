//! The calendar's hours, days and months, in UTC.

use std::ops::Range;

use serde::Serialize;

const HOUR: u64 = 3_600_000;
const DAY: u64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Hour,
    Day,
    Month,
}

/// In the order of `Period::ALL`.
pub type PerPeriod<T> = [T; 3];

impl Period {
    pub const ALL: PerPeriod<Self> = [Self::Hour, Self::Day, Self::Month];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    pub fn around(self, at: u64) -> Range<u64> {
        match self {
            Self::Hour => at / HOUR * HOUR..(at / HOUR + 1) * HOUR,
            Self::Day => at / DAY * DAY..(at / DAY + 1) * DAY,
            Self::Month => {
                let Date { year, month, day } = Date::of(at);
                let first = at / DAY + 1 - day;
                first * DAY..(first + days_in(year, month)) * DAY
            }
        }
    }

    /// As in ISO 8601: 2027-01-04T17, 2027-01-04 or 2027-01.
    pub fn label(self, at: u64) -> String {
        let Date { year, month, day } = Date::of(at);
        match self {
            Self::Hour => format!("{year}-{month:02}-{day:02}T{:02}", at % DAY / HOUR),
            Self::Day => format!("{year}-{month:02}-{day:02}"),
            Self::Month => format!("{year}-{month:02}"),
        }
    }
}

struct Date {
    year: u64,
    month: u64,
    day: u64,
}

impl Date {
    fn of(at: u64) -> Self {
        let (mut days, mut year, mut month) = (at / DAY, 1970, 1);
        let days_of_year = |year| 337 + days_in(year, 2);
        while days >= days_of_year(year) {
            days -= days_of_year(year);
            year += 1;
        }
        while days >= days_in(year, month) {
            days -= days_in(year, month);
            month += 1;
        }
        Self { year, month, day: days + 1 }
    }
}

fn days_in(year: u64, month: u64) -> u64 {
    match month {
        2 => 28 + u64::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
