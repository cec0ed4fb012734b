//! Reads ActiveMQ's `activemq.xml`.
//!
//! Invariant: every element and attribute is applied, noted as having no effect, or refused. [`cursor`] sees to
//! that; each group of elements has a file that says which is which. No class is loaded and nothing is fetched.

mod access;
mod advisory;
mod beans;
mod broker;
mod configurer;
mod connectors;
mod cursor;
mod data_source;
mod dead_letter;
mod destinations;
mod dispatch;
mod jaas;
mod jdbc;
mod kahadb;
mod locker;
mod persistence;
mod placeholders;
mod plugins;
mod policy;
mod property_file;
mod retroactive;
mod schedule;
mod slow_consumer;
mod ssl_context;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod usage;
pub(super) mod user_files;
mod wiring;

use std::cell::RefCell;
use std::path::Path;

pub(super) use self::broker::read as read_broker;
pub(super) use self::configurer::{let_files_yield, load as load_properties};
use self::cursor::Reading;
pub(super) use self::cursor::{ACTIVEMQ, Element, SPRING};
use self::placeholders::Placeholders;
pub(super) use self::placeholders::Variables;
pub(super) use self::text::{Positions, decode};
pub(super) use self::tree::{Attribute, Node, Verdict};
use super::Config;
use super::notice::{ConfigError, Notice, Severity};

pub(super) fn read_file(file: &Path) -> Result<Vec<u8>, Notice> {
    text::read_bounded(file).map_err(|cause| unreadable(file, &cause))
}

fn unreadable(file: &Path, cause: &std::io::Error) -> Notice {
    Notice::new(Severity::Error, format!("cannot read the configuration: {cause}")).at(file, None)
}

pub(super) fn parse(file: &Path, text: &str) -> Result<Node, Notice> {
    let fault = |(position, text): text::Fault| Notice::new(Severity::Error, text).at(file, position);
    Ok(Node::from_xml(syntax::parse(text).map_err(fault)?.root_element()))
}

/// A file that was accepted.
pub(super) struct Accepted {
    pub(super) config: Config,
    pub(super) notices: Vec<Notice>,
    /// Whether placeholders look in the environment before the property files.
    pub(super) files_yield: bool,
}

/// Reads the tree that was parsed from `text`, beginning with `read_root`.
pub(super) fn read(
    file: &Path,
    text: &str,
    root: &Node,
    environment: Variables,
    read_root: fn(&mut Element, &mut Config),
) -> Result<Accepted, ConfigError> {
    // A pipe has no real path.
    let place = file
        .canonicalize()
        .or_else(|_| std::path::absolute(file))
        .map_err(|cause| unreadable(file, &cause))?;
    let placeholders = RefCell::new(Placeholders::new(&place, environment));
    let reading = Reading { placeholders, notices: RefCell::default() };
    let mut config = Config { connectors: Vec::new(), ..Config::default() };
    Element::visit_root(&reading, root, |element| read_root(element, &mut config));

    let mut notices = reading.notices.into_inner();
    notices.sort_by_key(|(offset, _)| *offset);
    let mut positions = Positions::new(text);
    let placed = notices.into_iter().map(|(offset, notice)| notice.at(file, Some(positions.at(offset))));
    let notices = ConfigError::unless_harmless(placed.collect())?;
    Ok(Accepted { config, notices, files_yield: reading.placeholders.into_inner().files_yield })
}

pub(super) fn read_root(root: &mut Element, config: &mut Config) {
    if root.is(SPRING, "beans") {
        beans::read(root, config);
    } else if root.is(ACTIVEMQ, "broker") {
        broker::read(root, config);
    } else {
        let text = format!(
            "expected <beans xmlns=\"{SPRING}\"> or <broker xmlns=\"{ACTIVEMQ}\">, as in activemq.xml"
        );
        root.dismiss_whole(Severity::Error, text);
    }
}
