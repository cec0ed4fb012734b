use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cairn_disk::{Disk, Loss, SimDisk};
use cairn_journal::{
    Damage, Item, Journal, Location, Options, Position, Recovery, Result, Scan, Survey, Tag,
};

pub(crate) const TAG: Tag = Tag::new(7, 1);
pub(crate) const DIR: &str = "/store";
pub(crate) const META: &str = "/store/journal.meta";

/// A journal's directory on a simulated disk.
pub(crate) struct Store {
    pub(crate) disk: SimDisk,
    pub(crate) options: Options,
}

impl Store {
    pub(crate) fn new(segment_bytes: u64) -> Self {
        Self::seeded(1, segment_bytes)
    }

    pub(crate) fn seeded(seed: u64, segment_bytes: u64) -> Self {
        let mut options = Options::default();
        options.segment_bytes = segment_bytes;
        options.store_id = Some(seed);
        Self { disk: SimDisk::new(seed), options }
    }

    pub(crate) fn begin(&self) -> Result<Recovery> {
        Recovery::begin(Arc::new(self.disk.clone()), Path::new(DIR), self.options.clone())
    }

    pub(crate) fn open(&self) -> Journal {
        self.begin().unwrap().finish().unwrap()
    }

    pub(crate) fn survey(&self) -> Survey {
        Survey::open(Arc::new(self.disk.clone()), Path::new(DIR), None).unwrap()
    }

    pub(crate) fn contents(&self) -> Contents {
        Contents::of(self.survey().scan(Position::START)).unwrap()
    }

    pub(crate) fn cut_power(&self, journal: Journal, loss: Loss) {
        self.disk.lose_power(loss);
        drop(journal);
        self.disk.power_on();
    }

    pub(crate) fn files(&self) -> Vec<(String, Vec<u8>)> {
        let names = self.disk.list(Path::new(DIR)).unwrap().into_iter();
        names.map(|name| (name.clone(), self.disk.read_file(Path::new(DIR).join(name)).unwrap())).collect()
    }

    pub(crate) fn remove(&self, path: impl AsRef<Path>) {
        self.disk.remove(path.as_ref()).unwrap();
    }

    pub(crate) fn overwrite(&self, at: Position, bytes: &[u8]) {
        self.disk.overwrite(segment(at.segment), at.offset.into(), bytes).unwrap();
    }

    /// Inverts a byte in the middle of a record.
    pub(crate) fn flip(&self, record: Location) {
        let offset = record.offset + record.length / 2;
        let byte = self.disk.read_file(segment(record.segment)).unwrap()[offset as usize];
        self.overwrite(Position { segment: record.segment, offset }, &[!byte]);
    }

    pub(crate) fn truncate(&self, at: Position) {
        let bytes = self.disk.read_file(segment(at.segment)).unwrap();
        self.disk.write_file(segment(at.segment), &bytes[..at.offset as usize]).unwrap();
    }
}

/// All that a scan yields.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) groups: Vec<Vec<(Location, Vec<u8>)>>,
    /// Whether each has its start and its end, and its number of records.
    pub(crate) fragments: Vec<(bool, bool, usize)>,
    pub(crate) damage: Vec<Damage>,
    pub(crate) gaps: Vec<u64>,
}

impl Contents {
    pub(crate) fn of(mut scan: Scan<'_>) -> Result<Self> {
        let mut contents = Self::default();
        while let Some(item) = scan.next_item()? {
            match item {
                Item::Group(group) => {
                    let records = group.records().map(|record| (record.location, record.payload.to_vec()));
                    contents.groups.push(records.collect());
                }
                Item::Fragment(part) => {
                    contents.fragments.push((part.has_start(), part.has_end(), part.records().count()));
                }
                Item::Damage(damage) => contents.damage.push(damage),
                Item::Gap(numbers) => contents.gaps.extend(numbers),
            }
        }
        Ok(contents)
    }

    pub(crate) fn locations(&self) -> Vec<Location> {
        self.groups.iter().flatten().map(|(location, _)| *location).collect()
    }
}

pub(crate) fn segment(number: u64) -> PathBuf {
    format!("{DIR}/segment-{number:010}.log").into()
}

pub(crate) fn put(journal: &Journal, payload: &[u8]) -> Location {
    let location = journal.append(TAG, payload).unwrap();
    journal.commit(location.end()).unwrap();
    location
}

/// Commits `count` records one by one. Each is filled with its index plus one.
pub(crate) fn put_many(journal: &Journal, count: usize, bytes: usize) -> Vec<Location> {
    (0..count).map(|index| put(journal, &vec![(index + 1) as u8; bytes])).collect()
}

/// Runs maintenance whenever it asks to be, from one second to another.
pub(crate) fn maintain(journal: &Journal, seconds: std::ops::Range<u64>) {
    let mut now = Duration::from_secs(seconds.start);
    while now < Duration::from_secs(seconds.end) {
        now += journal.maintain(now).unwrap();
    }
}
