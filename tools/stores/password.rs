//! A database's password, from where other users of the machine cannot read it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cairn_broker::store::SqlUrl;

const VARIABLE: &str = "CAIRNMQ_STORE_PASSWORD";
const FILE_BYTES_MAX: u64 = 64 << 10;

#[derive(clap::Args, Debug)]
pub(crate) struct PasswordArgs {
    /// A file whose first line is the database's password. CAIRNMQ_STORE_PASSWORD may hold it instead
    #[arg(long, value_name = "FILE")]
    store_password_file: Option<PathBuf>,
}

impl PasswordArgs {
    /// Replaces the URL's own password, if another is given.
    pub(crate) fn apply(&self, url: Option<&mut SqlUrl>) -> Result<()> {
        match (url.filter(|url| url.file().is_none()), &self.store_password_file) {
            (Some(url), Some(file)) => url.set_password(&password_in(file)?),
            (Some(url), None) => {
                if let Some(password) = std::env::var_os(VARIABLE).filter(|it| !it.is_empty()) {
                    url.set_password(password.to_str().with_context(|| format!("{VARIABLE} is not UTF-8"))?);
                }
            }
            (None, Some(_)) => tracing::warn!("--store-password-file has no effect: this store has no login"),
            (None, None) => {}
        }
        Ok(())
    }
}

pub(crate) fn password_in(file: &Path) -> Result<String> {
    first_line(file).with_context(|| format!("cannot read a password from {file:?}"))
}

fn first_line(file: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(file)?.take(FILE_BYTES_MAX).read_to_string(&mut text)?;
    let line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
    ensure!(!line.is_empty(), "its first line is empty");
    ensure!(!line.contains('\0'), "it is not UTF-8");
    Ok(line.to_owned())
}
