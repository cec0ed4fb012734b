//! A broker for one run: in this process, on a scratch store and a free loopback port.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use cairn_broker::Broker;
use cairn_broker::store::JournalStore;
use cairn_server::Server;
use cairn_server::config::{Config, ConnectorConfig};
use tokio::runtime;
use tokio::sync::oneshot;

use crate::bench::load::Place;

/// Serves from another thread for as long as `work` runs, which is given the URL.
pub(super) fn serve(folder: &Path, place: &Place, work: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let mut config = Config::default();
    config.connectors = vec![ConnectorConfig::openwire("127.0.0.1", 0)];

    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let server = runtime.block_on(async { Server::bind(&config) })?;
    let url = format!("tcp://{}", server.local_addresses()[0]);
    let store = JournalStore::open(place.store_in(folder))?;
    let broker = Broker::start(Arc::new(store), config.broker)?;

    let outcome = thread::scope(|scope| {
        let (_working, ended) = oneshot::channel::<()>();
        let serving = server.serve(broker.clone(), async { ended.await.unwrap_or_default() });
        scope.spawn(|| runtime.block_on(serving));
        work(&url)
    });
    // If the store failed, that is the cause of whatever the clients saw.
    broker.stop()?;
    outcome
}
