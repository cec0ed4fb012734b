//! A broker with its HTTP server in this process, and a client that sends exactly what it is told to.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cairn_broker::Broker;
use cairn_broker::store::MemoryStore;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::Server;
use crate::config::{Config, HttpConfig};

/// Only ends a test that would otherwise hang.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Site {
    pub(crate) broker: Broker,
    pub(crate) address: SocketAddr,
    config: Config,
    store: Arc<MemoryStore>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    head: String,
    pub(crate) body: Vec<u8>,
}

impl Site {
    pub(crate) fn start() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn with(configure: impl FnOnce(&mut Config)) -> Self {
        let http = HttpConfig::from_address("0");
        let mut config = Config { connectors: Vec::new(), http, ..Config::default() };
        configure(&mut config);
        Self::on(config, Arc::default())
    }

    fn on(config: Config, store: Arc<MemoryStore>) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let server = runtime.block_on(async { Server::bind(&config) }).unwrap();
        let address = (Ipv4Addr::LOCALHOST, server.http().unwrap().1.port()).into();
        let broker = Broker::start(store.clone(), config.broker.clone()).unwrap();
        let (stop, stopped) = oneshot::channel();
        let serving = server.serve(broker.clone(), async { drop(stopped.await) });
        let thread = thread::spawn(move || runtime.block_on(serving));
        Self { broker, address, config, store, running: Some((stop, thread)) }
    }

    /// Another broker on the same store, at another port.
    pub(crate) fn restart(self) -> Self {
        let (config, store) = (self.config.clone(), self.store.clone());
        drop(self);
        Self::on(config, store)
    }

    pub(crate) fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], b"")
    }

    pub(crate) fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, &[], b"")
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &[("Content-Type", "application/json")], body.to_string().as_bytes())
    }

    pub(crate) fn put(&self, path: &str, body: Value) -> Answer {
        self.send("PUT", path, &[("Content-Type", "application/json")], body.to_string().as_bytes())
    }

    /// Sends a text message to `place`, such as `queues/orders`.
    #[track_caller]
    pub(crate) fn publish(&self, place: &str, text: &str) {
        let path = format!("/api/v1/{place}/messages");
        let answer = self.send("POST", &path, &[("Content-Type", "text/plain")], text.as_bytes());
        assert_eq!(answer.status, 201, "{}", answer.text());
    }

    pub(crate) fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        Answer::read(self.begin(method, path, headers, body))
    }

    /// Sends a request, and leaves its answer unread. `Host` and `Content-Length` are added unless they are given.
    pub(crate) fn begin(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> TcpStream {
        let (host, length) = (self.address.to_string(), body.len().to_string());
        let usual = [("Host", &*host), ("Content-Length", &*length), ("Connection", "close")];
        let missing = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let lines: String =
            missing.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
            .write_all(&[format!("{method} {path} HTTP/1.1\r\n{lines}\r\n").as_bytes(), body].concat())
            .unwrap();
        socket
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        thread.join().unwrap();
        self.broker.stop().unwrap();
    }
}

impl Answer {
    pub(crate) fn read(mut socket: TcpStream) -> Self {
        let mut bytes = Vec::new();
        // A server that refuses a request before it has read all of it resets the connection behind its answer.
        let outcome = socket.read_to_end(&mut bytes);
        let end =
            memchr::memmem::find(&bytes, b"\r\n\r\n").unwrap_or_else(|| panic!("no answer: {outcome:?}"));
        let head = String::from_utf8_lossy(&bytes[..end]).into_owned();
        Self { status: head[9..12].parse().unwrap(), head, body: bytes.split_off(end + 4) }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{}\n\n{}", self.head, self.text()))
    }

    /// The status and the code of a refusal.
    #[track_caller]
    pub(crate) fn refusal(&self) -> String {
        format!("{} {}", self.status, self.json()["error"].as_str().unwrap_or("and no error"))
    }
}
