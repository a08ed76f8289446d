//! A CronJob's schedule, in UTC. Times are seconds since 1970.
//!
//! Kubernetes has a dialect of its own: Sunday is only 0, there is no `L`, `W` or `#`, and `*/2` as
//! a day counts as a restriction. A parser of another dialect would expect backups at other times.

use std::collections::BTreeSet;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::Offset;

use super::parse_duration;
use crate::names::quoted;

const MINUTE: i64 = 60;
const DAY: i64 = 24 * 60 * MINUTE;
/// After 28 years the dates fall on the same weekdays again.
const CALENDAR_DAYS: i64 = 28 * 365 + 7;
const MAX_BYTES: usize = 512;
const SHORTHANDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];
const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
const WEEKDAYS: &str = "sun mon tue wed thu fri sat";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cron {
    /// Counted from the run before.
    Every {
        seconds: i64,
    },
    At(Calendar),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Calendar {
    /// Since midnight, in order.
    seconds: Vec<i64>,
    days: Field,
    months: Field,
    weekdays: Field,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Field {
    values: BTreeSet<i64>,
    /// It was written as `*` or `?`, as opposed to a list of every value.
    is_open: bool,
}

impl Cron {
    /// The first time that is due after `time`.
    pub fn next_after(&self, time: i64) -> Option<i64> {
        match self {
            Self::Every { seconds } => time.checked_add(*seconds),
            Self::At(calendar) => (calendar.midnights_from(time))
                .flat_map(|midnight| calendar.seconds.iter().map(move |it| midnight + it))
                .find(|due| *due > time),
        }
    }

    /// The most seconds that ever lie between two runs.
    pub fn longest_gap(&self) -> i64 {
        let calendar = match self {
            Self::Every { seconds } => return *seconds,
            Self::At(calendar) => calendar,
        };
        let widest = |times: &[i64]| times.windows(2).map(|it| it[1] - it[0]).max().unwrap_or(0);
        let times = &calendar.seconds;
        let span = times.last().zip(times.first());
        let span = span.map_or(0, |(last, first)| last - first);
        let midnights = Vec::from_iter(calendar.midnights_from(0));
        widest(times).max(widest(&midnights) - span)
    }
}

impl Calendar {
    /// Of the days with a run, from the one that holds `time`.
    fn midnights_from(&self, time: i64) -> impl Iterator<Item = i64> {
        let first = time.div_euclid(DAY);
        let midnights = (first..first + CALENDAR_DAYS).filter_map(|day| day.checked_mul(DAY));
        midnights.filter(|midnight| self.has_day(*midnight))
    }

    fn has_day(&self, time: i64) -> bool {
        let Ok(time) = Timestamp::from_second(time) else {
            return false;
        };
        let date = Offset::UTC.to_datetime(time).date();
        let has = |field: &Field, value: i8| field.values.contains(&value.into());
        let by_day = has(&self.days, date.day());
        let by_weekday = has(&self.weekdays, date.weekday().to_sunday_zero_offset());
        has(&self.months, date.month())
            && match self.days.is_open || self.weekdays.is_open {
                true => by_day && by_weekday,
                false => by_day || by_weekday,
            }
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("must be at most {MAX_BYTES} bytes long"));
        }
        if text.contains("TZ") {
            return Err("must name no time zone. Schedules run in UTC".into());
        }
        if let Some(duration) = text.strip_prefix("@every ") {
            return every(duration);
        }
        let shorthand = SHORTHANDS.iter().find(|it| it.0 == text);
        let fields = Vec::from_iter(shorthand.map_or(text, |it| it.1).split_whitespace());
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(format!(
                "{} must be a minute, an hour, a day, a month and a weekday, as in \"0 3 * * *\", \
                 or else @hourly, @daily, @weekly, @monthly, @yearly or @every and a duration",
                quoted(text)
            ));
        };
        let minutes = field(minutes, "minute", (0, 59), "")?.values;
        let hours = field(hours, "hour", (0, 23), "")?.values;
        let within = |hour: i64| minutes.iter().map(move |it| (hour * 60 + it) * MINUTE);
        let cron = Self::At(Calendar {
            seconds: hours.into_iter().flat_map(within).collect(),
            days: field(days, "day", (1, 31), "")?,
            months: field(months, "month", (1, 12), MONTHS)?,
            weekdays: field(weekdays, "weekday", (0, 6), WEEKDAYS)?,
        });
        match cron.next_after(0) {
            Some(_) => Ok(cron),
            None => Err(format!("{} is never due", quoted(text))),
        }
    }
}

