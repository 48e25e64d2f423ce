//! Signs of life on stderr, which are shown only if it is a terminal and go when dropped.

use std::borrow::Cow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(120);

/// For a wait of unknown length.
pub fn spinner(message: impl Into<Cow<'static, str>>) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}").expect("the template is valid");
    let spinner = ProgressBar::new_spinner().with_style(style).with_message(message);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(TICK);
    }
    spinner.with_finish(ProgressFinish::AndClear)
}

/// For a transfer. It shows once it is given a length or a position.
pub fn bytes(message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    bar.with_message(message).with_finish(ProgressFinish::AndClear)
}
