//! The things that the core keeps, each with the operations that concern it alone.

mod connection;
mod consumer;
mod lane;
mod reader;
mod stream;
mod subscription;

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::{Index, IndexMut};

pub(crate) use connection::LinkId;
pub(super) use connection::{Connection, Hindrance};
pub(super) use consumer::{Consumer, ConsumerId, InFlight};
pub(super) use lane::{Lane, SpilledPage, Usage};
pub(super) use reader::Reader;
pub(super) use stream::{LaneIndex, Stream};
pub(super) use subscription::{Place, Subscription};

/// Things by the ids that the core gave them. Indexing states that the thing must exist.
///
/// The hash has a fixed seed, so that a simulation repeats exactly; clients choose none of the keys.
pub(super) struct Table<K, V>(HashMap<K, V, foldhash::fast::FixedState>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K, V> std::ops::Deref for Table<K, V> {
    type Target = HashMap<K, V, foldhash::fast::FixedState>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> std::ops::DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Hash + Eq, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.0[&key]
    }
}

impl<K: Hash + Eq, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        self.0.get_mut(&key).expect("the core refers only to things that it keeps")
    }
}
