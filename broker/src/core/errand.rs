//! Work for the reader's thread, and the way back for its results.

use super::Core;
use super::expiry::Step;
use super::load::Read;
use super::memory::Spill;
use super::records::RecordScan;
use super::schedule::{Findings, Query};
use crate::scratch::Scratch;
use crate::store::{Expiry, Page, Store, StoreError};

/// Errands run one at a time and in order, so a temporary file is never removed under a read.
#[derive(Debug)]
pub(crate) struct Errand(pub(super) Task);

#[derive(Debug)]
pub(super) enum Task {
    Read(Read),
    Sweep(Step),
    Spill(Spill),
    Discard(Vec<u64>),
    Jobs(Query),
    Records(RecordScan),
    /// An operation's next page. With none to read it only lets other work have its turn.
    Operation(u64, Option<Read>),
}

#[derive(Debug)]
pub(crate) struct Report(Outcome);

#[derive(Debug)]
enum Outcome {
    Loaded(Read, Option<Page>),
    Swept(Step, Vec<Expiry>),
    Spilled(Spill, Result<(), String>),
    Jobs(Findings),
    Records(RecordScan, Vec<(bytes::Bytes, bytes::Bytes)>),
    Operation(u64, Option<(Read, Option<Page>)>),
    Nothing,
}

impl Errand {
    pub(crate) fn run(self, store: &dyn Store, scratch: Option<&Scratch>) -> Result<Report, StoreError> {
        Ok(Report(match self.0 {
            Task::Read(read) => {
                let page = read.run(store, scratch)?;
                Outcome::Loaded(read, page)
            }
            Task::Sweep(step) => Outcome::Swept(step, step.run(store)?),
            Task::Spill(spill) => {
                let outcome = spill.run(scratch);
                Outcome::Spilled(spill, outcome)
            }
            Task::Jobs(query) => Outcome::Jobs(query.run(store)?),
            Task::Records(scan) => {
                let records = scan.run(store)?;
                Outcome::Records(scan, records)
            }
            Task::Operation(id, read) => {
                let page = read.as_ref().map(|read| read.run(store, scratch)).transpose()?;
                Outcome::Operation(id, read.zip(page))
            }
            Task::Discard(files) => {
                scratch.into_iter().for_each(|scratch| files.iter().for_each(|&file| scratch.remove(file)));
                Outcome::Nothing
            }
        }))
    }
}

impl Core {
    pub(crate) fn has_errands(&self) -> bool {
        !self.errands.is_empty() || !self.usage.discarded.is_empty()
    }

    pub(crate) fn next_errand(&mut self) -> Option<Errand> {
        self.queue_discards();
        self.errands.pop_front().map(Errand)
    }

    /// Their space already counts as free, so they go before anything more is written.
    pub(super) fn queue_discards(&mut self) {
        if !self.usage.discarded.is_empty() {
            self.errands.push_back(Task::Discard(std::mem::take(&mut self.usage.discarded)));
        }
    }

    pub(crate) fn report(&mut self, Report(outcome): Report) {
        match outcome {
            Outcome::Loaded(read, Some(page)) => self.loaded(&read, page),
            Outcome::Loaded(read, None) => self.failed_reads.push(read),
            Outcome::Swept(step, due) => self.swept(step, &due),
            Outcome::Spilled(spill, outcome) => self.spilled(&spill, outcome),
            Outcome::Jobs(findings) => self.found_jobs(findings),
            Outcome::Records(scan, records) => self.found_records(&scan, records),
            Outcome::Operation(id, read) => self.resume_operation(id, read),
            Outcome::Nothing => {}
        }
    }
}
