//! Plain-text tables and paragraphs.

use crate::text;

const LINE_WIDTH: usize = 88;

/// Lines up the cells. The columns listed in `numeric` are aligned to the right.
pub fn render(rows: &[Vec<String>], numeric: impl std::ops::RangeBounds<usize>) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths = Vec::from_iter((0..).map_while(width));
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if numeric.contains(&column) {
                format!("  {cell:>width$}")
            } else {
                format!("  {cell:<width$}")
            }
        });
        text.push_str(cells.collect::<String>().trim_end());
        text.push('\n');
    }
    text
}

pub fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

/// A time given in seconds, in the unit that reads best; a dash if there is none.
pub fn time(seconds: Option<f64>) -> String {
    seconds.map_or_else(|| "-".into(), text::seconds)
}

/// A count or a rate, as a whole number; a dash if there is none.
pub fn number(value: Option<f64>) -> String {
    value.map_or_else(|| "-".into(), |value| format!("{value:.0}"))
}

pub fn wrap(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < LINE_WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}
