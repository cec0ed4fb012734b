//! Finds the next message for one consumer: by priority, then by age, among those that are for it.

use super::Core;
use super::dead_letter::Cause;
use super::state::{LaneIndex, Place};
use crate::store::{Entry, SubscriptionId};

pub(super) enum Next {
    Message(Place, Entry),
    /// It must be read from the store first.
    Absent(Place),
    Nothing,
}

enum Verdict {
    Take,
    Pass,
    Condemn(Cause),
}

impl Core {
    pub(super) fn choose(&mut self, id: SubscriptionId, turn: usize) -> Next {
        loop {
            let (place, entry) = match self.first_for(id, turn) {
                Next::Message(place, entry) => (place, entry),
                other => return other,
            };
            match self.judge(turn, place, &entry) {
                Verdict::Take => return Next::Message(place, entry),
                Verdict::Condemn(cause) if !self.subscriptions[id].readers[turn].is_browser() => {
                    self.condemn(place, cause);
                }
                _ => self.subscriptions[id].readers[turn].pass(place.lane, place.number),
            }
        }
    }

    /// Merges the lanes.
    fn first_for(&mut self, id: SubscriptionId, turn: usize) -> Next {
        let subscription = &mut self.subscriptions[id];
        let stream = &self.streams[subscription.stream];
        let rank = |index: LaneIndex| {
            stream.lanes[index].priority * u8::from(stream.policy.dispatch.prioritized_messages)
        };
        let heads: smallvec::SmallVec<[(LaneIndex, u64); 4]> = (stream.lanes.iter().enumerate())
            .filter_map(|(index, lane)| Some((index, subscription.head(turn, index, lane)?)))
            .collect();
        let top = heads.iter().map(|&(index, _)| rank(index)).max();
        let place = |lane, number| Place { subscription: id, lane, number };
        let mut best: Option<(LaneIndex, &Entry)> = None;
        for &(index, number) in heads.iter().filter(|&&(index, _)| Some(rank(index)) == top) {
            let Some(entry) = subscription.find(index, &stream.lanes[index], number) else {
                return Next::Absent(place(index, number));
            };
            if best.is_none_or(|(_, best)| entry.id < best.id) {
                best = Some((index, entry));
            }
        }
        best.map_or(Next::Nothing, |(index, entry)| Next::Message(place(index, entry.number), entry.clone()))
    }

    fn judge(&mut self, turn: usize, place: Place, entry: &Entry) -> Verdict {
        let message = &entry.message;
        if message.has_expired(self.now) {
            return Verdict::Condemn(Cause::Expired);
        }
        let subscription = &mut self.subscriptions[place.subscription];
        let (stream, reader) = (&self.streams[subscription.stream], &subscription.readers[turn]);
        // A stored topic stream has chosen already, unless it could not read the properties.
        if let Some(selector) =
            reader.selector.as_ref().or(stream.selector.as_ref().filter(|_| stream.stored))
        {
            let returned = subscription.redeliveries.get(&(place.lane, place.number));
            let redeliveries = returned.unwrap_or(&entry.redeliveries).saturating_add(message.redeliveries);
            match selector.matches(message, stream.source_of(message), redeliveries) {
                Ok(false) if reader.selector.is_some() => return Verdict::Pass,
                // A dead letter has nowhere to go, and waits for a consumer without a selector.
                Err(_) if reader.selector.is_some() && self.burials.is_graveyard(&stream.key.destination) => {
                    return Verdict::Pass;
                }
                Err(error) => return Verdict::Condemn(Cause::Poison(Some(error.to_string().into()))),
                Ok(_) => {}
            }
        }
        if let (Some(group), Some(groups)) = (&message.group_id, &mut subscription.groups)
            && !reader.is_browser()
            && subscription.exclusive.is_none()
            && groups.owner(group).is_some_and(|owner| owner != reader.consumer)
        {
            groups.were_passed_over = true;
            return Verdict::Pass;
        }
        Verdict::Take
    }
}
