//! The console's files, as part of the binary.

macro_rules! embed {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("assets/", $path)))),*] };
}

/// Each file's path under `assets/`, and its text.
pub(super) const FILES: &[(&str, &str)] = embed![
    "actions/destination.js",
    "actions/queue.js",
    "actions/subscription.js",
    "css/charts.css",
    "css/controls.css",
    "css/data.css",
    "css/layout.css",
    "css/tables.css",
    "css/theme.css",
    "icon.svg",
    "index.html",
    "lib/api.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/history.js",
    "lib/poll.js",
    "lib/route.js",
    "lib/types.js",
    "main.js",
    "pages/connections.js",
    "pages/overview.js",
    "pages/queues.js",
    "pages/scheduled.js",
    "pages/storage.js",
    "pages/subscribers.js",
    "pages/topics.js",
    "pages/transactions.js",
    "ui/chart.js",
    "ui/dialog.js",
    "ui/list.js",
    "ui/message.js",
    "ui/parts.js",
    "ui/table.js",
];

pub(super) fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
