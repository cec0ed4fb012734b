//! Loads a file into a database.
//!
//! Invariant: a new store is marked from its first commit to its last, and nothing but a load opens it
//! meanwhile. What a failed or interrupted load leaves is erased.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use cairn_broker::store::{
    Catalog, Change, Limit, MAX_KEY_BYTES, SqlAccess, SqlStoreConfig, Store, empty_sql,
};

use super::input::Input;
use super::plan::Plan;
use super::{Summary, Wanted, add, fill};
use crate::stores::{self, LOADING};

pub(super) fn load(
    config: &SqlStoreConfig,
    plan: &mut Plan,
    input: &mut Input,
    wanted: Wanted,
    summary: &mut Summary,
) -> Result<()> {
    let open = || stores::open_database(config, SqlAccess::FailIfLocked, &Arc::default());
    let mut store = open()?;
    if stores::is_half_loaded(&*store)? {
        erase(&*store, config)?;
        store = open()?;
    }
    stores::close_unless(&*store, stores::require_whole(&*store))?;
    let records = store.scan(&[], &[u8::MAX; MAX_KEY_BYTES + 1], Limit { count: 1, bytes: 1 })?;
    if store.catalog()? != Catalog::default() || !records.is_empty() {
        return stores::close_unless(&*store, add(&*store, plan, input, wanted, summary));
    }
    let key = Bytes::from_static(LOADING);
    store.commit(&[vec![Change::Put { key: key.clone(), value: Bytes::new() }]])?;
    if let Err(cause) = fill(&*store, plan, input, wanted, summary) {
        if let Err(lasting) = erase(&*store, config) {
            tracing::warn!("no broker starts on this database until a load succeeds: {lasting:#}");
        }
        return Err(cause);
    }
    store.commit(&[vec![Change::Delete { key }]])?;
    summary.new_store = true;
    super::close_loaded(&*store);
    Ok(())
}

fn erase(store: &dyn Store, config: &SqlStoreConfig) -> Result<()> {
    // A store that has failed cannot give its lease back, and `empty_sql` says so if that matters.
    drop(store.close());
    Ok(empty_sql(config, LOADING)?)
}
