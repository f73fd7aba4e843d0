//! A point in time, as people type it.

use std::time::SystemTime;

use crate::config::HumanDuration;
use crate::record::Timestamp;

/// Takes an RFC 3339 time, a date, or an age such as `7d`. With no offset, a time is in UTC.
pub fn parse(text: &str, now: SystemTime) -> Result<SystemTime, String> {
    let text = text.trim();
    let age = || now.checked_sub(text.parse::<HumanDuration>().ok()?.0);
    Timestamp::parse(&text.to_ascii_uppercase()).map(|time| time.0).or_else(age).ok_or_else(|| {
        "write a time like `2026-12-01T12:00:00Z`, a date like `2026-12-01`, or an age like `7d`".into()
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn times_dates_and_ages_name_the_same_instant() {
        let midnight = humantime::parse_rfc3339("2026-12-01T00:00:00Z").unwrap();
        let now = midnight + Duration::from_hours(7 * 24);
        for text in [
            "2026-12-01T00:00:00Z",
            "2026-12-01t00:00:00.000z",
            "2026-12-01T05:30:00+05:30",
            "2026-11-30 16:00:00 -0800",
            "2026-12-01 00:00 UTC",
            " 2026-12-01 ",
            "7d",
            "1week",
        ] {
            assert_eq!(parse(text, now), Ok(midnight), "{text}");
        }
        for text in [
            "",
            "7",
            "yesterday",
            "9999-12-31T23:59:59-01:00",
            "2026-13-01",
            "2026-12-01T00:00:00+25:00",
            "2026-12-0é",
            "2026-12-01 00:00 CET",
        ] {
            assert!(parse(text, now).is_err(), "{text}");
        }
    }
}
