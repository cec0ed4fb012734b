//! The parts of `scheme://host:port?query`, for those who listen and those who connect.

use std::net::Ipv6Addr;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Address<'a> {
    pub(crate) scheme: &'a str,
    /// Without the brackets of an IPv6 address.
    pub(crate) host: &'a str,
    pub(crate) port: Option<u16>,
    pub(crate) query: &'a str,
}

/// None of these repeats the URI, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum AddressError {
    #[error("expected a URI such as tcp://127.0.0.1:61616")]
    Form,
    #[error("the URI has no valid host; write it as in tcp://127.0.0.1:61616 or tcp://[::1]:61616")]
    Host,
    #[error("the URI's port is not a number from 0 to 65535")]
    Port,
    #[error("the URI must not hold a user name or password")]
    Credentials,
}

impl<'a> Address<'a> {
    pub(crate) fn parse(uri: &'a str) -> Result<Self, AddressError> {
        let (scheme, rest) = uri.trim().split_once("://").ok_or(AddressError::Form)?;
        let (authority, query) = rest.split_once('?').unwrap_or((rest, ""));
        let authority = authority.strip_suffix('/').unwrap_or(authority);
        if authority.contains('@') {
            return Err(AddressError::Credentials);
        }
        if authority.contains('/') {
            return Err(AddressError::Form);
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
            _ => (authority, None),
        };
        let is_name = |c: char| c.is_alphanumeric() || ".-_".contains(c);
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(literal) if literal.parse::<Ipv6Addr>().is_ok() => literal,
            None if !host.is_empty() && host.chars().all(is_name) => host,
            _ => return Err(AddressError::Host),
        };
        let port = port.map(str::parse).transpose().map_err(|_| AddressError::Port)?;
        Ok(Self { scheme, host, port, query })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_and_ports_are_told_apart() {
        for (uri, host, port) in [
            ("tcp://localhost:1", "localhost", Some(1)),
            ("tcp://[::1]:61616/?a=b:c", "::1", Some(61616)),
            ("tcp://[::]", "::", None),
            (" tcp://127.0.0.1 ", "127.0.0.1", None),
        ] {
            let address = Address::parse(uri).unwrap();
            assert_eq!((address.host, address.port), (host, port), "{uri}");
        }
    }

    #[test]
    fn a_wrong_uri_is_refused_with_its_cause() {
        for (uri, cause) in [
            ("localhost:1", AddressError::Form),
            ("tcp://localhost:1/path", AddressError::Form),
            ("tcp://:1", AddressError::Host),
            ("tcp://::1:1", AddressError::Host),
            ("tcp://localhost:65536", AddressError::Port),
            ("tcp://localhost:", AddressError::Port),
            ("tcp://me:secret@localhost:1", AddressError::Credentials),
        ] {
            assert_eq!(Address::parse(uri), Err(cause), "{uri}");
        }
    }
}
