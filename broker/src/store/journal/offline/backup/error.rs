//! Why a backup cannot be taken.

use std::io;
use std::path::{Path, PathBuf};

use cairn_journal::Damage;

use crate::store::StoreError;
use crate::store::journal::error::Error;

pub(super) type Result<T, E = BackupError> = std::result::Result<T, E>;

const ELSEWHERE: &str = "Nothing was changed. Give --into a new or empty directory";

#[derive(Debug, thiserror::Error)]
pub(super) enum BackupError {
    #[error("{0:?} is the store itself. {ELSEWHERE}")]
    SameDirectory(PathBuf),
    #[error("{0:?} is in use by a broker or another command. {ELSEWHERE}")]
    InUse(PathBuf),
    #[error("{0:?} holds a store that is not a backup: it has no intact file `backup`. {ELSEWHERE}")]
    NotABackup(PathBuf),
    #[error("{0:?} is a backup of another store. {ELSEWHERE}")]
    OtherStore(PathBuf),
    #[error("{0:?} holds {1:?}, which is no part of a backup. {ELSEWHERE}")]
    OtherThings(PathBuf, String),
    #[error("{0:?} has been started as a store, and may hold messages of its own. {ELSEWHERE}")]
    Started(PathBuf),
    #[error(
        "{0:?} holds records that the store does not, as after the store was restored or repaired. {ELSEWHERE}"
    )]
    OtherHistory(PathBuf),
    #[error("the backup needs {needed} more bytes in {into:?}, and {free} are free. Free some space there")]
    NoRoom { into: PathBuf, needed: u64, free: u64 },
    #[error(
        "{damage}. No backup was taken, and an earlier one is as it was. Run `cairnmq check {}` to see what is \
         affected",
        directory.display()
    )]
    Damaged { damage: Damage, directory: PathBuf },
    #[error("{0:?} does not read back as it was written. Check that disk, and run the backup again")]
    BadCopy(PathBuf),
    #[error("cannot read the store's {name}: {cause}. Check its disk, and run `cairnmq check`")]
    Unreadable { name: String, cause: io::Error },
    #[error("cannot {action} {path:?}: {cause}. Remove the cause, and run the backup again")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Journal(#[from] cairn_journal::Error),
}

pub(super) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> BackupError {
    move |cause| BackupError::Io { action, path: path.to_owned(), cause }
}

impl From<BackupError> for StoreError {
    fn from(error: BackupError) -> Self {
        Self::new(error)
    }
}
