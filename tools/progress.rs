//! A progress bar on standard error, if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Shows a spinner until it is first [`set`](Self::set), and is wiped when it is dropped.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new(action: &'static str) -> Self {
        let bar = ProgressBar::no_length().with_style(style("{msg} {spinner} {elapsed}"));
        let bar = bar.with_message(action).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self(bar)
    }

    /// Takes any unit: it shows a share, and the time that is left.
    pub(crate) fn set(&self, done: u64, total: u64) {
        if self.0.length().is_none() {
            self.0.set_style(style("{msg} {wide_bar} {percent}%, {eta} left"));
        }
        self.0.update(|state| {
            state.set_len(total);
            state.set_pos(done.min(total));
        });
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
