//! Producers, which the broker knows only in order to tell when they have closed.

use std::sync::Arc;

use super::state::LinkId;
use super::{Core, limits};
use crate::link::Refusal;
use crate::message::{Destination, EndpointId};

impl Core {
    pub(super) fn add_producer(
        &mut self,
        link: LinkId,
        id: &Arc<EndpointId>,
        destination: Option<&Destination>,
    ) -> Result<(), Refusal> {
        destination.into_iter().try_for_each(|destination| self.check_sendable(destination))?;
        for member in destination.into_iter().flat_map(Destination::members) {
            // As in ActiveMQ. If that fails, a send says why.
            if !member.is_temporary() && !self.virtuals.is_virtual(&member) {
                let _ = self.use_destination(&member);
            }
        }
        let connection = &mut self.connections[link];
        limits::check(
            connection.producers.len(),
            limits::PRODUCERS_PER_CONNECTION,
            "producers on a connection",
        )?;
        connection.producers.insert(id.clone(), destination.cloned());
        connection.announces_producers = true;
        self.advise_producer_added(id, destination);
        Ok(())
    }

    pub(super) fn remove_producer(&mut self, link: LinkId, id: &Arc<EndpointId>) {
        if self.connections[link].producers.remove(id).is_some() {
            self.advise_producer_removed(id);
        }
        self.resends.finish(id);
    }
}
