//! Keeps a second broker out of a folder of temporary files, where each would remove the other's.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use cairn_broker::BrokerConfig;
use cairn_disk::{Disk, Lock, RealDisk};
use cairn_server::config::{Config, StoreChoice};

/// How many brokers on databases may share a directory.
const FOLDERS_MAX: u32 = 64;

/// Locks the broker's folder, unless the store's own lock covers it.
pub(super) fn take(config: &Config, broker: &mut BrokerConfig) -> Result<Option<Box<dyn Lock>>> {
    let Some(directory) = &mut broker.temp_directory else { return Ok(None) };
    if matches!(config.store_choice, StoreChoice::Sql(_)) {
        // A master that hangs loses its lease but keeps its folder, so its successor may need another.
        for number in 1..=FOLDERS_MAX {
            let mut folder = directory.clone();
            folder.as_mut_os_string().push(format!("-{number}"));
            if let Some(lock) = try_lock(&folder)? {
                *directory = folder;
                return Ok(Some(lock));
            }
        }
        bail!(
            "{FOLDERS_MAX} brokers keep temporary files beside {directory:?}. Give each its own --data-dir"
        );
    }
    if config.tmp_data_directory.is_none() {
        return Ok(None);
    }
    try_lock(directory)?.map(Some).ok_or_else(|| {
        anyhow!(
            "another broker keeps its temporary files in {directory:?}. Give each its own tmpDataDirectory"
        )
    })
}

fn try_lock(directory: &Path) -> Result<Option<Box<dyn Lock>>> {
    let locked = RealDisk.create_dir(directory).and_then(|()| RealDisk.try_lock(&directory.join("lock")));
    locked.with_context(|| format!("cannot keep temporary files in {directory:?}; set tmpDataDirectory"))
}
