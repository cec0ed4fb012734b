//! When a message asks to be delivered.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::job::property;
use crate::message::{Message, Millis, Value};

pub(super) const DELAY: &str = "AMQ_SCHEDULED_DELAY";
pub(super) const PERIOD: &str = "AMQ_SCHEDULED_PERIOD";
pub(super) const REPEAT: &str = "AMQ_SCHEDULED_REPEAT";
pub(super) const CRON: &str = "AMQ_SCHEDULED_CRON";
pub(super) const PROPERTIES: [&str; 4] = [DELAY, PERIOD, REPEAT, CRON];
/// How all of them begin.
pub(super) const PREFIX: &[u8] = b"AMQ_SCHEDULED_";
const CRON_BYTES: usize = 1_024;

/// A series of firings, which a cron entry starts again and again.
#[derive(Default)]
pub(super) struct Timing {
    delay: Millis,
    pub(super) period: Millis,
    /// The firings after the first of a series, or negative for no end.
    pub(super) repeats: i64,
    cron: Option<Cron>,
}

/// A property that is a whole number, or the text of one.
pub(super) fn number(message: &Message, name: &str) -> Result<Option<i64>, String> {
    let number = match property(message, name) {
        None => return Ok(None),
        Some(Value::Byte(number)) => Some(number.into()),
        Some(Value::Short(number)) => Some(number.into()),
        Some(Value::Int(number)) => Some(number.into()),
        Some(Value::Long(number)) => Some(number),
        // Some languages have no other numbers.
        Some(Value::Double(number)) => number.is_finite().then_some(number as i64),
        Some(Value::Float(number)) => number.is_finite().then_some(number as i64),
        Some(Value::String(text)) => text.trim().parse().ok(),
        Some(_) => None,
    };
    number.map(Some).ok_or_else(|| format!("{name} must be a whole number, or the text of one"))
}

fn cron(message: &Message) -> Result<Option<Cron>, String> {
    match property(message, CRON) {
        None => Ok(None),
        Some(Value::String(text)) if text.trim().is_empty() => Ok(None),
        Some(Value::String(text)) if text.len() <= CRON_BYTES && text.is_ascii() => {
            let parser =
                CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
            let fault = |cause: croner::errors::CronError| {
                format!(
                    "{CRON} {text:?} is not minute, hour, day of month, month and day of week: {}",
                    cause.to_string().escape_debug()
                )
            };
            parser.build().parse(&text).map(Some).map_err(fault)
        }
        Some(_) => Err(format!("{CRON} must be ASCII text of at most {CRON_BYTES} bytes")),
    }
}

impl Timing {
    /// Whether the message asks to be scheduled. A repeat count alone does not.
    pub(super) fn is_asked(message: &Message) -> bool {
        [DELAY, PERIOD, CRON].iter().any(|name| property(message, name).is_some())
    }

    pub(super) fn of(message: &Message) -> Result<Self, String> {
        // A delay that was reckoned from a time which has just passed is negative, and means now.
        let delay = number(message, DELAY)?.unwrap_or(0).try_into().unwrap_or(0);
        let period = number(message, PERIOD)?.unwrap_or(0);
        let period = period.try_into().map_err(|_| format!("{PERIOD} must not be negative"))?;
        Ok(Self { delay, period, repeats: number(message, REPEAT)?.unwrap_or(0), cron: cron(message)? })
    }

    pub(super) fn fires_once(&self) -> bool {
        self.repeats == 0 && self.cron.is_none()
    }

    /// The first firing of the next series. `None` if the cron entry names no time after `now`.
    pub(super) fn first(&self, now: Millis, zone: Option<&TimeZone>) -> Option<Millis> {
        let start = match &self.cron {
            Some(cron) => {
                let second = Timestamp::from_second((now / 1_000).try_into().ok()?).ok()?;
                let local = ZonedDateTime::new(second, zone.cloned().unwrap_or(TimeZone::UTC));
                cron.find_next_occurrence(&local, false).ok()?.timestamp().as_millisecond().try_into().ok()?
            }
            None => now,
        };
        Some(start.saturating_add(if self.delay > 0 { self.delay } else { self.period }))
    }

    /// What follows a firing at `now` that had `repeats` left. Times that were missed are not made up for.
    pub(super) fn next(&self, repeats: i64, now: Millis, zone: Option<&TimeZone>) -> Option<(Millis, i64)> {
        if repeats != 0 {
            return Some((now.saturating_add(self.period.max(1)), repeats.max(0) - 1));
        }
        self.cron.as_ref()?;
        Some((self.first(now, zone)?, self.repeats))
    }
}
