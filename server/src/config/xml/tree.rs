//! A configuration as a tree of elements, whichever syntax it was written in.

use std::cell::Cell;

const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// An element, or a piece of text.
#[derive(Default)]
pub(in crate::config) struct Node {
    /// Empty for text.
    pub(in crate::config) name: String,
    pub(in crate::config) namespace: Option<String>,
    /// Where it begins in the file.
    pub(in crate::config) offset: usize,
    pub(in crate::config) id: Option<String>,
    pub(in crate::config) attributes: Vec<Attribute>,
    pub(in crate::config) children: Vec<Node>,
    pub(in crate::config) text: Option<String>,
    /// The names that its syntax has for children, besides those that readers ask for.
    pub(in crate::config) short_names: Vec<&'static str>,
    pub(in crate::config) verdict: Cell<Verdict>,
}

/// What reading has made of a node.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::config) enum Verdict {
    #[default]
    Applied,
    /// It has no effect, or is refused.
    Dismissed,
    /// A bean that was read for the element at this offset, which names it.
    ReferencedFrom(usize),
}

pub(in crate::config) struct Attribute {
    pub(in crate::config) name: String,
    /// With its placeholders still in it.
    pub(in crate::config) value: String,
    pub(in crate::config) offset: usize,
    pub(in crate::config) has_prefix: bool,
    pub(in crate::config) is_dismissed: Cell<bool>,
}

impl Attribute {
    pub(in crate::config) fn new(name: &str, value: &str, offset: usize) -> Self {
        let (name, value) = (name.to_owned(), value.to_owned());
        Self { name, value, offset, has_prefix: false, is_dismissed: Cell::new(false) }
    }
}

impl Node {
    pub(in crate::config) fn new(namespace: &str, name: &str, offset: usize) -> Self {
        Self { name: name.to_owned(), namespace: Some(namespace.to_owned()), offset, ..Self::default() }
    }

    pub(super) fn from_xml(node: roxmltree::Node) -> Self {
        let offset = node.range().start;
        if node.is_text() {
            let text = node.text().unwrap_or_default();
            let blank = text.len() - text.trim_ascii_start().len();
            return Self { offset: offset + blank, text: Some(text.to_owned()), ..Self::default() };
        }
        // An id and a schema's address describe the file, not the broker.
        let settings =
            node.attributes().filter(|it| it.name() != "id" && it.namespace() != Some(SCHEMA_INSTANCE));
        let attributes = settings.map(|it| Attribute {
            has_prefix: it.namespace().is_some(),
            ..Attribute::new(it.name(), it.value(), it.range().start)
        });
        let content = node.children().filter(|child| {
            child.is_element() || child.is_text() && child.text().is_some_and(|text| !text.trim().is_empty())
        });
        Self {
            name: node.tag_name().name().to_owned(),
            namespace: node.tag_name().namespace().map(str::to_owned),
            offset,
            id: node.attribute("id").map(str::to_owned),
            attributes: attributes.collect(),
            children: content.map(Self::from_xml).collect(),
            ..Self::default()
        }
    }

    pub(in crate::config) fn is(&self, namespace: &str, name: &str) -> bool {
        self.name == name && self.namespace.as_deref() == Some(namespace)
    }

    pub(in crate::config) fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|it| it.name == name && !it.has_prefix).map(|it| it.value.as_str())
    }
}
