//! The options of a connector's URI: which exist, whom they concern, and what they set.

use std::time::Duration;

use super::tls;
use crate::config::Protocol::{self, Auto, Mqtt, OpenWire, Stomp, WebSocket};
use crate::config::value::{self, ValueError};
use crate::config::{ConnectorConfig, Notice, Severity};

const MIN_FRAME_BYTES: u64 = 1 << 10;
/// An OpenWire frame states its size in 31 bits.
const MAX_FRAME_BYTES: u64 = i32::MAX as u64;

const ALL: &[Protocol] = &[OpenWire, Mqtt, Stomp, WebSocket, Auto];
const WITH_OPENWIRE: &[Protocol] = &[OpenWire, Auto];
const WITH_MQTT: &[Protocol] = &[Mqtt, WebSocket, Auto];
const WITH_STOMP: &[Protocol] = &[Stomp, WebSocket, Auto];
const WITH_MQTT_OR_STOMP: &[Protocol] = &[Mqtt, Stomp, WebSocket, Auto];

type Apply = fn(&mut ConnectorConfig, &str) -> Result<(), ValueError>;

/// Each option's names, the connectors that it concerns, and what it does.
const OPTIONS: &[(&[&str], &[Protocol], Apply)] = &[
    (&["maximumConnections"], ALL, |connector, text| {
        value::count(text, 1..=u32::MAX.into()).map(|limit| connector.maximum_connections = Some(limit))
    }),
    (&["allowLinkStealing"], ALL, |connector, text| {
        value::boolean(text).map(|allow| connector.allow_link_stealing = Some(allow))
    }),
    (&["wireFormat.maxFrameSize", "transport.maxFrameSize"], ALL, |connector, text| {
        frame_size(text).map(|bytes| connector.max_frame_size = bytes)
    }),
    (
        &["wireFormat.maxInactivityDuration", "wireFormat.default.maxInactivityDuration"],
        WITH_OPENWIRE,
        |connector, text| value::parse_duration(text).map(|limit| connector.max_inactivity_duration = limit),
    ),
    (
        &[
            "wireFormat.maxInactivityDurationInitalDelay",
            "wireFormat.default.maxInactivityDurationInitalDelay",
        ],
        WITH_OPENWIRE,
        |connector, text| value::interval(text).map(|delay| connector.max_inactivity_initial_delay = delay),
    ),
    (&["transport.connectAttemptTimeout"], WITH_MQTT_OR_STOMP, |connector, text| {
        value::interval(text).map(|limit| connector.connect_timeout = limit)
    }),
    (&["transport.defaultKeepAlive"], WITH_MQTT, |connector, text| {
        value::parse_duration(text).map(|period| connector.mqtt.default_keep_alive = period)
    }),
    (&["transport.publishDollarTopics"], WITH_MQTT, |connector, text| {
        value::boolean(text).map(|allow| connector.mqtt.publish_dollar_topics = allow)
    }),
    (&["transport.activeMQSubscriptionPrefetch"], WITH_MQTT, |connector, text| {
        // ActiveMQ takes 0 and below for "the default".
        let count = if value::is_negative(text) { 0 } else { value::count(text, 0..=i32::MAX as u64)? };
        connector.mqtt.subscription_prefetch = (count > 0).then_some(count);
        Ok(())
    }),
    (&["transport.defaultHeartBeat"], WITH_STOMP, |connector, text| {
        heart_beat(text).map(|periods| connector.stomp.default_heart_beat = periods)
    }),
    (&["transport.hbGracePeriodMultiplier"], WITH_STOMP, |connector, text| {
        percent(text).map(|percent| connector.stomp.heart_beat_grace_percent = percent)
    }),
    (
        &["wireFormat.maxDataLength", "wireFormat.stomp.maxDataLength", "transport.maxDataLength"],
        WITH_STOMP,
        |connector, text| frame_size(text).map(|bytes| connector.stomp.max_data_length = bytes),
    ),
    (&["allowedOrigins"], &[WebSocket], |connector, text| {
        connector.allowed_origins = text.split(',').map(origin).collect::<Result<_, _>>()?;
        Ok(())
    }),
    (&["auto.protocols"], &[Auto], |connector, text| {
        let names = [("default", OpenWire), ("openwire", OpenWire), ("mqtt", Mqtt), ("stomp", Stomp)];
        connector.auto_protocols =
            text.split(',').map(|name| value::choice(name, &names)).collect::<Result<_, _>>()?;
        Ok(())
    }),
    (&["protocolDetectionTimeOut", "auto.protocolDetectionTimeOut"], &[Auto], |connector, text| {
        value::interval(text).map(|limit| connector.detection_timeout = limit)
    }),
];

