//! Where a dump's lines go, and their tally.
//!
//! Invariant: a named file appears only once it is whole and synced, and never replaces another.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::lines::{Counts, Line, MAX_LINE_BYTES};
use crate::progress::Progress;

const CANNOT_WRITE: &str = "cannot write the dump";
const DAMAGE_SHOWN: usize = 100;

#[derive(Default, Serialize)]
pub(super) struct Summary {
    #[serde(flatten)]
    counts: Counts,
    consumed: u64,
    held: u64,
    pub(super) damaged: u64,
    /// The first of them.
    damage: Vec<String>,
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Dumped {}.", self.counts)?;
        if self.consumed + self.held > 0 {
            write!(out, " Of the messages, {} are consumed and {} held.", self.consumed, self.held)?;
        }
        if self.damaged > 0 {
            write!(out, "\nLeft out as damaged: {}", self.damaged)?;
        }
        self.damage.iter().try_for_each(|damage| write!(out, "\n  {damage}"))
    }
}

pub(super) struct Output {
    writer: BufWriter<Box<dyn Write>>,
    file: Option<(NamedTempFile, PathBuf)>,
    summary: Summary,
    pub(super) progress: Progress,
}

impl Output {
    pub(super) fn open(path: Option<&Path>) -> Result<Self> {
        let create = |path: &Path| {
            ensure!(!path.exists(), "{path:?} exists. Name another file, or remove it");
            let path = std::path::absolute(path)?;
            let partial = NamedTempFile::with_prefix_in("partial-dump-", path.parent().unwrap_or(&path));
            Ok((partial.with_context(|| format!("cannot create {path:?}"))?, path))
        };
        let file = path.map(create).transpose()?;
        let writer: Box<dyn Write> = match &file {
            Some((partial, _)) => Box::new(partial.as_file().try_clone()?),
            None => Box::new(io::stdout().lock()),
        };
        let writer = BufWriter::with_capacity(256 << 10, writer);
        Ok(Self { writer, file, summary: Summary::default(), progress: Progress::new("dumping") })
    }

    pub(super) fn write(&mut self, line: &Line) -> Result<()> {
        self.summary.counts.add(line);
        if let Line::Message(message) = line {
            self.summary.consumed += u64::from(message.consumed);
            self.summary.held += u64::from(message.holder.is_some());
        }
        let mut text = serde_json::to_vec(line)?;
        text.push(b'\n');
        ensure!(text.len() <= MAX_LINE_BYTES, "a message needs a line of more than {MAX_LINE_BYTES} bytes");
        self.writer.write_all(&text).context(CANNOT_WRITE)
    }

    pub(super) fn report_damage(&mut self, what: String) {
        self.summary.damaged += 1;
        if self.summary.damage.len() < DAMAGE_SHOWN {
            self.summary.damage.push(what);
        }
    }

    pub(super) fn finish(mut self) -> Result<Summary> {
        self.write(&Line::End(self.summary.counts))?;
        self.writer.flush().context(CANNOT_WRITE)?;
        if let Some((partial, path)) = self.file {
            partial.as_file().sync_all().context(CANNOT_WRITE)?;
            partial.persist_noclobber(&path).with_context(|| format!("cannot create {path:?}"))?;
            File::open(path.parent().unwrap_or(&path))?.sync_all().context(CANNOT_WRITE)?;
        }
        Ok(self.summary)
    }
}
