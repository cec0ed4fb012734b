//! `cairnmq config`, and that `run` agrees with it.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::harness::{Process, names_in, run, temp_dir};

fn write(folder: &Path, uri: &str, children: &str) {
    let xml = format!(
        "<broker xmlns='http://activemq.apache.org/schema/core' brokerName='${{name}}' useJmx='false'>
           <transportConnectors><transportConnector uri='{uri}'/></transportConnectors>{children}
         </broker>"
    );
    fs::write(folder.join("activemq.xml"), xml).unwrap();
}

#[test]
fn check_accepts_what_runs_and_creates_nothing() {
    let folder = temp_dir();
    write(folder.path(), "tcp://127.0.0.1:0", "");

    let verdict = run(folder.path(), "config check activemq.xml -Dname=west --define name=east").success();

    for part in ["note: activemq.xml:1:", "is accepted", "\"east\"", "listens on tcp://127.0.0.1:0"] {
        assert!(verdict.contains(part), "{verdict}");
    }
    assert_eq!(names_in(folder.path()).len(), 1);
    let mut broker = Process::start(folder.path(), "run --config activemq.xml --define name=east");
    assert!(broker.watch_log(|log| log.find("listening on")).is_some());
    broker.end_with(Signal::TERM).success();
    assert!(folder.path().join("activemq-data/east/KahaDB").is_dir());
}

#[test]
fn convert_prints_only_toml_and_a_broker_runs_on_it() {
    let folder = temp_dir();
    write(folder.path(), "tcp://127.0.0.1:0", "");

    let toml = run(folder.path(), "config convert activemq.xml --define name=west").success();

    assert_eq!(toml, "brokerName = \"${name}\"\n\n[[transportConnector]]\nuri = \"tcp://127.0.0.1:0\"\n");
    fs::write(folder.path().join("cairnmq.toml"), toml).unwrap();
    let mut broker = Process::start(folder.path(), "run --config cairnmq.toml --define name=east");
    assert!(broker.watch_log(|log| log.find("listening on")).is_some());
    broker.end_with(Signal::TERM).success();
    assert!(folder.path().join("activemq-data/east/KahaDB").is_dir());
}

#[test]
fn check_refuses_what_run_refuses() {
    let rights =
        "<plugins><authorizationPlugin><map><authorizationMap/></map></authorizationPlugin></plugins>";
    for (uri, children, cause) in [
        ("tcp://127.0.0.1:${port}", "", "--define"),
        ("tcp://127.0.0.1:0", "<networkConnectors/>", "not supported"),
        ("tcp://127.0.0.1:0", rights, "needs to know who a client is"),
        ("amqp://127.0.0.1:0", "", "no connector"),
        ("ssl://127.0.0.1:0", "", "key"),
    ] {
        let folder = temp_dir();
        write(folder.path(), uri, children);
        for command in ["config check", "config convert", "run --config"] {
            let ended = run(folder.path(), &format!("{command} activemq.xml --define name=a"));
            assert_eq!(ended.status.code(), Some(1), "{ended:#?}");
            assert!(ended.stdout.contains(cause) || ended.stderr.contains(cause), "{ended:#?}");
        }
    }
}
