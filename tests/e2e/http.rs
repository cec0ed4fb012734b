//! The example of `docs/http-api.md`, with real curl.

use std::process::Command;

use crate::harness::Broker;

const DOC: &str = include_str!("../../docs/http-api.md");

/// The paragraph of the example that begins with these words.
fn step(beginning: &str) -> &'static str {
    let example = DOC.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    example.split("\n\n").find(|step| step.starts_with(beginning)).unwrap()
}

/// Returns the address of its HTTP server.
fn start(broker: &mut Broker) -> String {
    broker.start_with("--http 127.0.0.1:0");
    let announced = |log: &str| Some(log.split_once("http://")?.1.split_once(' ')?.0.to_owned());
    broker.process().watch_log(announced).unwrap()
}

/// What the steps print, or else how they fail. `batch` is what an earlier fetch left in the shell.
fn run(broker: &Broker, address: &str, batch: &str, steps: &[&str]) -> Result<String, String> {
    let script = format!("{}\n{}", step("API=").replace("127.0.0.1:8161", address), steps.join("\n"));
    let mut shell = Command::new("bash");
    // No proxy and no .curlrc of the user's.
    shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", broker.home());
    let output = shell.args(["-eo", "pipefail", "-c", &script]).env("BATCH", batch).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn the_documented_subscription_loses_nothing_to_a_kill_between_fetch_and_acknowledge() {
    let (acknowledge, keep_batch) = (step("# Acknowledge"), r#"echo "$BATCH""#);
    let mut broker = Broker::configured("");
    let address = start(&mut broker);
    run(&broker, &address, "", &[step("# Create")]).unwrap();
    let fetched = run(&broker, &address, "", &[step("# Fetch"), keep_batch]).unwrap();
    let lost_batch = fetched.strip_prefix("200 coffees\n").expect(&fetched);

    broker.kill();
    let address = start(&mut broker);
    let fetched = run(&broker, &address, "", &[step("# Fetch"), keep_batch]).unwrap();
    let batch = fetched.strip_prefix("200 coffees\n").expect(&fetched);
    assert!(run(&broker, &address, lost_batch, &[acknowledge]).unwrap_err().contains("409"));
    run(&broker, &address, batch, &[acknowledge]).unwrap();

    broker.kill();
    let address = start(&mut broker);
    let fetch_at_once = step("# Fetch").replace("wait=20000", "wait=0");
    assert_eq!(run(&broker, &address, "", &[&fetch_at_once, step("# Remove")]).unwrap(), "");
    assert!(run(&broker, &address, "", &[&fetch_at_once]).unwrap_err().contains("404"));
}
