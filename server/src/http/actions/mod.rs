//! The routes of the actions.

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
}
