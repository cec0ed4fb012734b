//! Blocking calls to a database, with time limits and reconnection.

use std::os::unix::fs::MetadataExt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::timeout;
use tracing::{info, warn};

use super::connection::Connection;
use super::dialect::Dialect;
use super::fault::{Attempt, Fault, Kind};
use super::lease::Tenure;
use super::schema::Schema;
use crate::store::{SqlAccess, SqlStoreConfig, StoreError};

/// How often a wait looks up to see whether it should end.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// The time limit for a first attempt. It doubles, so that slow work is done in the end.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// How long a broker that is stopping waits for a database that does not answer.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What all the sessions of one store have in common.
pub(super) struct Shared {
    pub(super) config: SqlStoreConfig,
    pub(super) access: SqlAccess,
    pub(super) dialect: Dialect,
    pub(super) schema: Schema,
    /// Set once this broker is master.
    pub(super) tenure: OnceLock<Tenure>,
    stop: Arc<AtomicBool>,
    failure: OnceLock<String>,
    /// The host that answered last.
    host: AtomicUsize,
    /// How often the writer has connected. Others follow it, since the server that it left may still answer.
    moves: AtomicU64,
    /// The device and inode of an embedded database.
    file: OnceLock<(u64, u64)>,
    has_connected: AtomicBool,
    is_away: AtomicBool,
}

impl Shared {
    pub(super) fn new(
        config: &SqlStoreConfig,
        access: SqlAccess,
        stop: Arc<AtomicBool>,
    ) -> Result<Self, StoreError> {
        Ok(Self {
            schema: Schema::new(&config.table_prefix).map_err(StoreError::new)?,
            dialect: config.url.product,
            config: config.clone(),
            access,
            tenure: OnceLock::new(),
            stop,
            failure: OnceLock::new(),
            host: AtomicUsize::new(0),
            moves: AtomicU64::new(0),
            file: OnceLock::new(),
            has_connected: AtomicBool::new(false),
            is_away: AtomicBool::new(false),
        })
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Ends the store: from now on every call fails, for the first reason given.
    pub(super) fn fail(&self, reason: &str) -> StoreError {
        let text = self.failure.get_or_init(|| format!("the database {}: {reason}", self.config.url));
        StoreError::new(text.as_str())
    }

    pub(super) fn check(&self) -> Result<(), StoreError> {
        self.failure.get().map_or(Ok(()), |text| Err(StoreError::new(text.as_str())))
    }

    /// Connections keep a file that has lost its name, but the next start would not find it.
    pub(super) fn check_file(&self) -> Attempt<()> {
        let Some(file) = self.config.url.file() else { return Ok(()) };
        match file.metadata().map(|it| (it.dev(), it.ino())) {
            Ok(found) if *self.file.get_or_init(|| found) == found => Ok(()),
            _ => Err(Fault::lasting("its file has been deleted, moved or replaced; put it back")),
        }
    }

    /// Whether a wait should end. `stopping` remembers when it first saw the broker stop or the store end.
    pub(super) fn gives_up(&self, stopping: &mut Option<Instant>) -> bool {
        (self.is_stopping() || self.failure.get().is_some())
            && stopping.get_or_insert_with(Instant::now).elapsed() > STOP_PATIENCE
    }

    async fn connect(&self, patience: Duration) -> Attempt<Connection> {
        let (hosts, first) = (self.config.url.hosts.len().max(1), self.host.load(Ordering::Relaxed));
        let mut faults = Vec::new();
        for host in (first..first + hosts).map(|host| host % hosts) {
            let patience = if hosts > 1 { CONNECT_PATIENCE } else { patience };
            match timeout(patience, self.connect_to(host)).await {
                Ok(Ok(mut connection)) => {
                    // This may be another server than before, or one restored from a backup.
                    if let Some(tenure) = self.tenure.get() {
                        let verdict = timeout(patience, tenure.verify(self, &mut connection)).await;
                        verdict.map_err(|_| Fault::passing("no answer in time"))??;
                    }
                    self.host.store(host, Ordering::Relaxed);
                    self.has_connected.store(true, Ordering::Relaxed);
                    return Ok(connection);
                }
                Ok(Err(fault)) => faults.push(fault),
                Err(_) => faults.push(Fault::passing("no answer in time")),
            }
        }
        // A login that has worked may work again, but a wrong one should stop the start.
        let is_lasting = !self.has_connected.load(Ordering::Relaxed)
            && faults.iter().any(|fault| fault.kind != Kind::Passing);
        let text = faults.into_iter().map(|fault| fault.text).collect::<Vec<_>>().join("; ");
        let text = format!("cannot connect: {text}");
        Err(if is_lasting { Fault::lasting(text) } else { Fault::passing(text) })
    }

    async fn connect_to(&self, host: usize) -> Attempt<Connection> {
        let is_read_only = self.access == SqlAccess::ReadOnly;
        let mut connection = Connection::open(&self.config.url, host, is_read_only).await?;
        self.dialect.prepare(&mut connection, (!is_read_only).then_some(self.config.lease)).await?;
        Ok(connection)
    }
}

/// A connection that is made when needed, and the runtime that drives it on the caller's thread.
pub(super) struct Session {
    shared: Arc<Shared>,
    connection: Option<Connection>,
    is_writer: bool,
    /// [`Shared::moves`] when it connected.
    moves: u64,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl Session {
    pub(super) fn new(shared: &Arc<Shared>) -> Result<Self, StoreError> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(StoreError::new)?;
        Ok(Self {
            shared: shared.clone(),
            connection: None,
            is_writer: false,
            moves: 0,
            runtime: Some(runtime),
        })
    }

