//! Decides which page is written next, and when a page that the tree gave up may be written again.
//!
//! Invariant: no page that the last durable checkpoint or the running one uses is handed out.

use std::hash::{BuildHasher, RandomState};

use roaring::RoaringBitmap;

use super::file::offset_of;
use crate::format::{Address, FIRST_PAGE, Slot};

/// A file this small is not worth shrinking.
const SMALL_PAGES: u64 = 256;
/// Free pages that a shrunken file keeps, so that the next checkpoints need no new space.
const SPARE_PAGES: u32 = 64;
/// Bounds the time that one truncation takes.
const CUT_PAGES_MAX: u32 = 65_536;

pub(crate) struct Space {
    /// The file's length in pages, once all are written.
    end: u32,
    last_version: u64,
    /// Pages up to this version belong to the durable checkpoint.
    durable_version: u64,
    /// Pages up to this version belong to the durable checkpoint or to the running one.
    frozen_version: u64,
    free: RoaringBitmap,
    /// Given up, but the durable checkpoint uses them, as does the running one.
    held: RoaringBitmap,
    /// Given up, and only the durable checkpoint uses them, while another is running.
    held_for_durable: RoaringBitmap,
    /// Given up, and only the running checkpoint uses them.
    held_for_running: RoaringBitmap,
    catalog_pages: u64,
}

impl Space {
    pub(crate) fn empty() -> Self {
        Self::new(FIRST_PAGE, 0, RoaringBitmap::new(), RoaringBitmap::new())
    }

    pub(crate) fn stored(
        slot: &Slot,
        file_pages: u32,
        mut free: RoaringBitmap,
        catalog: RoaringBitmap,
    ) -> Self {
        free.insert_range(slot.page_count..file_pages);
        free -= &catalog;
        Self::new(file_pages, slot.last_version, free, catalog)
    }

    fn new(end: u32, version: u64, free: RoaringBitmap, catalog: RoaringBitmap) -> Self {
        Self {
            end,
            // A process that crashed gave out the next versions too, and its pages may still lie around.
            last_version: version + (RandomState::new().hash_one(()) >> 32),
            durable_version: version,
            frozen_version: version,
            free,
            catalog_pages: catalog.len(),
            held: catalog,
            held_for_durable: RoaringBitmap::new(),
            held_for_running: RoaringBitmap::new(),
        }
    }

    fn unused(&self) -> [&RoaringBitmap; 4] {
        [&self.free, &self.held, &self.held_for_durable, &self.held_for_running]
    }

    /// The pages that the tree does not use.
    pub(crate) fn unused_pages(&self) -> RoaringBitmap {
        self.unused().into_iter().fold(RoaringBitmap::new(), |all, pages| all | pages)
    }

    pub(crate) fn is_live(&self, page: u32) -> bool {
        (FIRST_PAGE..self.end).contains(&page) && !self.unused().iter().any(|pages| pages.contains(page))
    }

    pub(crate) fn live_pages(&self) -> u64 {
        u64::from(self.end - FIRST_PAGE) - self.unused().iter().map(|pages| pages.len()).sum::<u64>()
    }

    pub(crate) fn end(&self) -> u32 {
        self.end
    }

    pub(crate) fn file_bytes(&self) -> u64 {
        offset_of(self.end)
    }

    /// The lowest free page, so that the file's tail empties by itself. `None` at 16 TiB.
    pub(super) fn allocate(&mut self) -> Option<Address> {
        let page = self.free.min().unwrap_or(self.end);
        if !self.free.remove(page) {
            self.end = self.end.checked_add(1)?;
        }
        Some(self.next_version(page))
    }

    /// The same page in a new version, if no checkpoint uses it.
    pub(super) fn reuse(&mut self, old: Address) -> Option<Address> {
        (old.version > self.frozen_version && self.is_live(old.page)).then(|| self.next_version(old.page))
    }

    fn next_version(&mut self, page: u32) -> Address {
        self.last_version += 1;
        Address { page, version: self.last_version }
    }

    /// False if the page was not in use.
    pub(super) fn release(&mut self, address: Address) -> bool {
        self.is_live(address.page)
            && match address.version {
                version if version > self.frozen_version => self.free.insert(address.page),
                version if version > self.durable_version => self.held_for_running.insert(address.page),
                _ => self.held.insert(address.page),
            }
    }

    /// Starts a checkpoint of the tree and a catalog in these pages. Returns its page count and version.
    pub(crate) fn freeze(&mut self, catalog: &[Address]) -> (u32, u64) {
        let page_count = used_end(&self.unused_pages(), self.end);
        self.frozen_version = self.last_version;
        self.held_for_durable = std::mem::take(&mut self.held);
        self.held_for_running.extend(catalog.iter().map(|address| address.page));
        self.catalog_pages = catalog.len() as u64;
        (page_count, self.last_version)
    }

    /// The running checkpoint is durable.
    pub(crate) fn commit(&mut self) {
        self.durable_version = self.frozen_version;
        self.free |= std::mem::take(&mut self.held_for_durable);
        self.held |= std::mem::take(&mut self.held_for_running);
    }

    /// The running checkpoint never wrote its slot.
    pub(crate) fn abort(&mut self) {
        self.frozen_version = self.durable_version;
        self.free |= std::mem::take(&mut self.held_for_running);
        self.held |= std::mem::take(&mut self.held_for_durable);
    }

    /// Copying on write alone can double a file, so "mostly" starts well above that.
    pub(crate) fn is_mostly_free(&self) -> bool {
        u64::from(self.end) > 3 * (self.live_pages() + self.catalog_pages) + SMALL_PAGES
    }

    /// While the file is mostly free, the page from which on it should be emptied.
    pub(crate) fn shrink_target(&self) -> Option<u32> {
        let target = (self.live_pages() + self.catalog_pages) * 3 / 2 + u64::from(SPARE_PAGES);
        self.is_mostly_free().then_some(target as u32)
    }

    pub(crate) fn has_free_page_below(&self, page: u32) -> bool {
        self.free.min().is_some_and(|lowest| lowest < page)
    }

    /// Gives up the free tail of a mostly free file, and says whether there was one.
    pub(crate) fn drop_tail(&mut self) -> bool {
        let end = used_end(&self.free, self.end).saturating_add(SPARE_PAGES);
        let shrinks = self.is_mostly_free() && end < self.end;
        if shrinks {
            self.end = end.max(self.end.saturating_sub(CUT_PAGES_MAX));
            self.free.remove_range(self.end..);
        }
        shrinks
    }
}

/// One past the last page before `end` that is not in `unused`.
fn used_end(unused: &RoaringBitmap, mut end: u32) -> u32 {
    let mut pages = unused.iter();
    while let Some(run) = pages.next_range_back().filter(|run| *run.end() + 1 == end) {
        end = *run.start();
    }
    end
}
