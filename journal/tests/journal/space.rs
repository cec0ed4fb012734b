use cairn_disk::Loss;
use cairn_journal::{Disposal, Error, Journal, Location, Result, Urgency};

use crate::fixture::*;

fn try_put(journal: &Journal, bytes: usize, urgency: Urgency) -> Result<Location> {
    let mut group = journal.group();
    let slot = group.push(TAG, &[&vec![1; bytes]]);
    let location = group.finish(urgency)?.location(slot);
    journal.commit(location.end()).map(|()| location)
}

fn fill(journal: &Journal, bytes: usize, urgency: Urgency) -> Vec<Location> {
    let mut locations = Vec::new();
    loop {
        match try_put(journal, bytes, urgency) {
            Ok(location) => locations.push(location),
            Err(Error::Full { .. }) => return locations,
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn full_disk_refuses_data_takes_acknowledgements_and_recovers_by_cleanup() {
    let store = Store::new(1 << 14);
    store.disk.set_capacity(Some(1 << 19));
    let journal = store.open();
    let mut all = fill(&journal, 1000, Urgency::Ordinary);
    assert!(all.len() > 300);
    store.disk.set_capacity(Some(store.disk.used_bytes()));
    assert!(matches!(journal.claim(Journal::room_for(1000), Urgency::Ordinary), Err(Error::Full { .. })));

    for _ in 0..500 {
        all.push(try_put(&journal, 40, Urgency::Essential).unwrap());
    }
    assert!(matches!(try_put(&journal, 40, Urgency::Ordinary), Err(Error::Full { .. })));
    maintain(&journal, 0..1);
    assert_eq!(store.contents().locations(), all);

    for sealed in journal.segments().iter().filter(|segment| segment.is_sealed) {
        journal.retire(sealed.number, Disposal::Reuse).unwrap();
    }
    assert!(fill(&journal, 1000, Urgency::Ordinary).len() > 200);
}

#[test]
fn journal_starts_on_a_full_disk_with_a_torn_tail_and_no_metadata() {
    let store = Store::new(1 << 14);
    let journal = store.open();
    let mut all = put_many(&journal, 20, 1000);
    store.cut_power(journal, Loss::All);
    store.overwrite(all[19].end(), &[0x5A; 500]);
    store.remove(META);
    store.disk.set_capacity(Some(0));

    let journal = store.open();
    let acknowledgements = fill(&journal, 40, Urgency::Essential);
    assert!(acknowledgements.len() > 800);
    all.extend(acknowledgements);
    store.cut_power(journal, Loss::All);
    store.open().close().unwrap();
    let found = store.contents();
    assert_eq!((found.locations(), found.damage), (all, vec![]));
}

#[test]
fn claimed_room_is_there_however_it_is_used_and_whoever_takes_the_disk() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let store = Store::seeded(seed, 4096);
        let journal = store.open();
        let mut all = Vec::new();
        for round in 0..6 {
            let urgency = if random.bool() { Urgency::Ordinary } else { Urgency::Essential };
            let mut left = random.u64(100..20_000);
            store.disk.set_capacity(Some(store.disk.used_bytes() + random.u64(..60_000)));
            match journal.claim(left, urgency) {
                Err(Error::Full { .. }) => continue,
                result => result.unwrap(),
            }
            if random.bool() {
                store.disk.set_capacity(Some(0));
            }
            while left >= Journal::room_for(0) {
                let bytes = random.u64(..=left - Journal::room_for(0)) as usize >> random.u32(..5);
                all.push(try_put(&journal, bytes, urgency).unwrap_or_else(|e| panic!("seed {seed}: {e}")));
                left -= Journal::room_for(bytes);
            }
            maintain(&journal, round..round + 1);
        }
        assert_eq!(store.contents().locations(), all, "seed {seed}");
    }
}

#[test]
fn oversized_claim_is_refused_at_once() {
    let journal = Store::new(4096).open();
    assert!(matches!(journal.claim(u64::MAX, Urgency::Essential), Err(Error::TooLarge { .. })));
}
