use super::*;
use crate::config::StoreChoice;

fn adapter(store: &str, beans: &str) -> String {
    broker(
        "dataDirectory='data' brokerName='b'",
        &format!("<persistenceAdapter>{store}</persistenceAdapter>"),
    )
    .replace("</beans>", &format!("{beans}</beans>"))
}

fn jdbc(class: &str, properties: &[(&str, &str)]) -> String {
    let properties: String =
        properties.iter().map(|(name, value)| format!("<property name='{name}' value='{value}'/>")).collect();
    adapter(
        "<jdbcPersistenceAdapter dataSource='#db'/>",
        &format!("<bean id='db' class='{class}' destroy-method='close'>{properties}</bean>"),
    )
}

fn said(notices: &[Notice], severity: Severity, text: &str) -> bool {
    notices.iter().any(|notice| notice.severity == severity && notice.text.contains(text))
}

#[test]
fn persistent_false_overrides_an_adapter_and_needs_no_folder() {
    let xml =
        broker("persistent='false'", "<persistenceAdapter><kahaDB directory='x'/></persistenceAdapter>");
    let (config, notices) = read(xml).unwrap();
    assert_eq!(config.store_choice, StoreChoice::Memory);
    assert!(said(&notices, Severity::Warning, "<persistenceAdapter> has no effect"));
    assert_eq!(config.resolved_broker().unwrap().temp_directory, None);
    assert_eq!(read(adapter("<memoryPersistenceAdapter/>", "")).unwrap().0.store_choice, StoreChoice::Memory);
}

#[test]
fn a_data_source_of_any_class_gives_the_url_and_the_login() {
    let expected: StoreChoice = "postgres://us:p%40ss@db.example/mq".parse().unwrap();
    let (url, password) = ("jdbc:postgresql://db.example/mq", ("password", "p@ss"));
    for xml in [
        jdbc("a.BasicDataSource", &[("url", url), ("username", "us"), password, ("maxActive", "9")]),
        jdbc("a.HikariDataSource", &[("jdbcUrl", url), ("user", "us"), password]),
        jdbc(
            "org.postgresql.ds.PGPoolingDataSource",
            &[
                ("serverName", "db.example"),
                ("databaseName", "mq"),
                ("portNumber", "0"),
                ("user", "us"),
                password,
            ],
        ),
    ] {
        let (config, notices) = read(xml).unwrap();
        assert_eq!(config.store_choice, expected);
        assert!(notices.iter().all(|notice| notice.severity == Severity::Note), "{notices:?}");
        assert!(!format!("{config:?} {} {notices:?}", config.store_choice).contains("p@ss"));
    }
}

