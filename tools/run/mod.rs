//! `cairnmq run`.
//!
//! Invariant: no port opens before the store has, so a client that connects finds a broker that is ready. However
//! serving ends, the store is closed before the process does.

mod flags;
mod temp_lock;

use std::sync::Arc;

use anyhow::bail;
use cairn_broker::Broker;
use cairn_broker::store::JournalStore;
use cairn_server::Server;
use cairn_server::config::Config;

pub(crate) use self::flags::RunArgs;
use crate::process::{self, StopSignals};

pub(crate) fn run(args: RunArgs) -> anyhow::Result<()> {
    let config = args.into_config()?;
    process::raise_open_file_limit();
    tracing::info!("CairnMQ {} stores in {:?}", env!("CARGO_PKG_VERSION"), config.store.directory);
    let broker_config = config.resolved_broker()?;
    // By default temporary files lie within the store, whose lock covers them.
    let shareable = broker_config.temp_directory.as_deref().filter(|_| config.tmp_data_directory.is_some());
    let _temp_lock = shareable.map(temp_lock::take).transpose()?;
    // Signals are not caught yet: a long recovery may be cut short at any point.
    let store = JournalStore::open(config.resolved_store()?)?;
    let broker = Broker::start(Arc::new(store), broker_config)?;

    let served = process::block_on(serve(&config, &broker));
    let stopped = broker.stop();
    served?;
    stopped?;
    tracing::info!("stopped cleanly");
    Ok(())
}

async fn serve(config: &Config, broker: &Broker) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let server = Server::bind(config)?;
    for (connector, address) in server.connectors() {
        let scheme = connector.scheme();
        tracing::info!("listening on {scheme}://{address} for connector {:?}", connector.name);
        if !address.ip().is_loopback() && !config.authenticator.is_on() {
            tracing::warn!(
                "no login is checked: whoever can reach {address} can send and take every message"
            );
        }
    }
    if let Some((url, address)) = server.http() {
        tracing::info!("listening on {url} for the console and the HTTP API");
        if !address.ip().is_loopback() && !config.authenticator.is_on() {
            tracing::warn!(
                "no login is checked: whoever can reach {address} can send and take every message. The \
                 console and the admin routes are off"
            );
        }
    }
    let mut failure = None;
    let shutdown = async {
        tokio::select! {
            signal = signals.next() => tracing::info!("stopping on {signal}"),
            cause = broker.failed() => failure = Some(cause),
        }
    };
    server.serve(broker.clone(), shutdown).await;
    match failure {
        Some(cause) => bail!("the store failed: {cause}"),
        None => Ok(()),
    }
}
