//! The log, which goes to standard error.

use std::io::{self, IsTerminal};

use anyhow::Context;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

const FILTER_VARIABLE: &str = "CAIRNMQ_LOG";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn start(default: LevelFilter, format: Format) -> anyhow::Result<()> {
    let filter = EnvFilter::builder()
        .with_default_directive(default.into())
        .with_env_var(FILTER_VARIABLE)
        .from_env()
        .with_context(|| format!("{FILTER_VARIABLE} is wrong; set it to error, warn, info or debug"))?;
    let wants_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false)
        // A failed write would be reported on the same stream, with a panic if that is a closed pipe.
        .log_internal_errors(false);
    match format {
        Format::Text => log.with_ansi(wants_colour && io::stderr().is_terminal()).init(),
        Format::Json => log.with_ansi(false).json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
