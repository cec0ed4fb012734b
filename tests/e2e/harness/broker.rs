//! A broker whose folder outlives its restarts.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use tempfile::TempDir;

use super::{Ended, Process, temp_dir};

/// A folder with an `activemq.xml` and a store, and perhaps a broker running in it.
pub(crate) struct Broker {
    // Before `home`, so that the process is gone when its folder is removed.
    running: Option<(Process, u16)>,
    home: TempDir,
}

impl Broker {
    /// Not started yet. `store_attributes` go on the `kahaDB` element.
    pub(crate) fn configured(store_attributes: &str) -> Self {
        let broker = Self { running: None, home: temp_dir() };
        broker.configure(store_attributes, "tcp://127.0.0.1:0");
        broker
    }

    pub(crate) fn started() -> Self {
        let mut broker = Self::configured("");
        broker.start();
        broker
    }

    pub(crate) fn configure(&self, store_attributes: &str, connector_uri: &str) {
        let store = self.store().display().to_string();
        let xml = format!(
            r#"<beans xmlns="http://www.springframework.org/schema/beans">
                 <broker xmlns="http://activemq.apache.org/schema/core">
                   <persistenceAdapter><kahaDB directory="{store}" {store_attributes}/></persistenceAdapter>
                   <transportConnectors>
                     <transportConnector name="openwire" uri="{connector_uri}"/>
                   </transportConnectors>
                 </broker>
               </beans>"#
        );
        fs::write(self.home().join("activemq.xml"), xml).unwrap();
    }

    pub(crate) fn home(&self) -> &Path {
        self.home.path()
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.home().join("store")
    }

    /// Returns once the broker listens. Each start takes a new port.
    pub(crate) fn start(&mut self) {
        self.start_with("");
    }

    pub(crate) fn start_with(&mut self, flags: &str) {
        assert!(self.running.is_none(), "the broker is running");
        let mut process = self.launch(flags);
        let port = process.watch_log(announced_port).expect("the broker did not start");
        self.running = Some((process, port));
    }

    /// Starts a process on this folder that must end without listening.
    pub(crate) fn refused_start(&self, flags: &str) -> Ended {
        let mut process = self.launch(flags);
        assert_eq!(process.watch_log(announced_port), None, "the broker started");
        process.wait()
    }

    /// Starts a second process on this folder, and returns once it waits for the lock.
    pub(crate) fn start_slave(&self) -> Process {
        let mut process = self.launch("");
        process.watch_log(|log| log.contains("is a slave").then_some(())).expect("the slave did not wait");
        process
    }

    /// Returns once a slave listens, which is the broker from then on.
    pub(crate) fn follow(&mut self, mut slave: Process) {
        assert!(self.running.is_none(), "the master is running");
        let port = slave.watch_log(announced_port).expect("the slave did not take over");
        self.running = Some((slave, port));
    }

    /// Waits until it ends by itself.
    pub(crate) fn wait(&mut self) -> Ended {
        self.running.take().expect("the broker is not running").0.wait()
    }

    fn launch(&self, flags: &str) -> Process {
        Process::start(self.home(), &format!("run --config activemq.xml {flags}"))
    }

    pub(crate) fn end_with(&mut self, signal: Signal) -> Ended {
        self.running.take().expect("the broker is not running").0.end_with(signal)
    }

    /// kill -9.
    pub(crate) fn kill(&mut self) {
        self.end_with(Signal::KILL);
    }

    /// SIGTERM, which must end it cleanly.
    pub(crate) fn stop(&mut self) {
        self.end_with(Signal::TERM).success();
    }

    pub(crate) fn kill_and_restart(&mut self) {
        self.kill();
        self.start();
    }

    pub(crate) fn process(&mut self) -> &mut Process {
        &mut self.running.as_mut().expect("the broker is not running").0
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.running.as_ref().expect("the broker is not running").1)
    }

    pub(crate) fn url(&self) -> String {
        format!("tcp://{}", self.address())
    }
}

fn announced_port(log: &str) -> Option<u16> {
    let mut whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let line = whole_lines.find(|line| line.to_lowercase().contains("listening"))?;
    let (_, after_host) = line.split_once("127.0.0.1:")?;
    after_host.split(|symbol: char| !symbol.is_ascii_digit()).next()?.parse().ok()
}