#[test]
fn a_wrong_data_source_is_refused_without_its_password() {
    let secret = ("password", "hunter2");
    for (xml, cause) in [
        (jdbc("a.B", &[("url", "jdbc:oracle:thin:us/hunter2@localhost:1521:mq"), secret]), "PostgreSQL"),
        (jdbc("com.ibm.db2.jcc.DB2SimpleDataSource", &[("serverName", "h"), secret]), "PostgreSQL"),
        (jdbc("a.B", &[secret]), "the property url"),
        (jdbc("a.B", &[("url", "jdbc:mysql://h/d"), ("password", "hunter2${")]), "placeholder"),
        (jdbc("a.B", &[("url", "jdbc:mysql://h/d"), ("password", "ENC(hunter2)")]), "encrypted"),
        (jdbc("a.B", &[("url", "jdbc:mysql://h/d"), ("sslMode", "require")]), "parameter of the url"),
        (adapter("<jdbcPersistenceAdapter dataSource='#db'/>", ""), "names no bean"),
        (adapter("<kahaDB/><levelDB/>", ""), "only one store"),
    ] {
        let error = read(xml).expect_err(cause);
        assert!(error.to_string().contains(cause), "expected {cause:?} in: {error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn embedded_derby_becomes_sqlite_and_its_database_is_looked_for() {
    for (xml, derby) in [
        (adapter("<jdbcPersistenceAdapter/>", ""), "data/derbydb"),
        (jdbc("org.apache.derby.jdbc.EmbeddedDataSource", &[("databaseName", "old")]), "./old"),
        (jdbc("a.B", &[("url", "jdbc:derby:/var/old;create=true")]), "/var/old"),
    ] {
        let (config, _) = read(xml).unwrap();
        assert_eq!((config.store_choice, config.store.directory), (StoreChoice::Sql(None), "data/b".into()));
        assert!(config.activemq_stores.contains(&derby.into()), "{:?}", config.activemq_stores);
    }
}

#[test]
fn the_settings_of_a_database_and_its_locker_apply() {
    let store = "<jdbcPersistenceAdapter cleanupPeriod='1000' createTablesOnStartup='false'>
        <statements><statements tablePrefix='EAST_'/></statements>
        <locker><lease-database-locker lockAcquireSleepInterval='8000' leaseHolderId='one' failIfLocked='true'/></locker>
        </jdbcPersistenceAdapter>";
    let Config { sql, fail_if_locked, .. } = read(adapter(store, "")).unwrap().0;
    assert_eq!((sql.cleanup_period, sql.lease), (Some(Duration::from_secs(1)), Some(Duration::from_secs(8))));
    assert_eq!((sql.table_prefix.as_deref(), sql.lease_holder.as_deref()), (Some("EAST_"), Some("one")));
    assert_eq!((sql.create_tables, fail_if_locked), (Some(false), true));
    assert_refused(adapter(&store.replace("tablePrefix", "messageTableName"), ""), "fixed names");
}

#[test]
fn a_journal_goes_in_front_of_the_database_unless_it_is_turned_off() {
    let factory = |attributes: &str| {
        let inner = format!("<journalPersistenceAdapterFactory dataDirectory='d' {attributes}/>");
        read(broker("", &format!("<persistenceFactory>{inner}</persistenceFactory>"))).unwrap().0
    };
    let config = factory("journalLogFiles='4' journalLogFileSize='32768'");
    assert_eq!(
        (config.store_choice, config.sql.journal_file_bytes),
        (StoreChoice::JournaledSql(None), Some(32768))
    );
    assert_eq!(factory("useJournal='false'").store_choice, StoreChoice::Sql(None));
    assert_eq!(
        read(adapter("<journaledJDBC/>", "")).unwrap().0.store_choice,
        StoreChoice::JournaledSql(None)
    );
}

#[test]
fn older_stores_run_on_their_successors() {
    let (config, _) =
        read(adapter("<amqPersistenceAdapter directory='a' maxFileLength='2mb'/>", "")).unwrap();
    assert_eq!(
        (&config.store_choice, value(&config, "journalMaxFileLength")),
        (&StoreChoice::Journal, "2mb".into())
    );
    let (config, notices) = read(adapter("<levelDB directory='l' logSize='9'/>", "")).unwrap();
    assert_eq!((config.store_choice, config.store.directory), (StoreChoice::Lsm, "l".into()));
    assert!(said(&notices, Severity::Note, "logSize has no effect"));
}

#[test]
fn one_destination_of_mkahadb_cannot_turn_off_the_syncs_of_the_others() {
    let filtered = "<filteredKahaDB queue='a'><persistenceAdapter><kahaDB journalDiskSyncStrategy='never'/>\
                    </persistenceAdapter></filteredKahaDB>";
    for (count, strategy) in [(1, "never"), (2, "always")] {
        let list =
            format!("<filteredPersistenceAdapters>{}</filteredPersistenceAdapters>", filtered.repeat(count));
        let (config, notices) =
            read(adapter(&format!("<mKahaDB directory='m'>{list}</mKahaDB>"), "")).unwrap();
        assert_eq!(value(&config, "journalDiskSyncStrategy"), strategy);
        assert!(said(&notices, Severity::Note, "one journal"));
        assert_eq!(said(&notices, Severity::Warning, "one of several"), count > 1);
    }
}
