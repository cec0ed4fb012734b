mod access;
mod advisories;
mod limits;
mod manual;
mod routing;
mod samples;
mod schedule;
mod spring;
mod stores;
mod strategies;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cursor::{ACTIVEMQ, SPRING};
use crate::config::{Config, ConfigError, ConnectorConfig, Notice, Severity, StoreSetting};

type Outcome = Result<(Config, Vec<Notice>), ConfigError>;

fn read_in(folder: &Path, bytes: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Outcome {
    let file = folder.join("activemq.xml");
    fs::write(&file, bytes).unwrap();
    let variables = || variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    let outcome = Config::read(&file, variables());
    if let Ok((config, _)) = &outcome {
        crate::config::toml::tests::assert_round_trip(&file, variables(), config);
    }
    outcome
}

fn read(bytes: impl AsRef<[u8]>) -> Outcome {
    read_in(tempfile::tempdir().unwrap().path(), bytes, &[])
}

/// `children` begin on line 3.
fn broker(attributes: &str, children: &str) -> String {
    format!(
        "<beans xmlns='{SPRING}'>\n<broker xmlns='{ACTIVEMQ}' {attributes}>\n{children}\n</broker>\n</beans>\n"
    )
}

fn kahadb(attributes: &str) -> String {
    broker("", &format!("<persistenceAdapter><kahaDB {attributes}/></persistenceAdapter>"))
}

fn connector(attributes: &str) -> String {
    broker("", &format!("<transportConnectors><transportConnector {attributes}/></transportConnectors>"))
}

fn value(config: &Config, name: &str) -> String {
    StoreSetting::ALL.iter().find(|setting| setting.name == name).unwrap().get(config)
}

#[track_caller]
fn assert_refused(xml: impl AsRef<[u8]>, cause: &str) {
    let error = read(xml).expect_err(cause).to_string();
    assert!(error.contains(cause), "expected {cause:?} in: {error}");
}

#[test]
fn the_defaults_are_activemqs() {
    let (config, notices) = read(broker("", "")).unwrap();
    assert_eq!(notices, []);
    assert_eq!(config.store.directory, Path::new("activemq-data/localhost/KahaDB"));
    assert_eq!(config.connectors, []);
    let values: Vec<_> = StoreSetting::ALL.iter().map(|setting| setting.get(&config)).collect();
    assert_eq!(values[..9], ["32mb", "true", "always", "1s", "1000", "10000", "5s", "30s", "false"]);

    let (config, _) = read(broker("brokerName='east 1' dataDirectory='/data'", "")).unwrap();
    assert_eq!(config.broker.name, "east 1");
    assert_eq!(config.store.directory, Path::new("/data/east_1/KahaDB"));
    assert_eq!(read(kahadb("")).unwrap().0.store.directory, Path::new("KahaDB"));
}

#[test]
fn every_store_setting_is_applied() {
    let cases = [
        ("journalMaxFileLength", "16 MB", "16mb"),
        ("journalDiskSyncStrategy", " Periodic ", "periodic"),
        ("journalDiskSyncInterval", "500", "500ms"),
        ("indexWriteBatchSize", "2k", "2048"),
        ("indexCacheSize", "20000", "20000"),
        ("checkpointInterval", "250", "250ms"),
        ("cleanupInterval", "60000", "60s"),
        ("maxFailoverProducersToTrack", "5", "5"),
        ("failoverProducersAuditDepth", "9", "9"),
    ];
    let attributes = cases.map(|(name, text, _)| format!("{name}='{text}'")).join(" ");
    let (config, notices) = read(kahadb(&format!("directory='/store' {attributes}"))).unwrap();
    assert_eq!(notices, []);
    assert_eq!(config.store.directory, Path::new("/store"));
    for (name, _, expected) in cases {
        assert_eq!(value(&config, name), expected, "{name}");
    }
}

#[test]
fn files_are_archived_only_on_request_and_by_default_within_the_store() {
    let (mut config, _) = read(kahadb("directory='/old' archiveDataLogs='true'")).unwrap();
    config.store.directory = "/new".into();
    assert_eq!(config.resolved_store().unwrap().directory_archive, Some("/new/data-archive".into()));

    let (config, _) = read(kahadb("directoryArchive='/archive' archiveDataLogs='true'")).unwrap();
    assert_eq!(config.resolved_store().unwrap().directory_archive, Some("/archive".into()));

    let (config, notices) = read(kahadb("directoryArchive='/archive'")).unwrap();
    assert_eq!(config.resolved_store().unwrap().directory_archive, None);
    assert!(notices[0].text.contains("no effect unless archiveDataLogs"));
}

#[test]
fn the_older_sync_switch_means_never_and_yields_to_its_successor() {
    let (config, _) = read(kahadb("enableJournalDiskSyncs='false'")).unwrap();
    assert_eq!(value(&config, "journalDiskSyncStrategy"), "never");

    let (config, notices) =
        read(kahadb("journalDiskSyncStrategy='always' enableJournalDiskSyncs='false'")).unwrap();
    assert_eq!(value(&config, "journalDiskSyncStrategy"), "always");
    assert!(notices[0].text.contains("enableJournalDiskSyncs has no effect"));
}

#[test]
fn a_connector_takes_its_limits_from_its_uri() {
    let uri = "nio://[::]:7?maximumConnections=10&amp;wireFormat.maxFrameSize=1mb&amp;transport.soWriteTimeout=1\
               &amp;wireFormat.maxInactivityDuration=0&amp;wireFormat.maxInactivityDurationInitalDelay=500";
    let (config, notices) =
        read(connector(&format!("name='main' allowLinkStealing='true' uri='{uri}'"))).unwrap();
    let expected = ConnectorConfig {
        name: "main".to_owned(),
        max_frame_size: 1 << 20,
        maximum_connections: Some(10),
        max_inactivity_duration: Duration::ZERO,
        max_inactivity_initial_delay: Duration::from_millis(500),
        allow_link_stealing: Some(true),
        ..ConnectorConfig::openwire("::", 7)
    };
    assert_eq!(config.connectors, [expected]);
    assert!(matches!(&notices[..], [note] if note.text.contains("transport.soWriteTimeout has no effect")));
}

#[test]
fn a_connector_of_an_absent_protocol_is_skipped_with_a_warning() {
    for scheme in ["amqp", "amqp+nio+ssl", "https"] {
        let (config, notices) =
            read(connector(&format!("name='x' uri='{scheme}://0.0.0.0:1?any=1'"))).unwrap();
        assert_eq!(config.connectors, []);
        assert!(
            matches!(&notices[..], [only] if only.severity == Severity::Warning && only.text.contains(scheme))
        );
    }
}

#[test]
fn what_has_no_meaning_is_noted_once_with_its_place() {
    let jmx = "  <managementContext><managementContext createConnector='${undefined}'/></managementContext>";
    let (_, notices) = read(broker("useJmx='true'", jmx)).unwrap();
    let found: Vec<_> =
        notices.iter().map(|it| (it.severity, it.position.unwrap(), it.text.as_str())).collect();
    let expected = [
        (Severity::Note, (2, 56), "useJmx has no effect: CairnMQ has no JMX"),
        (Severity::Note, (3, 3), "<managementContext> has no effect: CairnMQ has no JMX"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn what_bears_on_data_or_access_stops_start_up() {
    assert_refused(
        broker("", "<plugins><timeStampingBrokerPlugin/></plugins>"),
        "3:10: <timeStampingBrokerPlugin> is not supported",
    );
    assert_refused(broker("", "<networkConnectors/>"), "<networkConnectors> is not supported");
    assert_refused(
        broker("", "<persistenceAdapter><replicatedLevelDB/></persistenceAdapter>"),
        "<replicatedLevelDB> is not supported",
    );
    assert_refused(broker("persistenceAdapter='#jdbc'", ""), "not supported as an attribute");
    assert_refused(broker("deleteAllMessagesOnStartup='true'", ""), "not supported");
    assert_refused(format!("<beans xmlns='{SPRING}'><import resource='camel.xml'/></beans>"), "camel.xml");
    assert!(read(broker("deleteAllMessagesOnStartup='false' persistent='TRUE'", "")).is_ok());
}

#[test]
fn every_misspelling_is_reported_in_one_run_with_the_right_word() {
    let error = read(kahadb("indexCatchSize='1'\n journalDiskSyncStrategy='aways'")).unwrap_err().to_string();
    let [name, value] = error.lines().collect::<Vec<_>>()[..] else { panic!("{error}") };
    assert!(
        name.ends_with("xml:3:29: <kahaDB> has no attribute indexCatchSize. Did you mean `indexCacheSize`?")
    );
    assert!(value.contains("activemq.xml:4:2: ") && value.ends_with("Did you mean `always`?"), "{value}");

    assert_refused(
        broker("", "<persistenceAdapter><KahaDb/></persistenceAdapter>"),
        "Did you mean `kahaDB`?",
    );
    assert_refused(connector("uri='tpc://localhost:1'"), "Did you mean `tcp`?");
    assert_refused(
        connector("uri='tcp://localhost:1?maxConnections=1'"),
        "Did you mean `maximumConnections`?",
    );
}

#[test]
fn nothing_is_passed_over_in_silence() {
    let store = "<persistenceAdapter><kahaDB/></persistenceAdapter>";
    assert_refused(broker("", &store.repeat(2)), "only one <persistenceAdapter>");
    assert_refused(broker("", "\n // the store"), "4:2: <broker> holds the stray text");
    assert_refused(broker("", &format!("<persistenceAdapter xmlns='{SPRING}'/>")), "wrong namespace");
    assert_refused(broker("xmlns:p='urn:p' p:brokerName='x'", ""), "must have no prefix");
    assert_refused(broker("", "<brokerName>x</brokerName>"), "write it as an attribute");
    assert_refused(format!("<beans xmlns='{SPRING}'><broker/></beans>"), "wrong namespace");
    assert_refused("<configuration/>", "as in activemq.xml");
    assert_refused(connector("name='x'"), "needs the attribute uri");
}

#[test]
fn a_wrong_value_stops_start_up_with_its_cause() {
    for (attribute, cause) in [
        ("journalMaxFileLength='0'", "the least is 4kb"),
        ("journalMaxFileLength='3gb'", "the most is 2gb"),
        ("journalMaxFileLength='1.5mb'", "whole number"),
        ("indexCacheSize='-1'", "negative"),
        ("indexWriteBatchSize='99999999999999999999'", "too large"),
        ("cleanupInterval='0'", "the least is 1ms"),
        ("enableJournalDiskSyncs='flase'", "Did you mean `false`?"),
        ("directory=' '", "must not be empty"),
    ] {
        assert_refused(kahadb(attribute), cause);
    }
    assert_refused(connector("uri='tcp://localhost'"), "no port");
    assert_refused(connector("uri='tcp://localhost:1?maximumConnections=0'"), "the least is 1");
    assert_refused(connector("uri='tcp://localhost:1?wireFormat.maxFrameSize=10'"), "the least is 1kb");
}

#[test]
fn elements_are_matched_by_namespace_and_not_by_prefix() {
    let xml = format!(
        "<s:beans xmlns:s='{SPRING}' xmlns:amq='{ACTIVEMQ}'><amq:broker id='b'><amq:persistenceAdapter>\
         <amq:kahaDB directory='here'/></amq:persistenceAdapter></amq:broker></s:beans>"
    );
    assert_eq!(read(xml).unwrap().0.store.directory, Path::new("here"));
}

#[test]
fn activemqs_directories_follow_from_the_environment_or_the_files_place() {
    let temporary = tempfile::tempdir().unwrap();
    let home = temporary.path().canonicalize().unwrap();
    let conf = home.join("conf");
    fs::create_dir(&conf).unwrap();
    let resolve = |folder: &Path, text: &str, variables: &[(&str, &str)]| -> PathBuf {
        read_in(folder, kahadb(&format!("directory='{text}'")), variables).unwrap().0.store.directory
    };
    assert_eq!(resolve(&conf, "${activemq.data}/kahadb", &[]), home.join("data/kahadb"));
    assert_eq!(resolve(&conf, "${activemq.conf}", &[]), conf);
    assert_eq!(resolve(&home, "${activemq.base}", &[]), home);
    assert_eq!(resolve(&conf, "${activemq.data}", &[("ACTIVEMQ_HOME", "/h")]), Path::new("/h/data"));
    assert_eq!(resolve(&conf, "${activemq.conf}", &[("ACTIVEMQ_BASE", "/b")]), Path::new("/b/conf"));
    assert_eq!(resolve(&conf, "${activemq.data}", &[("ACTIVEMQ_DATA", "/d")]), Path::new("/d"));
    assert_eq!(resolve(&conf, "${A}/${B:${A}b}/${${C}}", &[("A", "a"), ("C", "A")]), Path::new("a/ab/a"));
}

#[test]
fn a_placeholder_without_a_value_never_becomes_a_directory() {
    assert_refused(kahadb("directory='${activemq.date}'"), "Did you mean `activemq.data`?");
    assert_refused(kahadb("directory='${activemq.data/x'"), "no closing }");
    assert_refused(kahadb("directory='￥{activemq.data}'"), "begins with $");
    let folder = tempfile::tempdir().unwrap();
    let error = read_in(folder.path(), kahadb("directory='${A}'"), &[("A", "${A}${A}")]).unwrap_err();
    assert!(error.to_string().contains("refer to itself"), "{error}");
}

#[test]
fn listed_property_files_give_values_and_may_be_missing() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("site.properties"), "store = /from/file\r\n").unwrap();
    let bean = "<bean class='org.springframework.beans.factory.config.PropertyPlaceholderConfigurer'>
          <property name='locations'><list>
            <value>file:${activemq.conf}/site.properties</value><value>classpath:absent.properties</value>
          </list></property>
        </bean></beans>";
    let xml = kahadb("directory='${store:/default}'").replace("</beans>", bean);
    let (config, notices) = read_in(folder.path(), xml, &[("store", "/from/environment")]).unwrap();
    assert_eq!(config.store.directory, Path::new("/from/file"));
    assert!(matches!(&notices[..], [only] if only.text.contains("absent.properties")));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let body = broker("useJmx='false' brokerName='订单'", "<!-- 持久化 -->\n<shutdownHooks/>");
    let declared = |encoding: &str| format!("<?xml version='1.0' encoding='{encoding}'?>\n{body}");
    let utf16 =
        |text: String, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let folder = tempfile::tempdir().unwrap();
    let expected = read_in(folder.path(), declared("UTF-8"), &[]).unwrap();
    assert_eq!(expected.0.broker.name, "订单");
    for (form, bytes) in [
        ("BOM", format!("\u{feff}{}", declared("utf-8")).into_bytes()),
        ("CRLF", declared("UTF-8").replace('\n', "\r\n").into_bytes()),
        ("CR", declared("UTF-8").replace('\n', "\r").into_bytes()),
        (
            "UTF-16 under the old declaration",
            utf16(format!("\u{feff}{}", declared("UTF-8")), u16::to_le_bytes),
        ),
        ("UTF-16BE with no BOM", utf16(declared("UTF-16"), u16::to_be_bytes)),
        ("UTF-8 under the old declaration", declared("UTF-16").into_bytes()),
        ("GBK", encoding_rs::GBK.encode(&declared("GBK")).0.into_owned()),
    ] {
        assert_eq!(read_in(folder.path(), bytes, &[]).as_ref(), Ok(&expected), "{form}");
    }
    assert_refused(encoding_rs::GBK.encode(&declared("UTF-8")).0, "are not UTF-8");
    assert_refused(declared("EBCDIC"), "\"EBCDIC\" is unknown");
}

#[test]
fn xml_from_a_web_page_gets_its_line_and_column() {
    assert_refused(kahadb("directory=“data”"), "3:39: not well-formed XML: a curly quote");
    assert_refused(
        broker("", "<persistenceAdapter\n<kahaDB/>"),
        "4:1: not well-formed XML: a tag begins before",
    );
    assert_refused(broker("", "<persistenceAdapter>"), "4:1: not well-formed XML: </broker> comes while");
    assert_refused(connector("uri='tcp://h:1?a=1&b=2'"), "write & as &amp;");
    assert_refused("", "1:1: the file holds no XML element");
}

#[test]
fn entities_and_endless_nesting_are_refused() {
    let entity = "<!DOCTYPE beans [<!ENTITY name SYSTEM 'name.txt'>]>";
    assert_refused(format!("{entity}{}", broker("brokerName='&name;'", "")), "1:1: a DOCTYPE is never read");
    assert_refused("<a b='/>'>".repeat(100_000), "nested more than 100 deep");
    assert_refused(" ".repeat(5 << 20), "larger than 4 MiB");
}

#[test]
fn no_mangled_file_panics() {
    let xml = kahadb("directory='${A:é}' indexCacheSize='1k'") + &connector("uri='tcp://[::1]:1?a=b'");
    let (folder, (first, second)) =
        (tempfile::tempdir().unwrap(), xml.split_at(xml.rfind("<beans").unwrap()));
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = if random.bool() { first } else { second }.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice(b"<>/'\"&${}:?![]\0\r\xff\xc3 1").copied().unwrap();
        }
        if let Err(error) = read_in(folder.path(), bytes, &[]) {
            assert!(error.notices().iter().all(|notice| notice.position.is_some()), "seed {seed}: {error}");
        }
    }
}
