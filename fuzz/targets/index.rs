//! An index whose pages and root slot are changed and given valid checksums. It works, or asks for a rebuild.
#![no_main]

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::LazyLock;

use cairn_disk::SimDisk;
use cairn_index::{Index, Options, PAGE_BYTES, Result};

const PATH: &str = "/index";
const SLOT_FIELD_BYTES: usize = 68;

/// A file with three levels, chains and a free list, and the number and version of each of its sealed pages.
static SAMPLE: LazyLock<(Vec<u8>, Vec<(u32, u64)>)> = LazyLock::new(|| {
    let disk = SimDisk::new(1);
    let mut index = Index::create(&disk, Path::new(PATH), Options::default()).unwrap();
    for number in 0..80 {
        index.put(&[number; 490], &vec![1; if number % 30 == 9 { 5000 } else { 9 }]).unwrap();
    }
    index.checkpoint(b"").unwrap();
    index.delete_range(..&[3][..]).unwrap();
    index.checkpoint(b"metadata").unwrap();

    let file = disk.read_file(PATH).unwrap();
    let newest = u64::from_le_bytes(file[PAGE_BYTES + 24..][..8].try_into().unwrap());
    let address = |(page, number): (&[u8], u32)| {
        let mut addresses = (newest.saturating_sub(200)..=newest).map(|version| (number, version));
        addresses.find(|&address| checksum(address, page) == page[..4])
    };
    let addresses: Vec<_> = file.chunks(PAGE_BYTES).zip(0..).filter_map(address).collect();
    assert!(addresses.len() > 15, "the checksum is no longer made as docs/format.md says");
    (file, addresses)
});

fn checksum((number, version): (u32, u64), page: &[u8]) -> [u8; 4] {
    crc32fast::hash(&[&number.to_le_bytes()[..], &version.to_le_bytes(), &page[4..]].concat()).to_le_bytes()
}

fn use_everything(disk: &SimDisk, [first, last]: [u8; 2]) -> Result<()> {
    let mut index = Index::open(disk, Path::new(PATH), Options::default().with_write_batch_size(1))?;
    let read = [index.verify().map(drop), index.scan(.., |_, _| ControlFlow::Continue(()))];
    index.get(&[first; 490])?;
    index.put(&[last], &vec![0; usize::from(first) * 20])?;
    index.delete_range(&[first][..]..&[last][..])?;
    index.checkpoint(b"")?;
    read.into_iter().collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&keys, changes)) = input.split_first_chunk() else { return };
    let (mut file, addresses) = (SAMPLE.0.clone(), &SAMPLE.1);
    for &[page, high, low, byte] in changes.as_chunks().0 {
        let offset = usize::from(u16::from_be_bytes([high, low]));
        if let Some(&address) = addresses.get(usize::from(page) % (addresses.len() + 1)) {
            let page = &mut file[address.0 as usize * PAGE_BYTES..][..PAGE_BYTES];
            // Half of all changes aim at the header, which is a small part of the page.
            page[offset % if high < 128 { PAGE_BYTES } else { 64 }] = byte;
            let checksum = checksum(address, page);
            page[..4].copy_from_slice(&checksum);
        } else {
            let (fields, rest) = file[PAGE_BYTES..].split_at_mut(SLOT_FIELD_BYTES);
            fields[offset % SLOT_FIELD_BYTES] = byte;
            rest[..4].copy_from_slice(&crc32fast::hash(fields).to_le_bytes());
        }
    }
    let disk = SimDisk::new(1);
    disk.write_file(PATH, &file).unwrap();
    if let Err(error) = use_everything(&disk, keys) {
        assert!(error.needs_rebuild(), "{error}");
    }
});
