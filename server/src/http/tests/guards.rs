//! What the server refuses, and how.

use super::harness::Site;
use crate::Server;
use crate::config::{Config, HttpConfig};
use crate::http::intake::MAX_BODY_BYTES;

#[test]
fn an_unknown_path_or_method_is_refused_in_json_with_security_headers() {
    let site = Site::start();
    assert_eq!(site.get("/nothing").refusal(), "404 not_found");
    for path in ["/health", "/openapi.json"] {
        let answer = site.delete(path);
        assert_eq!(answer.refusal(), "405 method_not_allowed");
        assert_eq!(answer.header("allow"), Some("GET,HEAD"));
        assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
        assert!(answer.header("content-security-policy").unwrap().starts_with("default-src 'self'"));
    }
}

#[test]
fn a_name_that_another_site_points_here_is_refused_unless_it_is_listed() {
    let site = Site::with(|config| config.http.as_mut().unwrap().host_names = vec!["mq.example".into()]);
    let status = |path, host| site.send("GET", path, &[("Host", host)], b"").status;
    for host in ["localhost:8161", "127.0.0.1", "[::1]:8161", "MQ.example:443"] {
        assert_eq!(status("/openapi.json", host), 200, "{host}");
    }
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example", "a@localhost", ""] {
        assert_eq!((status("/openapi.json", host), status("/nothing", host)), (403, 403), "{host}");
        assert_eq!((status("/health", host), status("/ready", host)), (200, 200), "{host}");
    }
}

#[test]
fn a_body_beyond_the_limit_is_refused_before_it_is_sent() {
    let length = (MAX_BODY_BYTES + 1).to_string();
    let answer = Site::start().send("POST", "/api/v1/queues/q/messages", &[("Content-Length", &length)], b"");
    assert_eq!(answer.refusal(), "413 too_large");
}

#[tokio::test]
async fn a_taken_port_stops_the_start_only_if_it_was_asked_for() {
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let http = HttpConfig::from_address(&other.local_addr().unwrap().to_string());
    let mut config = Config { connectors: Vec::new(), http, ..Config::default() };
    assert!(Server::bind(&config).unwrap_err().to_string().contains("another port"));

    config.http.as_mut().unwrap().optional = true;
    assert_eq!(Server::bind(&config).unwrap().http(), None);
}
