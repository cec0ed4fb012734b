//! The byte that says what a frame or an object is.

pub(super) const NULL: u8 = 0;
pub(super) const WIRE_FORMAT_INFO: u8 = 1;
pub(super) const BROKER_INFO: u8 = 2;
pub(super) const CONNECTION_INFO: u8 = 3;
pub(super) const SESSION_INFO: u8 = 4;
pub(super) const CONSUMER_INFO: u8 = 5;
pub(super) const PRODUCER_INFO: u8 = 6;
pub(super) const TRANSACTION_INFO: u8 = 7;
pub(super) const DESTINATION_INFO: u8 = 8;
pub(super) const REMOVE_SUBSCRIPTION: u8 = 9;
pub(super) const KEEP_ALIVE: u8 = 10;
pub(super) const SHUTDOWN: u8 = 11;
pub(super) const REMOVE_INFO: u8 = 12;
pub(super) const CONTROL: u8 = 14;
pub(super) const FLUSH: u8 = 15;
pub(super) const CONNECTION_ERROR: u8 = 16;
pub(super) const CONSUMER_CONTROL: u8 = 17;
pub(super) const CONNECTION_CONTROL: u8 = 18;
pub(super) const PRODUCER_ACK: u8 = 19;
pub(super) const MESSAGE_PULL: u8 = 20;
pub(super) const MESSAGE_DISPATCH: u8 = 21;
pub(super) const MESSAGE_ACK: u8 = 22;
pub(super) const PLAIN_MESSAGE: u8 = 23;
pub(super) const BYTES_MESSAGE: u8 = 24;
pub(super) const MAP_MESSAGE: u8 = 25;
pub(super) const OBJECT_MESSAGE: u8 = 26;
pub(super) const STREAM_MESSAGE: u8 = 27;
pub(super) const TEXT_MESSAGE: u8 = 28;
pub(super) const BLOB_MESSAGE: u8 = 29;
pub(super) const RESPONSE: u8 = 30;
pub(super) const EXCEPTION_RESPONSE: u8 = 31;
pub(super) const DATA_RESPONSE: u8 = 32;
pub(super) const ARRAY_RESPONSE: u8 = 33;
pub(super) const INTEGER_RESPONSE: u8 = 34;
pub(super) const SUBSCRIPTION_INFO: u8 = 55;
pub(super) const QUEUE: u8 = 100;
pub(super) const TOPIC: u8 = 101;
pub(super) const TEMP_QUEUE: u8 = 102;
pub(super) const TEMP_TOPIC: u8 = 103;
pub(super) const MESSAGE_ID: u8 = 110;
pub(super) const LOCAL_TRANSACTION_ID: u8 = 111;
pub(super) const XA_TRANSACTION_ID: u8 = 112;
pub(super) const CONNECTION_ID: u8 = 120;
pub(super) const SESSION_ID: u8 = 121;
pub(super) const CONSUMER_ID: u8 = 122;
pub(super) const PRODUCER_ID: u8 = 123;
pub(super) const BROKER_ID: u8 = 124;

/// Whether a nested object of this type has one more flag before its fields in tight encoding.
pub(super) fn is_message(code: u8) -> bool {
    (PLAIN_MESSAGE..=BLOB_MESSAGE).contains(&code)
}
