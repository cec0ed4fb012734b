//! One listening socket, and the life of the connections that it accepts.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use socket2::SockRef;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::error::Cause;
use super::service::Service;
use crate::config::{ConnectorConfig, TlsConfig};
use crate::tls::Acceptor;

/// Room for the clients that all come back at once after a restart. The kernel may allow less.
const BACKLOG: i32 = 4096;
/// How long a shutdown waits for the answers that clients are owed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// A listener that turns clients away says so at most this often.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Listener {
    socket: tokio::net::TcpListener,
    pub(super) address: SocketAddr,
    pub(super) config: ConnectorConfig,
    pub(super) tls: Option<Acceptor>,
}

impl Listener {
    pub(super) fn bind(config: &ConnectorConfig, keys: &TlsConfig) -> Result<Self, Cause> {
        let tls = config.tls.as_ref().map(|options| Acceptor::new(keys, options)).transpose()?;
        let socket = TcpListener::bind((config.host.as_str(), config.port))?;
        SockRef::from(&socket).listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket: socket.try_into()?, config: config.clone(), tls })
    }

    pub(super) async fn serve(self, service: Arc<Service>) {
        let Self { socket, config, .. } = self;
        let mut connections = JoinSet::new();
        let mut next_complaint = Instant::now();
        let mut complain = |complaint: std::fmt::Arguments<'_>| {
            if Instant::now() >= next_complaint {
                next_complaint = Instant::now() + COMPLAINT_INTERVAL;
                tracing::warn!("connector {:?} {complaint}", config.name);
            }
        };
        let mut stop = std::pin::pin!(service.stopped());
        loop {
            let accepted = tokio::select! {
                // Connections that have ended are counted out before a new one is counted in.
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => continue,
                accepted = socket.accept() => accepted,
            };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    complain(format_args!("cannot accept a connection: {error}. Is `ulimit -n` too low?"));
                    sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            };
            if let Some(limit) = config.maximum_connections.filter(|limit| connections.len() >= *limit) {
                complain(format_args!(
                    "has its maximumConnections of {limit}, and turns away clients such as {peer}"
                ));
                continue;
            }
            // TCP's own probes find a vanished client that has turned the protocol's keep-alives off.
            if let Err(error) =
                stream.set_nodelay(true).and_then(|()| SockRef::from(&stream).set_keepalive(true))
            {
                tracing::debug!("the connection from {peer} failed at once: {error}");
                continue;
            }
            connections.spawn(service.clone().serve(Box::new(stream), peer.to_string()));
        }
        drop(socket);
        let all_ended = async { while connections.join_next().await.is_some() {} };
        if timeout(SHUTDOWN_TIMEOUT, all_ended).await.is_err() {
            connections.shutdown().await;
        }
    }
}
