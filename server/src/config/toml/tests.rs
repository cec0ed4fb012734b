use std::fs;
use std::path::Path;

use cairn_broker::Destination;

use crate::config::{Config, ConfigError, Notice, StoreChoice};

const MANUAL: &str = include_str!("../../../../docs/toml.md");

/// Every XML that the readers' tests accept comes through here.
pub(in crate::config) fn assert_round_trip(
    file: &Path,
    variables: impl Iterator<Item = (String, String)> + Clone,
    config: &Config,
) {
    let toml = Config::convert(file, variables.clone()).unwrap().0;
    let beside = tempfile::Builder::new().suffix(".toml").tempfile_in(file.parent().unwrap()).unwrap();
    fs::write(&beside, &toml).unwrap();
    assert_eq!(&Config::convert(beside.path(), variables).unwrap().1, config, "{toml}");
}

fn variables() -> [(String, String); 2] {
    [("SHOP_PASSWORD", "from-the-environment"), ("activemq.home", "/opt/mq")]
        .map(|(name, value)| (name.into(), value.into()))
}

fn read_as(name: &str, bytes: impl AsRef<[u8]>) -> Result<(Config, Vec<Notice>), ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    Config::read(&folder.path().join(name), variables())
}

fn example() -> &'static str {
    MANUAL.split_once("```toml").unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_manuals_example_means_what_it_says() {
    let (config, notices) = read_as("cairnmq.toml", example()).unwrap();
    assert_eq!(notices, []);
    assert_eq!((config.broker.name.as_str(), config.broker.memory_limit), ("shop", 512 << 20));
    assert_eq!(config.store.directory, Path::new("/opt/mq/data/store"));
    assert_eq!(config.connectors[0].port, 61616);
    assert_eq!(config.broker.policies[0].0, Destination::queue("orders.>"));
    assert_eq!(config.broker.virtual_destinations.len(), 1);
    assert!(config.http.is_some() && config.authenticator.is_on() && config.broker.access.rights.is_some());
}

#[test]
fn a_file_means_the_same_however_it_is_saved_or_named() {
    let text = format!("# 订单\n{}", example());
    let expected = read_as("cairnmq.toml", &text).unwrap();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [marked.as_bytes(), &little, &big, &little[2..]] {
        for name in ["cairnmq.toml", "CAIRNMQ.TOML", "cairnmq.toml.txt", "config"] {
            assert_eq!(read_as(name, bytes).unwrap(), expected, "{name}");
        }
    }
    let error = read_as("a.toml", b"\n# caf\xe9\n").unwrap_err().to_string();
    assert!(error.ends_with(":2:6: the bytes here are not UTF-8. Save the file as UTF-8"), "{error}");
}

#[test]
fn a_fault_has_its_line_and_column_and_a_way_out() {
    let deep = format!("[{}b]", "a.".repeat(40));
    for (toml, expected) in [
        (
            "[kahaDB]\n  indexCatchSize = 1",
            ":2:3: [kahaDB] has no key indexCatchSize. Did you mean `indexCacheSize`?",
        ),
        (
            "\n[kahaDb]",
            ":2:2: [kahaDb] is unknown or not supported inside the top level. Did you mean `kahaDB`?",
        ),
        ("[kahaDB]\njournalDiskSyncStrategy = 'aways'", "Did you mean `always`?"),
        (
            "[[transportConnector]]\nuri = 'tcp://a:1'\n[[transportConnector]]",
            ":3:1: [transportConnector] needs the key uri",
        ),
        ("[kahaDB]\n[levelDB]", "only one store"),
        ("[[kahaDB]]\n[[kahaDB]]", "only one [kahaDB]"),
        ("kahaDB = true", "write it as a table"),
        ("[networkConnectors]", "is not supported"),
        ("brokerName = “a”", ":1:14: not valid TOML: a curly quote"),
        ("dataDirectory = \"C:\\data\"", "'single quotes'"),
        ("brokerName = 2020-01-01", ":1:1: expected a string"),
        ("brokerName = 'a'\nbrokerName = 'b'", ":2:1: not valid TOML"),
        (&deep, "nested more than 16 deep"),
    ] {
        let error = read_as("a.toml", toml).expect_err(toml).to_string();
        assert!(error.contains(expected), "expected {expected:?} in: {error}");
    }
}

#[test]
fn numbers_may_be_written_in_any_of_tomls_ways() {
    for number in ["16_777_216", "0x100_0000", "+16777216", "'16mb'"] {
        let (config, _) = read_as("a.toml", format!("systemUsage.memoryUsage.limit = {number}")).unwrap();
        assert_eq!(config.broker.memory_limit, 16 << 20);
    }
}

