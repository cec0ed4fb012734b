//! Prints a tree that has been read as TOML, without what had no effect.
//!
//! Invariant: values are printed as the file has them, so nothing that a placeholder stands for is shown.

use super::layout::{self, DATA_SOURCE, ENVIRONMENT_FIRST, PHYSICAL_NAME, PROPERTY_FILES, Shortcut, TOP};
use crate::config::xml::{ACTIVEMQ, Accepted, Node, Verdict};

/// These are arrays even when there is one, so that the next is easy to add.
const LISTS: &str = "transportConnector policyEntry virtualTopic compositeQueue compositeTopic \
                     filteredDestination authenticationUser authorizationEntry redeliveryPolicy filteredKahaDB";
/// Without content, these say nothing.
const NEEDLESS_IF_EMPTY: &str =
    "systemUsage memoryUsage storeUsage tempUsage statements shared-file-locker destinations";

/// Keys with their printed values, then keys with their tables.
#[derive(Default)]
struct Table<'a> {
    values: Vec<(&'a str, String)>,
    tables: Vec<(&'a str, Vec<Table<'a>>)>,
}

impl<'a> Table<'a> {
    fn is_empty(&self) -> bool {
        self.values.is_empty() && self.tables.is_empty()
    }

    /// A later value replaces an earlier one, as it does when it is read.
    fn set(&mut self, key: &'a str, printed: String) {
        self.values.retain(|(other, _)| *other != key);
        self.values.push((key, printed));
    }
}

pub(super) fn print(root: &Node, property_files: &[&str], accepted: &Accepted) -> String {
    let broker = root.children.iter().find(|it| it.is(ACTIVEMQ, "broker")).unwrap_or(root);
    let mut top = table(root, TOP, broker);
    if accepted.config.http.is_some() && broker.attribute("http").is_none() {
        top.set("http", "true".to_owned());
    }
    if !property_files.is_empty() {
        top.set(PROPERTY_FILES, array(property_files));
        if accepted.files_yield && broker.attribute(ENVIRONMENT_FIRST).is_none() {
            top.set(ENVIRONMENT_FIRST, "true".to_owned());
        }
    }
    let mut out = String::new();
    write_section(&mut out, "", &top);
    out.trim_start().to_owned()
}

fn table<'a>(root: &'a Node, name: &str, node: &'a Node) -> Table<'a> {
    let mut made = Table::default();
    for attribute in node.attributes.iter().filter(|it| !it.is_dismissed.get()) {
        made.set(&attribute.name, value(&attribute.value));
    }
    if name == DATA_SOURCE {
        for property in applied(node) {
            let text = || {
                applied(property).flat_map(applied).filter_map(|it| it.text.as_deref()).collect::<String>()
            };
            let given = property.attribute("value").map_or_else(|| value(text().trim()), value);
            made.set(property.attribute("name").unwrap_or_default(), given);
        }
        return made;
    }

    let shortcuts = layout::shortcuts(name);
    let shortcuts: Vec<_> = shortcuts.iter().collect();
    let named_beans =
        root.children.iter().filter(|it| it.verdict.get() == Verdict::ReferencedFrom(node.offset));
    let children = applied(node)
        .filter(|child| child.name != PROPERTY_FILES)
        .flat_map(|child| unwrap(child, &shortcuts, 0).unwrap_or_else(|| vec![(child.name.as_str(), child)]));
    let mut groups: Vec<(&str, Vec<&Node>)> = Vec::new();
    for (key, child) in children.chain(named_beans.map(|bean| (DATA_SOURCE, bean))) {
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, group)) => group.push(child),
            None => groups.push((key, vec![child])),
        }
    }
    for (key, group) in groups {
        if layout::names_destinations(name, key) {
            let names = group.iter().filter_map(|it| it.attribute(PHYSICAL_NAME).or(it.attribute("name")));
            made.set(key, array(&names.collect::<Vec<_>>()));
            continue;
        }
        let tables: Vec<_> = group.into_iter().map(|child| table(root, key, child)).collect();
        if !(is_in(NEEDLESS_IF_EMPTY, key) && tables.iter().all(Table::is_empty)) {
            // An element replaces the attribute of its name.
            made.values.retain(|(other, _)| *other != key);
            made.tables.push((key, tables));
        }
    }
    made
}

