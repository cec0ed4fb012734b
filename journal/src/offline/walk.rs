//! Goes through one segment, and tells a torn tail from damage.
//!
//! Invariant: a break in the records is a torn tail only if nothing shows that it was ever synced.
//!
//! | The break lies | Verdict |
//! | --- | --- |
//! | in a segment that has a successor | damage |
//! | before the offset in `journal.meta`, or the one that the caller knows | damage |
//! | before the offset that a later marker calls synced | damage |
//! | before a block that the disk cannot read | damage |
//! | anywhere else | the journal ends before the broken group |

use cairn_disk::Access;

use super::cursor::{Beyond, Cursor, Found};
use super::survey::{Condition, End, SegmentInfo, Survey};
use crate::error::Context;
use crate::format::frame::{ALIGNMENT, FRAME_BYTES, Seed};
use crate::format::header::{HEADER_BYTES, Header};
use crate::{Damage, DamageKind, Position, Result};

/// How much is taken for a torn write where not even its first frame arrived.
const GARBAGE_BYTES: u64 = 4096;

pub(super) enum Step {
    Records(Run),
    Damage(Damage),
    End,
}

/// Consecutive good records of one group, which the cursor holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) has_start: bool,
    pub(super) has_end: bool,
}

#[derive(Debug)]
pub(super) struct Walk<'a> {
    survey: &'a Survey,
    pub(super) info: &'a SegmentInfo,
    pub(super) cursor: Cursor,
    pub(super) at: u64,
    is_newest: bool,
    /// A break before this offset is damage.
    synced: u64,
    torn_end: u64,
    is_over: bool,
    is_sealed: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn open(
        survey: &'a Survey,
        info: &'a SegmentInfo,
        from: u32,
        buffer: Vec<u8>,
    ) -> Result<Self> {
        let file = survey.dir.open_existing(&info.file, Access::Read)?;
        let file = file.ok_or_else(|| survey.dir.no_segment(info.number))?;
        let is_newest = info.number == survey.newest();
        let size = file.size().context("measure", &info.file)?;
        let limit = info.data_end.map_or(size, |end| size.min(end.into()));
        let seed = Seed::new(survey.store_id(), info.number);
        let cursor = Cursor::new(file, info.file.clone(), seed, limit, buffer);
        let synced = match info.data_end {
            _ if is_newest => survey.known_synced(info.number).into(),
            Some(end) => end.into(),
            None => u64::MAX,
        };
        let at = from.max(HEADER_BYTES).into();
        Ok(Self {
            survey,
            info,
            cursor,
            at,
            is_newest,
            synced,
            torn_end: 0,
            is_over: false,
            is_sealed: false,
        })
    }

    pub(super) fn step(&mut self) -> Result<Step> {
        while !self.is_over {
            let start = self.at;
            if self.info.data_end.is_some_and(|end| start == u64::from(end)) {
                break;
            }
            let mut run = Run { start, end: start, has_start: false, has_end: false };
            while let Found::Record(frame) = self.cursor.record(start, run.end) {
                if run.end == start {
                    run.has_start = frame.starts_group();
                } else if frame.starts_group() {
                    break;
                }
                if frame.is_control() {
                    (self.is_over, self.is_sealed) = (frame.is_seal(), frame.is_seal());
                    if frame.is_marker() {
                        self.synced = self.synced.max(self.cursor.marked(start));
                    }
                    if !self.is_over {
                        self.at += frame.length();
                    }
                    break;
                }
                run.end += frame.length();
                run.has_end = frame.ends_group();
                if run.has_end {
                    break;
                }
            }
            if self.is_over || self.at > start {
                continue;
            }
            if !run.has_end && self.is_newest && start >= self.synced {
                self.judge_break(run.end)?;
            } else if run.end > start {
                self.at = run.end;
                return Ok(Step::Records(run));
            } else {
                return self.pass_damage().map(Step::Damage);
            }
        }
        Ok(Step::End)
    }

    /// Either ends the walk, or raises `synced` above the break so that the next try reports it.
    fn judge_break(&mut self, broken: u64) -> Result<()> {
        let beyond = self.look_beyond(broken);
        if beyond.synced > self.at {
            self.synced = beyond.synced;
            // A live writer may have filled the break since it was read.
            self.cursor.forget();
        } else {
            self.ensure_not_reused()?;
            self.torn_end = beyond.last_end.max(broken);
            self.is_over = true;
        }
        Ok(())
    }

    fn look_beyond(&mut self, broken: u64) -> Beyond {
        let mut last = self.survey.beyond.lock();
        if let Some((_, beyond)) = last.filter(|&(from, _)| from == broken) {
            return beyond;
        }
        // Records beyond the reach show that journal.meta is older than the segment.
        let reach = self.survey.meta_of(self.info.number).map(|meta| u64::from(meta.reach));
        let reach = reach.filter(|&reach| reach >= broken).unwrap_or(self.cursor.limit);
        let beyond = self.cursor.look_beyond(broken..reach);
        *last = Some((broken, beyond));
        beyond
    }

    fn pass_damage(&mut self) -> Result<Damage> {
        self.ensure_not_reused()?;
        let (start, limit) = (self.at, self.cursor.limit);
        let from = match self.cursor.record(start, start) {
            Found::BadPayload(frame) => start + frame.length(),
            _ => start + 1,
        };
        let next = self.cursor.next_record(from..self.synced.min(limit));
        let end = next.unwrap_or(if self.synced == u64::MAX { limit } else { self.synced }).max(start);
        self.at = end;
        self.is_over = next.is_none() && !self.is_newest;
        let unreadable = &self.cursor.unreadable;
        let kind = if end > limit || start >= limit {
            DamageKind::Truncated
        } else if unreadable.start < end && start < unreadable.end {
            DamageKind::Unreadable
        } else {
            DamageKind::Checksum
        };
        Ok(self.survey.dir.damage(self.info.number, start, end - start, kind))
    }

    /// A live journal takes a retired segment's name away before it changes a byte of the file.
    fn ensure_not_reused(&self) -> Result<()> {
        let (dir, number) = (&self.survey.dir, self.info.number);
        let is_reused = dir.open_existing(&self.info.file, Access::Read)?.is_none()
            || (self.info.condition == Condition::Sound
                && Header::read(&*self.cursor.file, &self.cursor.path)?.is_some_and(|h| h.segment != number));
        if is_reused { Err(dir.no_segment(number)) } else { Ok(()) }
    }

    /// Describes the end of the newest segment, once the walk has reached it.
    pub(super) fn end(mut self, mut lost: Option<Damage>) -> End {
        let (at, limit) = (self.at, self.cursor.limit);
        if at > limit && lost.is_none() {
            lost = Some(self.survey.dir.damage(self.info.number, limit, at - limit, DamageKind::Truncated));
        }
        // Every write ends with a frame of zeros, so anything else here is what a later write left.
        let garbage = at..(at + GARBAGE_BYTES).min(limit);
        if self.torn_end == at && !garbage.is_empty() && self.cursor.load(garbage.clone()) {
            let bytes = self.cursor.bytes(garbage);
            if bytes.iter().take(FRAME_BYTES).any(|&byte| byte != 0) {
                self.torn_end += bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1);
            }
        }
        let offset = u32::try_from(at.next_multiple_of(ALIGNMENT as u64)).unwrap_or(u32::MAX);
        End {
            position: Position { segment: self.info.number, offset },
            torn_bytes: self.torn_end.saturating_sub(offset.into()),
            lost,
            is_sealed: self.is_sealed,
            synced: self.synced.min(at) as u32,
        }
    }
}
