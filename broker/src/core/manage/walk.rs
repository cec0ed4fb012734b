//! Goes once through a backlog in the order of delivery, with a page of each lane that has its turn.

use std::collections::VecDeque;

use super::selector_of;
use crate::core::load::Read;
use crate::core::state::{LaneIndex, Place, Stream};
use crate::core::{Core, limits};
use crate::link::{Cursor, Handle, Mark, Pick, Refusal, RefusalKind};
use crate::selector::Selector;
use crate::store::{Entry, Page, SubscriptionId};

pub(super) struct Walk {
    pub(super) subscription: SubscriptionId,
    pub(super) selector: Option<Selector>,
    pub(super) only: Option<Handle>,
    /// Where it begins, until it has.
    after: Option<Cursor>,
    pub(super) tracks: Vec<Track>,
    is_unreadable: bool,
}

/// What is left of one lane.
pub(super) struct Track {
    pub(super) lane: LaneIndex,
    /// The first number that has not been read.
    pub(super) unread: Mark,
    /// The lane's newest number when the walk began.
    pub(super) end: u64,
    rank: u8,
    page: VecDeque<Entry>,
}

impl Track {
    fn is_done(&self) -> bool {
        self.page.is_empty() && self.unread.number > self.end
    }
}

/// What a walk comes to next.
pub(super) enum Ahead {
    Message(Found),
    Read(Read),
    /// It has copied a page from memory.
    Copied,
    End,
}

pub(super) struct Found {
    pub(super) place: Place,
    pub(super) entry: Entry,
    pub(super) handle: Handle,
    pub(super) redeliveries: u32,
    pub(super) standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Available,
    /// A consumer or a transaction has it.
    Held,
    /// It is gone, or was not picked.
    Other,
}

impl Walk {
    pub(super) fn new(subscription: SubscriptionId, pick: &Pick, after: Cursor) -> Result<Self, Refusal> {
        let only = if let Pick::One(handle) = pick { Some(*handle) } else { None };
        let selector = selector_of(pick)?;
        Ok(Self {
            subscription,
            selector,
            only,
            after: Some(after),
            tracks: Vec::new(),
            is_unreadable: false,
        })
    }

    fn begin(&mut self, stream: &Stream, after: &Cursor) {
        for (index, lane) in stream.lanes.iter().enumerate() {
            let is_here = |mark: &Mark| (mark.stored, mark.priority) == (lane.stored, lane.priority);
            let (first, end) = match self.only {
                Some(Handle { mark, .. }) if is_here(&mark) => (mark.number, mark.number.min(lane.last)),
                Some(_) => continue,
                None => (after.0.iter().find(|it| is_here(it)).map_or(1, |it| it.number), lane.last),
            };
            self.tracks.push(Track {
                lane: index,
                unread: Mark { stored: lane.stored, priority: lane.priority, number: first.max(1) },
                end,
                rank: lane.priority * u8::from(stream.policy.dispatch.prioritized_messages),
                page: VecDeque::new(),
            });
        }
    }

    /// Takes in what [`Ahead::Read`] asked for.
    pub(super) fn add(&mut self, read: &Read, page: Option<Page>) {
        self.is_unreadable = page.is_none();
        if let (Some(track), Some(page)) = (self.tracks.iter_mut().find(|it| it.lane == read.lane()), page) {
            track.page.extend(page.entries.into_iter().take_while(|entry| entry.number <= track.end));
            track.unread.number = page.through.min(track.end) + 1;
        }
    }

    /// Goes past the message that was ahead.
    pub(super) fn pass(&mut self, place: Place) {
        self.tracks.iter_mut().find(|it| it.lane == place.lane).map(|it| it.page.pop_front());
    }

    /// Where another walk would go on, unless nothing is left.
    pub(super) fn cursor(&self) -> Option<Cursor> {
        let mark = |track: &Track| {
            track.page.front().map_or(track.unread, |entry| Mark { number: entry.number, ..track.unread })
        };
        (!self.tracks.iter().all(Track::is_done)).then(|| Cursor(self.tracks.iter().map(mark).collect()))
    }
}

