//! A cursor over one element, which remembers what was asked of it.
//!
//! Invariant: nothing is ignored in silence. An element is only ever lent to a closure, and when that returns,
//! every attribute, child and piece of text that it did not take is reported as unknown. The names that it asked
//! for are the spellings suggested. A fault is recorded and reading goes on, so that one run shows them all.

use std::cell::RefCell;

use super::placeholders::Placeholders;
use super::tree::{Attribute, Node, Verdict};
use crate::config::notice::{Notice, Severity};
use crate::config::value::{self, ValueError};

pub(in crate::config) const ACTIVEMQ: &str = "http://activemq.apache.org/schema/core";
pub(in crate::config) const SPRING: &str = "http://www.springframework.org/schema/beans";

/// What all cursors over one file share.
pub(super) struct Reading {
    pub(super) placeholders: RefCell<Placeholders>,
    /// Each with its offset in the text.
    pub(super) notices: RefCell<Vec<(usize, Notice)>>,
}

pub(in crate::config) struct Element<'a> {
    pub(super) reading: &'a Reading,
    root: &'a Node,
    node: &'a Node,
    /// The namespace in which children are looked for.
    namespace: &'static str,
    attributes: Vec<&'a Attribute>,
    children: Vec<&'a Node>,
    known_attributes: Vec<&'static str>,
    known_children: Vec<(&'static str, &'static str)>,
}

impl<'a> Element<'a> {
    /// Lends the file's outermost element to `read`, then reports what is left of it.
    pub(super) fn visit_root<T>(
        reading: &'a Reading,
        root: &'a Node,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        Self::lend(reading, root, root, read)
    }

    fn visit<T>(&self, node: &'a Node, read: impl FnOnce(&mut Self) -> T) -> T {
        Self::lend(self.reading, self.root, node, read)
    }

