//! What clients do. A feature joins with a file here and a line in [`MOVES`]: it sends its requests through
//! a [`Turn`], and tells the model which holdings each one puts and takes.

pub(super) mod consuming;
mod dead_letters;
mod expiry;
pub(super) mod failover;
mod scheduling;
pub(super) mod sending;
pub(super) mod subscriptions;
mod transactions;
pub(super) mod xa;

use fastrand::Rng;

use super::client::Turn;
use super::process::pick;

type Move = fn(&mut Turn<'_>);

/// Each with its usual weight.
const MOVES: &[(Move, usize)] = &[
    (sending::send, 10),
    (consuming::open, 3),
    (consuming::close, 1),
    (consuming::acknowledge, 12),
    (transactions::advance, 6),
    (xa::advance, 3),
    (subscriptions::subscribe, 2),
    (subscriptions::unsubscribe, 1),
    (dead_letters::poison, 1),
    (expiry::send, 3),
    (failover::drop_link, 1),
    (scheduling::send, 3),
];

/// One seed's mix. Some moves are left out and some stressed, since an even mix never goes to extremes.
pub(super) struct Workload(Vec<Move>);

impl Workload {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let share = |&(one, weight): &(Move, usize)| vec![one; weight * pick(rng, &[0, 1, 2, 2, 2, 2, 4])];
        Self(MOVES.iter().flat_map(share).chain([MOVES[0].0]).collect())
    }

    pub(super) fn play(&self, turn: &mut Turn<'_>) {
        failover::connect(turn);
        pick(turn.rng, &self.0)(turn);
    }
}
