//! Reads the text of one setting. Flags and files share these rules.

use std::num::IntErrorKind;
use std::ops::RangeInclusive;
use std::time::Duration;

const SIZE_UNITS: [(&str, u64); 8] = [
    ("", 1),
    ("b", 1),
    ("k", 1 << 10),
    ("kb", 1 << 10),
    ("m", 1 << 20),
    ("mb", 1 << 20),
    ("g", 1 << 30),
    ("gb", 1 << 30),
];
const TIME_UNITS: [(&str, u64); 7] =
    [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

/// Ten years. Clocks overflow when much more is added to them.
const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

/// Why a text is not a value of its setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(String);

impl ValueError {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

/// Reads a size as ActiveMQ does: a whole number, then `b`, `k`, `kb`, `m`, `mb`, `g`, `gb` or nothing, in any
/// case and in powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, ValueError> {
    scaled(text, &SIZE_UNITS, "a whole number, then b, kb, mb, gb or nothing, as in 32mb")
}

/// Reads a whole number of milliseconds, or one followed by `ms`, `s`, `m`, `min`, `h` or `d`, up to ten years.
pub fn parse_duration(text: &str) -> Result<Duration, ValueError> {
    let form = "a whole number of milliseconds, or one followed by ms, s, min, h or d, as in 5s";
    match Duration::from_millis(scaled(text, &TIME_UNITS, form)?) {
        duration if duration > MAX_DURATION => Err(ValueError::new("it is too long: the most is 3650d")),
        duration => Ok(duration),
    }
}

fn scaled(text: &str, units: &[(&str, u64)], form: &str) -> Result<u64, ValueError> {
    let text = text.trim();
    let malformed = || ValueError(format!("expected {form}"));
    let too_large = || ValueError::new("it is too large");
    if text.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        return Err(ValueError::new("it must not be negative"));
    }
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (_, factor) =
        units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim_start())).ok_or_else(malformed)?;
    match digits.parse::<u64>() {
        Ok(number) => number.checked_mul(*factor).ok_or_else(too_large),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(too_large()),
        Err(_) => Err(malformed()),
    }
}

/// A size within `range`. Counts of pages take the same suffixes.
pub(super) fn size<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<T, ValueError> {
    within(parse_size(text)?, range, show_size)
}

/// A plain number within `range`.
pub(super) fn count<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<T, ValueError> {
    within(scaled(text, &[("", 1)], "a whole number")?, range, |number| number.to_string())
}

fn within<T: TryFrom<u64>>(
    number: u64,
    range: RangeInclusive<u64>,
    show: fn(u64) -> String,
) -> Result<T, ValueError> {
    if number < *range.start() {
        return Err(ValueError(format!("it is too small: the least is {}", show(*range.start()))));
    }
    let fitting = T::try_from(number).ok().filter(|_| number <= *range.end());
    fitting.ok_or_else(|| ValueError(format!("it is too large: the most is {}", show(*range.end()))))
}

/// The time between two runs of something, which cannot be zero.
pub(super) fn interval(text: &str) -> Result<Duration, ValueError> {
    match parse_duration(text)? {
        Duration::ZERO => Err(ValueError::new("it is too short: the least is 1ms")),
        duration => Ok(duration),
    }
}

/// ActiveMQ turns many limits off with a negative number.
pub(super) fn is_negative(text: &str) -> bool {
    text.trim().parse::<i64>().is_ok_and(i64::is_negative)
}

/// A time that 0 or a negative number turns off.
pub(super) fn optional_duration(text: &str) -> Result<Option<Duration>, ValueError> {
    if is_negative(text) {
        return Ok(None);
    }
    Ok(Some(parse_duration(text)?).filter(|duration| !duration.is_zero()))
}

/// Takes the words that Spring takes.
pub(super) fn boolean(text: &str) -> Result<bool, ValueError> {
    match text.trim().to_ascii_lowercase().as_str() {
        "on" | "yes" | "1" => Ok(true),
        "off" | "no" | "0" => Ok(false),
        _ => choice(text, &[("true", true), ("false", false)]),
    }
}

/// One of a few words, in any case.
pub(super) fn choice<T: Clone>(text: &str, choices: &[(&str, T)]) -> Result<T, ValueError> {
    let text = text.trim();
    let names = || choices.iter().map(|(name, _)| *name);
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some((_, value)) => Ok(value.clone()),
        None => {
            let expected = names().collect::<Vec<_>>().join(", ");
            Err(ValueError(format!("expected one of {expected}{}", suggestion(text, names()))))
        }
    }
}

/// Text that is not blank, trimmed.
pub(super) fn word(text: &str) -> Result<String, ValueError> {
    match text.trim() {
        "" => Err(ValueError::new("it must not be empty")),
        word => Ok(word.to_owned()),
    }
}

/// A sentence to append that names the nearest of `known`, or nothing if none is near.
pub(super) fn suggestion<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MIN_SIMILARITY: f64 = 0.6;
    const MAX_CHARS: usize = 100;
    let wrong = wrong.chars().take(MAX_CHARS).collect::<String>().to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase()), name))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!(". Did you mean `{name}`?"))
}

/// A size in the largest unit that divides it, in the form that [`parse_size`] reads.
pub(super) fn show_size(bytes: u64) -> String {
    let units = [("gb", 1 << 30), ("mb", 1 << 20), ("kb", 1 << 10)];
    match units.into_iter().find(|(_, factor)| bytes > 0 && bytes.is_multiple_of(*factor)) {
        Some((unit, factor)) => format!("{}{unit}", bytes / factor),
        None => bytes.to_string(),
    }
}

/// A duration in the form that [`parse_duration`] reads.
pub(super) fn show_duration(duration: Duration) -> String {
    match duration.subsec_millis() {
        0 => format!("{}s", duration.as_secs()),
        _ => format!("{}ms", duration.as_millis()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024_in_any_case() {
        for (text, bytes) in [
            ("0", 0),
            ("7b", 7),
            ("2 M", 2 << 20),
            (" 32 MB ", 32 << 20),
            ("1k", 1024),
            ("100 gb", 100 << 30),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
            assert_eq!(parse_size(&show_size(bytes)), Ok(bytes));
        }
    }

    #[test]
    fn a_wrong_size_is_refused_with_its_cause() {
        for (text, cause) in [
            ("1.5mb", "whole number"),
            ("1tb", "whole number"),
            ("1,000", "whole number"),
            ("", "whole number"),
            ("mb", "whole number"),
            ("３２mb", "whole number"),
            ("-1", "negative"),
            ("99999999999999999999", "too large"),
            ("17179869184gb", "too large"),
        ] {
            assert!(parse_size(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn durations_are_milliseconds_unless_they_name_a_unit() {
        for (text, millis) in
            [("250", 250), ("250ms", 250), ("5 S", 5000), ("2min", 120_000), ("1h", 3_600_000)]
        {
            let duration = Duration::from_millis(millis);
            assert_eq!(parse_duration(text), Ok(duration), "{text}");
            assert_eq!(parse_duration(&show_duration(duration)), Ok(duration));
        }
        assert!(parse_duration("9223372036854775807").is_err());
        assert!(interval("0").is_err());
    }

    #[test]
    fn only_a_near_name_is_suggested() {
        let known = ["indexCacheSize", "indexWriteBatchSize", "directory"];
        assert!(suggestion("indexCatchSize", known).contains("`indexCacheSize`"));
        assert!(suggestion("DIRECTORY", known).contains("`directory`"));
        assert_eq!(suggestion("colour", known), "");
    }
}
