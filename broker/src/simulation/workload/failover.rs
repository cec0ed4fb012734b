//! Lost connections, and the sends that a failover client repeats after one.

use super::sending;
use crate::simulation::client::{self, Turn};
use crate::simulation::model::{Serial, Stage};

pub(in crate::simulation) fn drop_link(turn: &mut Turn<'_>) {
    if let Some(link) = turn.client.link {
        turn.core.close_link(link);
        turn.client.hang_up(turn.model);
    }
}

pub(in crate::simulation) fn connect(turn: &mut Turn<'_>) {
    if turn.client.link.is_some() {
        return;
    }
    (turn.client.link, turn.client.connected_at) = (Some(turn.core.open_link()), turn.model.tick());
    turn.tell(client::connect(turn.client.number));
    for serial in std::mem::take(&mut turn.client.unconfirmed).into_values() {
        resend(turn, serial);
    }
}

fn resend(turn: &mut Turn<'_>, serial: Serial) {
    let model = &mut *turn.model;
    let act = match (model.sent[serial].act, model.sent[serial].was_stored) {
        (Some(act), _) => act,
        // The broker must drop it, so the act puts nothing.
        (None, Some(true)) => model.begin(Stage::Repeated),
        (None, Some(false)) => {
            let act = model.begin(Stage::Repeated);
            model.send(act, serial);
            act
        }
        (None, None) => return,
    };
    model.acts[act].stage = Stage::Repeated;
    // A full broker may have turned it away unheard, and taken a later one.
    model.sent[serial].order = None;
    sending::submit(turn, serial, act);
}
