//! The patterns of `LIKE`.
//!
//! Invariant: what lies between two `%` is matched at its first place and never tried again, so the work is
//! at most the text's length times the pattern's.

/// The parts of a pattern before, between and after its `%` signs.
pub(super) struct Pattern(Vec<Part>);

/// Literal pieces, with any one character between each and the next.
struct Part(Vec<String>);

impl Pattern {
    /// `escape` is special only before `%`, `_` or itself.
    pub(super) fn new(pattern: &str, escape: Option<char>) -> Self {
        let (mut parts, mut pieces, mut piece) = (Vec::new(), Vec::new(), String::new());
        let mut characters = pattern.chars().peekable();
        while let Some(character) = characters.next() {
            let is_escaped = |next: &char| Some(character) == escape && ['%', '_', character].contains(next);
            match (characters.next_if(is_escaped), character) {
                (Some(escaped), _) => piece.push(escaped),
                (None, '_') => pieces.push(std::mem::take(&mut piece)),
                (None, '%') => {
                    pieces.push(std::mem::take(&mut piece));
                    parts.push(Part(std::mem::take(&mut pieces)));
                }
                (None, plain) => piece.push(plain),
            }
        }
        pieces.push(piece);
        parts.push(Part(pieces));
        Self(parts)
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        match self.0.as_slice() {
            [first, between @ .., last] => first
                .strip_start(text)
                .and_then(|rest| last.strip_end(rest))
                .and_then(|rest| between.iter().try_fold(rest, |rest, part| part.skip_past(rest)))
                .is_some(),
            whole => whole.iter().all(|part| part.strip_start(text) == Some("")),
        }
    }
}

impl Part {
    fn strip_start<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        for (number, piece) in self.0.iter().enumerate() {
            if number > 0 {
                text = text.strip_prefix(|_| true)?;
            }
            text = text.strip_prefix(piece.as_str())?;
        }
        Some(text)
    }

    fn strip_end<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        for (number, piece) in self.0.iter().rev().enumerate() {
            if number > 0 {
                text = text.strip_suffix(|_| true)?;
            }
            text = text.strip_suffix(piece.as_str())?;
        }
        Some(text)
    }

    /// What follows its first occurrence.
    fn skip_past<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[text.find(self.0.first()?.as_str())?..];
            if let Some(rest) = self.strip_start(text) {
                return Some(rest);
            }
            text = text.strip_prefix(|_| true)?;
        }
    }
}
