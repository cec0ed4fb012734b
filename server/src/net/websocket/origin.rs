//! Which web pages may connect. A browser lets any page open a WebSocket to any address that its user can reach,
//! and only names the page's site in `Origin`.

use std::net::IpAddr;

#[derive(Debug)]
pub(super) struct Origins {
    /// In lower case.
    listed: Vec<String>,
    trusts_own_host: bool,
}

impl Origins {
    pub(super) fn new(listed: Vec<String>, listens_on: IpAddr) -> Self {
        // Any site can point its own name at the loopback address, and so be "the same host".
        Self { listed, trusts_own_host: !listens_on.is_loopback() }
    }

    /// Takes the values of the `Origin` and `Host` headers.
    pub(super) fn allow(&self, origin: &str, host: &str) -> bool {
        let origin = origin.to_ascii_lowercase();
        if self.listed.iter().any(|listed| listed == "*" || *listed == origin) {
            return true;
        }
        let Some(site) = origin.split_once("://").map(|(_, authority)| host_name(authority)) else {
            return false;
        };
        site == "localhost"
            || site.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            || (self.trusts_own_host && !site.is_empty() && site.eq_ignore_ascii_case(host_name(host)))
    }
}

/// Without the port, and without the brackets of an IPv6 address.
fn host_name(authority: &str) -> &str {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    };
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(listed: &[&str], address: [u8; 4]) -> Origins {
        Origins::new(listed.iter().map(|site| site.to_string()).collect(), address.into())
    }

    #[test]
    fn by_default_only_pages_of_loopback_and_of_the_brokers_own_host_may_connect() {
        for (origin, allowed) in [
            ("http://localhost:3000", true),
            ("https://127.0.0.1", true),
            ("http://[::1]:8080", true),
            ("http://[::1]", true),
            ("https://MQ.example", true),
            ("http://mq.example:8080", true),
            ("https://other.example", false),
            ("https://mq.example.other.example", false),
            ("http://localhost.other.example", false),
            ("http://127.0.0.1.other.example", false),
            ("http://localhost:1@other.example", false),
            ("null", false),
            ("", false),
        ] {
            assert_eq!(origins(&[], [0; 4]).allow(origin, "mq.example:61614"), allowed, "{origin}");
        }
    }

    #[test]
    fn a_site_that_points_its_name_at_loopback_is_not_the_same_host() {
        assert!(!origins(&[], [127, 0, 0, 1]).allow("http://other.example", "other.example:61614"));
    }

    #[test]
    fn a_listed_site_must_match_in_scheme_and_port_too() {
        let listed = origins(&["https://app.example"], [0; 4]);
        assert!(listed.allow("https://app.example", "mq"));
        assert!(!listed.allow("http://app.example", "mq") && !listed.allow("https://app.example:8443", "mq"));
        assert!(origins(&["*"], [0; 4]).allow("null", "mq"));
    }
}
