//! Asking for a list in pages.

use std::fmt;
use std::str::FromStr;

use crate::link::{Refusal, RefusalKind};
use crate::message::Text;

/// Only so much of a name orders a list, which keeps a cursor short enough for a URL.
const LABEL_BYTES: usize = 128;

/// A place in a list, which stays good when items come and go. As text it needs no escaping.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    label: Text,
    pub(crate) id: u64,
}

impl Cursor {
    pub(crate) fn new(label: &Text, id: u64) -> Self {
        match label.floor_char_boundary(LABEL_BYTES) {
            end if end == label.len() => Self { label: label.clone(), id },
            end => Self { label: label[..end].into(), id },
        }
    }

    /// In a list that is in order of age.
    pub(crate) fn unlabelled(id: u64) -> Self {
        Self { label: Text::default(), id }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-", self.id)?;
        self.label.bytes().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

impl FromStr for Cursor {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parse = || {
            let (id, hex) = text.split_once('-')?;
            let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
            let label: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>()?;
            Some(Self { label: str::from_utf8(&label).ok()?.into(), id: id.parse().ok()? })
        };
        parse().ok_or_else(|| {
            Refusal::new(RefusalKind::IllegalState, "that is no cursor; pass the one from the page before")
        })
    }
}

/// Which page of a list is wanted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// The most items, of which a page has at least one if it can.
    pub limit: usize,
    /// Where the page before ended.
    pub after: Option<Cursor>,
    /// Text that one of an item's names must contain, in any case.
    pub search: String,
}

impl Query {
    /// The first page.
    pub fn first(limit: usize) -> Self {
        Self { limit, after: None, search: String::new() }
    }
}

/// One page of a list. A search that finds little may end a page early, even before its first item.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<T> {
    /// In the list's order.
    pub items: Vec<T>,
    /// Where the list goes on, if it does.
    pub next: Option<Cursor>,
}

/// Looks for a text in names, without allocating for each.
#[derive(Default)]
pub(crate) struct Search {
    wanted: String,
    lowered: String,
}

impl Search {
    pub(crate) fn new(wanted: &str) -> Self {
        Self { wanted: wanted.chars().flat_map(char::to_lowercase).collect(), lowered: String::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.wanted.is_empty()
    }

    pub(crate) fn is_in(&mut self, name: &str) -> bool {
        self.lowered.clear();
        if name.is_ascii() {
            self.lowered.push_str(name);
            self.lowered.make_ascii_lowercase();
        } else {
            self.lowered.extend(name.chars().flat_map(char::to_lowercase));
        }
        self.lowered.contains(&self.wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_survives_being_text_and_stays_short() {
        for label in ["", "a-b/c", &format!("x{}", "é".repeat(30_000))] {
            let cursor = Cursor::new(&label.into(), 7);
            assert!(cursor.to_string().len() < 300);
            assert_eq!(cursor.to_string().parse(), Ok(cursor));
        }
        for wrong in ["", "7", "x-", "7-a", "7-zz", "7-ff", "7-aé"] {
            assert!(wrong.parse::<Cursor>().is_err(), "{wrong}");
        }
    }
}
