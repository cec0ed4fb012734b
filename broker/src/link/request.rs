//! Requests of a connection, which the broker carries out in order.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::config::Principal;
use crate::message::{Destination, EndpointId, Message, MessageId, Text};
use crate::store::DurableName;

/// A command, and whether its sender waits for the outcome.
#[derive(Debug)]
pub struct Request {
    /// Returned in [`Event::Done`](super::Event::Done) once this command, and all that the connection did
    /// before it, is durable. Only a send that waits for room lets later requests pass it.
    pub token: Option<u64>,
    /// What to do.
    pub command: Command,
}

/// What a connection can ask for. [`Command::Connect`] comes first.
#[derive(Debug)]
#[non_exhaustive]
pub enum Command {
    /// Introduces the client.
    Connect(Box<ConnectionSpec>),
    /// Closes every consumer, rolls back open transactions and frees the client ID. Dropping the link does
    /// the same with [`Seen::All`].
    Disconnect(Seen),
    /// Does nothing, so its answer only says that all before it is durable.
    Flush,
    /// Announces a producer. Sending works without this.
    AddProducer {
        /// Its name.
        id: Arc<EndpointId>,
        /// Where it sends, unless each message says so.
        destination: Option<Destination>,
    },
    /// Withdraws a producer.
    RemoveProducer(Arc<EndpointId>),
    /// Sends a message to its destination.
    Send {
        /// The message. The broker sets its arrival time.
        message: Arc<Message>,
        /// The transaction whose commit it waits for.
        transaction: Option<TransactionId>,
    },
    /// Starts a consumer, and with it a durable subscription if that is new. A key in use is left as it is.
    AddConsumer(ConsumerKey, Box<ConsumerSpec>),
    /// Ends a consumer. What it has not acknowledged returns.
    RemoveConsumer(ConsumerKey, Seen),
    /// Changes how many unacknowledged messages a consumer takes.
    SetPrefetch(ConsumerKey, u32),
    /// Asks for one message on behalf of a consumer whose prefetch is 0.
    Pull(ConsumerKey, Wait),
    /// Lets the connection's [merged](ConsumerSpec::merged) consumers have messages of this many more bytes,
    /// as [`Message::size`] counts them. The last may overdraw that, which the next such command makes up for.
    Allow(u32),
    /// Acknowledges deliveries.
    Ack(Ack),
    /// Lists the durable subscriptions of the connection's client ID.
    ListSubscriptions,
    /// Asks what a durable subscription collects. The answer is a plain `Ok` if there is none.
    FindSubscription(DurableName),
    /// Ends a durable subscription that has no consumer, and discards its messages.
    Unsubscribe(DurableName),
    /// Opens a transaction, unless it is open.
    Begin(TransactionId),
    /// Makes a transaction's sends and acknowledgements take effect, all or none.
    Commit(TransactionId),
    /// Discards a transaction's sends. What it acknowledged stays with its consumer, which redelivers it.
    Rollback(TransactionId),
    /// Takes an XA branch through two phases. [`Command::Begin`] opens or joins it, [`Command::Commit`]
    /// commits it in one phase, and [`Command::Rollback`] rolls it back whether or not it is prepared.
    Xa(XaStep, Arc<Xid>),
    /// Lists the prepared XA branches.
    Recover,
    /// Sets or removes a durable record of the protocol's own. All links share these.
    Record {
        /// At most 399 bytes.
        key: Bytes,
        /// At most 8 MiB, or `None` to remove it.
        value: Option<Bytes>,
        /// The local transaction whose commit it waits for.
        transaction: Option<TransactionId>,
    },
    /// Reads one page of such records, in order of key, as of all that was submitted before. Its answer may
    /// come after those of later requests.
    ReadRecords {
        /// The first key.
        from: Bytes,
        /// The key behind the last.
        until: Bytes,
    },
    /// Creates a destination. A temporary one belongs to this connection.
    AddDestination(Destination),
    /// Removes a destination that has no consumer, with its messages.
    RemoveDestination(Destination),
    /// Does something for an operator.
    Manage(Box<super::Action>),
}

/// Who is connecting.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionSpec {
    /// The connection's own name for itself. A second connection with the same one replaces the first.
    pub id: Text,
    /// Names its durable subscriptions. No two connections have the same one.
    pub client_id: Option<Text>,
    /// Who the client says it is, which advisories pass on.
    pub user_name: Option<Text>,
    /// Who it has proved to be. Without one, no right is checked.
    pub principal: Option<Arc<Principal>>,
    /// Whether the client sends again what was unconfirmed when a connection broke. The broker then
    /// remembers its recent messages in order to drop repeats.
    pub resends: bool,
    /// Whether it replaces a connection that has its client ID, instead of being refused.
    pub steals_link: bool,
    /// What it speaks, for an operator to see.
    pub protocol: &'static str,
    /// Where it comes from, for messages and the log.
    pub address: Text,
}

impl ConnectionSpec {
    /// A connection with no client ID.
    pub fn new(id: impl Into<Text>, address: impl Into<Text>) -> Self {
        Self {
            id: id.into(),
            client_id: None,
            user_name: None,
            principal: None,
            resends: false,
            steals_link: false,
            protocol: "internal",
            address: address.into(),
        }
    }

    /// Tells this client's messages from those of others.
    pub(crate) fn identity(&self) -> &Text {
        self.client_id.as_ref().unwrap_or(&self.id)
    }
}

