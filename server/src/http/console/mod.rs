//! Serves the console: a page of plain ES modules that calls the HTTP API.

mod files;
#[cfg(test)]
mod tests;

use axum::http::header;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;

use self::files::{FILES, content_type};
use super::{Operator, Routes};

/// With Trusted Types and no policy, the browser itself refuses to read any string as markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

/// `/admin` is where ActiveMQ has its console. The targets are relative, so that a proxy may add a prefix.
const REDIRECTS: [(&str, &str); 4] =
    [("/", "console/"), ("/console", "console/"), ("/admin", "console/"), ("/admin/", "../console/")];

pub(super) fn routes() -> Routes {
    let mut routes = Routes::new();
    for (from, to) in REDIRECTS {
        routes = routes.route(from, get(move |_: Operator| async move { Redirect::temporary(to) }));
    }
    for &(path, text) in FILES {
        let route = format!("/console/{}", path.trim_end_matches("index.html"));
        routes = routes.route(&route, get(move |_: Operator| async move { file(path, text) }));
    }
    routes
}

fn file(path: &'static str, text: &'static str) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, content_type(path)), (header::CONTENT_SECURITY_POLICY, POLICY)], text)
}
