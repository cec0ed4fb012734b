//! Parses XML, and explains the mistakes of text that was pasted from a web page.
//!
//! Invariant: a document type is refused, so no entity is expanded and nothing outside the file is read.

use roxmltree::{Document, Error};

use super::text::{Fault, Positions};
use crate::xml_depth::{MAX_DEPTH, too_deep};

pub(super) fn parse(text: &str) -> Result<Document<'_>, Fault> {
    let at = |offset| Some(Positions::new(text).at(offset));
    if let Some(offset) = too_deep(text) {
        return Err((at(offset), format!("elements are nested more than {MAX_DEPTH} deep")));
    }
    Document::parse(text).map_err(|error| match error {
        Error::DtdDetected => (
            text.find("<!DOCTYPE").and_then(at),
            "a DOCTYPE is never read, nor its entities; remove it".into(),
        ),
        Error::NoRootNode => (at(0), "the file holds no XML element".into()),
        Error::UnclosedRootNode | Error::UnexpectedEndOfStream => {
            (at(text.trim_end().len()), "the file ends before its tags and quotes are all closed".into())
        }
        error => explain(text, &error),
    })
}

fn explain(text: &str, error: &Error) -> Fault {
    let (line, column) = (error.pos().row as usize, error.pos().col as usize);
    let found =
        text.lines().nth(line.saturating_sub(1)).and_then(|line| line.chars().nth(column.saturating_sub(1)));
    let cause = match (error, found) {
        (_, Some('“' | '”' | '‘' | '’' | '„' | '″' | '＂')) => {
            "a curly quote; retype it as a straight one".into()
        }
        (_, Some('\u{a0}' | '\u{3000}' | '\u{200b}' | '\u{feff}')) => {
            "a special space, as web pages have; retype it as a plain one".into()
        }
        (Error::MalformedEntityReference(_) | Error::UnknownEntityReference(..), _) => {
            "a bare & or an unknown entity; write & as &amp;".into()
        }
        (Error::UnexpectedDeclaration(_), _) => {
            "nothing may come before <?xml, not even an empty line".into()
        }
        (Error::UnexpectedCloseTag(open, closing, _), _) => {
            format!("</{closing}> comes while <{open}> is open")
        }
        (Error::InvalidAttributeValue(_), _) | (_, Some('<')) => {
            "a tag begins before the tag or quote ahead of it is closed".into()
        }
        _ => error.to_string().replace(&format!(" at {}", error.pos()), "").replace(char::is_control, "?"),
    };
    (Some((line, column)), format!("not well-formed XML: {cause}"))
}
