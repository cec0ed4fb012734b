//! The B+tree, and reading it.
//!
//! Invariant: a branch's key for a child is exactly the child's first key, every leaf is at level 0, and
//! no node is empty. Each step down checks this, so no file can make a walk loop or meet a page twice.

mod apply;
mod leaf;
mod pack;
mod shrink;
mod verify;

use std::ops::ControlFlow;
use std::sync::Arc;

pub use verify::Verified;

use crate::format::{Cells, Child, Node, Root, Value};
use crate::pager::Pager;
use crate::span::END;
use crate::{Error, PAGE_BYTES, Result};

/// A put, or without a value a delete.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) value: Option<&'a [u8]>,
}

/// The way to a node, with what must be true of it.
#[derive(Clone, Copy)]
struct Link<'a> {
    child: Child,
    level: u8,
    /// Unknown for the root.
    first_key: Option<&'a [u8]>,
    /// Above all of its keys.
    end: &'a [u8],
}

impl<'a> Link<'a> {
    fn to_root(root: Root) -> Self {
        Self { child: root.child, level: root.level, first_key: None, end: END }
    }

    /// The link to a child of `branch`, the node that this link leads to.
    fn down(self, branch: &'a Node, index: usize) -> Self {
        let cell = branch.cell(index);
        let end = if index + 1 < branch.len() { branch.key(index + 1) } else { self.end };
        Self { child: cell.child(), level: self.level - 1, first_key: Some(cell.key), end }
    }

    /// Whether the node refers to further pages.
    fn leads_further(self) -> bool {
        self.level > 0 || self.child.has_chains
    }
}

pub(crate) struct Tree {
    pub(crate) pager: Pager,
    root: Option<Root>,
    /// What interrupted a change, and left the tree in pieces.
    broken: Option<Error>,
    /// Set when a stalled pager made a batch leave something out.
    skipped: bool,
    /// Working memory, kept from leaf to leaf.
    leaf_cells: Cells,
    /// The key at which shrinking goes on.
    shrink_from: Vec<u8>,
}

impl Tree {
    pub(crate) fn new(pager: Pager, root: Option<Root>) -> Self {
        Self {
            pager,
            root,
            broken: None,
            skipped: false,
            leaf_cells: Cells::default(),
            shrink_from: Vec::new(),
        }
    }

    pub(crate) fn root(&self) -> Option<Root> {
        self.root
    }

    #[inline]
    pub(crate) fn require_whole(&self) -> Result<()> {
        self.broken.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Runs something that leaves the tree unusable if it fails halfway.
    fn change(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        change(self).inspect_err(|error| self.broken = Some(error.clone()))
    }

    fn follow(&mut self, link: Link) -> Result<Arc<Node>> {
        let node = self.pager.node(link.child, link.level)?;
        if link.first_key.is_some_and(|key| key != node.key(0)) || node.key(node.len() - 1) >= link.end {
            return Err(self.pager.file.damaged(link.child.address.page, "the page's keys are out of order"));
        }
        Ok(node)
    }

    /// Puts the key's value into `value`, and says whether there is one.
    pub(crate) fn get(&mut self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        let Some(root) = self.root else { return Ok(false) };
        let mut node = self.pager.node(root.child, root.level)?;
        while let Some(level) = node.level().checked_sub(1) {
            node = self.pager.node(node.cell(node.route(0, key)).child(), level)?;
        }
        let index = node.seek(0, key);
        if !node.has_key_at(index, key) {
            return Ok(false);
        }
        value.clear();
        value.shrink_to(16 * PAGE_BYTES);
        match node.cell(index).value() {
            Value::Inline(bytes) => value.extend_from_slice(bytes),
            Value::Chain(chain) => _ = self.pager.read_chain(chain, value)?,
        }
        Ok(true)
    }

    pub(crate) fn scan(
        &mut self,
        start: &[u8],
        end: &[u8],
        visit: &mut impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        match self.root {
            Some(root) => self.scan_under(Link::to_root(root), start, end, visit),
            None => Ok(ControlFlow::Continue(())),
        }
    }

    fn scan_under(
        &mut self,
        link: Link,
        start: &[u8],
        end: &[u8],
        visit: &mut impl FnMut(&[u8], &[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let node = self.follow(link)?;
        let first = match link.level {
            _ if start <= node.key(0) => 0,
            0 => node.seek(0, start),
            _ => node.route(0, start),
        };
        let last = if link.end <= end { node.len() } else { node.seek(first, end) };
        for index in first..last {
            let flow = if link.level > 0 {
                self.scan_under(link.down(&node, index), start, end, visit)?
            } else {
                let cell = node.cell(index);
                match cell.value() {
                    Value::Inline(value) => visit(cell.key, value),
                    Value::Chain(chain) => {
                        let mut value = Vec::new();
                        self.pager.read_chain(chain, &mut value)?;
                        visit(cell.key, &value)
                    }
                }
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
