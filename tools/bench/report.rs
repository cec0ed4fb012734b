//! The figures of a run, as a table or as JSON.

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use serde::Serializer;
use serde_json::Value;

use super::pace::Meter;

const MIB: f64 = (1 << 20) as f64;

/// Settings and figures, in the order in which they are shown.
pub(super) struct Report {
    rows: Vec<Row>,
}

struct Row {
    /// The JSON field. Scripts rely on it, so it never changes.
    field: &'static str,
    label: &'static str,
    value: Value,
}

impl Report {
    pub(super) fn new(benchmark: &str) -> Self {
        let mut report = Self { rows: Vec::new() };
        report.add("benchmark", "Benchmark", benchmark);
        report
    }

    pub(super) fn add(&mut self, field: &'static str, label: &'static str, value: impl Into<Value>) {
        self.rows.push(Row { field, label, value: value.into() });
    }

    pub(super) fn add_bandwidth(&mut self, field: &'static str, label: &'static str, bytes_per_second: f64) {
        self.add(field, label, bytes_per_second / MIB);
    }

    /// Adds the throughput and latency that every benchmark has.
    pub(super) fn add_writes(&mut self, meter: &Meter, message_size: usize) {
        self.add("messages", "Messages", meter.messages());
        self.add("seconds", "Seconds", meter.elapsed.as_secs_f64());
        self.add("messages_per_second", "Messages per second", meter.per_second());
        self.add_bandwidth("mib_per_second", "MiB per second", meter.per_second() * message_size as f64);
        for (field, label, quantile) in [
            ("latency_p50_microseconds", "Latency p50 (us)", 0.5),
            ("latency_p99_microseconds", "Latency p99 (us)", 0.99),
            ("latency_p99_9_microseconds", "Latency p99.9 (us)", 0.999),
            ("latency_max_microseconds", "Latency max (us)", 1.0),
        ] {
            self.add(field, label, meter.latencies.microseconds_at(quantile));
        }
    }

    pub(super) fn print(&self, json: bool) -> Result<()> {
        let mut out = io::stdout().lock();
        if json {
            let fields = self.rows.iter().map(|row| (row.field, &row.value));
            serde_json::Serializer::new(&mut out).collect_map(fields)?;
            writeln!(out)?;
        } else {
            writeln!(out, "{}", self.table().trim_fmt())?;
        }
        Ok(out.flush()?)
    }

    fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_style(presets::ASCII_BORDERS_ONLY_CONDENSED);
        table.add_rows(self.rows.iter().map(|row| [row.label.to_owned(), readable(&row.value)]));
        if let Some(values) = table.column_mut(1) {
            values.set_cell_alignment(CellAlignment::Right);
        }
        table
    }
}

fn readable(value: &Value) -> String {
    match (value, value.as_f64()) {
        // A broker names itself, and must not reach the terminal with control characters.
        (Value::String(text), _) => text.escape_debug().to_string(),
        (_, Some(number)) if value.is_f64() && number < 1.0 => format!("{number:.3}"),
        (_, Some(number)) if value.is_f64() && number < 100.0 => format!("{number:.2}"),
        (_, Some(number)) => grouped(number.round() as u64),
        (_, None) => value.to_string(),
    }
}

fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_rounded_for_reading() {
        let values: [Value; 5] =
            [64.into(), 1_002_003.6.into(), 12.345_6.into(), 0.031_2.into(), "a\x1b".into()];
        assert_eq!(values.map(|value| readable(&value)), ["64", "1,002,004", "12.35", "0.031", "a\\u{1b}"]);
    }
}
