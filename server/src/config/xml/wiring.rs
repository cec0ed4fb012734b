//! Names that ActiveMQ's schema has only because it lists every setter of a Java class.

use super::cursor::Element;

/// Refuses each of these as what it is, so that none is taken for a misspelling.
pub(super) fn refuse(element: &mut Element, names: &[&'static str]) {
    element.unsupported(names, "it connects Java objects within ActiveMQ; remove it");
}
