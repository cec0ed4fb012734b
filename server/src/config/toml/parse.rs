//! Turns TOML into the tree of the `activemq.xml` that says the same, with the TOML's own offsets.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::layout::{self, DATA_SOURCE, PHYSICAL_NAME, PROPERTY_FILES, Shortcut, TOP};
use crate::config::xml::{ACTIVEMQ, Attribute, Node, SPRING};

const MAX_DEPTH: usize = 16;

/// An offset, and what is wrong there. It never quotes a value, which may be a password.
type Fault = (usize, String);

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let cause = match text.get(span.start..).and_then(|rest| rest.chars().next()) {
            Some('“' | '”' | '‘' | '’' | '„' | '″' | '＂') => {
                "a curly quote; retype it as a straight one"
            }
            Some('\u{a0}' | '\u{3000}' | '\u{200b}' | '\u{feff}') => {
                "a special space, as web pages have; retype it as a plain one"
            }
            _ if text.get(..span.start).is_some_and(|before| before.ends_with('\\')) => {
                "a \\ begins an escape; write \\\\, or put the text in 'single quotes'"
            }
            _ => error.message(),
        };
        (span.start, format!("not valid TOML: {cause}"))
    })?;
    let mut broker = Node::new(ACTIVEMQ, "broker", 0);
    fill(&mut broker, TOP, table.get_ref(), 0)?;
    Ok(broker)
}

/// Gives `node` the content of the table called `name`.
fn fill(node: &mut Node, name: &str, table: &DeTable, depth: usize) -> Result<(), Fault> {
    if depth > MAX_DEPTH {
        return Err((node.offset, format!("tables are nested more than {MAX_DEPTH} deep")));
    }
    let shortcuts = layout::shortcuts(name);
    node.short_names = shortcuts.iter().map(|it| it.key).collect();
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    for (key, value) in entries {
        let (offset, key): (usize, &str) = (key.span().start, key.get_ref());
        if key.is_empty() || key.contains(char::is_control) {
            return Err((offset, format!("there is no setting {key:?}")));
        }
        let shortcut = shortcuts.iter().find(|it| it.key == key);
        let items: Vec<(usize, &DeValue)> = match value.get_ref() {
            DeValue::Array(items) => {
                items.iter().map(|it: &Spanned<_>| (it.span().start, it.get_ref())).collect()
            }
            single => vec![(offset, single)],
        };
        let has_tables =
            items.iter().any(|(_, item)| item.is_table()) || items.is_empty() && shortcut.is_some();
        if name == TOP && key == PROPERTY_FILES {
            for (offset, item) in items {
                let mut file = Node::new(ACTIVEMQ, key, offset);
                file.attributes.push(Attribute::new("value", &scalar(key, offset, item)?, offset));
                node.children.push(file);
            }
        } else if has_tables || layout::names_destinations(name, key) {
            for (offset, item) in items {
                let mut child =
                    Node::new(ACTIVEMQ, shortcut.and_then(|it| it.path.last()).unwrap_or(&key), offset);
                match item {
                    DeValue::Table(table) => fill(&mut child, key, table, depth + 1)?,
                    DeValue::String(text) if layout::names_destinations(name, key) => {
                        child.attributes.push(Attribute::new(PHYSICAL_NAME, text, offset));
                    }
                    _ => return Err((offset, format!("expected a table in {key}"))),
                }
                if key == DATA_SOURCE && shortcut.is_some() {
                    make_bean(&mut child);
                }
                insert(node, shortcut, child);
            }
        } else {
            // Where XML has a list, it has commas.
            let texts = items.iter().map(|(offset, item)| scalar(key, *offset, item));
            let text = texts.collect::<Result<Vec<_>, _>>()?.join(",");
            node.attributes.push(Attribute::new(key, &text, offset));
        }
    }
    Ok(())
}

fn scalar(key: &str, offset: usize, value: &DeValue) -> Result<String, Fault> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Boolean(switch) => Ok(switch.to_string()),
        DeValue::Float(number) => Ok(number.as_str().to_owned()),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map(|number| number.to_string())
            .map_err(|_| (offset, format!("the number in {key} is too large"))),
        _ => Err((offset, format!("expected a string, a number, true or false in {key}"))),
    }
}

/// Each key but `class` is a property.
fn make_bean(bean: &mut Node) {
    bean.namespace = Some(SPRING.to_owned());
    for Attribute { name, value, offset, .. } in bean.attributes.extract_if(.., |it| it.name != "class") {
        let mut property = Node::new(SPRING, "property", offset);
        property.attributes =
            vec![Attribute::new("name", &name, offset), Attribute::new("value", &value, offset)];
        bean.children.push(property);
    }
}

/// Puts `child` in `parent`, within the wrappers that a shortcut leaves out.
fn insert(mut parent: &mut Node, shortcut: Option<&Shortcut>, child: Node) {
    if let Some(Shortcut { path, shared, .. }) = shortcut {
        for (depth, name) in path[..path.len() - 1].iter().enumerate() {
            let found = parent.children.iter().rposition(|it| it.name == *name).filter(|_| depth < *shared);
            let index = found.unwrap_or_else(|| {
                parent.children.push(Node::new(ACTIVEMQ, name, child.offset));
                parent.children.len() - 1
            });
            parent = &mut parent.children[index];
        }
    }
    parent.children.push(child);
}
