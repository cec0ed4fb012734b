//! The routes of the console.

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
}
