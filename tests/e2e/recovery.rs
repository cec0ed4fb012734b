//! Runs the examples of `docs/recovery.md`, each section's on a store that has its symptom.
//!
//! In a `console` block, `$ echo $?` shows the status of the command before it, which must otherwise be 0.
//! The lines that are shown must be printed in that order, with `…` for any text and any run of spaces alike.

use std::fs;

use cairn_broker::Destination;

use crate::harness::{Broker, drain, find_in_store, flip_byte, numbered, run, send_all};

const PAGE: &str = include_str!("../../docs/recovery.md");
/// Stands for the test's own second broker.
const OTHER_BROKER: &str = "tcp://other.example.com:61616";

const DAMAGED: &str = "The store is damaged";
const READ_ONLY: &str = "The disk is failing, full or read-only";
const GROWING: &str = "The store keeps growing";
const MISTAKE: &str = "Messages were consumed by mistake";
const MOVING: &str = "Messages must move to another broker";
const BACKUP: &str = "You need a backup";

struct Example {
    command: &'static str,
    shown: Vec<&'static str>,
    status: i32,
}

/// Each heading that has examples, with them.
fn sections() -> Vec<(&'static str, Vec<Example>)> {
    let sections = PAGE.split("\n## ").map(|section| (section.lines().next().unwrap(), examples(section)));
    sections.filter(|(_, examples)| !examples.is_empty()).collect()
}

fn examples(section: &'static str) -> Vec<Example> {
    let mut examples = Vec::<Example>::new();
    for block in section.split("```").skip(1).step_by(2) {
        let mut lines = block.strip_prefix("console\n").expect("a block that no test runs").lines();
        while let Some(line) = lines.next() {
            match line.strip_prefix("$ ") {
                Some("echo $?") => {
                    examples.last_mut().unwrap().status = lines.next().unwrap().parse().unwrap()
                }
                Some(command) => examples.push(Example { command, shown: Vec::new(), status: 0 }),
                None => examples.last_mut().unwrap().shown.push(line),
            }
        }
    }
    examples
}

fn shows(shown: &str, printed: &str) -> bool {
    let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let (shown, printed) = (squeeze(shown), squeeze(printed));
    let Some((start, others)) = shown.split_once('…') else { return shown == printed };
    let rest = others
        .split('…')
        .try_fold(printed.strip_prefix(start), |rest, part| Some(Some(rest?.split_once(part)?.1)));
    rest.is_some()
}

/// Runs a section's commands in the folder of `broker`.
fn follow(heading: &str, broker: &Broker, other: Option<&Broker>) {
    let (_, examples) = sections().into_iter().find(|(it, _)| *it == heading).expect("no such section");
    for Example { command, shown, status } in examples {
        let (command, target) =
            command.split_once(" > ").map_or((command, None), |(it, file)| (it, Some(file)));
        let mut arguments = command.strip_prefix("cairnmq ").expect("not a cairnmq command").to_owned();
        if arguments.contains("--url") {
            assert!(arguments.contains(OTHER_BROKER), "`{command}` names a broker that is not the test's");
            arguments = arguments.replace(OTHER_BROKER, &other.unwrap().url());
        }
        let mut ended = run(broker.home(), &arguments);
        assert_eq!(ended.status.code(), Some(status), "`{command}`: {ended:#?}");
        if let Some(file) = target {
            fs::write(broker.home().join(file), std::mem::take(&mut ended.stdout)).unwrap();
        }
        let output = ended.stdout + &ended.stderr;
        let mut printed = output.lines();
        for line in shown.into_iter().filter(|line| !matches!(line.trim(), "" | "…")) {
            assert!(printed.any(|printed| shows(line, printed)), "`{command}` lacks {line:?}:\n{output}");
        }
    }
}

fn orders() -> Destination {
    Destination::queue("orders")
}

/// A running broker with 30 orders.
async fn broker_with_orders() -> Broker {
    let mut broker = Broker::configured(r#"journalMaxFileLength="1mb""#);
    broker.start();
    send_all(&broker, &orders(), &numbered(0..30)).await;
    broker
}

/// A stopped broker whose eleventh order is damaged, and the other orders.
async fn damaged_broker() -> (Broker, Vec<String>) {
    let (mut broker, mut texts) = (broker_with_orders().await, numbered(0..30));
    broker.stop();
    let (file, offset) = find_in_store(&broker.store(), &texts.remove(10));
    flip_byte(&file, offset);
    (broker, texts)
}

/// What a broker delivers from another directory in the same folder.
async fn orders_in(broker: &mut Broker, directory: &str) -> Vec<String> {
    fs::rename(broker.store(), broker.home().join("former")).unwrap();
    fs::rename(broker.home().join(directory), broker.store()).unwrap();
    broker.start();
    drain(broker, &orders()).await
}

#[test]
fn every_section_with_examples_has_a_test_and_every_command_an_example() {
    let headings = Vec::from_iter(sections().into_iter().map(|(heading, _)| heading));
    assert_eq!(headings, [DAMAGED, READ_ONLY, GROWING, MISTAKE, MOVING, BACKUP]);
    for command in ["check", "repair", "inspect", "dump", "load", "backup"] {
        assert!(PAGE.contains(&format!("\n$ cairnmq {command} ")), "{command}");
    }
}

#[tokio::test]
async fn a_damaged_store_is_checked_and_repaired() {
    let (mut broker, undamaged) = damaged_broker().await;
    follow(DAMAGED, &broker, None);
    broker.start();
    assert_eq!(drain(&broker, &orders()).await, undamaged);
}

#[tokio::test]
async fn a_store_is_repaired_into_another_directory_and_left_as_it_was() {
    let (mut broker, undamaged) = damaged_broker().await;
    let before = crate::harness::contents(&broker.store());
    follow(READ_ONLY, &broker, None);
    assert_eq!(crate::harness::contents(&broker.store()), before);
    assert_eq!(orders_in(&mut broker, "rescued").await, undamaged);
}

#[tokio::test]
async fn inspect_says_why_a_segment_is_kept() {
    let mut broker = broker_with_orders().await;
    broker.stop();
    follow(GROWING, &broker, None);
}

#[tokio::test]
async fn consumed_messages_are_brought_back() {
    let mut broker = broker_with_orders().await;
    run(broker.home(), &format!("receive queue://orders --count 30 --url {}", broker.url())).success();
    broker.stop();
    follow(MISTAKE, &broker, None);
    broker.start();
    assert_eq!(drain(&broker, &orders()).await, numbered(0..30));
}

#[tokio::test]
async fn messages_move_to_another_broker() {
    let (mut broker, other) = (broker_with_orders().await, Broker::started());
    broker.stop();
    follow(MOVING, &broker, Some(&other));
    assert_eq!(drain(&other, &orders()).await, numbered(0..30));
}

#[tokio::test]
async fn a_backup_of_a_running_broker_is_a_store() {
    let mut broker = broker_with_orders().await;
    follow(BACKUP, &broker, None);
    broker.kill();
    assert_eq!(orders_in(&mut broker, "backup").await, numbered(0..30));
}
