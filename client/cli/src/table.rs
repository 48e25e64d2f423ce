//! Tables in the style of nvidia-smi, and of nvprof.

use console::{Alignment, measure_text_width, pad_str};

use crate::text::plain;

/// The headings and then the rows, as lines of one width. A heading that starts with `>` is of a column of numbers.
/// Cells may hold anybody's text.
fn lines(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let top = headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect();
    let escaped = |row: Vec<String>| row.iter().map(|cell| plain(cell)).collect();
    let rows: Vec<Vec<String>> = [top].into_iter().chain(rows.into_iter().map(escaped)).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();

    let side = |column: usize| if headings[column].starts_with('>') { Alignment::Right } else { Alignment::Left };
    let line = |row: &Vec<String>| {
        let cells = (0..headings.len()).map(|column| pad_str(&row[column], widths[column], side(column), None));
        cells.collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect()
}

/// In a frame.
pub fn draw<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let lines = lines(&headings, rows.into_iter().map(Vec::from));
    let rule = |mark: &str| mark.repeat(measure_text_width(&lines[0]) + 2);
    let body: String = lines[1..].iter().map(|line| format!("| {line} |\n")).collect();
    format!("+{0}+\n| {1} |\n|{2}|\n{body}+{0}+\n", rule("-"), lines[0], rule("="))
}

/// With no frame.
pub fn columns(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    lines(headings, rows).iter().map(|line| format!("{}\n", line.trim_end())).collect()
}
