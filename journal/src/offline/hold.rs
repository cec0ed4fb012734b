//! Lets another process keep a live journal's segments in place.

use std::path::Path;

use cairn_disk::{Disk, Lock};

use crate::Result;
use crate::error::Context;
use crate::format::directory::READERS_LOCK;

/// While this lives, [`Journal::retire`](crate::Journal::retire) leaves every segment of the directory
/// where it is. Take it before the [`Survey`](crate::Survey) that a backup copies from.
#[derive(Debug)]
pub struct Hold {
    _lock: Box<dyn Lock>,
}

impl Hold {
    /// `None` means that a segment is being retired or another reader has the hold: try again shortly.
    pub fn try_take(disk: &dyn Disk, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(READERS_LOCK);
        Ok(disk.try_lock(&path).context("lock", &path)?.map(|lock| Self { _lock: lock }))
    }
}