    pub(super) fn writer(shared: &Arc<Shared>) -> Result<Self, StoreError> {
        let mut session = Self::new(shared)?;
        session.is_writer = true;
        Ok(session)
    }

    /// Repeats `work` until it succeeds, or fails in a way that ends the store.
    pub(super) fn run<T: Send>(
        &mut self,
        patience: Duration,
        mut work: impl AsyncFnMut(&mut Connection) -> Attempt<T> + Send,
    ) -> Result<T, StoreError> {
        let shared = self.shared.clone();
        let (mut failures, mut timeouts) = (0, 0);
        loop {
            shared.check()?;
            let (began, patience) = (Instant::now(), patience * (1 << timeouts.min(6)));
            let fault = match self.attempt(patience, &mut work) {
                Ok(value) => {
                    if failures > 0 && shared.is_away.swap(false, Ordering::Relaxed) {
                        info!("The database {} answers again", shared.config.url);
                    }
                    return Ok(value);
                }
                Err(fault) => fault,
            };
            let waits = shared.access == SqlAccess::Wait || shared.tenure.get().is_some();
            // With the first failure, it may be only that the server has closed an idle connection.
            let is_late = shared.is_stopping() && (failures > 0 || began.elapsed() > STOP_PATIENCE);
            if fault.kind != Kind::Passing || !waits || is_late {
                return Err(shared.fail(&fault.text));
            }
            if failures > 0 {
                if !shared.is_away.swap(true, Ordering::Relaxed) {
                    warn!(
                        "The database {} is away ({}). Whatever needs it waits until it is back",
                        shared.config.url, fault.text
                    );
                }
                std::thread::sleep((TICK * failures).min(LONGEST_PAUSE));
            }
            failures = (failures + 1).min(100);
            timeouts += u32::from(began.elapsed() >= patience);
        }
    }

    /// Tries `work` once. A failure closes the connection, which rolls back any transaction.
    pub(super) fn attempt<T: Send>(
        &mut self,
        patience: Duration,
        work: &mut (impl AsyncFnMut(&mut Connection) -> Attempt<T> + Send),
    ) -> Attempt<T> {
        let Self { shared, connection: slot, is_writer, moves, runtime } = self;
        let Some(runtime) = runtime else { return Err(Fault::lasting("the store is closed")) };
        outside_any_runtime(|| {
            runtime.block_on(async {
                let mut attempt = pin!(async {
                    let seen = std::mem::replace(moves, shared.moves.load(Ordering::SeqCst));
                    let mut connection = match slot.take().filter(|_| *is_writer || seen == *moves) {
                        Some(connection) => connection,
                        None => {
                            let connection = Box::pin(shared.connect(patience)).await?;
                            shared.moves.fetch_add((*is_writer).into(), Ordering::SeqCst);
                            connection
                        }
                    };
                    let outcome = timeout(patience, work(&mut connection)).await;
                    let value = outcome.map_err(|_| Fault::passing("no answer in time"))??;
                    *slot = Some(connection);
                    Ok(value)
                });
                let mut stopping = None;
                loop {
                    match timeout(TICK, &mut attempt).await {
                        Ok(outcome) => return outcome,
                        Err(_) if shared.gives_up(&mut stopping) => {
                            return Err(Fault::passing("no answer while the broker was stopping"));
                        }
                        Err(_) => {}
                    }
                }
            })
        })
    }

    pub(super) fn disconnect(&mut self) {
        if let (Some(connection), Some(runtime)) = (self.connection.take(), &self.runtime) {
            outside_any_runtime(|| {
                runtime.block_on(async { timeout(STOP_PATIENCE, connection.close()).await.ok() })
            });
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.disconnect();
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Tokio does not let a thread that is in one runtime block on another.
fn outside_any_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if Handle::try_current().is_err() {
        return work();
    }
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
