//! Looks at a store from outside, knowing nothing of its format.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Under `target/`, since `/tmp` may be a small file system in memory.
pub(crate) fn temp_dir() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The names in a folder, sorted.
pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = names_in(folder).into_iter().map(|name| folder.join(name));
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The size of all files under a folder that nothing is changing.
pub(crate) fn disk_bytes(folder: &Path) -> u64 {
    files_under(folder).iter().map(|path| path.metadata().unwrap().len()).sum()
}

/// The size and checksum of every file under a folder.
pub(crate) fn contents(folder: &Path) -> BTreeMap<PathBuf, (usize, u32)> {
    let summary = |path: PathBuf| {
        let bytes = fs::read(&path).unwrap();
        (path, (bytes.len(), crc32fast::hash(&bytes)))
    };
    files_under(folder).into_iter().map(summary).collect()
}

/// The file and offset at which a store holds `text`.
pub(crate) fn find_in_store(store: &Path, text: &str) -> (PathBuf, u64) {
    let find = |path: PathBuf| {
        let bytes = fs::read(&path).unwrap();
        let offset = bytes.windows(text.len()).position(|window| window == text.as_bytes())?;
        Some((path, offset as u64))
    };
    files_under(store).into_iter().find_map(find).unwrap_or_else(|| panic!("no file holds {text:?}"))
}

pub(crate) fn flip_byte(path: &Path, offset: u64) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 1], offset).unwrap();
}
