//! Reads ActiveMQ's `activemq.xml`.
//!
//! Invariant: every element and attribute is applied, noted as having no effect, or refused. [`cursor`] sees to
//! that; each group of elements has a file that says which is which. No class is loaded and nothing is fetched.

mod access;
mod advisory;
mod beans;
mod broker;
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
mod usage;
pub(super) mod user_files;

use std::cell::RefCell;
use std::path::Path;

use self::cursor::{ACTIVEMQ, Element, Reading, SPRING};
use self::placeholders::{Placeholders, Variables};
use self::text::Positions;
use super::Config;
use super::notice::{ConfigError, Notice, Severity};

pub(super) fn read(file: &Path, environment: Variables) -> Result<(Config, Vec<Notice>), ConfigError> {
    let fault = |(position, text): text::Fault| Notice::new(Severity::Error, text).at(file, position);
    let unreadable = |cause| fault((None, format!("cannot read the configuration: {cause}")));
    let bytes = text::read_bounded(file).map_err(unreadable)?;
    let text = text::decode(&bytes).map_err(fault)?;
    let document = syntax::parse(&text).map_err(fault)?;

    // A pipe has no real path.
    let place = file.canonicalize().or_else(|_| std::path::absolute(file)).map_err(unreadable)?;
    let placeholders = RefCell::new(Placeholders::new(&place, environment));
    let reading = Reading { placeholders, notices: RefCell::default(), referenced: RefCell::default() };
    let mut config = Config { connectors: Vec::new(), ..Config::default() };
    let root = document.root_element();
    Element::visit(&reading, root, |element| match (root.tag_name().namespace(), element.name()) {
        (Some(SPRING), "beans") => beans::read(element, &mut config),
        (Some(ACTIVEMQ), "broker") => broker::read(element, &mut config),
        _ => element.dismiss_whole(
            Severity::Error,
            format!(
                "expected <beans xmlns=\"{SPRING}\"> or <broker xmlns=\"{ACTIVEMQ}\">, as in activemq.xml"
            ),
        ),
    });

    let mut notices = reading.notices.into_inner();
    notices.sort_by_key(|(offset, _)| *offset);
    let mut positions = Positions::new(&text);
    let placed = notices.into_iter().map(|(offset, notice)| notice.at(file, Some(positions.at(offset))));
    Ok((config, ConfigError::unless_harmless(placed.collect())?))
}
