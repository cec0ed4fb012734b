//! Listening sockets, and the life of the connections that they accept.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use cairn_broker::Broker;
use socket2::SockRef;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::config::{Config, ConnectorConfig, Protocol};
use crate::net::serve_connection;
use crate::openwire::{OpenWireSession, Settings};

/// Room for the clients that all come back at once after a restart. The kernel may allow less.
const BACKLOG: i32 = 4096;
/// How long a shutdown waits for the answers that clients are owed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// A listener that turns clients away says so at most this often.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

/// A connector's address cannot be listened on.
#[derive(Debug, thiserror::Error)]
#[error("connector {name:?} cannot listen on {address}: {cause}. {}", advice(cause))]
pub struct ListenError {
    name: String,
    address: String,
    cause: io::Error,
}

impl ListenError {
    fn new(connector: &ConnectorConfig, cause: io::Error) -> Self {
        let ConnectorConfig { name, host, port, .. } = connector;
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Self { name: name.clone(), address, cause }
    }
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            "Stop the program that has the port (another broker?), or choose another port"
        }
        io::ErrorKind::PermissionDenied => "Choose a port above 1023",
        _ => "Check that the host is a name or an address of this machine",
    }
}

/// The sockets of every connector. Clients can connect from [`Server::bind`] on, and are answered by
/// [`Server::serve`].
#[derive(Debug)]
pub struct Server {
    listeners: Vec<Listener>,
}

impl Server {
    /// Opens every connector's port, or none.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn bind(config: &Config) -> Result<Self, ListenError> {
        let bind = |connector| Listener::bind(connector).map_err(|cause| ListenError::new(connector, cause));
        Ok(Self { listeners: config.connectors.iter().map(bind).collect::<Result<_, _>>()? })
    }

    /// Where it listens, in the order of [`Config::connectors`].
    pub fn local_addresses(&self) -> Vec<SocketAddr> {
        self.listeners.iter().map(|listener| listener.address).collect()
    }

    /// Serves clients until `shutdown` resolves. It then closes the ports, waits up to three seconds for the
    /// answers that clients are owed, and closes their connections. Stop the broker after that.
    pub async fn serve(self, broker: Broker, shutdown: impl Future<Output = ()>) {
        let (stop, stopped) = watch::channel(false);
        // Transaction managers tell brokers apart by this, so two with one name must not share it.
        let broker_id = format!("ID:cairnmq-{:032x}", fastrand::u128(..));
        let mut listeners = JoinSet::new();
        for listener in self.listeners {
            let settings = Settings::new(&listener.config, listener.address, broker.name(), &broker_id);
            listeners.spawn(listener.serve(broker.clone(), Arc::new(settings), stopped.clone()));
        }
        shutdown.await;
        stop.send_replace(true);
        listeners.join_all().await;
    }
}

#[derive(Debug)]
struct Listener {
    socket: tokio::net::TcpListener,
    address: SocketAddr,
    config: ConnectorConfig,
}

impl Listener {
    fn bind(config: &ConnectorConfig) -> io::Result<Self> {
        let socket = TcpListener::bind((config.host.as_str(), config.port))?;
        SockRef::from(&socket).listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket: socket.try_into()?, config: config.clone() })
    }

    async fn serve(self, broker: Broker, settings: Arc<Settings>, stopped: watch::Receiver<bool>) {
        let Self { socket, config, .. } = self;
        let mut connections = JoinSet::new();
        let mut next_complaint = Instant::now();
        let mut complain = |complaint: std::fmt::Arguments<'_>| {
            if Instant::now() >= next_complaint {
                next_complaint = Instant::now() + COMPLAINT_INTERVAL;
                tracing::warn!("connector {:?} {complaint}", config.name);
            }
        };
        let mut stop = std::pin::pin!(until_set(stopped.clone()));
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
            let (peer, link, stop) = (peer.to_string(), broker.link(), until_set(stopped.clone()));
            let session = match config.protocol {
                Protocol::OpenWire => OpenWireSession::new(settings.clone(), &peer),
            };
            connections.spawn(async move { serve_connection(stream, session, link, &peer, stop).await });
        }
        drop(socket);
        let all_ended = async { while connections.join_next().await.is_some() {} };
        if timeout(SHUTDOWN_TIMEOUT, all_ended).await.is_err() {
            connections.shutdown().await;
        }
    }
}

async fn until_set(mut flag: watch::Receiver<bool>) {
    // An error means that the server is gone, which is as good a reason to stop.
    let _ = flag.wait_for(|set| *set).await;
}
