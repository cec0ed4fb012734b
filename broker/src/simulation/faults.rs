//! What goes wrong with the machine.

use std::path::Path;

use cairn_disk::{Disk, Loss, SimDisk};
use fastrand::Rng;

use super::process::{DATA, pick};

const INDEX: &str = "/data/index";

pub(super) struct Faults {
    pub(super) disk: SimDisk,
    rng: Rng,
    /// The stop that is to come is a power loss.
    cuts_power: bool,
    /// Since the flag was last taken.
    pub(super) has_lost_power: bool,
    pub(super) capacity: Option<u64>,
    /// Most seeds leave the disk roomy, so that they get further with everything else.
    fills_disk: bool,
    old_index: Option<Vec<u8>>,
}

impl Faults {
    pub(super) fn new(mut rng: Rng) -> Self {
        let (disk, fills_disk) = (SimDisk::new(rng.u64(..)), rng.u8(..3) == 0);
        Self {
            disk,
            rng,
            cuts_power: false,
            has_lost_power: false,
            capacity: None,
            fills_disk,
            old_index: None,
        }
    }

    fn loss(&mut self) -> Loss {
        pick(&mut self.rng, &[Loss::Random, Loss::Random, Loss::Random, Loss::All, Loss::Nothing])
    }

    /// Lets something strike one of the disk's next operations.
    pub(super) fn arm(&mut self, within: u64) {
        let after = self.rng.u64(..within);
        match self.rng.u8(..10) {
            0 => self.disk.fail_write_after(after / 2),
            1 | 2 => self.disk.fail_sync_after(after / 2),
            3 | 4 => self.disk.kill_after(after),
            _ => {
                let loss = self.loss();
                self.disk.lose_power_after(after, loss);
                self.cuts_power = true;
            }
        }
    }

    /// Ends the process, unless a fault has, and makes the machine ready for the next.
    pub(super) fn crash(&mut self) {
        if !self.disk.is_on() {
            self.has_lost_power |= self.cuts_power;
        } else if self.rng.bool() {
            self.disk.kill();
        } else {
            let loss = self.loss();
            self.disk.lose_power(loss);
            self.has_lost_power = true;
        }
        self.disarm();
        self.disk.power_on();
    }

    /// The files and their sizes, for the log of a replay.
    pub(super) fn listing(&self) -> Vec<(String, usize)> {
        let names = self.disk.list(Path::new(DATA)).unwrap_or_default();
        let size = |name: &str| self.disk.read_file(Path::new(DATA).join(name)).map_or(0, |it| it.len());
        names.into_iter().map(|name| (name.clone(), size(&name))).collect()
    }

    pub(super) fn disarm(&mut self) {
        self.disk.clear_faults();
        self.cuts_power = false;
    }

    pub(super) fn set_capacity(&mut self, bytes: Option<u64>) {
        tracing::info!("the disk's capacity is {bytes:?}, of which {} are used", self.disk.used_bytes());
        self.capacity = bytes;
        self.disk.set_capacity(bytes);
    }

    /// Now and then another program takes all or nearly all of the free space, or gives it back.
    pub(super) fn vary_space(&mut self) {
        match self.capacity {
            None if self.fills_disk && self.rng.u8(..4) == 0 => {
                let free = pick(&mut self.rng, &[0, 8 << 10, 32 << 10, 96 << 10]);
                self.set_capacity(Some(self.disk.used_bytes() + free));
            }
            Some(_) if self.rng.u8(..5) == 0 => self.set_capacity(None),
            _ => {}
        }
    }

    /// Now and then the index is deleted, or replaced by garbage or by an earlier copy.
    pub(super) fn meddle_with_index(&mut self) {
        let (disk, choice) = (&self.disk, self.rng.u8(..20));
        let Some(Ok(mut index)) = (choice < 6).then(|| disk.read_file(INDEX)) else { return };
        let outcome = match (choice, &self.old_index) {
            (0 | 1, _) => {
                tracing::info!("the index is deleted");
                disk.remove(Path::new(INDEX)).and_then(|()| disk.sync_dir(Path::new(DATA)))
            }
            (2, _) => {
                tracing::info!("the index is garbage");
                self.rng.fill(&mut index);
                disk.write_file(INDEX, &index)
            }
            // A larger copy would not fit on a full disk.
            (3 | 4, Some(old)) if self.capacity.is_none() => {
                tracing::info!("the index is stale");
                disk.write_file(INDEX, old)
            }
            _ => return self.old_index = Some(index),
        };
        outcome.expect("no fault is armed");
    }
}
