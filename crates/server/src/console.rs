//! The console's files, built into the binary. They hold no data, and so need no password.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

/// Each file's path and its text.
macro_rules! files {
    ($($name:literal,)*) => {
        &[
            ("/", include_str!("../console/index.html")),
            $((concat!("/console/", $name), include_str!(concat!("../console/", $name))),)*
        ]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "dom.js",
    "format.js",
    "graph/drawing.js",
    "graph/heights.js",
    "graph/layers.js",
    "graph/layout.js",
    "graph/order.js",
    "graph/viewport.js",
    "history.js",
    "icon.svg",
    "main.js",
    "marks.js",
    "monitor.js",
    "panel/actions.js",
    "panel/details.js",
    "panel/facts.js",
    "panel/lag-chart.js",
    "panel/overview.js",
    "panel/tabs.js",
    "pipeline.js",
    "plan/page.js",
    "plan/tree.js",
    "queries.js",
    "route.js",
    "running.js",
    "runs.js",
    "sql/download.js",
    "sql/editor.js",
    "sql/failure.js",
    "sql/results.js",
    "sql/script.js",
    "status.js",
    "style/base.css",
    "style/graph.css",
    "style/pages.css",
    "style/panel.css",
];

fn content_type(path: &str) -> &'static str {
    match path.rsplit_once('.') {
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, text)| {
        // After an upgrade, a browser must not mix old modules with new.
        let headers = [(CONTENT_TYPE, content_type(path)), (CACHE_CONTROL, "no-cache")];
        router.route(path, get((headers, text)))
    })
}
