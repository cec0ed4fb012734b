//! Makes one state of the tree durable, and reads it back.
//!
//! Invariant: a slot is written only after all that it names is synced, and the pages of the checkpoint
//! before it are reused only after the slot is synced too.

use std::fmt;
use std::sync::{Arc, OnceLock};

use roaring::RoaringBitmap;

use crate::format::{Address, Catalog, Chain, Node, Root, Slot};
use crate::pager::{PageFile, Pager, Space, offset_of};
use crate::{Error, PAGE_BYTES, Result};

#[derive(Clone)]
enum Outcome {
    Durable,
    /// The slot was not touched, and another checkpoint may follow.
    NotWritten(Error),
    /// The kernel may have dropped written pages, or the slot may yet reach the disk.
    InDoubt(Error),
}

/// The slow part of a checkpoint, from [`Index::begin_checkpoint`](crate::Index::begin_checkpoint).
#[must_use = "run it, then give it to `Index::finish_checkpoint`"]
pub struct Checkpoint {
    file: Arc<PageFile>,
    nodes: Vec<(Address, Arc<Node>)>,
    catalog: Vec<u8>,
    catalog_pages: Vec<Address>,
    slot: Slot,
    outcome: Arc<OnceLock<Outcome>>,
}

impl Checkpoint {
    /// Writes the changed pages, syncs, writes the root slot and syncs again. Whether that worked is the
    /// result of [`Index::finish_checkpoint`](crate::Index::finish_checkpoint). A second call does nothing.
    pub fn run(&mut self) {
        self.outcome.get_or_init(|| match self.write_pages() {
            Ok(()) => self.commit().map_or_else(Outcome::InDoubt, |()| Outcome::Durable),
            Err(error) => Outcome::NotWritten(error),
        });
        self.nodes = Vec::new();
    }

    fn write_pages(&self) -> Result<()> {
        self.file.write_pages(self.nodes.iter().map(|(address, node)| (*address, node.page())))?;
        self.file.write_pages(Chain::pages(&self.catalog_pages, &self.catalog))
    }

    fn commit(&self) -> Result<()> {
        self.file.sync()?;
        self.file.write_slot(&self.slot)?;
        self.file.sync()
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Checkpoint").field("sequence", &self.slot.sequence).finish_non_exhaustive()
    }
}

struct Running {
    outcome: Arc<OnceLock<Outcome>>,
    metadata: Vec<u8>,
}

/// The index's side of its checkpoints.
#[derive(Default)]
pub(crate) struct Checkpoints {
    sequence: u64,
    metadata: Vec<u8>,
    running: Option<Running>,
    in_doubt: Option<Error>,
}

impl Checkpoints {
    pub(crate) fn after(slot: &Slot, metadata: Vec<u8>) -> Self {
        Self { sequence: slot.sequence, metadata, ..Self::default() }
    }

    pub(crate) fn metadata(&self) -> &[u8] {
        &self.metadata
    }

    pub(crate) fn require_idle(&mut self, pager: &mut Pager) -> Result<()> {
        // A checkpoint that was dropped instead of finished has nobody to tell its result to.
        if let Some(dropped) = self.running.take_if(|running| Arc::strong_count(&running.outcome) == 1) {
            let _ = self.settle(dropped, pager);
        }
        if self.running.is_some() {
            return Err(Error::CheckpointRunning);
        }
        self.in_doubt.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn begin(
        &mut self,
        root: Option<Root>,
        pager: &mut Pager,
        metadata: &[u8],
    ) -> Result<Checkpoint> {
        pager.write_unlendable()?;
        let contents = Catalog { metadata: metadata.to_vec(), free: pager.space.unused_pages() };
        let catalog = contents.encode();
        let catalog_pages = pager.allocate_chain(catalog.len())?;
        let (page_count, last_version) = pager.space.freeze(&catalog_pages);
        let chain = Chain { first: catalog_pages[0], bytes: catalog.len() };
        let slot = Slot { sequence: self.sequence + 1, page_count, last_version, catalog: chain, root };
        let outcome = Arc::new(OnceLock::new());
        self.running = Some(Running { outcome: outcome.clone(), metadata: contents.metadata });
        Ok(Checkpoint {
            file: pager.file.clone(),
            nodes: pager.lend_dirty(),
            catalog,
            catalog_pages,
            slot,
            outcome,
        })
    }

    pub(crate) fn finish(&mut self, checkpoint: Checkpoint, pager: &mut Pager) -> Result<()> {
        let running = self.running.take_if(|running| Arc::ptr_eq(&running.outcome, &checkpoint.outcome));
        self.settle(running.ok_or(Error::CheckpointAbandoned)?, pager)
    }

    fn settle(&mut self, running: Running, pager: &mut Pager) -> Result<()> {
        let outcome =
            running.outcome.get().cloned().unwrap_or(Outcome::NotWritten(Error::CheckpointAbandoned));
        pager.take_back(matches!(outcome, Outcome::Durable));
        match outcome {
            Outcome::Durable => {
                (self.sequence, self.metadata) = (self.sequence + 1, running.metadata);
                pager.space.commit();
                if pager.space.drop_tail() {
                    // The checkpoint stands even if this fails: a tail that stays is free at the next open.
                    let _ = pager.file.cut(pager.space.file_bytes());
                }
                Ok(())
            }
            Outcome::NotWritten(error) => {
                pager.space.abort();
                Err(error)
            }
            // Either slot may be the one that counts, so the pages of both stay held.
            Outcome::InDoubt(error) => Err(self.in_doubt.insert(error).clone()),
        }
    }
}

/// The newest checkpoint in a file.
pub(crate) struct Stored {
    pub(crate) slot: Slot,
    pub(crate) space: Space,
    pub(crate) metadata: Vec<u8>,
}

impl Stored {
    pub(crate) fn read(file: &PageFile) -> Result<Self> {
        let slot = file.read_newest_slot()?;
        let size = file.size()?;
        if size < offset_of(slot.page_count) {
            return Err(file.damaged_at(size, "the file is cut short"));
        }
        let (mut bytes, mut pages) = (Vec::new(), RoaringBitmap::new());
        file.read_chain(slot.catalog, |address, part| {
            bytes.extend_from_slice(part);
            let is_new = address.page < slot.page_count && pages.insert(address.page);
            if is_new { Ok(()) } else { Err(file.damaged(address.page, "the free list is misplaced")) }
        })?;
        let Catalog { metadata, free } = Catalog::decode(&bytes, slot.page_count)
            .map_err(|problem| file.damaged(slot.catalog.first.page, problem))?;
        let file_pages = (size / PAGE_BYTES as u64).try_into().unwrap_or(u32::MAX);
        Ok(Self { space: Space::stored(&slot, file_pages, free, pages), slot, metadata })
    }
}
