//! The decoders on bytes that the journal did not write.

use cairn_journal::{Location, Position};
use fastrand::Rng;

use crate::fixture::*;

/// A frame that verifies in segment 1 of store 1, built from the documented format.
fn forge(offset: u32, payload_checksum: u32, payload_bytes: u32, [kind, flags]: [u8; 2]) -> Vec<u8> {
    let rest = [payload_checksum.to_le_bytes(), payload_bytes.to_le_bytes(), [kind, 0, flags, 0xC5]].concat();
    let seeded = [&1u64.to_le_bytes()[..], &1u64.to_le_bytes(), &offset.to_le_bytes(), &rest].concat();
    [&crc32fast::hash(&seeded).to_le_bytes()[..], &rest].concat()
}

#[test]
fn documented_format_is_what_the_journal_reads() {
    let store = Store::new(4096);
    drop(store.open());
    let padding = [forge(64, crc32fast::hash(&[0; 8]), 8, [0, 8]), vec![0; 8]].concat();
    let record = [forge(88, crc32fast::hash(b"order\0\0\0"), 5, [7, 3]), b"order\0\0\0".to_vec()].concat();
    store.overwrite(Position { segment: 1, offset: 64 }, &[padding, record].concat());

    let location = Location { segment: 1, offset: 88, length: 24 };
    assert_eq!(store.contents().groups, [[(location, b"order".to_vec())]]);
}

#[test]
fn damage_anywhere_costs_only_the_records_that_it_touches_and_is_reported() {
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let store = Store::seeded(seed, 4096);
        let journal = store.open();
        let all: Vec<_> =
            (0..30).map(|_| put(&journal, &vec![random.u8(1..); random.usize(..600)])).collect();
        journal.close().unwrap();
        drop(journal);

        let path = segment(random.u64(1..=all[29].segment));
        let before = store.disk.read_file(&path).unwrap();
        let mut after = before.clone();
        let start = random.usize(..4096);
        let range = start..random.usize(start..=4096);
        match random.u8(..5) {
            0 => after[start] ^= 1 << random.u8(..8),
            1 => after[range].fill(0),
            2 => random.fill(&mut after[range]),
            3 => after.copy_within(..range.len(), start),
            _ => after.truncate(start),
        }
        store.disk.write_file(&path, &after).unwrap();

        let is_intact = |at: &Location| {
            let bytes = at.offset as usize..at.end().offset as usize;
            segment(at.segment) != path || after.get(bytes.clone()) == Some(&before[bytes])
        };
        let (mut intact, touched): (Vec<_>, Vec<_>) = all.into_iter().partition(is_intact);
        let found = store.contents();
        assert_eq!(found.locations(), intact, "seed {seed}");
        for lost in touched {
            let covers = |damage: &cairn_journal::Damage| {
                damage.file == path
                    && (damage.offset..damage.offset + damage.length).contains(&lost.offset.into())
            };
            assert!(found.damage.iter().any(covers), "seed {seed}: {lost:?} in {:?}", found.damage);
        }
        intact.push(put(&store.open(), b"next"));
        assert_eq!(store.contents().locations(), intact, "seed {seed}");
    }
}

#[test]
fn forged_frames_neither_panic_nor_hang() {
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let store = Store::new(4096);
        put_many(&store.open(), random.usize(..8), 900);
        let mut offset = 64;
        while offset < 4000 {
            let payload = random.u32(..5000).to_le_bytes();
            let length = [4, 4, 4, 3, 0, 100, u32::MAX, u32::MAX - 17][random.usize(..8)];
            let checksum = if length == 0 { 0 } else { crc32fast::hash(&payload) };
            let frame = forge(offset, checksum, length, [random.u8(..4), random.u8(..16)]);
            store.overwrite(Position { segment: 1, offset }, &[&frame[..], &payload].concat());
            offset += [16, 20, 20, 20, 400][random.usize(..5)];
        }
        let from = Position { segment: random.u64(..3), offset: random.u32(..) >> random.u32(..32) };
        Contents::of(store.survey().scan(from)).unwrap();
        let journal = store.open();
        let next = put(&journal, b"next");
        assert_eq!(journal.read(next, &mut Vec::new()).unwrap().payload, b"next", "seed {seed}");
    }
}

#[test]
fn search_through_frames_that_all_promise_long_payloads_is_linear() {
    const BYTES: u32 = 1 << 20;
    let store = Store::new(BYTES.into());
    put_many(&store.open(), 2, 600_000);
    let frames: Vec<u8> = (64..BYTES).step_by(16).flat_map(|at| forge(at, 1, 100_000, [1, 3])).collect();
    store.overwrite(Position { segment: 1, offset: 64 }, &frames);

    let before = store.disk.counters().bytes_read;
    let found = Contents::of(store.survey().scan_segment(1)).unwrap();
    assert_eq!((found.groups.len(), found.damage.len()), (0, 1));
    assert!(store.disk.counters().bytes_read - before < u64::from(BYTES));
}

#[test]
fn journal_embedded_in_a_damaged_record_is_not_taken_for_records() {
    let inner = Store::new(4096);
    put_many(&inner.open(), 3, 100);
    let store = Store::new(1 << 16);
    let journal = store.open();
    let carrier = put(&journal, &inner.disk.read_file(segment(1)).unwrap());
    let next = put(&journal, b"next");
    store.overwrite(carrier.start(), &[0; 16]);

    assert_eq!(store.contents().locations(), [next]);
}
