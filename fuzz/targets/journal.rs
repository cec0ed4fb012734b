//! A journal with forged frames, overwritten bytes and cut files. If it opens, it keeps a new record.
#![no_main]

use std::path::Path;
use std::sync::Arc;

use cairn_disk::{Disk, SimDisk};
use cairn_journal::{Item, Journal, Location, Options, Position, Recovery, Result, Tag, Urgency};
use libfuzzer_sys::arbitrary::{self, Unstructured};

const STORE_ID: u64 = 1;
const SEGMENT_BYTES: u32 = 4096;
const FILES: [&str; 3] = ["/j/journal.meta", "/j/segment-0000000001.log", "/j/segment-0000000002.log"];

/// Returns the records that a scan finds, too.
fn open(disk: &SimDisk) -> Result<(Journal, Vec<Location>)> {
    let mut options = Options::default();
    (options.segment_bytes, options.store_id) = (SEGMENT_BYTES.into(), Some(STORE_ID));
    options.reserve_bytes = Some(4096);
    let recovery = Recovery::begin(Arc::new(disk.clone()), Path::new("/j"), options)?;
    let (mut scan, mut found) = (recovery.survey().scan(Position::START), Vec::new());
    while let Some(item) = scan.next_item()? {
        if let Item::Group(group) = item {
            found.extend(group.records().map(|record| record.location));
        }
    }
    Ok((recovery.finish()?, found))
}

fn append(journal: &Journal, payload: &[u8]) -> Result<Location> {
    let mut group = journal.group();
    let slot = group.push(Tag::new(1, 0), &[payload]);
    let appended = group.finish(Urgency::Ordinary)?;
    journal.commit(appended.end()).map(|_| appended.location(slot))
}

/// A record whose checksums hold, as `docs/format.md` describes it. Its length may lie.
fn forge(segment: u64, offset: u32, input: &mut Unstructured) -> arbitrary::Result<Vec<u8>> {
    let ([kind, version, flags], length) = (input.arbitrary::<[u8; 3]>()?, input.int_in_range(0..=32)?);
    let mut payload = input.bytes(length)?.to_vec();
    payload.resize(length.next_multiple_of(4), 0);
    let length = input.arbitrary::<Option<u32>>()?.unwrap_or(length as u32);
    let fields =
        [crc32fast::hash(&payload).to_le_bytes(), length.to_le_bytes(), [kind, version, flags, 0xC5]]
            .concat();
    let seeded = [&STORE_ID.to_le_bytes()[..], &segment.to_le_bytes(), &offset.to_le_bytes(), &fields];
    Ok([&crc32fast::hash(&seeded.concat()).to_le_bytes()[..], &fields, &payload].concat())
}

fn damage(disk: &SimDisk, next: &mut Position, input: &mut Unstructured) -> arbitrary::Result<()> {
    if input.arbitrary()? {
        *next = Position { segment: input.int_in_range(0..=2)?, offset: input.int_in_range(0..=1023)? * 4 };
    }
    let path = Path::new(FILES[next.segment as usize]);
    let Ok(mut file) = disk.read_file(path) else { return Ok(()) };
    let mut write = |at: usize, bytes: &[u8]| {
        file.resize(file.len().max(at + bytes.len()), 0);
        file[at..][..bytes.len()].copy_from_slice(bytes);
    };
    match input.int_in_range(0..=7)? {
        0..=3 => {
            let record = forge(next.segment, next.offset, input)?;
            write(next.offset as usize, &record);
            next.offset += record.len() as u32;
        }
        4 => write(next.offset as usize, input.arbitrary()?),
        // A header with other fields, and the checksum that goes with them.
        5 => {
            write(input.int_in_range(2..=9)? * 4, input.bytes(4)?);
            file.resize(file.len().max(64), 0);
            let checksum = crc32fast::hash(&file[..60]);
            file[60..64].copy_from_slice(&checksum.to_le_bytes());
        }
        6 => file.truncate(next.offset as usize),
        _ => {
            disk.remove(path).unwrap();
            return Ok(());
        }
    }
    disk.write_file(path, &file).unwrap();
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (disk, mut input) = (SimDisk::new(1), Unstructured::new(input));
    let (journal, _) = open(&disk).unwrap();
    let written: Vec<_> = (0..4).map(|_| append(&journal, &[7; 1100]).unwrap()).collect();
    drop(journal);
    let mut next = written[3].end();
    while !input.is_empty() && damage(&disk, &mut next, &mut input).is_ok() {}

    let Ok((journal, found)) = open(&disk) else { return };
    assert!(found.is_sorted());
    let mut buffer = Vec::new();
    for location in found.into_iter().chain(written) {
        let _ = journal.read(location, &mut buffer);
    }
    let Ok(added) = append(&journal, b"next") else { return };
    drop(journal);
    let (journal, found) = open(&disk).unwrap();
    assert_eq!(found.last(), Some(&added));
    assert_eq!(journal.read(added, &mut buffer).unwrap().payload, b"next");
});
