//! Local transactions.

use std::sync::Arc;

use super::Result;
use super::session::Session;
use crate::openwire::codec::{self, Command, TransactionStep};

/// Sends and acknowledgements of one connection that take effect together or not at all. Dropping it rolls it
/// back.
#[derive(Debug)]
pub struct Transaction {
    session: Arc<Session>,
    number: i64,
    ended: bool,
}

impl Transaction {
    pub(super) fn begin(session: Arc<Session>) -> Result<Self> {
        let transaction = Self { number: session.next_number(), session, ended: false };
        transaction.session.channel.tell(transaction.command(TransactionStep::Begin))?;
        Ok(transaction)
    }

    /// Returns once the broker has made it all take effect.
    pub async fn commit(self) -> Result<()> {
        self.end(TransactionStep::CommitOnePhase).await
    }

    /// Discards its sends and undoes its acknowledgements. Those messages stay with their consumer, which does
    /// not receive them again: close it to return them to the destination.
    pub async fn rollback(self) -> Result<()> {
        self.end(TransactionStep::Rollback).await
    }

    async fn end(mut self, step: TransactionStep) -> Result<()> {
        self.ended = true;
        self.session.channel.ask(self.command(step))?.await
    }

    pub(super) fn id(&self) -> codec::Transaction {
        codec::Transaction::Local { connection: Some(self.session.id.connection.clone()), value: self.number }
    }

    fn command(&self, step: TransactionStep) -> Command {
        let connection = Some(self.session.id.connection.clone());
        Command::TransactionInfo { connection, transaction: Some(self.id()), step }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.ended {
            // It fails only if the connection has ended, which rolls back too.
            let _ = self.session.channel.tell(self.command(TransactionStep::Rollback));
        }
    }
}
