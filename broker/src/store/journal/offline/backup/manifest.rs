//! The file `backup`, which tells a backup from a store that has a life of its own.

use cairn_journal::Position;

pub(super) const NAME: &str = "backup";
/// More than any has.
pub(super) const BYTES_MAX: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Manifest {
    pub(super) store_id: u64,
    /// Where the last finished backup's journal ends. [`Position::START`] if there has been none.
    pub(super) end: Position,
    /// False while files may have been put in place that reach further.
    pub(super) is_whole: bool,
}

impl Manifest {
    pub(super) fn encode(self) -> String {
        let state = if self.is_whole { "whole" } else { "unfinished" };
        let fields =
            format!("CairnMQ backup 1\nstore {:016x}\nend {}\nstate {state}\n", self.store_id, self.end);
        format!("{fields}checksum {:08x}\n", crc32fast::hash(fields.as_bytes()))
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut values =
            str::from_utf8(bytes).ok()?.lines().skip(1).filter_map(|line| line.split(' ').nth(1));
        let store_id = u64::from_str_radix(values.next()?, 16).ok()?;
        let (segment, offset) = values.next()?.split_once(':')?;
        let end = Position { segment: segment.parse().ok()?, offset: offset.parse().ok()? };
        let manifest = Self { store_id, end, is_whole: values.next()? == "whole" };
        (manifest.encode().as_bytes() == bytes).then_some(manifest)
    }
}
