//! One simulated file: what reads see, what the platter holds, and the changes between the two.
//!
//! Blocks are shared until written, so a sync or a crash costs what changed and not the file's size.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fastrand::Rng;

const SECTOR: usize = 512;
const SECTORS_PER_BLOCK: usize = 8;
const BLOCK: usize = SECTOR * SECTORS_PER_BLOCK;

type Block = Arc<[u8; BLOCK]>;
static ZEROS: LazyLock<Block> = LazyLock::new(|| Arc::new([0; BLOCK]));

/// A file's bytes. A missing block is a hole: it reads as zeros and takes no space.
#[derive(Clone, Default)]
struct Image {
    blocks: Vec<Option<Block>>,
    size: usize,
    claimed_blocks: usize,
}

impl Image {
    fn claim(&mut self, number: usize) -> &mut Block {
        if self.blocks.len() <= number {
            self.blocks.resize(number + 1, None);
        }
        self.blocks[number].get_or_insert_with(|| {
            self.claimed_blocks += 1;
            ZEROS.clone()
        })
    }

    fn claim_first(&mut self, size: usize) {
        for number in 0..size.div_ceil(BLOCK) {
            self.claim(number);
        }
    }

    fn cut(&mut self, size: usize) {
        let kept = size.div_ceil(BLOCK).min(self.blocks.len());
        self.claimed_blocks -= self.blocks.drain(kept..).flatten().count();
        if let Some(Some(last)) = self.blocks.get_mut(size / BLOCK) {
            Arc::make_mut(last)[size % BLOCK..].fill(0);
        }
        self.size = size;
    }

    fn copy_sectors(&mut self, number: usize, from: &Block, sectors: Range<usize>) {
        let block = self.claim(number);
        if sectors.len() == SECTORS_PER_BLOCK {
            *block = from.clone();
        } else {
            let bytes = sectors.start * SECTOR..sectors.end * SECTOR;
            Arc::make_mut(block)[bytes.clone()].copy_from_slice(&from[bytes]);
        }
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Write { number, version, sectors } => self.copy_sectors(number, &version, sectors),
            Change::Grow(size) => self.size = self.size.max(size),
            Change::Cut(size) => self.cut(size),
            Change::Claim(size) => self.claim_first(size),
        }
    }
}

enum Change {
    Write { number: usize, version: Block, sectors: Range<usize> },
    Grow(usize),
    Cut(usize),
    Claim(usize),
}

#[derive(Default)]
pub(super) struct Content {
    cache: Image,
    platter: Image,
    unsynced: Vec<Change>,
}

impl Content {
    pub(super) fn size(&self) -> usize {
        self.cache.size
    }

    pub(super) fn claimed_bytes(&self) -> u64 {
        (self.cache.claimed_blocks * BLOCK) as u64
    }

    /// How many of `length` bytes at `offset` can be written if `free_bytes` more may be claimed.
    pub(super) fn fitting(&self, offset: usize, length: usize, free_bytes: u64) -> usize {
        let holes = (offset / BLOCK..(offset + length).div_ceil(BLOCK))
            .filter(|&number| !matches!(self.cache.blocks.get(number), Some(Some(_))));
        let first_refused = holes.zip(1..).find(|&(_, count)| count > free_bytes / BLOCK as u64);
        first_refused.map_or(length, |(number, _)| (number * BLOCK).saturating_sub(offset))
    }

    pub(super) fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let length = buffer.len().min(self.cache.size.saturating_sub(offset));
        for (number, within, part) in pieces(offset, length) {
            match self.cache.blocks.get(number) {
                Some(Some(block)) => buffer[part].copy_from_slice(&block[within]),
                _ => buffer[part].fill(0),
            }
        }
        length
    }

    pub(super) fn write(&mut self, data: &[u8], offset: usize) {
        for (number, within, part) in pieces(offset, data.len()) {
            let sectors = within.start / SECTOR..within.end.div_ceil(SECTOR);
            let block = self.cache.claim(number);
            Arc::make_mut(block)[within].copy_from_slice(&data[part]);
            self.unsynced.push(Change::Write { number, version: block.clone(), sectors });
        }
        if !data.is_empty() {
            self.grow(offset + data.len());
        }
    }

    pub(super) fn set_size(&mut self, size: usize) {
        if size < self.cache.size {
            self.cache.cut(size);
            self.unsynced.push(Change::Cut(size));
        }
        self.grow(size);
    }

    pub(super) fn allocate(&mut self, size: usize) {
        self.cache.claim_first(size);
        self.unsynced.push(Change::Claim(size));
        self.grow(size);
    }

    fn grow(&mut self, size: usize) {
        if size > self.cache.size {
            self.cache.size = size;
            self.unsynced.push(Change::Grow(size));
        }
    }

    pub(super) fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            self.platter.apply(change);
        }
    }

    /// As Linux does: the pages count as clean, so no later sync writes them, and reads still show them.
    pub(super) fn drop_unsynced_writes(&mut self) {
        self.unsynced.retain(|change| !matches!(change, Change::Write { .. }));
    }

    /// Keeps each unsynced version of a sector with chance `keep`, and the size changes up to some point.
    pub(super) fn lose_power(&mut self, keep: f32, rng: &mut Rng) {
        let resizes = self.unsynced.iter().filter(|change| !matches!(change, Change::Write { .. })).count();
        let mut resizes_kept = match keep {
            0.0 => 0,
            _ if rng.f32() < keep => resizes,
            _ => rng.usize(..=resizes),
        };
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write { number, version, sectors } => {
                    for sector in sectors.filter(|_| rng.f32() < keep) {
                        self.platter.copy_sectors(number, &version, sector..sector + 1);
                    }
                }
                resize if resizes_kept > 0 => {
                    resizes_kept -= 1;
                    self.platter.apply(resize);
                }
                _ => {}
            }
        }
        self.platter.cut(self.platter.size);
        self.cache = self.platter.clone();
    }
}

/// Splits a byte range by block: the block's number, the range in the block, the range in the whole.
fn pieces(offset: usize, length: usize) -> impl Iterator<Item = (usize, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        (done < length).then(|| {
            let (number, start) = ((offset + done) / BLOCK, (offset + done) % BLOCK);
            let count = (BLOCK - start).min(length - done);
            done += count;
            (number, start..start + count, done - count..done)
        })
    })
}
