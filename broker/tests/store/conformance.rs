//! What every store must do.

use bytes::Bytes;
use cairn_broker::store::{
    Change, Expiry, Limit, MAX_KEY_BYTES, MAX_VALUE_BYTES, MemoryStore, Room, Store, StreamId, SubscriptionId,
};

use crate::support::*;

macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod memory {
            $(#[test] fn $test() { super::$test(&super::MemoryStore::new()) })*
        }
        mod journal {
            $(#[test] fn $test() { super::$test(&super::Rig::new(1).open()) })*
        }
    };
}

on_every_store![
    messages_come_in_order_until_they_are_acknowledged,
    a_page_keeps_to_its_limit_and_says_how_far_it_reaches,
    a_subscription_starts_after_the_newest_message_and_goes_its_own_way,
    lanes_are_numbered_apart,
    a_message_in_two_streams_lives_on_in_each,
    a_held_message_outlives_its_holder_only_if_placed,
    expirations_come_in_order_for_as_long_as_someone_waits,
    a_redelivery_count_belongs_to_one_subscription,
    keyed_records_are_scanned_in_order,
    a_keyed_record_over_its_limit_fails_its_whole_call,
    changes_to_what_is_gone_do_nothing_and_ids_are_not_forgotten,
    a_claim_grants_what_is_needed,
];

fn messages_come_in_order_until_they_are_acknowledged(store: &dyn Store) {
    commit(store, open(1, 1));
    store.commit(&adds(1, 1..=6)).unwrap();
    commit(store, [ack(1, 1, 2), ack(1, 4, 4), ack(1, 4, 4), Change::Remove(slot(1, 6))]);
    assert_eq!(pending(store, 1), [3, 5]);
    let entry = store.read(SubscriptionId(1), LANE, 4, ALL).unwrap().entries.remove(0);
    assert_eq!((entry.number, entry.id, entry.message), (5, 5, message(5, 200, 0)));
    commit(store, [ack(1, 0, u64::MAX), add(7, 1, 7)]);
    assert_eq!(pending(store, 1), [7]);
}

fn a_page_keeps_to_its_limit_and_says_how_far_it_reaches(store: &dyn Store) {
    commit(store, open(1, 1));
    store.commit(&adds(1, 1..=5)).unwrap();
    let read = |from, count, bytes| {
        let page = store.read(SubscriptionId(1), LANE, from, Limit { count, bytes }).unwrap();
        (page.entries.len(), page.through)
    };
    assert_eq!(read(1, 2, usize::MAX), (2, 2));
    assert_eq!(read(1, 9, 3 * message(1, 200, 0).size()), (3, 3));
    assert_eq!(read(2, 0, 0), (1, 2));
    assert_eq!(read(4, 2, usize::MAX), (2, u64::MAX));
    assert_eq!(read(6, 2, usize::MAX), (0, u64::MAX));
}

fn a_subscription_starts_after_the_newest_message_and_goes_its_own_way(store: &dyn Store) {
    commit(store, open(1, 1));
    commit(store, [add(1, 1, 1), subscribe(2, 1), add(2, 1, 2), add(3, 1, 3), ack(1, 2, 2), ack(2, 3, 3)]);
    assert_eq!((pending(store, 1), pending(store, 2)), (vec![1, 3], vec![2]));
    let presence = Change::Presence { subscription: SubscriptionId(2), offline_since: Some(9) };
    commit(store, [Change::Unsubscribe(SubscriptionId(1)), presence]);
    assert_eq!((pending(store, 1), pending(store, 2)), (vec![], vec![2]));
    assert_eq!(store.catalog().unwrap().subscriptions[&SubscriptionId(2)].offline_since, Some(9));
}

fn lanes_are_numbered_apart(store: &dyn Store) {
    let mut urgent = slot(1, 1);
    urgent.lane = 9;
    commit(store, open(1, 1));
    commit(store, [add(1, 1, 1), Change::Add { id: 2, message: message(2, 0, 0), slots: [urgent].into() }]);
    commit(store, [ack(1, 1, 1)]);
    assert_eq!(store.read(SubscriptionId(1), 9, 1, ALL).unwrap().entries[0].id, 2);
    assert!(pending(store, 1).is_empty());
}

fn a_message_in_two_streams_lives_on_in_each(store: &dyn Store) {
    store.commit(&[open(1, 1), open(2, 2)]).unwrap();
    commit(
        store,
        [Change::Add { id: 1, message: message(1, 0, 0), slots: vec![slot(1, 1), slot(2, 1)].into() }],
    );
    commit(store, [Change::CloseStream(StreamId(1))]);
    assert_eq!((pending(store, 1), pending(store, 2)), (vec![], vec![1]));
}

