use std::time::Duration;

use cairn_disk::Loss;
use cairn_journal::{DamageKind, Error, Location, Position, SyncStrategy, Tag, Urgency};

use crate::fixture::*;

#[test]
fn segments_roll_at_the_maximum_file_length() {
    let store = Store::new(4096);
    let journal = store.open();
    let locations = put_many(&journal, 40, 900);

    assert_eq!(journal.segments().len(), 10);
    for info in journal.segments() {
        assert_eq!(store.disk.read_file(segment(info.number)).unwrap().len(), 4096);
        assert_eq!(info.is_sealed, info.number < 10);
    }
    assert_eq!(store.contents().locations(), locations);
}

#[test]
fn record_larger_than_a_segment_gets_one_to_itself() {
    let store = Store::new(4096);
    let journal = store.open();
    let locations = [put(&journal, b"before"), put(&journal, &[9; 20_000]), put(&journal, b"after")];

    assert_eq!(locations.map(|location| location.segment), [1, 2, 3]);
    assert_eq!(journal.read(locations[1], &mut Vec::new()).unwrap().payload, [9; 20_000]);
    assert_eq!(store.contents().locations(), locations);
}

#[test]
fn group_keeps_its_tags_and_never_spans_segments() {
    let store = Store::new(4096);
    let journal = store.open();
    put(&journal, &[1; 3000]);
    let tags = [Tag::new(0, 0), Tag::new(255, 9).skippable()];
    let mut group = journal.group();
    let slots = [group.push(tags[0], &[]), group.push(tags[1], &[&[2; 1000], &[3; 1001]])];
    let appended = group.finish(Urgency::Ordinary).unwrap();

    let mut buffer = Vec::new();
    for (slot, (tag, bytes)) in slots.into_iter().zip(tags.into_iter().zip([0, 2001])) {
        let record = journal.read(appended.location(slot), &mut buffer).unwrap();
        assert_eq!((record.location.segment, record.tag, record.payload.len()), (2, tag, bytes));
    }
}

#[test]
fn abandoned_group_and_failed_encoding_leave_no_trace() {
    let store = Store::new(4096);
    let journal = store.open();
    journal.group().push(TAG, &[b"abandoned"]);
    let mut group = journal.group();
    let failed = group.push_with(TAG, |payload| {
        payload.put(b"half");
        Err("no")
    });
    assert_eq!(failed.unwrap_err(), "no");
    let slot = group.push(TAG, &[b"kept"]);
    let location = group.finish(Urgency::Ordinary).unwrap().location(slot);
    journal.sync().unwrap();

    assert_eq!(store.contents().groups, [[(location, b"kept".to_vec())]]);
}

/// The syncs that the disk sees for 100 commits over ten seconds, and the records that survive power loss.
fn syncs_and_survivors(strategy: SyncStrategy) -> (u64, usize) {
    let mut store = Store::new(1 << 20);
    store.options.sync = strategy;
    let journal = store.open();
    let before = store.disk.counters().syncs;
    for step in 0..100 {
        put(&journal, b"order");
        if strategy != SyncStrategy::Always {
            journal.maintain(Duration::from_millis(100 * step)).unwrap();
        }
    }
    let syncs = store.disk.counters().syncs - before;
    assert_eq!(journal.counters().syncs, syncs);
    assert_eq!(store.contents().groups.len(), 100, "every commit has reached the kernel");
    store.cut_power(journal, Loss::All);
    (syncs, store.contents().groups.len())
}

#[test]
fn each_strategy_syncs_as_often_as_it_promises() {
    assert_eq!(syncs_and_survivors(SyncStrategy::Always), (100, 100));
    assert_eq!(syncs_and_survivors(SyncStrategy::Periodic(Duration::from_secs(1))), (9, 91));
    assert_eq!(syncs_and_survivors(SyncStrategy::Never), (0, 0));
}

