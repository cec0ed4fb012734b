//! Changes as journal records and back, for a store that keeps a journal without an index.

use std::sync::Arc;

use bytes::Bytes;
use cairn_journal::{GroupWriter, Tag};

use super::record::{Envelope, Record};
use crate::store::Change;
use crate::store::codec::{DecodeError, decode_message, encode_message_head};

pub(in crate::store) fn push_change(group: &mut GroupWriter<'_>, change: &Change, scratch: &mut Vec<u8>) {
    let (record, message) = Record::of(change);
    scratch.clear();
    let tag = record.encode(scratch);
    let body = message.map_or(&[][..], |message| encode_message_head(message, scratch));
    group.push(tag, &[scratch, body]);
}

/// `None` for a record that may be passed over.
pub(in crate::store) fn decode_change(tag: Tag, mut payload: &[u8]) -> Result<Option<Change>, DecodeError> {
    let Some(record) = Record::decode(tag, &mut payload)? else { return Ok(None) };
    Ok(Some(match record {
        Record::Message(Envelope { id, holder, slots, moved: None, .. }) => {
            let message = Arc::new(decode_message(payload)?);
            match holder {
                Some(holder) => Change::Hold { holder, id, message },
                None => Change::Add { id, message, slots },
            }
        }
        Record::Place { holder, id, slots } => Change::Place { holder, id, slots },
        Record::Release { holder } => Change::Release { holder },
        Record::Ack { subscription, lane, first, last } => Change::Ack { subscription, lane, first, last },
        Record::Remove(slot) => Change::Remove(slot),
        Record::Redelivered { subscription, lane, number, count } => {
            Change::Redelivered { subscription, lane, number, count }
        }
        Record::Put { key, value } => {
            Change::Put { key: Bytes::copy_from_slice(key), value: Bytes::copy_from_slice(value) }
        }
        Record::Delete { key } => Change::Delete { key: Bytes::copy_from_slice(key) },
        Record::OpenStream { stream, key } => Change::OpenStream { stream, key },
        Record::CloseStream(stream) => Change::CloseStream(stream),
        Record::Subscribe { subscription, stream, name } => Change::Subscribe { subscription, stream, name },
        Record::Unsubscribe(subscription) => Change::Unsubscribe(subscription),
        Record::Presence { subscription, offline_since } => Change::Presence { subscription, offline_since },
        Record::Message(_) | Record::SnapshotPart { .. } | Record::SnapshotEnd(_) => {
            return Err(DecodeError::Unknown("kind of record", tag.kind.into()));
        }
    }))
}
