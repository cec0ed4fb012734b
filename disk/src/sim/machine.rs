//! The state that a simulated disk and its handles share, and the faults that are waiting to happen.
//!
//! Invariant: every choice comes from the seed, and every collection is ordered, so a run repeats exactly.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use fastrand::Rng;

use super::content::Content;
use super::names::{Inode, Names};
use super::{Counters, Loss};

/// Fires once, after letting some events pass.
#[derive(Default)]
pub(super) struct Countdown(pub(super) Option<u64>);

impl Countdown {
    pub(super) fn fires(&mut self) -> bool {
        let fires = self.0 == Some(0);
        self.0 = self.0.and_then(|left| left.checked_sub(1));
        fires
    }
}

#[derive(Default)]
pub(super) struct Faults {
    pub(super) stop: Countdown,
    /// What `stop` does: a power loss, or with `None` a kill.
    pub(super) stop_loss: Option<Loss>,
    pub(super) write: Countdown,
    pub(super) sync: Countdown,
    pub(super) read: Countdown,
    pub(super) unreadable: Vec<(Inode, Range<u64>)>,
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) content: Content,
    pub(super) handles: usize,
}

pub(super) struct Machine {
    pub(super) rng: Rng,
    pub(super) names: Names,
    pub(super) nodes: BTreeMap<Inode, Node>,
    pub(super) locked: BTreeSet<Inode>,
    next_inode: Inode,
    pub(super) on: bool,
    /// Counts the stops. A handle from an earlier life is dead.
    pub(super) life: u64,
    pub(super) capacity: Option<u64>,
    pub(super) faults: Faults,
    pub(super) skip_file_syncs: bool,
    pub(super) skip_dir_syncs: bool,
    pub(super) counters: Counters,
}

pub(super) fn fault(what: &str) -> io::Error {
    io::Error::other(format!("simulated {what}"))
}

impl Machine {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            names: Names::default(),
            nodes: BTreeMap::new(),
            locked: BTreeSet::new(),
            next_inode: 0,
            on: true,
            life: 0,
            capacity: None,
            faults: Faults::default(),
            skip_file_syncs: false,
            skip_dir_syncs: false,
            counters: Counters::default(),
        }
    }

    pub(super) fn require_on(&self) -> io::Result<()> {
        if self.on { Ok(()) } else { Err(fault("crash")) }
    }

    /// Runs a call that changes the disk. If the machine stops here, the call may or may not take effect.
    pub(super) fn operate<T>(&mut self, call: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        self.require_on()?;
        self.counters.operations += 1;
        if !self.faults.stop.fires() {
            return call(self);
        }
        if self.rng.bool() {
            let _ = call(self);
        }
        self.stop(self.faults.stop_loss);
        Err(fault("crash"))
    }

    pub(super) fn stop(&mut self, loss: Option<Loss>) {
        self.on = false;
        self.life += 1;
        self.faults.stop = Countdown(None);
        self.locked.clear();
        if let Some(loss) = loss {
            // Each file has its own luck, since one that is whole beside one that is not is the hard case.
            let chance = |rng: &mut Rng| match loss {
                Loss::All => 0.0,
                Loss::Nothing => 1.0,
                Loss::Random => [0.0, 0.1, 0.5, 0.5, 0.9, 0.98, 1.0][rng.usize(..7)],
            };
            self.names.lose_power(chance(&mut self.rng), &mut self.rng);
            for node in self.nodes.values_mut() {
                node.content.lose_power(chance(&mut self.rng), &mut self.rng);
            }
        }
        self.nodes.values_mut().for_each(|node| node.handles = 0);
        self.forget_unreachable();
    }

    pub(super) fn forget_unreachable(&mut self) {
        let reachable = self.names.reachable();
        self.nodes.retain(|inode, node| node.handles > 0 || reachable.contains(inode));
    }

    pub(super) fn node(&mut self, inode: Inode) -> &mut Node {
        self.nodes.get_mut(&inode).expect("a file is kept while it has a name or a live handle")
    }

    pub(super) fn create(&mut self, path: &Path) -> io::Result<Inode> {
        let inode = self.next_inode;
        self.names.add(path, inode)?;
        self.next_inode += 1;
        self.nodes.insert(inode, Node::default());
        Ok(inode)
    }

    pub(super) fn used_bytes(&self) -> u64 {
        let live = self.nodes.iter().filter(|(inode, node)| node.handles > 0 || self.names.is_named(**inode));
        live.map(|(_, node)| node.content.claimed_bytes()).sum()
    }

    pub(super) fn free_bytes(&self) -> u64 {
        self.capacity.map_or(1 << 50, |capacity| capacity.saturating_sub(self.used_bytes()))
    }

    /// How much of a range can be claimed, and the error to return after that much.
    pub(super) fn fitting(&mut self, inode: Inode, offset: usize, length: usize) -> (usize, io::Result<()>) {
        let free_bytes = self.free_bytes();
        let fitting = self.node(inode).content.fitting(offset, length, free_bytes);
        (fitting, if fitting < length { Err(ErrorKind::StorageFull.into()) } else { Ok(()) })
    }
}
