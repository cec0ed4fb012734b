//! Keeps other sites' pages out. A browser lets any page send requests to any address that its user can reach, with
//! the user's login.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::{ApiError, ApiResult, AppState, Caller};
use crate::address::Address;
use crate::config::HttpConfig;

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const SECURITY_HEADERS: [(HeaderName, &str); 6] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; \
         frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// A handler's own value stays.
pub(super) async fn add_security_headers(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn check_site(
    State(state): State<AppState>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let headers = request.headers();
    let host = text(headers, header::HOST).unwrap_or_default();
    if !state.config.http.as_ref().is_some_and(|config| is_own_host(config, host)) {
        return Err(ApiError::forbidden(
            "the Host header names neither localhost nor an IP address. Start the broker with \
             --http-host NAME for each name that it is reached by",
        ));
    }
    let has_foreign_origin = text(headers, header::ORIGIN).is_some_and(|origin| !is_at(origin, host));
    // A link from elsewhere may lead to the console.
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_cross_site = text(headers, FETCH_SITE).is_some_and(|site| site != "same-origin");
    if has_foreign_origin || (is_cross_site && !only_reads) {
        return Err(ApiError::forbidden("a page of another origin may not call this API"));
    }
    Ok(next.run(request).await)
}

/// For a GET that changes something. An image or a link makes a browser send one with no `Origin`, and over plain
/// HTTP with no `Sec-Fetch-Site` either, so a browser has to show that it comes from here.
pub(super) fn refuse_foreign_pages(headers: &HeaderMap) -> ApiResult<()> {
    let host = text(headers, header::HOST).unwrap_or_default();
    let is_browser = headers.contains_key(header::ACCEPT_LANGUAGE)
        && text(headers, header::USER_AGENT).is_some_and(|agent| agent.starts_with("Mozilla/"));
    let is_allowed = match (text(headers, FETCH_SITE), text(headers, header::REFERER)) {
        (Some(site), _) => site == "same-origin",
        (None, Some(page)) => is_at(page, host),
        // No page can add this header to a request for another origin.
        (None, None) => !is_browser || headers.contains_key("x-requested-with"),
    };
    let message = "a link or a page of another origin may not take a message. A program that calls itself a \
                   browser must send an X-Requested-With header";
    is_allowed.then_some(()).ok_or_else(|| ApiError::forbidden(message))
}

/// The console and the admin routes serve a network only with a login.
pub(super) async fn refuse_if_exposed(
    State(state): State<AppState>,
    caller: Caller,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    if !state.address.ip().to_canonical().is_loopback() {
        let Some(user) = &caller.principal else {
            return Err(ApiError::forbidden(
                "the console and the admin routes are off, because this port is open beyond loopback and no \
                 login is checked. Configure users, or use --http 127.0.0.1:8161",
            ));
        };
        if state.config.authenticator.is_guest(user) {
            let message = "beyond loopback, the console and the admin routes serve no guest; log in";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
        }
    }
    Ok(next.run(request).await)
}

/// A value that is not text is there, and equals nothing.
fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Any site can point its own name at this machine, and so become "the same origin". It cannot do that with an address.
fn is_own_host(config: &HttpConfig, host: &str) -> bool {
    let uri = format!("http://{host}");
    let Ok(Address { host, .. }) = Address::parse(&uri) else { return false };
    let mut names = config.host_names.iter().map(String::as_str).chain(["localhost", &config.host]);
    host.parse::<IpAddr>().is_ok() || names.any(|name| name == "*" || name.eq_ignore_ascii_case(host))
}

/// Either scheme will do, since a proxy in front may end TLS.
fn is_at(url: &str, host: &str) -> bool {
    let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"));
    rest.and_then(|rest| rest.split('/').next()).is_some_and(|authority| authority.eq_ignore_ascii_case(host))
}
