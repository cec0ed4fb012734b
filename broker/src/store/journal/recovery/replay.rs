//! Applies the journal from a point to its end.
//!
//! Invariant: nothing is passed over. Synced records that are damaged or gone stop the start, since nobody
//! can tell what they said.

use cairn_journal::{Damage, DamageKind, Item, Position, Survey};

use crate::store::journal::error::{Error, Result};
use crate::store::journal::record::Record;
use crate::store::journal::state::State;

/// About a second of reading.
const BYTES_PER_REPORT: u64 = 1 << 30;

/// Logs how far a long scan has come.
pub(super) struct Progress {
    action: &'static str,
    last_segment: u64,
    bytes: u64,
}

impl Progress {
    pub(super) fn new(action: &'static str, last_segment: u64) -> Self {
        Self { action, last_segment, bytes: 0 }
    }

    pub(super) fn advance(&mut self, from: Position, to: Position) {
        let before = self.bytes / BYTES_PER_REPORT;
        self.bytes += u64::from(to.offset - from.offset);
        if self.bytes / BYTES_PER_REPORT > before {
            let Self { action, last_segment, bytes } = *self;
            tracing::info!("{action}: {} GiB read, at segment {} of {last_segment}", bytes >> 30, to.segment);
        }
    }
}

/// Decodes a record. `None` is one that may be passed over.
pub(super) fn decode<'a>(
    survey: &Survey,
    mut record: cairn_journal::Record<'a>,
) -> Result<Option<Record<'a>>> {
    Record::decode(record.tag, &mut record.payload).map_err(|cause| {
        let file = survey.segment(record.location.segment).map(|info| info.file.clone()).unwrap_or_default();
        Error::Record { file, offset: record.location.offset, cause }
    })
}

/// The damage that an item stands for, unless it costs no record.
pub(super) fn loss(survey: &Survey, item: Item<'_>) -> Option<Damage> {
    match item {
        Item::Damage(damage) if damage.kind == DamageKind::Header => {
            tracing::warn!("{damage}. No record is lost by that");
            None
        }
        Item::Damage(damage) => Some(damage),
        Item::Gap(segments) => survey.fault(*segments.start()),
        // The damage that made a fragment is an item of its own.
        Item::Group(_) | Item::Fragment(_) => None,
    }
}

pub(super) fn replay(state: &mut State, survey: &Survey, from: Position) -> Result<()> {
    let mut progress =
        Progress::new("replaying the journal", survey.segments().last().map_or(0, |info| info.number));
    let mut scan = survey.scan(from);
    while let Some(item) = scan.next_item()? {
        if let Item::Group(group) = item {
            for record in group.records() {
                decode(survey, record)?.map_or(Ok(()), |decoded| state.apply(&decoded, record.location))?;
            }
            progress.advance(group.start(), group.end());
        } else if let Some(damage) = loss(survey, item) {
            return Err(damage.into());
        }
    }
    survey.end()?.lost.map_or(Ok(()), |damage| Err(damage.into()))
}