    fn lend<T>(reading: &'a Reading, root: &'a Node, node: &'a Node, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut element = Self {
            reading,
            root,
            node,
            namespace: if node.namespace.as_deref() == Some(SPRING) { SPRING } else { ACTIVEMQ },
            attributes: node.attributes.iter().collect(),
            children: node.children.iter().collect(),
            known_attributes: Vec::new(),
            known_children: Vec::new(),
        };
        let outcome = read(&mut element);
        element.report_leftovers();
        outcome
    }

    /// The value of an attribute, with placeholders filled in. `None` if it is absent, or wrong and reported.
    pub(in crate::config) fn attribute<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, ValueError>,
    ) -> Option<T> {
        let attribute = self.take_attribute(name)?;
        let offset = attribute.offset;
        let expanded = self.reading.placeholders.borrow().expand(&attribute.value);
        let shown = format!("{name}={:?}", attribute.value);
        let parsed = expanded.and_then(|text| parse(&text));
        parsed.map_err(|cause| self.say_at(offset, Severity::Error, format!("{shown}: {cause}"))).ok()
    }

    /// The text of an attribute that no notice may quote, even in part.
    pub(super) fn hidden(&mut self, name: &'static str) -> Option<String> {
        let attribute = self.take_attribute(name)?;
        let expanded = self.reading.placeholders.borrow().expand(&attribute.value);
        let text = format!("{name} has a ${{placeholder}} that is not closed or has no value");
        expanded.map_err(|_| self.say_at(attribute.offset, Severity::Error, text)).ok()
    }

    /// Like [`Self::attribute`], and its absence is an error.
    pub(super) fn required<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, ValueError>,
    ) -> Option<T> {
        if !self.has(name) {
            self.say(Severity::Error, format!("<{}> needs the attribute {name}", self.name()));
        }
        self.attribute(name, parse)
    }

    pub(super) fn has(&self, attribute: &str) -> bool {
        self.node.attribute(attribute).is_some()
    }

    /// The element's text, trimmed, with placeholders filled in.
    pub(super) fn text(&mut self) -> Option<String> {
        let text: String = self.children.extract_if(.., |child| child.text.is_some()).map(text_of).collect();
        let expanded = self.reading.placeholders.borrow().expand(text.trim());
        expanded.map_err(|cause| self.say(Severity::Error, format!("{:?}: {cause}", text.trim()))).ok()
    }

    /// Like [`Self::text`], for text that no notice may quote.
    pub(super) fn hidden_text(&mut self) -> Option<String> {
        let text: String = self.children.extract_if(.., |child| child.text.is_some()).map(text_of).collect();
        let expanded = self.reading.placeholders.borrow().expand(text.trim());
        let fault = "the text has a ${placeholder} that is not closed or has no value";
        expanded.map_err(|_| self.say(Severity::Error, fault.to_owned())).ok()
    }

    /// How many children of a name it has.
    pub(super) fn count(&self, name: &str) -> usize {
        self.node.children.iter().filter(|child| child.is(self.namespace, name)).count()
    }

    /// Reads the file's `<bean>` with this id, wherever it stands.
    pub(super) fn referenced_bean<T>(&self, id: &str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let is_it = |node: &&Node| node.is(SPRING, "bean") && node.id.as_deref() == Some(id);
        // As in Spring, the last of several wins.
        let bean = self.root.children.iter().rfind(is_it)?;
        bean.verdict.set(Verdict::ReferencedFrom(self.node.offset));
        Some(self.visit(bean, read))
    }

    /// Reads the `<bean>` children of one class, and leaves the others.
    pub(super) fn beans_of_class(&mut self, class: &str, mut read: impl FnMut(&mut Self)) {
        let is_it = |child: &mut &Node| {
            child.is(SPRING, "bean") && child.attribute("class").map(str::trim) == Some(class)
        };
        for bean in self.children.extract_if(.., is_it).collect::<Vec<_>>() {
            self.visit(bean, &mut read);
        }
    }

    /// Takes the children that [`Self::referenced_bean`] has read.
    pub(super) fn skip_referenced(&mut self) {
        self.children.retain(|child| !matches!(child.verdict.get(), Verdict::ReferencedFrom(_)));
    }

    /// Reads a child that may occur once.
    pub(super) fn child<T>(&mut self, name: &'static str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let mut found = self.take_children(name).into_iter();
        let first = found.next()?;
        for again in found {
            let text = format!("<{}> may hold only one <{name}>; merge or remove this one", self.name());
            self.say_at(again.offset, Severity::Error, text);
        }
        Some(self.visit(first, read))
    }

    /// The one of several alternative children that was read. None or several is an error.
    pub(super) fn one_of<T>(&self, read: impl IntoIterator<Item = Option<T>>) -> Option<T> {
        let mut given: Vec<T> = read.into_iter().flatten().collect();
        // An unknown child is reported by itself.
        if given.len() > 1 || (given.is_empty() && self.children.is_empty()) {
            let names: Vec<_> = self.known_children.iter().map(|(_, name)| format!("<{name}>")).collect();
            self.say(Severity::Error, format!("<{}> needs exactly one of {}", self.name(), names.join(", ")));
        }
        given.pop()
    }

    /// Reads each child of a name, in order.
    pub(in crate::config) fn children(&mut self, name: &'static str, mut read: impl FnMut(&mut Self)) {
        for child in self.take_children(name) {
            self.visit(child, &mut read);
        }
    }

    /// Looks for children in another namespace than the element's own.
    pub(super) fn in_namespace<T>(
        &mut self,
        namespace: &'static str,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let own = std::mem::replace(&mut self.namespace, namespace);
        let outcome = read(self);
        self.namespace = own;
        outcome
    }

    /// Notes each of these, as an attribute or a child, as having no effect.
    pub(super) fn no_effect(&mut self, names: &[&'static str], reason: &str) {
        self.dismiss(names, Severity::Note, &format!("has no effect: {reason}"));
    }

    /// Refuses each of these, as an attribute or a child.
    pub(super) fn unsupported(&mut self, names: &[&'static str], advice: &str) {
        self.dismiss(names, Severity::Error, &format!("is not supported: {advice}"));
    }

    /// Refuses each child element that has not been taken, whatever its name.
    pub(super) fn refuse_other_children(&mut self, advice: &str) {
        for child in self.children.extract_if(.., |child| child.text.is_none()).collect::<Vec<_>>() {
            let text = format!("<{}> is not supported: {advice}", child.name);
            self.say_at(child.offset, Severity::Error, text);
        }
    }

    /// A switch that CairnMQ has in one position only. The other is refused.
    pub(super) fn only(&mut self, name: &'static str, supported: bool, advice: &str) {
        self.attribute(name, |text| match value::boolean(text)? == supported {
            true => Ok(()),
            false => Err(ValueError::new(format!("this is not supported: {advice}"))),
        });
    }

    /// Gives one verdict on the element and all that is left in it.
    pub(super) fn dismiss_whole(&mut self, severity: Severity, text: String) {
        self.attributes.drain(..).for_each(|attribute| attribute.is_dismissed.set(true));
        self.children.drain(..).chain([self.node]).for_each(|node| node.verdict.set(Verdict::Dismissed));
        self.say(severity, text);
    }

    /// Records a remark on the element as a whole.
    pub(super) fn say(&self, severity: Severity, text: String) {
        self.say_at(self.node.offset, severity, text);
    }

    pub(super) fn is(&self, namespace: &str, name: &str) -> bool {
        self.node.is(namespace, name)
    }

    pub(super) fn name(&self) -> &'a str {
        &self.node.name
    }

    fn say_at(&self, offset: usize, severity: Severity, text: String) {
        self.reading.notices.borrow_mut().push((offset, Notice::new(severity, text)));
    }

    fn dismiss(&mut self, names: &[&'static str], severity: Severity, verdict: &str) {
        for name in names {
            if let Some(attribute) = self.take_attribute(name) {
                attribute.is_dismissed.set(true);
                self.say_at(attribute.offset, severity, format!("{name} {verdict}"));
            }
            for child in self.take_children(name) {
                child.verdict.set(Verdict::Dismissed);
                self.say_at(child.offset, severity, format!("<{name}> {verdict}"));
            }
        }
    }

    fn take_attribute(&mut self, name: &'static str) -> Option<&'a Attribute> {
        self.known_attributes.push(name);
        let is_it = |attribute: &&Attribute| attribute.name == name && !attribute.has_prefix;
        let index = self.attributes.iter().position(is_it)?;
        Some(self.attributes.remove(index))
    }

    fn take_children(&mut self, name: &'static str) -> Vec<&'a Node> {
        let namespace = self.namespace;
        self.known_children.push((namespace, name));
        self.children.extract_if(.., |child| child.is(namespace, name)).collect()
    }

    fn report_leftovers(&self) {
        let parent = self.name();
        let child_names =
            || self.known_children.iter().map(|(_, name)| name).chain(&self.node.short_names).copied();
        for attribute in &self.attributes {
            let name = attribute.name.as_str();
            let text = if attribute.has_prefix {
                format!("the attribute {name} of <{parent}> must have no prefix")
            } else if child_names().any(|known| known == name) {
                format!("{name} is not supported as an attribute; write it as an element inside <{parent}>")
            } else {
                let hint = value::suggestion(name, self.known_attributes.iter().copied());
                format!("<{parent}> has no attribute {name}{hint}")
            };
            self.say_at(attribute.offset, Severity::Error, text);
        }
        for child in &self.children {
            let name = child.name.as_str();
            let text = if child.text.is_some() {
                let start: String = text_of(child).trim().chars().take(40).collect();
                format!("<{parent}> holds the stray text {start:?}; remove it, or make it a <!-- comment -->")
            } else if let Some((namespace, _)) = self.known_children.iter().find(|(_, known)| *known == name)
            {
                format!("<{name}> is in the wrong namespace; give it xmlns=\"{namespace}\"")
            } else if self.known_attributes.contains(&name) {
                format!("<{name}> is not supported as an element; write it as an attribute of <{parent}>")
            } else {
                let hint = value::suggestion(name, child_names());
                format!("<{name}> is unknown or not supported inside <{parent}>{hint}")
            };
            self.say_at(child.offset, Severity::Error, text);
        }
    }
}

fn text_of(node: &Node) -> &str {
    node.text.as_deref().unwrap_or_default()
}