/// A connection's own number for one of its consumers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConsumerKey(pub u64);

/// What a consumer wants.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerSpec {
    /// The client's name for it.
    pub id: Arc<EndpointId>,
    /// Where it reads.
    pub destination: Destination,
    /// How many unacknowledged messages it takes; 0 means that it pulls each one.
    pub prefetch: u32,
    /// With the connection's client ID, the name of a durable subscription to a topic.
    pub subscription_name: Option<Text>,
    /// Which messages it wants.
    pub selector: Option<Text>,
    /// Whether to leave out what its own connection publishes to a topic.
    pub no_local: bool,
    /// Whether it only looks at a queue's messages.
    pub browser: bool,
    /// Whether it alone gets a queue's messages.
    pub exclusive: bool,
    /// Whether it gets a topic's recent messages first.
    pub retroactive: bool,
    /// On a queue, consumers with a higher one are served first.
    pub priority: i8,
    /// How many messages may wait for it on a topic before the oldest are dropped, or 0 for the policy's limit.
    pub pending_limit: u32,
    /// Whether it reads its topics as one with the connection's other such consumers: in the order of
    /// publishing, with one delivery for a message that several get, and as [`Command::Allow`] permits.
    pub merged: bool,
    /// Stands for the client ID in the name of a durable subscription, which consumers then share like a
    /// queue. Such a consumer is not merged.
    pub shared_as: Option<Text>,
    /// The QoS that an MQTT client subscribed with, for an operator to see.
    pub mqtt_qos: Option<u8>,
    /// Whether it is refused unless its durable subscription exists, with the same topic and selector.
    pub resumes: bool,
    /// Sets for how many milliseconds its durable subscription lasts without a consumer. 0 means for ever.
    pub idle_timeout: Option<u64>,
}

impl ConsumerSpec {
    /// A plain consumer.
    pub fn new(id: Arc<EndpointId>, destination: Destination, prefetch: u32) -> Self {
        Self {
            id,
            destination,
            prefetch,
            subscription_name: None,
            selector: None,
            no_local: false,
            browser: false,
            exclusive: false,
            retroactive: false,
            priority: 0,
            pending_limit: 0,
            merged: false,
            shared_as: None,
            mqtt_qos: None,
            resumes: false,
            idle_timeout: None,
        }
    }
}

/// Which of a departing consumer's unacknowledged messages its application may have seen. Those return
/// marked as redelivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// None of them.
    Nothing,
    /// Those whose [`Delivery::tag`](super::Delivery::tag) is at most this.
    Through(u64),
    /// Any of them.
    All,
}

/// How long a pull waits for a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Not at all.
    No,
    /// This many milliseconds.
    For(u64),
    /// Until one comes.
    Forever,
}

/// Names a delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivered {
    /// Its [`Delivery::tag`](super::Delivery::tag).
    pub tag: u64,
    /// Its message's id. If given it decides, since a client may quote a tag from before a reconnect.
    pub id: Option<MessageId>,
}

/// An acknowledgement of a consumer's deliveries, from `first` to `last` in the order of delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ack {
    /// The consumer.
    pub consumer: ConsumerKey,
    /// What became of the messages.
    pub kind: AckKind,
    /// The first delivery, or `None` for the oldest that is unacknowledged.
    pub first: Option<Delivered>,
    /// The last delivery.
    pub last: Delivered,
    /// How many deliveries the client takes that range to hold, if it says.
    pub count: Option<u32>,
    /// The transaction whose commit it waits for.
    pub transaction: Option<TransactionId>,
}

impl Ack {
    /// Acknowledges everything up to and including `last`.
    pub fn through(consumer: ConsumerKey, kind: AckKind, last: Delivered) -> Self {
        Self { consumer, kind, first: None, last, count: None, transaction: None }
    }

    /// Acknowledges one delivery.
    pub fn only(consumer: ConsumerKey, kind: AckKind, delivery: Delivered) -> Self {
        Self {
            consumer,
            kind,
            first: Some(delivery.clone()),
            last: delivery,
            count: Some(1),
            transaction: None,
        }
    }
}

/// What became of delivered messages.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AckKind {
    /// They were consumed.
    Consumed,
    /// The application has them but has not finished, so they no longer count against the prefetch.
    Received,
    /// The client is redelivering them to its application.
    Redelivered,
    /// They cannot be processed, for the reason given.
    Poison(Option<Text>),
    /// They expired while the client held them.
    Expired,
}

/// Names a transaction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TransactionId {
    /// One of this connection's own.
    Local(i64),
    /// A branch of a distributed transaction.
    Xa(Arc<Xid>),
}

impl fmt::Display for TransactionId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(number) => write!(out, "transaction {number}"),
            Self::Xa(xid) => write!(out, "XA transaction {xid}"),
        }
    }
}

/// The name that a transaction manager gives a branch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Xid {
    /// The manager's format.
    pub format: i32,
    /// The whole transaction.
    pub global: Bytes,
    /// This part of it.
    pub branch: Bytes,
}

impl fmt::Display for Xid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{:x}:{:x}", self.format, self.global, self.branch)
    }
}

/// What only an XA branch can be asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum XaStep {
    /// Says that this connection has finished its work on the branch.
    End,
    /// Makes the branch durable, so that it can commit whatever happens.
    Prepare,
    /// Commits a prepared branch. It waits for room as long as that takes.
    Commit,
    /// Rolls the branch back, as ActiveMQ does. The broker never settles one on its own.
    Forget,
}
