//! Other people's text, and numbers, as a terminal should get them.

use serde_json::Value;

/// False for what steers a terminal, turns the writing round or cannot be seen.
fn is_plain(c: char) -> bool {
    c.is_ascii_graphic() || c.is_alphanumeric() || c.escape_debug().len() == 1
}

/// One line that shows the rest as escapes, such as `\n` and `\u{1b}`.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if is_plain(c) { c.to_string() } else { c.escape_debug().to_string() }).collect()
}

/// JSON allows some control characters in a string, and this escapes those too.
pub fn json(value: &Value, pretty: bool) -> String {
    let escaped = |c: char| -> String {
        if is_plain(c) || c == '\n' {
            return c.into();
        }
        c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    (if pretty { format!("{value:#}") } else { value.to_string() }).chars().map(escaped).collect()
}

/// To two units, such as `3m 20s`.
pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        ..10 => format!("{seconds:.1}s"),
        whole @ ..60 => format!("{whole}s"),
        whole @ ..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole @ ..86400 => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
        whole => format!("{}d {:02}h", whole / 86400, whole / 3600 % 24),
    }
}

/// Such as `1 session` and `2 sessions`.
pub fn count(number: u32, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}
