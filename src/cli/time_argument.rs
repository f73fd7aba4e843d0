//! A point in time, as people type it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::config::HumanDuration;

/// Takes an RFC 3339 time, a date, or an age such as `7d`. With no offset, a time is in UTC.
pub fn parse(text: &str, now: SystemTime) -> Result<SystemTime, String> {
    let text = text.trim();
    let age = || now.checked_sub(text.parse::<HumanDuration>().ok()?.0);
    let time = parse_absolute(&text.to_ascii_uppercase()).or_else(age);
    time.filter(|time| *time >= UNIX_EPOCH).ok_or_else(|| {
        "write a time like `2026-12-01T12:00:00Z`, a date like `2026-12-01`, or an age like `7d`".into()
    })
}

fn parse_absolute(text: &str) -> Option<SystemTime> {
    let (date, rest) = text.split_at_checked("2026-12-01".len())?;
    let rest = rest.trim_start_matches(['T', ' ']);
    let (time, zone) = rest.split_at(rest.find(['Z', 'U', '+', '-', ' ']).unwrap_or(rest.len()));
    let time = match time.len() {
        0 => "00:00:00".to_owned(),
        5 => format!("{time}:00"),
        _ => time.to_owned(),
    };
    let local = humantime::parse_rfc3339(&format!("{date}T{time}Z")).ok()?;
    match zone.trim().split_at_checked(1) {
        None | Some(("Z", "") | ("U", "TC")) => Some(local),
        Some(("+", offset)) => local.checked_sub(parse_offset(offset)?),
        Some(("-", offset)) => local.checked_add(parse_offset(offset)?),
        Some(_) => None,
    }
}

/// `01:30` or `0130`.
fn parse_offset(text: &str) -> Option<Duration> {
    let (hours, minutes) = text.split_once(':').or(text.split_at_checked(2))?;
    let part = |text: &str, limit| text.parse::<u64>().ok().filter(|value| *value < limit);
    Some(Duration::from_mins(60 * part(hours, 24)? + part(minutes, 60)?))
}

#[cfg(test)]
mod tests {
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
            "2026-13-01",
            "2026-12-01T00:00:00+25:00",
            "2026-12-0é",
            "2026-12-01 00:00 CET",
        ] {
            assert!(parse(text, now).is_err(), "{text}");
        }
    }
}