#[test]
fn converting_keeps_placeholders_and_drops_what_has_no_effect() {
    let xml = r##"<beans xmlns="http://www.springframework.org/schema/beans">
      <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer">
        <property name="locations"><value>file:${activemq.conf}/db.properties</value></property>
      </bean>
      <broker xmlns="http://activemq.apache.org/schema/core" brokerName="007" useJmx="true">
        <persistenceAdapter><jdbcPersistenceAdapter dataSource="#db" cleanupPeriod="500"/></persistenceAdapter>
        <systemUsage><systemUsage><memoryUsage><memoryUsage percentOfJvmHeap="70"/></memoryUsage></systemUsage></systemUsage>
        <transportConnectors><transportConnector uri="tcp://localhost:1"/></transportConnectors>
      </broker>
      <bean id="db" destroy-method="close">
        <property name="url"><value>jdbc:postgresql://localhost/mq</value></property>
        <property name="password" value="${db.password}"/>
        <property name="maxActive" value="200"/>
      </bean>
      <import resource="jetty.xml"/>
    </beans>"##;
    let expected = r#"brokerName = "007"
http = true
propertyFiles = ["file:${activemq.conf}/db.properties"]

[jdbcPersistenceAdapter]
cleanupPeriod = 500
dataSource.url = "jdbc:postgresql://localhost/mq"
dataSource.password = "${db.password}"

[[transportConnector]]
uri = "tcp://localhost:1"
"#;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("activemq.xml");
    fs::write(&file, xml).unwrap();
    assert!(Config::convert(&file, []).is_err());
    fs::write(folder.path().join("db.properties"), "db.password=hidden").unwrap();
    let (toml, config, _) = Config::convert(&file, []).unwrap();
    assert_eq!(toml, expected);
    assert!(matches!(config.store_choice, StoreChoice::Sql(Some(_))));
    assert_round_trip(&file, std::iter::empty(), &config);
}

#[test]
fn converting_keeps_whether_the_environment_or_a_property_file_wins() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("activemq.xml");
    fs::write(folder.path().join("a.properties"), "name=filed").unwrap();
    for (local_override, expected) in [(true, "filed"), (false, "given")] {
        let xml = format!(
            "<beans xmlns='http://www.springframework.org/schema/beans'>
               <property-placeholder xmlns='http://www.springframework.org/schema/context'
                 location='classpath:a.properties' local-override='{local_override}'/>
               <broker xmlns='http://activemq.apache.org/schema/core' brokerName='${{name}}'/>
             </beans>"
        );
        fs::write(&file, xml).unwrap();
        // Converted where nothing competes with the file, and used where something does.
        let beside = folder.path().join("cairnmq.toml");
        fs::write(&beside, Config::convert(&file, []).unwrap().0).unwrap();
        let (config, _) = Config::read(&beside, [("name".into(), "given".into())]).unwrap();
        assert_eq!(config.broker.name, expected);
    }
}

#[test]
fn keys_for_tls_convert_with_their_passwords_as_they_are_written() {
    let xml = r#"<broker xmlns="http://activemq.apache.org/schema/core"><sslContext>
      <sslContext keyStore="a.p12" keyStorePassword="${SHOP_PASSWORD}" keyStoreType="pkcs12"
        trustStore="file:C:\keys\b.p12" trustStorePassword="0&quot;é&#10;&#127;"/>
    </sslContext></broker>"#;
    let expected = r#"[sslContext]
keyStore = "a.p12"
keyStorePassword = "${SHOP_PASSWORD}"
trustStore = "file:C:\\keys\\b.p12"
trustStorePassword = "0\"é\n\u007f"
"#;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("activemq.xml");
    fs::write(&file, xml).unwrap();
    let (toml, config, _) = Config::convert(&file, variables()).unwrap();
    assert_eq!(toml, expected);
    assert_round_trip(&file, variables().into_iter(), &config);
}

#[test]
fn several_interceptors_keep_their_order() {
    let toml = "[[destinationInterceptors.virtualDestinationInterceptor]]\n\
                virtualDestinations.compositeQueue = { name = 'a', forwardTo.queue = 'b' }\n\
                [[destinationInterceptors.virtualDestinationInterceptor]]\n\
                virtualDestinations.virtualTopic = {}";
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.toml");
    fs::write(&file, toml).unwrap();
    let (config, _) = Config::read(&file, []).unwrap();
    assert_eq!(config.broker.virtual_destinations.len(), 2);
    assert_round_trip(&file, std::iter::empty(), &config);
}
