use std::time::Duration;

use crate::config::{ConnectorConfig, Protocol, Severity};

fn quietly(uri: &str) -> ConnectorConfig {
    let (connector, notices) = ConnectorConfig::from_uri(uri).unwrap();
    assert_eq!(notices, []);
    connector
}

#[test]
fn each_scheme_names_its_protocol_with_or_without_nio() {
    for (schemes, protocol) in [
        (["tcp", "nio"], Protocol::OpenWire),
        (["mqtt", "MQTT+nio"], Protocol::Mqtt),
        (["stomp", "stomp+nio"], Protocol::Stomp),
        (["ws", "WS"], Protocol::WebSocket),
        (["auto", "auto+nio"], Protocol::Auto),
    ] {
        for scheme in schemes {
            assert_eq!(quietly(&format!("{scheme}://host:7")), ConnectorConfig::new(protocol, "host", 7));
        }
    }
}

#[test]
fn the_options_of_mqtt_and_stomp_apply_on_a_shared_port_too() {
    let connector = quietly(
        "auto://host:7?transport.defaultKeepAlive=60000&transport.publishDollarTopics=true\
         &transport.activeMQSubscriptionPrefetch=5&transport.defaultHeartBeat=5000,0\
         &transport.hbGracePeriodMultiplier=1.5&wireFormat.stomp.maxDataLength=2mb\
         &transport.connectAttemptTimeout=3s&auto.protocols=default,stomp&protocolDetectionTimeOut=4000",
    );
    let ConnectorConfig { mqtt, stomp, .. } = &connector;
    assert_eq!(mqtt.default_keep_alive, Duration::from_secs(60));
    assert_eq!((mqtt.publish_dollar_topics, mqtt.subscription_prefetch), (true, Some(5)));
    assert_eq!(stomp.default_heart_beat, (Duration::from_secs(5), Duration::ZERO));
    assert_eq!((stomp.heart_beat_grace_percent, stomp.max_data_length), (150, 2 << 20));
    assert_eq!((connector.connect_timeout.as_secs(), connector.detection_timeout.as_secs()), (3, 4));
    assert_eq!(connector.auto_protocols, [Protocol::OpenWire, Protocol::Stomp]);
}

#[test]
fn only_mqtt_steals_links_unless_the_uri_says_otherwise() {
    let steals =
        |uri| [Protocol::OpenWire, Protocol::Mqtt].map(|protocol| quietly(uri).steals_links(protocol));
    assert_eq!(steals("auto://host:7"), [false, true]);
    assert_eq!(steals("auto://host:7?allowLinkStealing=false"), [false, false]);
    assert_eq!(steals("auto://host:7?allowLinkStealing=true"), [true, true]);
}

#[test]
fn sites_are_kept_as_a_browser_names_them() {
    let connector = quietly("ws://host:7?allowedOrigins=HTTPS://App.example:443/, http://b:8080,null");
    assert_eq!(connector.allowed_origins, ["https://app.example", "http://b:8080", "null"]);
}

#[test]
fn an_option_without_effect_is_reported() {
    for (uri, severity) in [
        ("tcp://host:7?transport.defaultKeepAlive=1", Severity::Note),
        ("mqtt://host:7?wireFormat.maxInactivityDuration=1", Severity::Note),
        ("ws://host:7?websocket.maxIdleTime=1", Severity::Note),
        ("mqtt://host:7?transport.subscriptionStrategy=mqtt-virtual-topic-subscriptions", Severity::Warning),
    ] {
        let (connector, notices) = ConnectorConfig::from_uri(uri).unwrap();
        assert_eq!(connector, ConnectorConfig::new(connector.protocol, "host", 7));
        assert!(
            matches!(&notices[..], [it] if it.severity == severity && it.text.contains("no effect")),
            "{uri}"
        );
    }
}

#[test]
fn a_wrong_uri_is_refused_with_its_cause() {
    for (uri, cause) in [
        ("mqtt://host", "mqtt://127.0.0.1:1883"),
        ("mqt://host:7", "`mqtt`"),
        ("amqp+ssl://host:7", "does not serve amqp+ssl://"),
        ("ssl://host:7?needClientAuth=maybe", "needClientAuth"),
        ("ssl://host:7?needClientAut=true", "`needClientAuth`"),
        ("ssl://host:7?transport.enabledProtocols=TLSv1,SSLv3", "It has TLSv1.3, TLSv1.2"),
        ("wss://host:7?transport.enabledCipherSuites=SSL_RSA_WITH_RC4_128_SHA", "TLS_AES_128_GCM_SHA256"),
        ("ssl://host:7?transport.verifyHostName=true", "Remove it"),
        ("ws://host:7?allowedOrigins=app.example", "https://app.example.com"),
        ("ws://host:7?allowedOrigins=https://*.example", "https://app.example.com"),
        ("ws://host:7?allowedOrigin=*", "`allowedOrigins`"),
        ("stomp://host:7?transport.defaultHeartBeat=5000", "two times"),
        ("stomp://host:7?transport.hbGracePeriodMultiplier=NaN", "from 1 to 1000"),
        ("auto://host:7?auto.protocols=amqp", "expected one of"),
    ] {
        let error = ConnectorConfig::from_uri(uri).unwrap_err().to_string();
        assert!(error.contains(cause), "{uri}: {error}");
    }
}