impl Core {
    /// Begins a walk, or makes sure that it can go on.
    pub(super) fn check_walk(&self, walk: &mut Walk) -> Result<(), Refusal> {
        let Some(subscription) = self.subscriptions.get(&walk.subscription) else {
            return Err(Refusal::new(
                RefusalKind::NotFound,
                "the queue or subscription was removed meanwhile",
            ));
        };
        if let Some(after) = walk.after.take() {
            walk.begin(&self.streams[subscription.stream], &after);
        }
        if walk.is_unreadable {
            let reason =
                "a temporary file of non-persistent messages cannot be read now; see the broker's log";
            return Err(Refusal::new(RefusalKind::IllegalState, reason));
        }
        Ok(())
    }

    /// `count` is how many messages are worth reading at once.
    pub(super) fn ahead(&self, walk: &mut Walk, count: usize) -> Ahead {
        let top = walk.tracks.iter().filter(|it| !it.is_done()).map(|it| it.rank).max();
        let has_turn = |track: &Track| Some(track.rank) == top && !track.is_done();
        if let Some(track) = walk.tracks.iter_mut().find(|it| has_turn(it) && it.page.is_empty()) {
            let count = if walk.only.is_some() { 1 } else { count };
            return self.fill(walk.subscription, track, count);
        }
        let heads =
            walk.tracks.iter().filter(|it| has_turn(it)).filter_map(|it| Some((it, it.page.front()?)));
        let first = heads.min_by_key(|(_, entry)| entry.id);
        first.map_or(Ahead::End, |(track, entry)| Ahead::Message(self.examine(walk, track, entry)))
    }

    fn fill(&self, id: SubscriptionId, track: &mut Track, count: usize) -> Ahead {
        let lane = &self.streams[self.subscriptions[id].stream].lanes[track.lane];
        let from = track.unread.number;
        if lane.stored || lane.page_of(from).is_some() {
            let place = Place { subscription: id, lane: track.lane, number: from };
            return Ahead::Read(Read::new(place, lane, count));
        }
        let mut bytes = 0;
        track.unread.number = track.end + 1;
        for entry in lane.entries_from(from).take_while(|entry| entry.number <= track.end) {
            if track.page.len() >= count || bytes >= limits::PAGE_BYTES {
                track.unread.number = entry.number;
                break;
            }
            bytes += entry.message.size();
            track.page.push_back(entry.clone());
        }
        Ahead::Copied
    }

    fn examine(&self, walk: &Walk, track: &Track, entry: &Entry) -> Found {
        let subscription = &self.subscriptions[walk.subscription];
        let stream = &self.streams[subscription.stream];
        let (index, number, message) = (track.lane, entry.number, &entry.message);
        let lane = &stream.lanes[index];
        let check = entry.id.wrapping_add(message.arrival << 20);
        let handle = Handle { mark: Mark { number, ..track.unread }, check };
        let returned = subscription.redeliveries.get(&(index, number)).unwrap_or(&entry.redeliveries);
        let redeliveries = returned.saturating_add(message.redeliveries);
        let matches =
            |it: &Selector| it.matches(message, stream.source_of(message), redeliveries) == Ok(true);
        // Only a queue's own memory says whether a non-persistent message that was taken is still unacknowledged.
        let is_pending = lane.stored || (stream.subscriptions.len() == 1 && lane.get(number).is_some());
        let standing = if walk.only.is_some_and(|it| it != handle) || !walk.selector.iter().all(matches) {
            Standing::Other
        } else if subscription.is_available(index, lane, number) {
            Standing::Available
        } else if is_pending
            && !lane.removed.contains(number)
            && !subscription.condemned.contains(index, number)
        {
            Standing::Held
        } else {
            Standing::Other
        };
        let place = Place { subscription: walk.subscription, lane: index, number };
        Found { place, entry: entry.clone(), handle, redeliveries, standing }
    }
}