#[test]
fn full_segments_and_explicit_syncs_are_durable_under_never() {
    let mut store = Store::new(4096);
    store.options.sync = SyncStrategy::Never;
    let journal = store.open();
    let locations = put_many(&journal, 6, 900);
    store.cut_power(journal, Loss::All);
    assert_eq!(store.contents().locations(), locations[..4]);

    let journal = store.open();
    let last = journal.append(TAG, b"last").unwrap();
    assert_eq!(journal.sync().unwrap(), last.end());
    store.cut_power(journal, Loss::All);
    assert_eq!(store.contents().locations().last(), Some(&last));
}

#[test]
fn all_that_queued_takes_one_write_and_one_sync() {
    let store = Store::new(1 << 20);
    let journal = store.open();
    let before = store.disk.counters();
    let tickets: Vec<_> = (0..50).map(|_| journal.append(TAG, b"order").unwrap().end()).collect();
    tickets.iter().for_each(|&ticket| journal.commit(ticket).unwrap());

    let after = store.disk.counters();
    assert_eq!((after.writes - before.writes, after.syncs - before.syncs), (1, 1));
    assert_eq!(journal.counters().groups, 50);
}

#[test]
fn idle_journal_stops_touching_the_disk() {
    for strategy in
        [SyncStrategy::Always, SyncStrategy::Periodic(Duration::from_secs(1)), SyncStrategy::Never]
    {
        let mut store = Store::new(1 << 16);
        store.options.sync = strategy;
        let journal = store.open();
        put_many(&journal, 30, 1000);
        maintain(&journal, 0..3);
        let settled = store.disk.counters().operations;
        maintain(&journal, 3..10);
        assert_eq!(store.disk.counters().operations, settled, "{strategy:?}");
    }
}

#[test]
fn failed_write_or_sync_stops_the_journal_for_good() {
    for fail in [cairn_disk::SimDisk::fail_write_after, cairn_disk::SimDisk::fail_sync_after] {
        let store = Store::new(4096);
        let journal = store.open();
        let confirmed = put(&journal, b"confirmed");
        fail(&store.disk, 0);
        let doomed = journal.append(TAG, b"doomed").unwrap();

        assert!(matches!(journal.commit(doomed.end()), Err(Error::Failed { .. })));
        let operations = store.disk.counters().operations;
        assert!(matches!(journal.commit(doomed.end()), Err(Error::Failed { .. })));
        assert!(matches!(journal.append(TAG, b"more"), Err(Error::Failed { .. })));
        assert!(journal.sync().is_err() && journal.close().is_err());
        assert_eq!(store.disk.counters().operations, operations, "nothing is retried");
        assert_eq!(journal.read(confirmed, &mut Vec::new()).unwrap().payload, b"confirmed");
    }
}

#[test]
fn batch_read_fetches_neighbours_together_and_loses_only_the_damaged_record() {
    let store = Store::new(128 << 10);
    let journal = store.open();
    let locations = put_many(&journal, 200, 1000);
    let before = store.disk.counters().reads;
    journal
        .read_many(&locations, |index, record| assert_eq!(record.unwrap().payload, [index as u8 + 1; 1000]));
    assert_eq!(store.disk.counters().reads - before, 2);

    store.flip(locations[7]);
    let mut failures = Vec::new();
    journal.read_many(&locations, |index, record| failures.extend(record.err().map(|error| (index, error))));
    let [(7, Error::Damaged(damage))] = &failures[..] else { panic!("{failures:?}") };
    assert_eq!((&damage.file, damage.offset), (&segment(1), locations[7].offset.into()));
    assert_eq!(damage.kind, DamageKind::Checksum);
}

#[test]
fn wrong_locations_are_errors() {
    let store = Store::new(4096);
    let journal = store.open();
    let good = put_many(&journal, 6, 900)[0];
    let wrong = [
        Location { offset: good.offset + 4, ..good },
        Location { length: good.length - 4, ..good },
        Location { length: 0, ..good },
        Location { length: u32::MAX, ..good },
        Location { offset: u32::MAX, ..good },
        Location { segment: 0, ..good },
        Location { segment: 9, ..good },
    ];
    journal.read_many(&wrong, |index, record| assert!(record.is_err(), "{:?}", wrong[index]));
    assert!(matches!(journal.commit(Position { segment: 9, offset: 0 }), Err(Error::BeyondEnd(_))));
    journal.health().unwrap();
}
