//! Reads a connector's URI: `tcp://host:port?option=value&...`.

use super::connector::ConnectorConfig;
use super::notice::{Notice, Severity};
use super::value::{self, ValueError};
use crate::address::Address;

const OPENWIRE_SCHEMES: [&str; 2] = ["tcp", "nio"];
/// ActiveMQ's other schemes, less their `+nio` and `+ssl`.
const ABSENT_SCHEMES: [&str; 13] =
    ["amqp", "auto", "http", "https", "mqtt", "multicast", "peer", "ssl", "stomp", "udp", "vm", "ws", "wss"];

const MIN_FRAME_BYTES: u64 = 1 << 10;
/// A frame states its size in 31 bits.
const MAX_FRAME_BYTES: u64 = i32::MAX as u64;

type Apply = fn(&mut ConnectorConfig, &str) -> Result<(), ValueError>;

const OPTIONS: [(&str, Apply); 5] = [
    ("maximumConnections", |connector, text| {
        value::count(text, 1..=u32::MAX.into()).map(|limit| connector.maximum_connections = Some(limit))
    }),
    ("allowLinkStealing", |connector, text| {
        value::boolean(text).map(|allow| connector.allow_link_stealing = allow)
    }),
    ("wireFormat.maxFrameSize", |connector, text| {
        // People write Java's largest long for "no limit".
        let bytes: u64 = value::size(text, MIN_FRAME_BYTES..=i64::MAX as u64)?;
        connector.max_frame_size = bytes.min(MAX_FRAME_BYTES) as usize;
        Ok(())
    }),
    ("wireFormat.maxInactivityDuration", |connector, text| {
        value::parse_duration(text).map(|duration| connector.max_inactivity_duration = duration)
    }),
    ("wireFormat.maxInactivityDurationInitalDelay", |connector, text| {
        value::interval(text).map(|delay| connector.max_inactivity_initial_delay = delay)
    }),
];

/// Tuning of Java's sockets and threads, each also with the prefix `transport.`.
const SOCKET_TUNING: [&str; 20] = [
    "backlog",
    "closeAsync",
    "connectionTimeout",
    "daemon",
    "diffServ",
    "dynamicManagement",
    "ioBufferSize",
    "jmxPort",
    "keepAlive",
    "logWriterName",
    "reuseAddress",
    "soLinger",
    "soTimeout",
    "soWriteTimeout",
    "socketBufferSize",
    "stackSize",
    "tcpNoDelay",
    "trace",
    "typeOfService",
    "useQueueForAccept",
];
const ENCODING_TUNING: [&str; 6] = [
    "wireFormat.cacheEnabled",
    "wireFormat.cacheSize",
    "wireFormat.sizePrefixDisabled",
    "wireFormat.stackTraceEnabled",
    "wireFormat.tcpNoDelayEnabled",
    "wireFormat.tightEncodingEnabled",
];

/// The connector that `uri` describes. With `None`, a notice says why there is none; `absent` is the severity of
/// a protocol that CairnMQ lacks.
pub(super) fn read(uri: &str, absent: Severity, notices: &mut Vec<Notice>) -> Option<ConnectorConfig> {
    let mut say = |severity, text: String| notices.push(Notice::new(severity, text));
    let uri = uri.trim();
    let scheme = uri.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    if let Some(scheme) = scheme.filter(|scheme| !OPENWIRE_SCHEMES.contains(&scheme.as_str())) {
        let known = || OPENWIRE_SCHEMES.into_iter().chain(ABSENT_SCHEMES);
        let shown = scheme.escape_debug();
        if scheme.split('+').all(|part| known().any(|name| name == part)) {
            let outcome = if absent == Severity::Error { "use tcp://" } else { "this connector is skipped" };
            say(absent, format!("CairnMQ does not serve {shown}://; {outcome}"));
        } else {
            say(Severity::Error, format!("unknown scheme {shown}://{}", value::suggestion(&scheme, known())));
        }
        return None;
    }
    let address = Address::parse(uri).map_err(|cause| say(Severity::Error, cause.to_string())).ok()?;
    let Some(port) = address.port else {
        say(Severity::Error, "the URI has no port; write it as in tcp://127.0.0.1:61616".to_owned());
        return None;
    };

    let mut connector = ConnectorConfig::openwire(address.host, port);
    for option in address.query.split('&').map(str::trim).filter(|option| !option.is_empty()) {
        let (name, text) = option.split_once('=').unwrap_or((option, ""));
        let bare = name.strip_prefix("transport.").unwrap_or(name);
        if let Some((_, apply)) = OPTIONS.iter().find(|(known, _)| *known == name) {
            if let Err(cause) = apply(&mut connector, text) {
                say(Severity::Error, format!("{name}={text:?}: {cause}"));
            }
        } else if SOCKET_TUNING.contains(&bare) {
            say(Severity::Note, format!("the option {name} has no effect: it tunes Java's sockets"));
        } else if ENCODING_TUNING.contains(&name) {
            say(Severity::Note, format!("the option {name} has no effect: each client picks its encoding"));
        } else {
            let known = OPTIONS.iter().map(|(name, _)| *name).chain(SOCKET_TUNING).chain(ENCODING_TUNING);
            let hint = value::suggestion(name, known);
            say(Severity::Error, format!("the URI option {name:?} is unknown or not supported{hint}"));
        }
    }
    Some(connector)
}
