//! Tables in the style of nvidia-smi.

use console::{Alignment, measure_text_width, pad_str};

use crate::text::plain;

/// A heading that starts with `>` is of a column of numbers. Cells may hold anybody's text.
pub fn draw<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let top = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    let width = |column: usize| rows.iter().chain([&top]).map(|row| measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));

    let line = |row: &[String; N]| {
        let side = |column: usize| if headings[column].starts_with('>') { Alignment::Right } else { Alignment::Left };
        let cells: Vec<_> = (0..N).map(|column| pad_str(&row[column], widths[column], side(column), None)).collect();
        format!("| {} |\n", cells.join("  "))
    };
    let rule = |mark: &str| mark.repeat(widths.iter().sum::<usize>() + 2 * N);
    let body: String = rows.iter().map(line).collect();
    format!("+{0}+\n{1}|{2}|\n{body}+{0}+\n", rule("-"), line(&top), rule("="))
}
