//! One run of the binary, with its output in files.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{poll, temp_dir};

/// A running `cairnmq`, killed on drop.
pub(crate) struct Process {
    child: Child,
    streams: TempDir,
}

/// How a `cairnmq` ended, and what it said.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// The one that cargo built, unless `CAIRN_BINARY` names another, such as an installed one.
fn binary() -> OsString {
    std::env::var_os("CAIRN_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_cairnmq").into())
}

/// Runs `cairnmq` in `folder` to its end. The arguments are separated by spaces.
pub(crate) fn run(folder: &Path, arguments: &str) -> Ended {
    Process::start(folder, arguments).wait()
}

impl Process {
    /// The arguments are separated by spaces.
    pub(crate) fn start(folder: &Path, arguments: &str) -> Self {
        Self::start_with_input(folder, arguments, "")
    }

    pub(crate) fn start_with_input(folder: &Path, arguments: &str, input: &str) -> Self {
        let streams = temp_dir();
        fs::write(streams.path().join("stdin"), input).unwrap();
        let child = Command::new(binary())
            .args(arguments.split_whitespace())
            .current_dir(folder)
            .env_clear()
            .stdin(File::open(streams.path().join("stdin")).unwrap())
            .stdout(File::create(streams.path().join("stdout")).unwrap())
            .stderr(File::create(streams.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        Self { child, streams }
    }

    /// Standard output and standard error so far.
    pub(crate) fn log(&self) -> String {
        self.stream("stdout") + &self.stream("stderr")
    }

    pub(crate) fn peak_memory_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        kib.expect("the process has ended").parse::<u64>().unwrap() << 10
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until `probe` finds something in the log, or the process ends without that.
    pub(crate) fn watch_log<T>(&mut self, probe: impl Fn(&str) -> Option<T>) -> Option<T> {
        let found = poll(|| {
            let running = self.is_running();
            let found = probe(&self.log());
            (found.is_some() || !running).then_some(found)
        });
        found.unwrap_or_else(|| panic!("the awaited line never came:\n{}", self.log()))
    }

    pub(crate) fn end_with(mut self, signal: Signal) -> Ended {
        assert!(self.is_running(), "it had ended by itself:\n{}", self.log());
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Ended {
        let status = poll(|| self.child.try_wait().unwrap());
        let status = status.unwrap_or_else(|| panic!("it did not end:\n{}", self.log()));
        Ended { status, stdout: self.stream("stdout"), stderr: self.stream("stderr") }
    }

    fn stream(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("cairnmq said:\n{}", self.log());
        }
        // Neither does anything to a child that was already waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    /// Standard output, after a success.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// Asserts an orderly failure whose explanation holds every one of `causes`, and returns it.
    #[track_caller]
    pub(crate) fn failure(self, causes: &[&str]) -> String {
        assert!(matches!(self.status.code(), Some(1 | 2)), "expected an orderly failure: {self:#?}");
        for cause in causes {
            assert!(self.stderr.contains(cause), "{cause:?} is not in:\n{}", self.stderr);
        }
        self.stderr
    }
}
