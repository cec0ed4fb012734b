//! The topic consumers that clients of `/api/message` keep between their requests, under a `clientId`.
//!
//! Invariant: a consumer stays here while a request uses it, so a request that is given up does not end it.

use std::sync::Arc;
use std::time::Duration;

use cairn_broker::{Destination, Text};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::holds::Timer;
use super::receiver::Receiver;
use crate::http::{ApiError, ApiResult, Caller};

const MAX_LISTENERS: usize = 10_000;
/// How long a topic's messages are kept for a client that does not come back.
const LIFE: Duration = Duration::from_secs(30 * 60);

/// Empty until a request has started the consumer. Requests take turns at it.
pub(super) type Listener = Arc<tokio::sync::Mutex<Option<Receiver>>>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    user: Option<Text>,
    client_id: String,
    topic: Destination,
    selector: Option<String>,
}

impl Key {
    pub(super) fn new(
        caller: &Caller,
        client_id: String,
        topic: Destination,
        selector: Option<String>,
    ) -> Self {
        Self { user: caller.principal.as_ref().map(|user| user.name.clone()), client_id, topic, selector }
    }
}

#[derive(Default)]
pub(in crate::http) struct Listeners(Mutex<HashMap<Key, (Listener, Timer)>>);

impl Listeners {
    /// Finds or makes one, and gives it a new life.
    pub(super) fn visit(self: &Arc<Self>, key: &Key) -> ApiResult<Listener> {
        let mut all = self.0.lock();
        let listener = all.remove(key).map(|(listener, _)| listener).unwrap_or_default();
        if all.len() >= MAX_LISTENERS {
            return Err(ApiError::busy(format!(
                "{MAX_LISTENERS} clientIds wait on topics; use oneShot=true"
            )));
        }
        let (listeners, expired) = (Arc::downgrade(self), key.clone());
        let timer = tokio::spawn(async move {
            tokio::time::sleep(LIFE).await;
            listeners.upgrade().inspect(|listeners| listeners.forget(&expired));
        });
        all.insert(key.clone(), (listener.clone(), Timer(timer.abort_handle())));
        Ok(listener)
    }

    pub(super) fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    pub(super) fn forget_client(&self, caller: &Caller, client_id: &str) {
        let user = caller.principal.as_ref().map(|user| &user.name);
        self.0.lock().retain(|key, _| key.client_id != client_id || key.user.as_ref() != user);
    }
}
