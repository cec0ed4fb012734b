//! A small OpenWire client, for CairnMQ and for ActiveMQ alike. It runs on any tokio runtime.
//!
//! One task serves a connection, and writes all that queued during its previous write at once. Handles borrow
//! nothing; the connection lasts until [`Client::close`], or until the last of them is dropped. It never
//! reconnects.
//!
//! ```no_run
//! use cairn_broker::Destination;
//! use cairn_server::client::{Client, ClientError, ClientOptions, ConsumerOptions, body};
//!
//! async fn round_trip() -> Result<String, ClientError> {
//!     let client = Client::connect("tcp://127.0.0.1:61616", &ClientOptions::default()).await?;
//!     let mut producer = client.producer(Destination::queue("orders")).await?;
//!     let order = producer.text("two teas");
//!     let confirmation = producer.send(order).await?;
//!     confirmation.await?;
//!
//!     let mut consumer = client.consumer(Destination::queue("orders"), &ConsumerOptions::default()).await?;
//!     let text = body::text(&consumer.receive().await?.message)?;
//!     consumer.acknowledge()?.await?;
//!     client.close().await?;
//!     Ok(text)
//! }
//! ```

pub mod body;
mod channel;
mod consumer;
mod dial;
mod error;
mod mqtt;
mod producer;
mod session;
mod socket;
#[cfg(test)]
mod tests;
mod transaction;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cairn_broker::{Destination, Text};
use tokio::time::{Instant, timeout};

pub use self::channel::Confirmation;
pub use self::consumer::{Consumer, ConsumerOptions, Received};
use self::dial::Target;
pub use self::dial::open_stream;
pub use self::error::ClientError;
pub use self::mqtt::MqttClient;
pub use self::producer::Producer;
use self::session::Session;
use self::socket::Socket;
pub use self::transaction::Transaction;
use crate::config::TlsConfig;
use crate::openwire::codec::{Command, ConnectionInfo, Name, Password};

type Result<T, E = ClientError> = std::result::Result<T, E>;

const SCHEMES: [(&str, u16); 4] = [("tcp", 61616), ("ssl", 61617), ("nio", 61616), ("nio+ssl", 61617)];
/// Tells the broker that the application may have seen any message that it was sent.
const SEEN_UNKNOWN: i64 = -2;

/// Who connects, and how long that may take.
#[derive(Clone)]
#[non_exhaustive]
pub struct ClientOptions {
    /// The client ID, which durable subscriptions belong to. One connection at a time may use it.
    pub client_id: Option<String>,
    /// The user to log in as.
    pub user: Option<String>,
    /// That user's password.
    pub password: Option<String>,
    /// Whom to trust over TLS, and the certificate to show. Without a trust store, the system's is used.
    pub tls: TlsConfig,
    /// How long connecting may take, and closing. The default is 30 s.
    pub timeout: Duration,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            client_id: None,
            user: None,
            password: None,
            tls: TlsConfig::default(),
            timeout: Duration::from_secs(30),
        }
    }
}

impl fmt::Debug for ClientOptions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = out.debug_struct("ClientOptions");
        fields.field("client_id", &self.client_id).field("user", &self.user).field("timeout", &self.timeout);
        fields.finish_non_exhaustive()
    }
}

/// A connection to a broker.
#[derive(Debug)]
pub struct Client {
    session: Arc<Session>,
    client_id: Option<Text>,
    provider: String,
    timeout: Duration,
}

impl Client {
    /// Connects to `tcp://host:port` or `ssl://host:port`, and logs in. The port defaults to 61616 or 61617.
    pub async fn connect(url: &str, options: &ClientOptions) -> Result<Self> {
        let target = Target::parse(url, &SCHEMES)?;
        let too_slow = |_| target.failed(format!("no answer within {:?}", options.timeout));
        let began = Instant::now();

        let greeted = async {
            Socket::greet(target.dial(&options.tls).await?).await.map_err(|cause| target.failed(cause))
        };
        let socket = timeout(options.timeout, greeted).await.map_err(too_slow)??;
        let client = Self {
            provider: socket.provider.clone(),
            session: Arc::new(Session::start(socket)),
            client_id: options.client_id.as_deref().map(Text::from),
            timeout: options.timeout,
        };
        let session = &client.session;
        let login = session.channel.ask(Command::ConnectionInfo(ConnectionInfo {
            id: session.id.connection.clone(),
            // ActiveMQ insists on one.
            client_id: Some(client.client_id.clone().unwrap_or_else(|| session.id.connection.clone())),
            user_name: options.user.as_deref().map(Text::from),
            password: options.password.as_deref().map(|password| Password(password.into())),
            ..ConnectionInfo::default()
        }))?;
        timeout(options.timeout.saturating_sub(began.elapsed()), login).await.map_err(too_slow)??;
        session.channel.tell(Command::SessionInfo(session.id.clone()))?;
        Ok(client)
    }

    /// What the broker calls itself, such as `ActiveMQ 5.17.2`.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// Opens a producer.
    pub async fn producer(&self, destination: Destination) -> Result<Producer> {
        Producer::open(Arc::clone(&self.session), destination).await
    }

    /// Opens a consumer. A durable subscription is created if it does not exist.
    pub async fn consumer(&self, destination: Destination, options: &ConsumerOptions) -> Result<Consumer> {
        if options.subscription.is_some() {
            self.own_client_id()?;
        }
        Consumer::open(Arc::clone(&self.session), destination, options).await
    }

    /// Begins a local transaction.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::begin(Arc::clone(&self.session))
    }

    /// Removes a durable subscription of this client ID, with all that it holds. It must have no open consumer.
    pub async fn unsubscribe(&self, name: &str) -> Result<()> {
        let connection = Some(self.session.id.connection.clone());
        let client_id = Some(self.own_client_id()?);
        self.session
            .channel
            .ask(Command::RemoveSubscription { connection, name: Some(name.into()), client_id })?
            .await
    }

    /// Removes a queue or topic, with all that it holds. It must have no open consumer.
    pub async fn remove_destination(&self, destination: Destination) -> Result<()> {
        let connection = Some(self.session.id.connection.clone());
        self.session.channel.ask(Command::DestinationInfo { connection, destination, remove: true })?.await
    }

    /// Closes the connection once the broker has handled all that was sent before. Open transactions roll back,
    /// and what open consumers have not acknowledged returns, marked redelivered.
    pub async fn close(self) -> Result<()> {
        let channel = &self.session.channel;
        let object = Name::Connection(self.session.id.connection.clone());
        let farewell = async {
            channel.ask(Command::RemoveInfo { object, last_delivered: SEEN_UNKNOWN })?.await?;
            // All is settled by now. The rest only keeps a complaint out of the broker's log.
            if channel.tell(Command::Shutdown).is_ok() {
                let _ = timeout(Duration::from_secs(1), channel.ended()).await;
            }
            Ok(())
        };
        let outcome = timeout(self.timeout, farewell).await;
        self.session.end();
        outcome.map_err(|_| ClientError::disconnected("the broker did not confirm the close in time"))?
    }

    fn own_client_id(&self) -> Result<Text> {
        self.client_id
            .clone()
            .ok_or_else(|| ClientError::Invalid("a durable subscription needs a client ID".into()))
    }
}
