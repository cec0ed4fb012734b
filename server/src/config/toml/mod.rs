//! `cairnmq.toml`: a second syntax for what `activemq.xml` says.
//!
//! Invariant: no setting of the broker is known here. TOML becomes the tree that the readers of XML read, so the
//! two cannot drift apart.

mod layout;
mod parse;
mod print;
#[cfg(test)]
pub(super) mod tests;

use std::path::Path;

use self::layout::{ENVIRONMENT_FIRST, PROPERTY_FILES};
use super::xml::{self, Accepted, Element, Node, Positions, Variables, Verdict};
use super::{Config, ConfigError, HttpConfig, Notice, Severity, value};

/// The TOML for a tree that has been read.
pub(super) fn print(root: &Node, accepted: &Accepted) -> String {
    print::print(root, &property_files(root), accepted)
}

pub(super) fn parse(file: &Path, text: &str) -> Result<Node, ConfigError> {
    parse::parse(text).map_err(|(offset, cause)| {
        Notice::new(Severity::Error, cause).at(file, Some(Positions::new(text).at(offset))).into()
    })
}

pub(super) fn read(
    file: &Path,
    text: &str,
    root: &Node,
    variables: Variables,
) -> Result<Accepted, ConfigError> {
    let mut outcome = xml::read(file, text, root, variables, read_top);
    let (Ok(Accepted { notices, .. }) | Err(ConfigError { notices })) = &mut outcome;
    for notice in notices {
        notice.text = reword(&notice.text);
    }
    outcome
}

/// The top level is `<broker>`, with keys for what XML has around it.
fn read_top(top: &mut Element, config: &mut Config) {
    let files_yield = top.attribute(ENVIRONMENT_FIRST, value::boolean) == Some(true);
    xml::let_files_yield(top, files_yield);
    top.children(PROPERTY_FILES, |file| {
        if let Some(location) = file.attribute("value", value::word) {
            xml::load_properties(file, &location);
        }
    });
    if top.attribute("http", value::boolean) == Some(true) {
        config.http = Some(HttpConfig::default());
    }
    xml::read_broker(top, config);
}

/// The property files that a tree lists, as it spells them.
fn property_files(node: &Node) -> Vec<&str> {
    fn values(node: &Node) -> Vec<&str> {
        let own = node.attribute("value").or(node.text.as_deref().map(str::trim));
        own.into_iter().chain(node.children.iter().flat_map(values)).collect()
    }
    let applied = node.children.iter().filter(|child| child.verdict.get() == Verdict::Applied);
    let found = applied.flat_map(|child| match (child.name.as_str(), child.attribute("name")) {
        (PROPERTY_FILES, _) | ("property", Some("location" | "locations")) => values(child),
        ("property-placeholder", _) => child
            .attribute("location")
            .into_iter()
            .flat_map(|list| list.split_terminator(',').map(str::trim))
            .collect(),
        ("bean", _) => property_files(child),
        _ => Vec::new(),
    });
    found.collect()
}

/// Puts a reader's remark in TOML's terms.
fn reword(text: &str) -> String {
    const TERMS: [(&str, &str); 7] = [
        ("<broker>", "the top level"),
        ("has no attribute", "has no key"),
        ("needs the attribute", "needs the key"),
        ("as an attribute of", "as a plain value in"),
        ("as an attribute", "as a plain value"),
        ("as an element", "as a table"),
        ("element itself", "table itself"),
    ];
    let text = TERMS.iter().fold(text.to_owned(), |text, (xml, toml)| text.replace(xml, toml));
    let mut pieces = text.split('<');
    let mut out = pieces.next().unwrap_or_default().to_owned();
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
    for piece in pieces {
        out.push_str(&match piece.split_once('>').filter(|(name, _)| is_name(name)) {
            Some((name, rest)) => format!("[{name}]{rest}"),
            None => format!("<{piece}"),
        });
    }
    out
}
