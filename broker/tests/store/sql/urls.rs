//! Database URLs.

use cairn_broker::store::{SqlStoreConfig, SqlUrl};

#[test]
fn both_forms_of_a_url_are_read_and_shown_without_the_password() {
    for (text, shown) in [
        ("postgres://amq:s3cret@db/orders", "postgres://amq@db:5432/orders"),
        (
            "jdbc:postgresql://a:1,[::1]:2/orders?user=amq&password=s3cret",
            "postgres://amq@a:1,[::1]:2/orders",
        ),
        ("jdbc:postgresql:orders", "postgres://localhost:5432/orders"),
        ("JDBC:MariaDB://amq:s3cret@@db/orders?relaxAutoCommit=true", "mysql://amq@db:3306/orders"),
        ("jdbc:sqlite:data/my%20store.db", "sqlite://data/my store.db"),
        ("sqlite:///var/store.db", "sqlite:///var/store.db"),
    ] {
        let url: SqlUrl = text.parse().unwrap();
        assert_eq!(url.to_string(), shown);
        assert!(!format!("{:?}", SqlStoreConfig::new(url)).contains("s3cret"));
    }
}

#[test]
fn a_refused_url_says_why_and_keeps_its_password() {
    for (text, reason) in [
        ("jdbc:oracle:thin:amq/s3cret@db:1521:orders", "Oracle is not supported: use PostgreSQL"),
        ("jdbc:sqlserver://db;password=s3cret", "SQL Server is not"),
        ("jdbc:jtds:sybase://db/orders", "Sybase is not"),
        ("jdbc:db2://db/orders", "DB2 is not"),
        ("jdbc:derby:orders;create=true", "Derby is not"),
        ("amq:s3cret@db", "not the URL of a supported"),
        ("postgres://amq:1/s3cret@db/orders", "%2F"),
        ("postgres://amq:1?s3cret@db/orders", "%3F"),
        ("postgres://amq:s3cret/orders", "bad port"),
        ("mysql://amq:s3cret@db", "names no database"),
        ("sqlite::memory:", "needs a file"),
        ("jdbc:mysql://h/db?user=app;password=s3cret", "does not follow"),
        ("postgres://h;password=s3cret", "does not follow"),
    ] {
        let error = text.parse::<SqlUrl>().unwrap_err();
        assert!(error.contains(reason) && !error.contains("s3cret"), "{error}");
    }
}
