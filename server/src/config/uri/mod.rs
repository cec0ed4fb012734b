//! Reads a connector's URI: `scheme://host:port?option=value&...`.

mod options;
#[cfg(test)]
mod tests;
mod tls;

use super::connector::{ConnectorConfig, Protocol};
use super::notice::{Notice, Severity};
use super::{TlsOptions, value};
use crate::address::Address;

/// `nio` picks one of ActiveMQ's ways to read a socket, and means nothing to a client.
const SCHEMES: [(&str, Protocol); 9] = [
    ("tcp", Protocol::OpenWire),
    ("nio", Protocol::OpenWire),
    ("mqtt", Protocol::Mqtt),
    ("mqtt+nio", Protocol::Mqtt),
    ("stomp", Protocol::Stomp),
    ("stomp+nio", Protocol::Stomp),
    ("ws", Protocol::WebSocket),
    ("auto", Protocol::Auto),
    ("auto+nio", Protocol::Auto),
];
const TLS_SCHEMES: [(&str, Protocol); 9] = [
    ("ssl", Protocol::OpenWire),
    ("nio+ssl", Protocol::OpenWire),
    ("mqtt+ssl", Protocol::Mqtt),
    ("mqtt+nio+ssl", Protocol::Mqtt),
    ("stomp+ssl", Protocol::Stomp),
    ("stomp+nio+ssl", Protocol::Stomp),
    ("wss", Protocol::WebSocket),
    ("auto+ssl", Protocol::Auto),
    ("auto+nio+ssl", Protocol::Auto),
];
/// The other words in ActiveMQ's schemes.
const ABSENT_SCHEMES: [&str; 7] = ["amqp", "http", "https", "multicast", "peer", "udp", "vm"];

/// The connector that `uri` describes. With `None`, a notice says why there is none; `absent` is the severity of
/// a protocol that CairnMQ lacks.
pub(super) fn read(uri: &str, absent: Severity, notices: &mut Vec<Notice>) -> Option<ConnectorConfig> {
    let mut connector = locate(uri.trim(), absent).map_err(|notice| notices.push(notice)).ok()?;
    let query = uri.split_once('?').map_or("", |(_, query)| query);
    for option in query.split('&').map(str::trim).filter(|option| !option.is_empty()) {
        let (name, text) = option.split_once('=').unwrap_or((option, ""));
        notices.extend(options::apply(&mut connector, name, text));
    }
    Some(connector)
}

fn locate(uri: &str, absent: Severity) -> Result<ConnectorConfig, Notice> {
    // A URI without a scheme is refused as an address.
    let scheme = uri.split_once("://").map_or("tcp", |(scheme, _)| scheme);
    let protocol = protocol(&scheme.to_ascii_lowercase(), absent)?;
    let address = Address::parse(uri).map_err(|cause| Notice::new(Severity::Error, cause.to_string()))?;
    let port = address.port.ok_or_else(|| {
        let example = format!("{}://127.0.0.1:{}", protocol.scheme(), protocol.usual_port());
        Notice::new(Severity::Error, format!("the URI has no port; write it as in {example}"))
    })?;
    let mut connector = ConnectorConfig::new(protocol, address.host, port);
    if TLS_SCHEMES.iter().any(|(name, _)| name.eq_ignore_ascii_case(scheme)) {
        connector.tls = Some(TlsOptions::default());
        connector.name = connector.scheme().to_owned();
    }
    Ok(connector)
}

fn protocol(scheme: &str, absent: Severity) -> Result<Protocol, Notice> {
    if let Some((_, protocol)) = SCHEMES.iter().chain(&TLS_SCHEMES).find(|(name, _)| *name == scheme) {
        return Ok(*protocol);
    }
    let known = || SCHEMES.into_iter().chain(TLS_SCHEMES).map(|(name, _)| name).chain(ABSENT_SCHEMES);
    let shown = scheme.escape_debug();
    if !scheme.split('+').all(|part| known().any(|name| name == part)) {
        let hint = value::suggestion(scheme, known());
        return Err(Notice::new(Severity::Error, format!("unknown scheme {shown}://{hint}")));
    }
    let outcome = match absent {
        Severity::Error => "use tcp://, mqtt://, stomp://, ws:// or auto://, or their forms with TLS",
        _ => "this connector is skipped",
    };
    Err(Notice::new(absent, format!("CairnMQ does not serve {shown}://; {outcome}")))
}
