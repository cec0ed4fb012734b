//! Transactions: sends and acknowledgements that take effect together, in one atomic commit.
//!
//! Invariant: a transaction that lost any step cannot commit. Clients do not wait for the steps, so the
//! commit is their first chance to hear of it.

use std::sync::Arc;

use super::admission::Stop;
use super::pipeline::append;
use super::state::{ConsumerId, InFlight, LinkId};
use super::{Core, limits};
use crate::link::{Delivered, Refusal, RefusalKind, TransactionId};
use crate::message::Message;
use crate::store::{Change, Commit};

#[derive(Default)]
pub(super) struct Transaction {
    sends: Vec<Arc<Message>>,
    /// The size of `sends`.
    bytes: u64,
    /// It owns these, so that they outlive their consumers.
    acks: Vec<(ConsumerId, InFlight)>,
    /// Why it can only roll back.
    doom: Option<String>,
}

impl Transaction {
    fn check_size(&self) -> Result<(), Refusal> {
        limits::check(self.sends.len() + self.acks.len(), limits::TRANSACTION_STEPS, "steps in a transaction")
    }
}

impl Core {
    pub(super) fn begin(&mut self, link: LinkId, id: &TransactionId) -> Result<(), Refusal> {
        let transactions = &mut self.connections[link].transactions;
        if !transactions.contains_key(id) {
            if matches!(id, TransactionId::Xa(_)) {
                return Err(Refusal::new(RefusalKind::Unsupported, "XA transactions are not supported"));
            }
            limits::check(transactions.len(), limits::TRANSACTIONS_PER_CONNECTION, "open transactions")?;
            transactions.insert(id.clone(), Transaction::default());
        }
        Ok(())
    }

    fn transaction(&mut self, link: LinkId, id: &TransactionId) -> Result<&mut Transaction, Refusal> {
        let unknown = || Refusal::new(RefusalKind::UnknownTransaction, format!("{id} is not open"));
        self.connections[link].transactions.get_mut(id).ok_or_else(unknown)
    }

    pub(super) fn send_in_transaction(
        &mut self,
        link: LinkId,
        id: &TransactionId,
        message: &Arc<Message>,
    ) -> Result<(), Stop> {
        let (bytes, limit) = (message.size() as u64, self.config.memory_limit);
        let mut verdict = self.check_sendable(&message.destination);
        if self.memory + bytes > limit {
            let reason = format!("open transactions have reached the memoryUsage limit of {limit} bytes");
            verdict = Err(Refusal::new(RefusalKind::NoSpace, reason));
        }
        let transaction = self.transaction(link, id)?;
        if let Err(refusal) = verdict.and_then(|()| transaction.check_size()) {
            transaction.doom.get_or_insert_with(|| refusal.reason.clone());
            return Err(refusal.into());
        }
        transaction.sends.push(message.clone());
        transaction.bytes += bytes;
        self.memory += bytes;
        Ok(())
    }

    pub(super) fn ack_in_transaction(
        &mut self,
        link: LinkId,
        id: &TransactionId,
        consumer: ConsumerId,
        deliveries: impl Iterator<Item = InFlight>,
    ) {
        let Ok(transaction) = self.transaction(link, id) else { return };
        let verdict = transaction.check_size();
        transaction.acks.extend(deliveries.map(|delivery| (consumer, delivery)));
        if let Err(refusal) = verdict {
            transaction.doom.get_or_insert(refusal.reason);
            let acks = std::mem::take(&mut transaction.acks);
            self.undo_acks(acks);
        }
    }

    /// The transaction has acknowledged a delivery that its consumer does not hold. Unless that is a
    /// repeat, the message may be with another consumer by now, and committing would process it twice.
    pub(super) fn doubt_ack(&mut self, link: LinkId, id: &TransactionId, named: &Delivered) {
        let Ok(transaction) = self.transaction(link, id) else { return };
        if !transaction.acks.iter().rev().any(|(_, delivery)| delivery.tag == named.tag) {
            let reason = "it acknowledges a message that this connection does not hold, as after a failover";
            transaction.doom.get_or_insert_with(|| reason.to_owned());
        }
    }

    pub(super) fn commit(&mut self, link: LinkId, id: &TransactionId) -> Result<(), Stop> {
        let transaction = std::mem::take(self.transaction(link, id)?);
        match self.try_commit(link, &transaction) {
            Ok(()) => {
                self.connections[link].transactions.remove(id);
                self.memory -= transaction.bytes;
                self.room_changed = true;
                Ok(())
            }
            Err(Stop::Refused(refusal)) => {
                self.connections[link].transactions.remove(id);
                self.undo(transaction);
                Err(Refusal::new(RefusalKind::RolledBack, format!("{id} was rolled back: {refusal}")).into())
            }
            Err(shortage) => {
                *self.transaction(link, id)? = transaction;
                Err(shortage)
            }
        }
    }

    fn try_commit(&mut self, link: LinkId, transaction: &Transaction) -> Result<(), Stop> {
        if let Some(reason) = &transaction.doom {
            return Err(Refusal::new(RefusalKind::RolledBack, reason).into());
        }
        let sender = self.connections[link].spec.as_ref().map(|spec| spec.identity().clone());
        let mut routed = Vec::with_capacity(transaction.sends.len());
        for message in &transaction.sends {
            if !self.is_resent(link, message) {
                routed.push(self.route(message, sender.as_ref())?);
            }
        }
        let cost: u64 = routed.iter().map(|routed| routed.cost()).sum();
        // Acknowledgements alone need no room: they are how a full store is emptied.
        if cost > 0 {
            self.pipeline.admit(cost + transaction.acks.len() as u64 * Change::SMALL_COST)?;
        }

        let mut commit = Commit::with_capacity(routed.len() + 1);
        let publications: Vec<_> = routed.into_iter().map(|routed| self.place(routed, &mut commit)).collect();
        for (_, delivery) in &transaction.acks {
            if let Some(change) = self.consume(delivery.place) {
                append(&mut commit, change);
            }
        }
        self.remember_sent(link, &transaction.sends, &mut commit);
        self.commit_and_publish(link, commit, publications);
        Ok(())
    }

    /// Rolling back what is not open is no error: a failed commit has done it already.
    pub(super) fn rollback(&mut self, link: LinkId, id: &TransactionId) {
        if let Some(transaction) = self.connections[link].transactions.remove(id) {
            self.undo(transaction);
        }
    }

    pub(super) fn undo(&mut self, transaction: Transaction) {
        self.memory -= transaction.bytes;
        self.room_changed = true;
        self.undo_acks(transaction.acks);
    }

    /// The client redelivers after a rollback, so the deliveries go back to their consumers if those remain.
    fn undo_acks(&mut self, mut acks: Vec<(ConsumerId, InFlight)>) {
        for (_, delivery) in &mut acks {
            delivery.rollbacks = delivery.rollbacks.saturating_add(1);
            self.record_redeliveries(
                delivery.place,
                delivery.redeliveries.saturating_add(delivery.rollbacks),
            );
        }
        acks.sort_by_key(|(consumer, _)| *consumer);
        while let Some(&(id, _)) = acks.last() {
            let own =
                acks.drain(acks.partition_point(|(other, _)| *other < id)..).map(|(_, delivery)| delivery);
            match self.consumers.get_mut(&id) {
                Some(consumer) => consumer.restore(own),
                None => own.for_each(|delivery| self.give_back(&delivery, true)),
            }
        }
    }
}
