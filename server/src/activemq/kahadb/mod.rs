//! Reads KahaDB, the files in which ActiveMQ keeps its messages. Nothing is opened for writing.
//!
//! Opening replays the journal and keeps a location and a hash for each pending message. Reading then fetches
//! the messages one by one.

mod command;
mod delivery;
mod folder;
mod index;
mod inspection;
mod journal;
mod ledger;
mod multi;
mod pages;
mod protobuf;
mod replay;
mod scheduler;
mod store;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use self::delivery::Places;
pub use self::folder::is_kahadb;
pub use self::inspection::{Basis, Damage, FileReport, Holder, StoreReport};
pub use self::scheduler::Scheduler;
use self::store::Store;
use super::{Frames, Item, Outline, Source, SourceError};

/// A KahaDB or mKahaDB message store.
#[derive(Debug)]
pub struct KahaDb {
    stores: Vec<(Store, Places)>,
    outline: Outline,
}

impl KahaDb {
    /// Finds out what is pending in `directory`, unless ActiveMQ has it open. Damage is no error here: reading
    /// reports it.
    pub fn open(directory: &Path) -> Result<Self, SourceError> {
        let parts = folder::stores(directory).map_err(|cause| folder::unreadable(directory, &cause))?;
        if parts.is_empty() {
            return Err(SourceError::new(format!(
                "{} is not a KahaDB message store. Name the folder that holds db.data and the db-N.log files, \
                 which is usually data/kahadb",
                directory.display()
            )));
        }
        if parts == [directory] && directory.join(folder::OUTCOMES).is_dir() {
            return Err(SourceError::new(format!(
                "{} holds both a KahaDB and, in its folders, an mKahaDB. Move db.data and the db-N.log files to a \
                 folder of their own, and import the store that ActiveMQ used last",
                directory.display()
            )));
        }
        let refuse_if_open =
            || parts.iter().map(|part| &**part).chain([directory]).try_for_each(folder::refuse_if_open);
        refuse_if_open()?;
        let mut stores = parts.iter().map(|part| Store::read(part)).collect::<Result<Vec<_>, _>>()?;
        // A standby may have taken over in the meantime.
        refuse_if_open()?;
        if parts != [directory] {
            multi::settle(directory, &mut stores)?;
        }
        Ok(Self::outlined(stores))
    }

    /// What each store holds, and who keeps each of its journal files on disk. Reading empties the stores.
    pub fn inspect(&self) -> Vec<StoreReport> {
        self.stores.iter().map(|(store, _)| StoreReport::of(store)).collect()
    }

    fn outlined(stores: Vec<Store>) -> Self {
        let mut outline = Outline::default();
        let (mut queues, mut branches, mut names) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
        let mut placed = Vec::new();
        for mut store in stores {
            let (mut places, mut frames) = (Places::new(), Frames::new(store.openwire));
            for (destination, shelf) in &store.ledger.shelves {
                outline.items += shelf.messages.len() as u64;
                queues.extend((!ledger::is_topic(destination)).then(|| destination.clone()));
                for (&key, subscriber) in &shelf.subscribers {
                    match frames.subscription(&subscriber.info) {
                        // A wildcard subscription has a record in each topic.
                        Ok(subscription) => {
                            let place = *names.entry(subscription.name.clone()).or_insert_with(|| {
                                outline.subscriptions.push(subscription);
                                outline.subscriptions.len() - 1
                            });
                            places.insert((destination.clone(), key), place);
                        }
                        Err(cause) => store.remarks.push(Item::Loss(format!(
                            "{}: the subscription {} to {destination} cannot be read: {cause}. Its messages: {}",
                            store.directory.display(),
                            subscriber.key,
                            subscriber.pending.len()
                        ))),
                    }
                }
            }
            branches.extend(store.prepared.keys().cloned().map(Arc::new));
            placed.push((store, places));
        }
        outline.queues.extend(queues);
        outline.branches.extend(branches);
        Self { stores: placed, outline }
    }
}

impl Source for KahaDb {
    fn outline(&self) -> Outline {
        self.outline.clone()
    }

    fn read(&mut self, take: &mut dyn FnMut(Item) -> Result<(), SourceError>) -> Result<(), SourceError> {
        let branches = &self.outline.branches;
        self.stores
            .drain(..)
            .try_for_each(|(store, places)| delivery::deliver(store, &places, branches, take))
    }
}
