//! The journal store against the memory store, under random changes, maintenance, crashes and lost files.
//!
//! `CAIRN_STORE_SEEDS=5000 cargo test -p cairn-broker --test store differential` runs more seeds.

mod journaled;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use cairn_broker::store::{
    Catalog, Change, Commit, Entry, JournalStore, Lane, Limit, MemoryStore, Page, Slot, Slots, Store,
    StoreError, StreamId, SubscriptionId, SyncStrategy,
};
use cairn_disk::Loss;
use fastrand::Rng;

use crate::support::*;

const LANES: [Lane; 2] = [LANE, 9];
/// Every commit sets this keyed record to its own number, which shows how many a crash has kept.
const COUNT_KEY: &[u8] = b"\xff";

struct Run {
    seed: u64,
    random: Rng,
    rig: Rig,
    model: MemoryStore,
    history: Vec<Commit>,
    /// How much of the history a power loss must keep.
    durable: usize,
    /// Each holder with the ids that it was given.
    holders: BTreeMap<u64, Vec<u64>>,
    old_files: BTreeMap<&'static str, Vec<u8>>,
}

#[test]
fn the_journal_store_agrees_with_the_memory_store() {
    let seeds = std::env::var("CAIRN_STORE_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let outcome = std::panic::catch_unwind(|| Run::new(seed).run());
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

impl Run {
    fn new(seed: u64) -> Self {
        let (mut random, mut rig) = (Rng::with_seed(seed), Rig::new(seed));
        rig.config.journal_max_file_length = 4096 << random.u8(0..3);
        rig.config.index_write_batch_size = [1, 20, 1000][random.usize(0..3)];
        rig.config.index_cache_size = [2, 1000][random.usize(0..2)];
        rig.config.checkpoint_interval = Duration::from_millis(random.u64(50..3000));
        rig.config.cleanup_interval = Duration::from_millis(random.u64(50..3000));
        rig.config.journal_disk_sync_strategy =
            [SyncStrategy::Always, SyncStrategy::Always, SyncStrategy::Periodic, SyncStrategy::Never]
                [seed as usize % 4];
        let (history, holders, old_files) = Default::default();
        Self { seed, random, rig, model: MemoryStore::new(), history, durable: 0, holders, old_files }
    }

    fn run(mut self) {
        for _ in 0..8 {
            let store = self.reopen();
            if self.random.bool() {
                self.rig.disk.lose_power_after(self.random.u64(0..300), Loss::Random);
            }
            if let Err(error) = self.live(&store) {
                assert!(!self.rig.disk.is_on(), "seed {}: {error}", self.seed);
            }
            self.rig.disk.clear_faults();
            if self.rig.disk.is_on() {
                self.stop(&store);
            }
            drop(store);
            self.rig.disk.power_on();
            self.meddle();
        }
        self.drain();
    }

    fn live(&mut self, store: &JournalStore) -> Result<(), StoreError> {
        for _ in 0..self.random.usize(0..120) {
            let first = self.history.len();
            for _ in 0..self.random.usize(1..4) {
                let commit = self.invent_commit();
                self.history.push(commit);
            }
            store.commit(&self.history[first..])?;
            if self.rig.config.journal_disk_sync_strategy == SyncStrategy::Always {
                self.durable = self.history.len();
            }
            self.rig.now += self.random.u64(0..100);
            for _ in 0..self.random.usize(0..4) {
                store.maintain(self.rig.now)?;
            }
            if self.random.u8(0..40) == 0 {
                self.compare(store)?;
            }
        }
        Ok(())
    }

    fn stop(&mut self, store: &JournalStore) {
        match self.random.u8(0..3) {
            0 => return self.rig.disk.lose_power(Loss::Random),
            1 => self.rig.disk.kill(),
            _ => store.close().unwrap(),
        }
        self.durable = self.history.len();
    }

    /// Deletes, spoils or rolls back the files that the journal can do without.
    fn meddle(&mut self) {
        for name in ["index", "snapshot"] {
            let (path, disk) = (self.rig.path(name), &self.rig.disk);
            let Ok(bytes) = disk.read_file(&path) else { continue };
            match self.random.u8(0..8) {
                0 | 1 => self.rig.remove(name),
                2 => disk.write_file(&path, &vec![0x5a; bytes.len()]).unwrap(),
                3 => disk.write_file(&path, self.old_files.get(name).unwrap_or(&bytes)).unwrap(),
                _ => drop(self.old_files.insert(name, bytes)),
            }
        }
    }

    /// Opens the store, through power losses, and cuts the model back to the commits that it has kept.
    fn reopen(&mut self) -> JournalStore {
        if self.random.u8(0..4) == 0 && self.durable < self.history.len() {
            self.rig.disk.lose_power_after(self.random.u64(0..8), Loss::Random);
            drop(self.rig.try_open());
            self.rig.disk.clear_faults();
            self.rig.disk.power_on();
        }
        let store = self.rig.open();
        let count = store.scan(COUNT_KEY, b"\xff\xff", ALL).unwrap();
        let kept = count.first().map_or(0, |(_, value)| usize::from_le_bytes(value[..].try_into().unwrap()));
        assert!((self.durable..=self.history.len()).contains(&kept), "seed {}: kept {kept}", self.seed);
        self.history.truncate(kept);
        self.durable = kept;
        self.model = MemoryStore::new();
        self.model.commit(&self.history).unwrap();
        self.compare(&store).unwrap();
        store
    }

    /// Once all is consumed, nothing may keep a segment.
    fn drain(&mut self) {
        let store = self.reopen();
        let streams = self.model.catalog().unwrap().streams.into_keys().map(Change::CloseStream);
        commit(
            &store,
            Vec::from_iter(streams.chain(self.holders.keys().map(|&holder| Change::Release { holder }))),
        );
        let keys = store.scan(b"", b"\xff\xff", ALL).unwrap();
        commit(&store, Vec::from_iter(keys.into_iter().map(|(key, _)| Change::Delete { key })));
        self.rig.settle(&store);
        assert!(self.rig.segments().len() <= 4, "seed {}: {:?}", self.seed, self.rig.segments());
    }

    fn invent_commit(&mut self) -> Commit {
        let mut commit = Vec::new();
        for _ in 0..self.random.usize(1..4) {
            let changes = self.invent(&self.model.catalog().unwrap());
            self.model.commit(std::slice::from_ref(&changes)).unwrap();
            commit.extend(changes);
        }
        commit.push(put(COUNT_KEY, &(self.history.len() + 1).to_le_bytes()));
        self.model.commit(&[commit[commit.len() - 1..].to_vec()]).unwrap();
        commit
    }

    fn invent_slots(&mut self, catalog: &Catalog) -> Slots {
        let lane = LANES[usize::from(self.random.u8(0..5) == 0)];
        let count = if self.random.u8(0..4) == 0 { 3 } else { 1 };
        let streams = self.random.choose_multiple(catalog.streams.iter(), count).into_iter();
        let next = |(&stream, state): (_, &cairn_broker::store::StreamState)| Slot {
            stream,
            lane,
            number: state.lanes.get(&lane).map_or(0, |lane| lane.last) + 1,
        };
        streams.map(next).collect()
    }

    fn invent(&mut self, catalog: &Catalog) -> Commit {
        let (next_stream, next_subscription) = (catalog.last_stream_id + 1, catalog.last_subscription_id + 1);
        let slots = self.invent_slots(catalog);
        let random = &mut self.random;
        let Some((&subscription, state)) = random.choice(&catalog.subscriptions) else {
            return open(next_stream, next_subscription);
        };
        let (stream, lane) = (state.stream, LANES[usize::from(random.u8(0..5) == 0)]);
        let last = catalog.streams[&stream].lanes.get(&lane).map_or(0, |lane| lane.last);
        let number =
            if random.bool() { random.u64(0..last + 2) } else { last.saturating_sub(random.u64(0..4)) };
        let id = catalog.last_message_id + 2;
        let bytes = if random.u8(0..100) == 0 { 9000 } else { random.usize(0..400) };
        let message = message(id, bytes, random.u64(0..3) * random.u64(1..50));
        let (holder, held) = random
            .choice(self.holders.iter().rev().take(4))
            .map_or((0, 0), |(&holder, ids)| (holder, random.choice(ids).copied().unwrap_or(0)));
        let key = Bytes::from(vec![random.u8(0..12); random.usize(0..3)]);
        let has_company = catalog.subscriptions.values().filter(|other| other.stream == stream).count() > 1;
        vec![match random.u8(0..100) {
            0..2 if catalog.streams.len() < 5 => return open(next_stream, next_subscription),
            2 if random.bool() => Change::CloseStream(if random.bool() { stream } else { StreamId(1) }),
            3..5 if catalog.subscriptions.len() < 9 => subscribe(next_subscription, stream.0),
            5..7 if has_company => Change::Unsubscribe(subscription),
            7 => Change::Presence { subscription, offline_since: random.bool().then_some(id) },
            8..15 => {
                let holder = if random.bool() && (1..id).contains(&holder) { holder } else { id - 1 };
                self.holders.entry(holder).or_default().push(id);
                Change::Hold { holder, id, message }
            }
            15..21 => Change::Place { holder, id: held, slots },
            21..25 => Change::Release { holder },
            25..29 => Change::Remove(Slot { stream, lane, number }),
            29..33 => Change::Redelivered { subscription, lane, number, count: random.u32(1..9) },
            33..37 => Change::Put { key, value: vec![id as u8; random.usize(0..100)].into() },
            37..39 => Change::Delete { key },
            39..45 => Change::Ack { subscription, lane, first: random.u64(0..4), last: number },
            45..68 => Change::Ack { subscription, lane, first: number, last: number + random.u64(0..5) },
            _ => Change::Add { id, message, slots },
        }]
    }

    fn compare(&mut self, store: &JournalStore) -> Result<(), StoreError> {
        let (seed, model) = (self.seed, &self.model);
        let catalog = model.catalog()?;
        assert_eq!(meaning(store.catalog()?), meaning(catalog.clone()), "seed {seed}");
        let limit = Limit { count: self.random.usize(1..30), bytes: self.random.usize(1..20_000) };
        for subscription in catalog.subscriptions.into_keys().chain([SubscriptionId(1)]) {
            for lane in LANES {
                let read = |store: &dyn Store| entries(|from| store.read(subscription, lane, from, limit));
                assert_eq!(read(store)?, read(model)?, "seed {seed}: {subscription:?}");
            }
        }
        for &holder in self.holders.keys() {
            let read = |store: &dyn Store| entries(|from| store.read_held(holder, from, limit));
            assert_eq!(read(store)?, read(model)?, "seed {seed}: holder {holder}");
        }
        assert_eq!(store.scan(b"", b"\xff", ALL)?, model.scan(b"", b"\xff", ALL)?, "seed {seed}");
        assert_eq!(store.expired(None, 80, 9999)?, model.expired(None, 80, 9999)?, "seed {seed}");
        Ok(())
    }
}

fn entries(read: impl Fn(u64) -> Result<Page, StoreError>) -> Result<Vec<Entry>, StoreError> {
    let (mut entries, mut through) = (Vec::new(), 0);
    while through != u64::MAX {
        let page = read(through + 1)?;
        entries.extend(page.entries);
        through = page.through;
    }
    Ok(entries)
}

/// Stores may differ in whether they call a number removed or acknowledged, but not in what is pending.
fn meaning(mut catalog: Catalog) -> (Catalog, Vec<(SubscriptionId, Lane, u64)>) {
    let mut pending = Vec::new();
    for (&id, subscription) in &mut catalog.subscriptions {
        let acked = BTreeMap::from_iter(std::mem::take(&mut subscription.acked));
        for (&lane, state) in &catalog.streams[&subscription.stream].lanes {
            let is_done =
                |&n: &u64| state.removed.contains(n) || acked.get(&lane).is_some_and(|set| set.contains(n));
            pending
                .extend((1..=state.last).filter(|number| !is_done(number)).map(|number| (id, lane, number)));
        }
    }
    let lanes = catalog.streams.values_mut().flat_map(|stream| stream.lanes.values_mut());
    lanes.for_each(|lane| lane.removed = Default::default());
    (catalog, pending)
}
