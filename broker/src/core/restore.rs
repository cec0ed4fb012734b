//! Builds the core from what a store holds.

use bytes::Bytes;

use super::state::{Stream, Subscription};
use super::{Core, Ids, resend};
use crate::config::BrokerConfig;
use crate::message::Millis;
use crate::store::{Change, Limit, Store, StoreError};

impl Core {
    pub(crate) fn restore(config: BrokerConfig, store: &dyn Store, now: Millis) -> Result<Self, StoreError> {
        let catalog = store.catalog()?;
        let ids = Ids {
            message: catalog.last_message_id,
            stream: catalog.last_stream_id,
            subscription: catalog.last_subscription_id,
            // Above those of earlier runs, so that a tag from before a restart is known for what it is.
            tag: now << 14,
            ..Ids::default()
        };
        let mut core = Self { config, now, ids, ..Self::default() };
        for (id, state) in catalog.streams {
            let mut stream = Stream::new(state.key, true);
            for (priority, stored) in state.lanes {
                let index = stream.lane(priority, true);
                let lane = &mut stream.lanes[index];
                (lane.last, lane.assigned, lane.removed) = (stored.last, stored.last, stored.removed);
            }
            core.insert_stream(id, stream);
        }
        for (id, state) in catalog.subscriptions {
            let Some(stream) = core.streams.get_mut(&state.stream) else {
                return Err(StoreError::new(format!(
                    "the store has subscription {} but not its stream {}. Run `cairnmq check` on it",
                    id.0, state.stream.0
                )));
            };
            let mut subscription = Subscription::new(state.stream, state.name, Vec::new());
            for (priority, acked) in state.acked {
                *subscription.taken(stream.lane(priority, true)) = acked;
            }
            if subscription.name.is_some() {
                subscription.offline_since = state.offline_since.or(Some(now));
                if state.offline_since.is_none() {
                    core.pipeline
                        .commit_lazily(Change::Presence { subscription: id, offline_since: Some(now) }, now);
                }
            }
            core.insert_subscription(id, subscription);
        }
        for_each_record(store, resend::KEY_PREFIX, |key, value| {
            if !core.resends.restore(key, value) {
                tracing::warn!("a producer's stored window is damaged, so its resends may not be recognised");
            }
        })?;
        Ok(core)
    }
}

/// Visits the keyed records whose key begins with `prefix`.
fn for_each_record(
    store: &dyn Store,
    prefix: u8,
    mut visit: impl FnMut(&Bytes, &Bytes),
) -> Result<(), StoreError> {
    let mut from = vec![prefix];
    loop {
        let records = store.scan(&from, &[prefix + 1], Limit { count: 1_024, bytes: 1 << 20 })?;
        records.iter().for_each(|(key, value)| visit(key, value));
        let Some((last, _)) = records.last() else { return Ok(()) };
        from = [last, &[0][..]].concat();
    }
}
