//! What `fuzz/` runs on the store's private decoders. It exists only under `--cfg fuzzing`.

use cairn_journal::Tag;

use super::record::Record;
use crate::store::{NumberSet, codec};

/// The first byte chooses a decoder for the rest. Whatever decodes must survive being encoded.
pub fn decoders(input: &[u8]) {
    let [choice, bytes @ ..] = input else { return };
    let (mut bytes, mut encoded) = (bytes, Vec::new());
    match *choice {
        kind @ ..128 => {
            let Ok(Some(record)) = Record::decode(Tag::new(kind, 1), &mut bytes) else { return };
            let tag = record.encode(&mut encoded);
            assert_eq!(Record::decode(tag, &mut &encoded[..]).ok(), Some(Some(record)));
        }
        128..192 => {
            let Ok(message) = codec::decode_message(bytes) else { return };
            codec::encode_message(&message, &mut encoded);
            assert_eq!(codec::decode_message(&encoded).ok(), Some(message));
        }
        192.. => {
            let Ok(set) = NumberSet::decode(&mut bytes) else { return };
            assert!(set.count() <= set.highest());
            set.encode(&mut encoded);
            assert_eq!(NumberSet::decode(&mut &encoded[..]).ok(), Some(set));
        }
    }
}
