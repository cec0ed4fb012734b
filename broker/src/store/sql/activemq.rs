//! The rows of ActiveMQ's own JDBC store, for an import. What they mean is for the importer to say.

use bytes::Bytes;

use crate::store::StoreError;

/// ActiveMQ's tables as they were at one moment. Text is in UTF-8, and NULL is empty or 0.
pub trait ActiveMqTables {
    /// Every row of `ACTIVEMQ_ACKS`.
    fn acks(&mut self) -> Result<Vec<ActiveMqAck>, StoreError>;

    /// Each `CONTAINER` in `ACTIVEMQ_MSGS` with each `XID` that it has there, and the number of such rows.
    fn groups(&mut self) -> Result<Vec<(Bytes, Bytes, u64)>, StoreError>;

    /// Some megabytes of `ACTIVEMQ_MSGS` in the order of `ID`, beginning at `from`. Empty at the end.
    fn messages(&mut self, from: u64) -> Result<Vec<ActiveMqMessage>, StoreError>;
}

/// A row of `ACTIVEMQ_ACKS`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ActiveMqAck {
    /// `CONTAINER`.
    pub container: Bytes,
    /// `SUB_DEST`.
    pub subscribed: Bytes,
    /// `CLIENT_ID`.
    pub client_id: Bytes,
    /// `SUB_NAME`.
    pub name: Bytes,
    /// `SELECTOR`.
    pub selector: Bytes,
    /// `LAST_ACKED_ID`, or 0 if that is negative.
    pub last_acked: u64,
    /// `PRIORITY`.
    pub priority: u64,
    /// `XID`.
    pub xid: Bytes,
}

/// A row of `ACTIVEMQ_MSGS`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ActiveMqMessage {
    /// `ID`.
    pub id: u64,
    /// `CONTAINER`.
    pub container: Bytes,
    /// `PRIORITY`.
    pub priority: u64,
    /// `XID`.
    pub xid: Bytes,
    /// `MSG`.
    pub frame: Bytes,
}
