//! Lists the journal's records, and the damage between them. It needs no index, and no store that starts.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use cairn_disk::Disk;
use cairn_journal::{Damage, Item, Position, Survey};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use crate::store::codec::decode_message;
use crate::store::journal::JournalStoreConfig;
use crate::store::journal::error::{Error, Result};
use crate::store::journal::offline::reader_disk::ReaderDisk;
use crate::store::journal::offline::view::View;
use crate::store::journal::record::{Envelope, Record};
use crate::store::{Slot, StoreError};

/// A record, a damaged range or a run of absent segments. It displays as one line, in which users' text is
/// escaped, and serializes as one flat object.
#[derive(Debug)]
pub struct JournalEntry {
    segment: u64,
    offset: u64,
    length: u64,
    kind: &'static str,
    fields: Vec<(&'static str, Field)>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Field {
    Number(u64),
    Flag(bool),
    Text(String),
    At { segment: u64, offset: u32 },
    Slots(Vec<Place>),
}

#[derive(Debug, Serialize)]
struct Place {
    stream: u64,
    lane: u8,
    number: u64,
}

/// Given each entry, with the bytes of the journal that are done and their total.
type Visit<'a> = &'a mut dyn FnMut(&JournalEntry, u64, u64) -> ControlFlow<()>;

impl JournalEntry {
    /// Visits the journal in `directory` in order, as far as it reaches at this moment. It changes nothing,
    /// and needs `scratch` as [`open_read_only`](crate::store::JournalStore::open_read_only) does.
    pub fn list(directory: &Path, scratch: &Path, visit: Visit<'_>) -> Result<(), StoreError> {
        Self::list_on(Arc::new(ReaderDisk), directory, scratch, visit)
    }

    /// Like [`list`](Self::list), on any disk.
    pub fn list_on(
        disk: Arc<dyn Disk>,
        directory: &Path,
        scratch: &Path,
        visit: Visit<'_>,
    ) -> Result<(), StoreError> {
        let config = JournalStoreConfig { directory: directory.to_owned(), ..Default::default() };
        let view = View::take(&disk, &config, scratch, false)?;
        let survey = Survey::open(view.disk.clone(), directory, None).map_err(Error::from)?;
        Ok(list(&survey, visit)?)
    }

    fn of_damage(damage: &Damage) -> Self {
        let &Damage { segment, offset, length, .. } = damage;
        Self { segment, offset, length, kind: "damage", fields: vec![("damage", text(damage))] }
    }

    fn of_record(record: cairn_journal::Record<'_>) -> Self {
        let (at, tag, mut rest) = (record.location, record.tag, record.payload);
        let (segment, offset, length) = (at.segment, at.offset.into(), at.length.into());
        let mut entry = Self { segment, offset, length, kind: "unknown", fields: Vec::new() };
        if let Some(echo) = Record::decode_echo(tag, rest) {
            let kind = entry.describe(echo, &[]);
            entry.add("of", text(kind)).kind = "echo";
            return entry;
        }
        match Record::decode(tag, &mut rest) {
            Ok(Some(record)) => entry.kind = entry.describe(record, rest),
            outcome => {
                entry.number("code", tag.kind).number("version", tag.version);
                entry.optional("damage", outcome.err().map(text));
            }
        }
        entry
    }

