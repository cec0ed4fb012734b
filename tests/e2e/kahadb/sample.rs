//! The sample stores in memory, and arbitrary changes to them. The fuzz target `kahadb` uses this too.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use cairn_server::activemq::kahadb::{KahaDb, Scheduler};
use cairn_server::activemq::{Item, Source};

/// Each sample, and the store in it.
pub(crate) const STORES: [(&str, &str); 6] = [
    ("queues-clean", "kahadb"),
    ("durable-topics", "kahadb"),
    ("crash-transactions", "kahadb"),
    ("compacted", "kahadb"),
    ("index-needed", "kahadb"),
    ("scheduler", "scheduler"),
];
pub(crate) const BATCH_MARK: &[u8] = b"\0\0\0\x1c\x02WRITE BATCH";

/// A store's files by name.
#[derive(Clone)]
pub(crate) struct Sample(pub(crate) BTreeMap<String, Vec<u8>>);

impl Sample {
    pub(crate) fn unpack(repository: &Path, (name, store): (&str, &str)) -> Self {
        let archive = repository.join("tests/kahadb-samples").join(name).join("store.tar.gz");
        let folder = tempfile::tempdir().unwrap();
        assert!(
            Command::new("tar").arg("-xzf").arg(archive).current_dir(&folder).status().unwrap().success()
        );
        let entries = fs::read_dir(folder.path().join(store)).unwrap().map(Result::unwrap);
        Self(
            entries.map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap())).collect(),
        )
    }

    pub(crate) fn write(&self) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        self.0.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        folder
    }

    /// Where each batch of a file starts and ends.
    pub(crate) fn batches(&self, name: &str) -> Vec<(usize, usize)> {
        let (bytes, mut start, mut batches) = (&self.0[name], 0, Vec::new());
        while bytes[start..].starts_with(BATCH_MARK) {
            let end = start + 28 + u32::from_be_bytes(*bytes[start + 16..].first_chunk().unwrap()) as usize;
            batches.push((start, end));
            start = end;
        }
        batches
    }

    /// As old stores are, so that a change reaches the decoders.
    pub(crate) fn without_checksums(mut self) -> Self {
        for name in self.0.keys().cloned().collect::<Vec<_>>() {
            for (start, _) in self.batches(&name) {
                self.0.get_mut(&name).unwrap()[start + 20..start + 28].fill(0);
            }
        }
        self
    }

    /// Every six bytes of `edits` make one change. What results is read to its end, or refused.
    pub(crate) fn exercise(&self, edits: &[u8]) {
        let mut changed = self.clone();
        for &[file, kind, high, middle, low, value] in edits.as_chunks().0 {
            let Some(name) = changed.0.keys().cycle().nth(file.into()).cloned() else { break };
            let bytes = changed.0.get_mut(&name).unwrap();
            let mut at = u32::from_be_bytes([0, high, middle, low]) as usize % bytes.len().max(1);
            if kind & 16 != 0 {
                // Most of a page is unused.
                at = (at & !4095) + at % 128;
            }
            match (kind % 16, bytes.get_mut(at..).unwrap_or_default()) {
                (0, _) => drop(changed.0.remove(&name)),
                (1, _) => bytes.truncate(at),
                (2, rest) => rest.iter_mut().take(usize::from(value) * 16).for_each(|byte| *byte = 0),
                (3, rest) => rest.iter_mut().take(8).for_each(|byte| *byte = value),
                (_, rest) => rest.iter_mut().take(1).for_each(|byte| *byte = value),
            }
        }
        let folder = changed.write();
        if let Ok(source) = KahaDb::open(folder.path()) {
            source.inspect();
            read(source);
        }
        if let Ok(source) = Scheduler::open(folder.path()) {
            read(source);
        }
    }
}

fn read(mut source: impl Source) {
    let outline = source.outline();
    let outcome = source.read(&mut |item| {
        match item {
            Item::Pending(it) => {
                assert!(it.subscriptions.iter().all(|&place| place < outline.subscriptions.len()));
                assert!(it.prepared_acks.iter().all(|ack| ack.branch < outline.branches.len()));
            }
            Item::Send { branch, .. } => assert!(branch < outline.branches.len()),
            _ => {}
        }
        Ok(())
    });
    outcome.expect("a store that opens can be read");
}
