//! Keeps a directory of ActiveMQ's from being taken for an empty store.

use std::path::Path;

use cairn_disk::Disk;

use crate::store::journal::error::{Error, Result};

fn is_kahadb_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let number = name.strip_prefix("db-").and_then(|rest| rest.strip_suffix(".log"));
    matches!(&*name, "db.data" | "db.redo")
        || number.is_some_and(|number| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Fails if `directory`, or a folder named `kahadb` in it, has one of KahaDB's files.
pub(super) fn refuse(disk: &dyn Disk, directory: &Path) -> Result<()> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let names = match disk.list(directory) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(()),
        names => names.map_err(Error::io("list", directory))?,
    };
    names.iter().try_for_each(|name| match directory.join(name) {
        file if is_kahadb_file(name) => Err(Error::KahaDb { file }),
        folder if name.eq_ignore_ascii_case("kahadb") => refuse(disk, &folder),
        _ => Ok(()),
    })
}
