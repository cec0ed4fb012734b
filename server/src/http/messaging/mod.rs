//! The routes of sending and receiving.

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
}
