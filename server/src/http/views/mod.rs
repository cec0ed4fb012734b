//! The routes of the views.

use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
}