fn applied(node: &Node) -> impl Iterator<Item = &Node> {
    // One of several <kahaDB> loses its settings, but its directory still says where ActiveMQ's data is.
    let still_counts =
        |it: &Node| it.name == "kahaDB" && it.attributes.iter().any(|it| !it.is_dismissed.get());
    node.children.iter().filter(move |it| it.verdict.get() != Verdict::Dismissed || still_counts(it))
}

/// What `node` holds, by the keys of shortcuts. `None` if they cannot say all of it.
fn unwrap<'a>(node: &'a Node, shortcuts: &[&Shortcut], depth: usize) -> Option<Vec<(&'a str, &'a Node)>> {
    let leading_here: Vec<_> =
        shortcuts.iter().copied().filter(|it| it.path.get(depth) == Some(&node.name.as_str())).collect();
    let first = leading_here.first()?;
    if first.path.len() == depth + 1 {
        return Some(vec![(first.key, node)]);
    }
    // Merging several interceptors would change the order of their destinations.
    let is_interceptors = node.name == "destinationInterceptors";
    if node.attributes.iter().any(|it| !it.is_dismissed.get()) || is_interceptors && applied(node).count() > 1
    {
        return None;
    }
    let found: Option<Vec<_>> = applied(node).map(|child| unwrap(child, &leading_here, depth + 1)).collect();
    // Even an empty list of interceptors replaces the default one.
    Some(found?.concat()).filter(|found| !(is_interceptors && found.is_empty()))
}

/// Writes the keys of the section at `path`, then the sections within it.
fn write_section(out: &mut String, path: &str, table: &Table) {
    let mut sections = Vec::new();
    write_keys(out, path.is_empty(), "", table, &mut sections);
    for (name, is_list, table) in sections {
        let path = format!("{path}{name}");
        out.push_str(&if is_list { format!("\n[[{path}]]\n") } else { format!("\n[{path}]\n") });
        write_section(out, &format!("{path}."), table);
    }
}

/// Below the top, a single table becomes dotted keys. The rest is left in `sections`.
fn write_keys<'a>(
    out: &mut String,
    is_top: bool,
    prefix: &str,
    table: &'a Table<'a>,
    sections: &mut Vec<(String, bool, &'a Table<'a>)>,
) {
    for (name, printed) in &table.values {
        out.push_str(&format!("{prefix}{} = {printed}\n", key(name)));
    }
    for (name, tables) in &table.tables {
        let is_list = tables.len() > 1 || is_in(LISTS, name);
        let name = format!("{prefix}{}", key(name));
        for table in tables {
            if is_top || is_list {
                sections.push((name.clone(), is_list, table));
            } else if table.is_empty() {
                out.push_str(&format!("{name} = {{}}\n"));
            } else {
                write_keys(out, false, &format!("{name}."), table, sections);
            }
        }
    }
}

fn is_in(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_bare { name.to_owned() } else { quoted(name) }
}

/// A number or a switch goes without quotes, if it reads back as the same text.
fn value(text: &str) -> String {
    let is_integer = text.parse::<i64>().is_ok_and(|number| number.to_string() == text);
    let is_fraction = text.contains('.') && text.parse::<f64>().is_ok_and(|it| format!("{it:?}") == text);
    if is_integer || is_fraction || matches!(text, "true" | "false") { text.to_owned() } else { quoted(text) }
}

fn array(texts: &[&str]) -> String {
    format!("[{}]", texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(", "))
}

/// JSON's strings are TOML's, except that TOML also escapes DEL.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}
