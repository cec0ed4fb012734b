//! What an import tells the operator.

use cairn_server::activemq::Report;

use crate::stores::Location;

pub(super) fn text(report: &Report, into: &Location) -> String {
    let mut lines = Vec::new();
    for count in &report.destinations {
        let subscriber = match (&count.subscription, &count.client_id) {
            (Some(name), Some(client)) => format!(", subscription {name:?} of client {client:?}"),
            _ => String::new(),
        };
        lines.push(format!("{:>10}  {}{subscriber}", count.messages, count.destination));
    }
    let Report { messages, jobs, prepared_transactions, prepared_sends, .. } = report;
    lines.push(format!("Imported {messages} pending and {jobs} scheduled messages into {into}."));
    if *prepared_transactions > 0 {
        lines.push(format!(
            "Prepared XA transactions: {prepared_transactions}, with {prepared_sends} sends. They wait for their \
             transaction manager."
        ));
    }
    if report.jobs_already_imported > 0 {
        lines.push(format!(
            "Left out {} scheduled messages that were imported before.",
            report.jobs_already_imported
        ));
    }
    lines.extend(report.notes.iter().map(|note| format!("note: {note}")));
    if report.loss_count > 0 {
        lines.push("Not carried over:".to_owned());
        lines.extend(report.losses.iter().map(|loss| format!("  {loss}")));
        let unnamed = report.loss_count - report.losses.len() as u64;
        lines.extend((unnamed > 0).then(|| format!("  and {unnamed} more")));
    }
    // Names come from clients, and must not steer a terminal.
    lines.iter().map(|line| line.replace(char::is_control, "\u{FFFD}")).collect::<Vec<_>>().join("\n")
}
