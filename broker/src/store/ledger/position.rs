//! How far one subscription has come in one lane.

use std::collections::VecDeque;

use cairn_journal::Location;

use crate::store::NumberSet;
use crate::store::codec::{DecodeError, put, put_location, take, take_location};

/// The most runs of acknowledged numbers whose last message's location a position remembers.
const MAX_MARKS: usize = 4096;

/// Where a subscription stands in one lane, in terms of the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AckPosition {
    /// The last number up to which nothing is pending.
    pub through: u64,
    /// The last message up to there that the subscription acknowledged: its number, and where it was first
    /// written. That segment may have been cleaned since. After more than 4,096 gaps were open at once,
    /// this can be an earlier message until they have closed.
    pub last_acknowledged: Option<(u64, Location)>,
}

#[derive(Debug, Default)]
pub(in crate::store) struct Position {
    /// What it acknowledged or came after, and removed numbers that it has passed.
    pub(super) acked: NumberSet,
    /// The last acknowledged message of each run of `acked`, in order. A message's index entry is gone by
    /// the time that the gap before it closes.
    marks: VecDeque<(u64, Location)>,
    /// No higher number has a redelivery count, which spares most acknowledgements a search for one.
    pub(super) noted_through: u64,
}

impl Position {
    pub(super) fn after(number: u64) -> Self {
        Self { acked: NumberSet::through(number), ..Self::default() }
    }

    /// Remembers where the message `number`, which has just been acknowledged, was first written.
    pub(super) fn mark(&mut self, number: u64, origin: Location) {
        let mut at = self.marks.partition_point(|mark| mark.0 < number);
        self.marks.insert(at, (number, origin));
        let same_run = |marks: &VecDeque<(u64, Location)>, at: usize| {
            marks.get(at + 1).is_some_and(|next| self.acked.next_missing(marks[at].0) > next.0)
        };
        while same_run(&self.marks, at) {
            self.marks.remove(at);
        }
        while at > 0 && same_run(&self.marks, at - 1) {
            at -= 1;
            self.marks.remove(at);
        }
        if self.marks.len() > MAX_MARKS {
            // The lowest are needed soonest, and the highest once every gap has closed.
            self.marks.remove(MAX_MARKS - 1);
        }
    }

    pub(super) fn describe(&self, through: u64) -> AckPosition {
        let last_acknowledged = self.marks.iter().take_while(|mark| mark.0 <= through).last().copied();
        AckPosition { through, last_acknowledged }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        self.acked.encode(out);
        put(out, (self.noted_through, self.marks.len() as u64));
        for &(number, origin) in &self.marks {
            put(out, number);
            put_location(out, origin);
        }
    }

    pub(super) fn decode(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let acked = NumberSet::decode(input)?;
        let (noted_through, count): (u64, u64) = take(input)?;
        let marks =
            (0..count).map(|_| Ok((take(input)?, take_location(input)?))).collect::<Result<_, _>>()?;
        Ok(Self { acked, marks, noted_through })
    }
}
