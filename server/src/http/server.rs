//! The HTTP port and its connections, on a thread of their own so that no page delays a message.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use cairn_broker::Broker;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::caller::Peer;
use super::{AppState, router};
use crate::config::{Config, HttpConfig};
use crate::net::End;
use crate::tls::Acceptor;

const MAX_CONNECTIONS: usize = 4096;
/// For the request line and the headers together.
const MAX_HEAD_BYTES: usize = 64 << 10;
/// It also ends a connection that is idle between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a client may take nothing of what is written to it.
#[cfg(target_os = "linux")]
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a shutdown waits for the answers that clients are owed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);
const MAX_BLOCKING_THREADS: usize = 8;

#[derive(Debug)]
pub(crate) struct HttpListener {
    socket: TcpListener,
    pub(crate) address: SocketAddr,
    config: Arc<Config>,
    tls: Option<Acceptor>,
}

impl HttpListener {
    pub(crate) fn bind(http: &HttpConfig, config: &Config, tls: Option<Acceptor>) -> io::Result<Self> {
        let socket = TcpListener::bind((http.host.as_str(), http.port))?;
        SockRef::from(&socket).listen(MAX_CONNECTIONS as i32)?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket, config: Arc::new(config.clone()), tls })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Returns once `stopped` is set and the last answers have left.
    pub(crate) async fn serve(self, broker: Broker, stopped: watch::Receiver<bool>) {
        let Self { socket, address, config, tls } = self;
        let (done, ended) = oneshot::channel();
        let run = move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().max_blocking_threads(MAX_BLOCKING_THREADS).build()?;
            runtime.block_on(async {
                accept(
                    socket.try_into()?,
                    tls,
                    AppState {
                        broker,
                        config,
                        address,
                        holds: Arc::default(),
                        listeners: Arc::default(),
                        stopped,
                    },
                )
                .await;
                Ok(())
            })
        };
        let thread = std::thread::Builder::new().name("http".to_owned()).spawn(move || done.send(run()));
        let outcome: io::Result<()> = match thread {
            Ok(_) => ended.await.unwrap_or(Ok(())),
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            tracing::error!("cannot serve HTTP on {address}: {error}");
        }
    }
}

async fn accept(socket: tokio::net::TcpListener, tls: Option<Acceptor>, state: AppState) {
    let router = router(state.clone());
    let mut connections = JoinSet::new();
    let mut next_complaint = Instant::now();
    let mut complain = |complaint: std::fmt::Arguments<'_>| {
        if Instant::now() >= next_complaint {
            next_complaint = Instant::now() + COMPLAINT_INTERVAL;
            tracing::warn!("the HTTP server {complaint}");
        }
    };
    let mut stop = pin!(state.stopped());
    loop {
        let accepted = tokio::select! {
            // Connections that have ended are counted out before a new one is counted in.
            biased;
            () = &mut stop => break,
            Some(_) = connections.join_next() => continue,
            accepted = socket.accept() => accepted,
        };
        match accepted {
            Err(error) => {
                complain(format_args!("cannot accept a connection: {error}. Is `ulimit -n` too low?"));
                sleep(ACCEPT_RETRY_DELAY).await;
            }
            Ok((_, peer)) if connections.len() >= MAX_CONNECTIONS => {
                complain(format_args!("has {MAX_CONNECTIONS} connections, and turns away such as {peer}"));
            }
            Ok((stream, peer)) if tune(&stream).is_ok() => {
                let (router, stopped) = (router.clone(), state.stopped());
                match tls.clone() {
                    Some(tls) => connections.spawn(serve_within_tls(tls, stream, peer, router, stopped)),
                    None => connections.spawn(serve_connection(stream, peer, router, stopped)),
                };
            }
            Ok((_, peer)) => tracing::debug!("the HTTP connection from {peer} failed at once"),
        }
    }
    drop(socket);
    let all_ended = async { while connections.join_next().await.is_some() {} };
    if timeout(SHUTDOWN_TIMEOUT, all_ended).await.is_err() {
        connections.shutdown().await;
    }
}

fn tune(stream: &tokio::net::TcpStream) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    SockRef::from(stream).set_tcp_user_timeout(Some(WRITE_TIMEOUT))?;
    stream.set_nodelay(true)
}

async fn serve_within_tls(
    tls: Acceptor,
    stream: tokio::net::TcpStream,
    peer: SocketAddr,
    router: Router,
    stopped: impl Future<Output = ()>,
) {
    match tls.accept(Box::new(stream)).await {
        Ok((stream, _)) => serve_connection(stream, peer, router, stopped).await,
        Err(End::Quietly) => {}
        Err(End::Fault(reason)) => tracing::warn!("closed the HTTPS connection from {peer}: {reason}"),
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    router: Router,
    stopped: impl Future<Output = ()>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(Peer(peer));
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let outcome = tokio::select! {
        outcome = &mut connection => outcome,
        () = stopped => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!("the HTTP connection from {peer} has ended: {error}");
    }
}