fn a_held_message_outlives_its_holder_only_if_placed(store: &dyn Store) {
    let hold = |id| Change::Hold { holder: 1, id, message: message(id, 0, 0) };
    let place = |id, number| Change::Place { holder: 1, id, slots: [slot(1, number)].into() };
    let held =
        || Vec::from_iter(store.read_held(1, 0, ALL).unwrap().entries.iter().map(|entry| entry.number));
    commit(store, open(1, 1));
    commit(store, [hold(2), hold(3), place(3, 1)]);
    assert_eq!((held(), pending(store, 1)), (vec![2, 3], vec![1]));
    commit(store, [Change::Release { holder: 1 }, place(2, 2), add(4, 1, 3)]);
    assert_eq!((held(), pending(store, 1)), (vec![], vec![1, 3]));
}

fn expirations_come_in_order_for_as_long_as_someone_waits(store: &dyn Store) {
    let expiring = |id, at| Change::Add { id, message: message(id, 0, at), slots: [slot(1, id)].into() };
    let due = |at, number| Expiry { at, slot: slot(1, number) };
    commit(store, open(1, 1));
    commit(store, [subscribe(2, 1), expiring(1, 30), expiring(2, 10), expiring(3, 0), expiring(4, 31)]);
    assert_eq!(store.expired(None, 30, 9).unwrap(), [due(10, 2), due(30, 1)]);
    assert_eq!(store.expired(Some(due(10, 2)), 99, 1).unwrap(), [due(30, 1)]);
    commit(store, [ack(1, 1, 2), ack(2, 2, 2), Change::Remove(slot(1, 4))]);
    assert_eq!(store.expired(None, 99, 9).unwrap(), [due(30, 1)]);
}

fn a_redelivery_count_belongs_to_one_subscription(store: &dyn Store) {
    let note = |count| Change::Redelivered { subscription: SubscriptionId(1), lane: LANE, number: 1, count };
    commit(store, open(1, 1));
    commit(store, [subscribe(2, 1), add(1, 1, 1), note(1), note(2)]);
    let count = |id| store.read(SubscriptionId(id), LANE, 1, ALL).unwrap().entries[0].redeliveries;
    assert_eq!((count(1), count(2)), (2, 0));
}

fn keyed_records_are_scanned_in_order(store: &dyn Store) {
    let delete = Change::Delete { key: Bytes::from_static(b"b") };
    commit(
        store,
        [put(b"c", b"3"), put(b"a", b"0"), put(b"b", b"2"), put(b"a", b""), put(b"d", b"4"), delete],
    );
    let record = |key: &'static str, value: &'static str| (Bytes::from(key), Bytes::from(value));
    assert_eq!(store.scan(b"a", b"d", ALL).unwrap(), [record("a", ""), record("c", "3")]);
    assert_eq!(store.scan(b"b", b"z", Limit { count: 1, ..ALL }).unwrap(), [record("c", "3")]);
    assert_eq!(store.scan(b"z", b"a", ALL).unwrap(), []);
}

fn a_keyed_record_over_its_limit_fails_its_whole_call(store: &dyn Store) {
    let (key, value) = (vec![b'k'; MAX_KEY_BYTES], vec![7; MAX_VALUE_BYTES]);
    let error = store.commit(&[vec![put(b"a", b"")], vec![put(&[0; MAX_KEY_BYTES + 1], b"")]]).unwrap_err();
    assert!(error.to_string().contains("limits are 400"), "{error}");
    commit(store, [put(&key, &value)]);
    assert!(store.scan(b"", b"z", ALL).unwrap() == [(key.into(), value.into())]);
}

fn changes_to_what_is_gone_do_nothing_and_ids_are_not_forgotten(store: &dyn Store) {
    commit(store, open(3, 4));
    commit(store, [add(5, 3, 1), Change::CloseStream(StreamId(3))]);
    commit(
        store,
        [ack(4, 1, 1), Change::Remove(slot(3, 1)), Change::Unsubscribe(SubscriptionId(4)), add(6, 3, 2)],
    );
    let catalog = store.catalog().unwrap();
    assert!(catalog.streams.is_empty() && catalog.subscriptions.is_empty());
    assert_eq!((catalog.last_stream_id, catalog.last_subscription_id, catalog.last_message_id), (3, 4, 6));
}

fn a_claim_grants_what_is_needed(store: &dyn Store) {
    for (needed, wanted) in [(100, 1 << 30), (1 << 20, 0)] {
        assert!(matches!(store.claim(needed, wanted).unwrap(), Room::Granted(bytes) if bytes >= needed));
    }
}