/// Tuning of Java's sockets and threads, each also with the prefix `transport.`.
const SOCKET_TUNING: [&str; 21] = [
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
    "maxConnectionThreadPoolSize",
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

/// Applies an option, or says why not.
pub(super) fn apply(connector: &mut ConnectorConfig, name: &str, text: &str) -> Option<Notice> {
    let no_effect = |severity, why: &str| {
        Some(Notice::new(severity, format!("the option {} has no effect: {why}", name.escape_debug())))
    };
    if let Some((_, concerned, apply)) = OPTIONS.iter().find(|(names, ..)| names.contains(&name)) {
        if !concerned.contains(&connector.protocol) {
            return no_effect(Severity::Note, &format!("it does not concern {}://", connector.scheme()));
        }
        let cause = apply(connector, text).err()?;
        return Some(Notice::new(Severity::Error, format!("{name}={text:?}: {cause}")));
    }
    let bare = name.strip_prefix("transport.").unwrap_or(name);
    match name {
        _ if tls::OPTIONS.contains(&bare) => tls::apply(connector, bare, text),
        _ if SOCKET_TUNING.contains(&bare) => no_effect(Severity::Note, "it tunes Java's sockets"),
        _ if ENCODING_TUNING.contains(&name) => no_effect(Severity::Note, "each client picks its encoding"),
        _ if name.starts_with("websocket.") => {
            no_effect(Severity::Note, "it tunes Jetty, and wireFormat.maxFrameSize limits a message")
        }
        "transport.subscriptionStrategy" => no_effect(
            if text == "mqtt-default-subscriptions" { Severity::Note } else { Severity::Warning },
            "a persistent MQTT session is always a durable subscriber, never a virtual topic's queue",
        ),
        _ => {
            let applied = OPTIONS.iter().map(|(names, ..)| names[0]);
            let hint = value::suggestion(
                name,
                applied.chain(tls::OPTIONS).chain(SOCKET_TUNING).chain(ENCODING_TUNING),
            );
            Some(Notice::new(
                Severity::Error,
                format!("the URI option {name:?} is unknown or not supported{hint}"),
            ))
        }
    }
}

fn frame_size(text: &str) -> Result<usize, ValueError> {
    // People write Java's largest long for "no limit".
    let bytes: u64 = value::size(text, MIN_FRAME_BYTES..=i64::MAX as u64)?;
    Ok(bytes.min(MAX_FRAME_BYTES) as usize)
}

fn heart_beat(text: &str) -> Result<(Duration, Duration), ValueError> {
    let (sends, wants) =
        text.split_once(',').ok_or_else(|| ValueError::new("expected two times, as in 5000,0"))?;
    Ok((value::parse_duration(sends)?, value::parse_duration(wants)?))
}

fn percent(multiplier: &str) -> Result<u32, ValueError> {
    match multiplier.trim().parse::<f64>() {
        Ok(factor) if (1.0..=1000.0).contains(&factor) => Ok((factor * 100.0).round() as u32),
        _ => Err(ValueError::new("expected a number from 1 to 1000, as in 1.5")),
    }
}

/// A site as a browser names it in `Origin`: in lower case, with no path and no default port.
fn origin(text: &str) -> Result<String, ValueError> {
    let text = text.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_host = |host: &str| {
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
    };
    let default_port = match text.split_once("://") {
        None if text == "*" || text == "null" => "",
        Some(("http", host)) if is_host(host) => ":80",
        Some(("https", host)) if is_host(host) => ":443",
        Some((scheme, host)) if is_host(scheme) && is_host(host) => "",
        _ => {
            return Err(ValueError::new(
                "expected sites such as https://app.example.com with commas between, or *",
            ));
        }
    };
    Ok(text.strip_suffix(default_port).unwrap_or(&text).to_owned())
}