    /// Adds what the record says, and returns its kind.
    fn describe(&mut self, record: Record<'_>, rest: &[u8]) -> &'static str {
        let (kind, _) = match record {
            Record::Message(envelope) => {
                (if envelope.moved.is_some() { "copy" } else { "message" }, self.message(&envelope, rest))
            }
            Record::Place { holder, id, slots } => {
                ("place", self.number("id", id).number("holder", holder).add("slots", places(&slots)))
            }
            Record::Release { holder } => ("release", self.number("holder", holder)),
            Record::Ack { subscription, lane, first, last } => {
                self.number("subscription", subscription.0).number("lane", lane);
                ("acknowledge", self.number("first", first).number("last", last))
            }
            Record::Remove(slot) => ("remove", self.add("slots", places(&[slot]))),
            Record::Redelivered { subscription, lane, number, count } => {
                self.number("subscription", subscription.0).number("lane", lane);
                ("redelivered", self.number("number", number).number("count", count))
            }
            Record::Put { key, value } => {
                ("put", self.add("key", hex(key)).number("value_bytes", value.len() as u64))
            }
            Record::Delete { key } => ("delete", self.add("key", hex(key))),
            Record::OpenStream { stream, key } => {
                self.number("stream", stream.0).add("destination", text(key.destination));
                self.optional("selector", key.selector.map(text));
                ("open_stream", self.optional("no_local", key.no_local.map(text)))
            }
            Record::CloseStream(stream) => ("close_stream", self.number("stream", stream.0)),
            Record::Subscribe { subscription, stream, name } => {
                self.number("subscription", subscription.0).number("stream", stream.0);
                self.optional("client_id", name.as_ref().map(|name| text(&name.client_id)));
                ("subscribe", self.optional("name", name.map(|name| text(name.name))))
            }
            Record::Unsubscribe(subscription) => ("unsubscribe", self.number("subscription", subscription.0)),
            Record::Presence { subscription, offline_since } => {
                self.number("subscription", subscription.0)
                    .add("online", Field::Flag(offline_since.is_none()));
                ("presence", self.optional("offline_since", offline_since.map(Field::Number)))
            }
            Record::SnapshotPart { start, sequence, rows } => {
                self.add("start", at(start)).number("part", sequence);
                ("snapshot_part", self.number("row_bytes", rows.len() as u64))
            }
            Record::SnapshotEnd(summary) => {
                self.add("start", at(summary.start)).number("parts", summary.parts);
                ("snapshot_end", self.number("kept_segments", summary.segments.len() as u64))
            }
        };
        kind
    }

    fn message(&mut self, envelope: &Envelope, encoded: &[u8]) -> &mut Self {
        self.number("id", envelope.id).add("slots", places(&envelope.slots));
        self.optional("holder", envelope.holder.map(Field::Number));
        self.optional("expiration", Some(envelope.expiration).filter(|&at| at != 0).map(Field::Number));
        self.optional("first_written", envelope.moved.map(|moved| at(moved.origin.start())));
        match decode_message(encoded) {
            Ok(message) => {
                self.add("destination", text(&message.destination)).add("message_id", text(&message.id));
                self.number("body_bytes", message.body.as_ref().map_or(0, |body| body.len() as u64))
            }
            Err(cause) => self.add("damage", text(cause)),
        }
    }

    fn add(&mut self, name: &'static str, value: Field) -> &mut Self {
        self.optional(name, Some(value))
    }

    fn number(&mut self, name: &'static str, value: impl Into<u64>) -> &mut Self {
        self.add(name, Field::Number(value.into()))
    }

    fn optional(&mut self, name: &'static str, value: Option<Field>) -> &mut Self {
        self.fields.extend(value.map(|value| (name, value)));
        self
    }
}

fn list(survey: &Survey, visit: Visit<'_>) -> Result<()> {
    let segments = survey.segments();
    let total = segments.iter().map(|info| info.file_bytes).sum();
    let (mut passed, mut passed_bytes) = (0, 0);
    let mut emit = |entry: JournalEntry| {
        while let Some(info) = segments.get(passed).filter(|info| info.number < entry.segment) {
            (passed, passed_bytes) = (passed + 1, passed_bytes + info.file_bytes);
        }
        visit(&entry, passed_bytes + entry.offset, total)
    };
    let (mut scan, mut ends_in_damage) = (survey.scan(Position::START), false);
    while let Some(item) = scan.next_item()? {
        ends_in_damage = matches!(item, Item::Damage(_));
        let flow = match item {
            Item::Group(group) => group.records().map(JournalEntry::of_record).try_for_each(&mut emit),
            Item::Fragment(group) => {
                group.records().map(JournalEntry::of_record).try_for_each(|mut entry| {
                    entry.add("in_damaged_group", Field::Flag(true));
                    emit(entry)
                })
            }
            Item::Damage(damage) => emit(JournalEntry::of_damage(&damage)),
            Item::Gap(gap) => {
                let fields = vec![("last_segment", Field::Number(*gap.end()))];
                emit(JournalEntry { segment: *gap.start(), offset: 0, length: 0, kind: "gap", fields })
            }
        };
        if flow.is_break() {
            return Ok(());
        }
    }
    if let Some(damage) = survey.end()?.lost.filter(|_| !ends_in_damage) {
        let _ = emit(JournalEntry::of_damage(&damage));
    }
    Ok(())
}

fn text(value: impl ToString) -> Field {
    Field::Text(value.to_string())
}

fn hex(key: &[u8]) -> Field {
    Field::Text(key.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn at(Position { segment, offset }: Position) -> Field {
    Field::At { segment, offset }
}

fn places(slots: &[Slot]) -> Field {
    Field::Slots(
        slots.iter().map(|&Slot { stream, lane, number }| Place { stream: stream.0, lane, number }).collect(),
    )
}

impl fmt::Display for JournalEntry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{} {} length={}", self.segment, self.offset, self.kind, self.length)?;
        self.fields.iter().try_for_each(|(name, value)| match value {
            Field::Number(number) => write!(out, " {name}={number}"),
            Field::Flag(flag) => write!(out, " {name}={flag}"),
            Field::Text(text) => write!(out, " {name}={text:?}"),
            Field::At { segment, offset } => write!(out, " {name}={segment}:{offset}"),
            Field::Slots(slots) => {
                let slots: Vec<_> =
                    slots.iter().map(|it| format!("{}/{}/{}", it.stream, it.lane, it.number)).collect();
                write!(out, " {name}=[{}]", slots.join(","))
            }
        })
    }
}

impl Serialize for JournalEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in [("segment", self.segment), ("offset", self.offset), ("length", self.length)] {
            map.serialize_entry(name, &value)?;
        }
        map.serialize_entry("kind", self.kind)?;
        self.fields.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}
