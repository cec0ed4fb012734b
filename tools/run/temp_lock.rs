//! Keeps a second broker out of a `tmpDataDirectory`, where each would remove the other's files.

use std::path::Path;

use anyhow::{Context, anyhow};
use cairn_disk::{Disk, Lock, RealDisk};

pub(super) fn take(directory: &Path) -> anyhow::Result<Box<dyn Lock>> {
    let locked = RealDisk.create_dir(directory).and_then(|()| RealDisk.try_lock(&directory.join("lock")));
    locked.with_context(|| format!("cannot use {directory:?} as tmpDataDirectory"))?.ok_or_else(|| {
        anyhow!(
            "another broker keeps its temporary files in {directory:?}. Give each its own tmpDataDirectory"
        )
    })
}
