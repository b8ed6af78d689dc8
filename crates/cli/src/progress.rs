//! The progress bar of a long load. It draws only if standard error is a terminal.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use snowmelt::Session;

/// A load that is over sooner would only flicker.
const PATIENCE: Duration = Duration::from_millis(500);
const TEMPLATE: &str = "Loading {wide_bar} {bytes} of {total_bytes}, {msg} rows";

/// Follows one statement, and clears its line when dropped.
pub struct LoadProgress(ProgressBar);

impl LoadProgress {
    pub fn follow(session: &mut Session) -> Self {
        let bar = ProgressBar::hidden();
        if let Ok(style) = ProgressStyle::with_template(TEMPLATE) {
            bar.set_style(style);
        }
        let weak = bar.downgrade();
        session.on_load_progress(move |progress| {
            let Some(bar) = weak.upgrade().filter(|bar| bar.elapsed() >= PATIENCE) else { return };
            bar.set_length(progress.bytes_total);
            bar.set_position(progress.bytes_read);
            bar.set_message(HumanCount(progress.rows).to_string());
            if bar.is_hidden() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.tick();
            }
        });
        Self(bar)
    }
}

impl Drop for LoadProgress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