fn every(duration: &str) -> Result<Cron, String> {
    let seconds = i64::try_from(parse_duration(duration)?.as_secs()).unwrap_or(i64::MAX);
    if duration.contains('+') || !(MINUTE..=366 * DAY).contains(&seconds) {
        return Err("@every takes a duration from 1m to 8784h".into());
    }
    Ok(Cron::Every { seconds })
}

/// `names` stand for the values from the least on.
fn field(text: &str, unit: &str, (least, most): (i64, i64), names: &str) -> Result<Field, String> {
    let value = |word: &str| {
        let mut named = names.split_whitespace().zip(least..);
        let named = named.find(|(name, _)| name.eq_ignore_ascii_case(word));
        let number = named.map(|it| it.1).or_else(|| word.parse().ok());
        number.filter(|it| (least..=most).contains(it))
    };
    let read = |item: &str| {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|it| *it > 0)?)),
            None => (item, None),
        };
        let is_open = ["*", "?"].contains(&range);
        let (from, to) = match range.split_once('-') {
            _ if is_open => (least, most),
            Some((from, to)) => (value(from)?, value(to)?),
            None if step.is_some() => (value(range)?, most),
            None => (value(range)?, value(range)?),
        };
        let step: usize = step.unwrap_or(1);
        (from <= to).then(|| ((from..=to).step_by(step), is_open && step == 1))
    };
    let mut field = Field::default();
    for item in text.split(',').filter(|it| !it.is_empty()) {
        let (values, is_open) = read(item).ok_or_else(|| {
            format!(
                "the {unit} {} must be *, a value from {least} to {most} or a rising range of \
                 them, with an optional /STEP",
                quoted(item)
            )
        })?;
        field.values.extend(values);
        field.is_open |= is_open;
    }
    Ok(field)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::rfc3339;

    const HOUR: i64 = 60 * MINUTE;

    #[test]
    fn each_schedule_is_due_when_a_cron_job_is() {
        // A Thursday.
        let now: Timestamp = "2026-01-01T10:30:00Z".parse().unwrap();
        for (text, next, longest_gap) in [
            ("* * * * *", "2026-01-01T10:31", MINUTE),
            ("30 10 * * ?", "2026-01-02T10:30", DAY),
            (
                " 5/20\t9-17 * * * ",
                "2026-01-01T10:45",
                15 * HOUR + 20 * MINUTE,
            ),
            ("0 1,23,, * * *", "2026-01-01T23:00", 22 * HOUR),
            ("0 3 * * MON-wed", "2026-01-05T03:00", 5 * DAY),
            ("0 0 15 * fri", "2026-01-02T00:00", 7 * DAY),
            ("0 0 */1 * sat", "2026-01-03T00:00", 7 * DAY),
            ("0 0 */30 * fri", "2026-01-02T00:00", 7 * DAY),
            ("0 0 1-31 * sat", "2026-01-02T00:00", DAY),
            ("0 0 31 * *", "2026-01-31T00:00", 61 * DAY),
            ("0 0 29 Feb *", "2028-02-29T00:00", 1461 * DAY),
            ("@hourly", "2026-01-01T11:00", HOUR),
            ("@midnight", "2026-01-02T00:00", DAY),
            ("@weekly", "2026-01-04T00:00", 7 * DAY),
            ("@monthly", "2026-02-01T00:00", 31 * DAY),
            ("@yearly", "2027-01-01T00:00", 366 * DAY),
            ("@every 1h15m", "2026-01-01T11:45", 75 * MINUTE),
        ] {
            let cron: Cron = text.parse().unwrap();
            let due = rfc3339(cron.next_after(now.as_second()).unwrap());
            assert_eq!(due, format!("{next}:00Z"), "{text}");
            assert_eq!(cron.longest_gap(), longest_gap, "{text}");
            assert_eq!(cron.next_after(i64::MAX), None, "{text}");
        }
    }

    #[test]
    fn what_a_cron_job_refuses_or_never_runs_is_refused() {
        for (text, cause) in [
            ("", "must be a minute"),
            ("0 0 * * * *", "must be a minute"),
            ("@reboot", "must be a minute"),
            ("@Hourly", "must be a minute"),
            ("CRON_TZ=UTC 0 * * * *", "UTC"),
            ("60 * * * *", "the minute \"60\""),
            ("*/0 * * * *", "the minute"),
            ("1/2/3 * * * *", "the minute"),
            ("0 22-2 * * *", "the hour"),
            ("0 0 L * *", "the day"),
            ("0 0 0 * *", "the day"),
            ("0 0 * january *", "the month"),
            ("0 0 * * 7", "from 0 to 6"),
            ("0 0 * * 1#2", "the weekday"),
            ("0 0 30 2 *", "never due"),
            (", * * * *", "never due"),
            ("@every 59s", "from 1m"),
            ("@every 1d", "not a duration"),
        ] {
            let error = text.parse::<Cron>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
