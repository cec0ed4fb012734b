//! Checks a whole tree, and that it and the free list account for every page exactly once.

use roaring::RoaringBitmap;

use super::{Link, Tree};
use crate::Result;
use crate::format::{FIRST_PAGE, Value};
use crate::pager::Pager;

/// What [`Index::verify`](crate::Index::verify) found in a sound index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The number of keys.
    pub entries: u64,
    /// The pages of the tree and its values.
    pub pages: u64,
}

impl Tree {
    pub(crate) fn verify(mut self) -> Result<Verified> {
        let mut unseen = RoaringBitmap::new();
        unseen.insert_range(FIRST_PAGE..self.pager.space.end());
        unseen -= self.pager.space.unused_pages();
        let pages = unseen.len();
        let entries = self.root.map_or(Ok(0), |root| self.verify_under(Link::to_root(root), &mut unseen))?;
        match unseen.min() {
            Some(page) => Err(self.pager.file.damaged(page, "the page is neither used nor free")),
            None => Ok(Verified { entries, pages }),
        }
    }

    fn verify_under(&mut self, link: Link, unseen: &mut RoaringBitmap) -> Result<u64> {
        let node = self.follow(link)?;
        see(&self.pager, link.child.address.page, unseen)?;
        if link.level > 0 {
            return (0..node.len()).map(|index| self.verify_under(link.down(&node, index), unseen)).sum();
        }
        for index in 0..node.len() {
            if let Value::Chain(chain) = node.cell(index).value() {
                self.pager.file.read_chain(chain, |address, _| see(&self.pager, address.page, unseen))?;
            }
        }
        Ok(node.len() as u64)
    }
}

fn see(pager: &Pager, page: u32, unseen: &mut RoaringBitmap) -> Result<()> {
    if unseen.remove(page) {
        Ok(())
    } else {
        Err(pager.file.damaged(page, "the page is used twice, or is also free"))
    }
}
