//! Lays out a table so that a name and its figures stay together, on paper and on a phone.

use maud::{Markup, html};

use super::{Isolated, section};
use crate::report::tables::{Cell, ID_COLUMN, NO_VALUE, Table};
use crate::text;

/// A figure with no more characters than this, such as `12.3 s`, stays on one line.
const MAX_UNBROKEN_LENGTH: usize = 10;

/// The columns before the figures become one cell, which can wrap. An id gets a line of its own there.
pub fn render(table: &Table) -> Markup {
    let Table { header, numeric, .. } = table;
    let id_column = header.iter().position(|name| name == ID_COLUMN);
    let others = (numeric.start..header.len()).filter(|column| Some(*column) != id_column);
    let alignment = |column: usize| if numeric.contains(&column) { "number" } else { "text" };
    let id_of = |row: &'_ [Cell]| Some(row[id_column?].text.clone()).filter(|id| id != NO_VALUE);
    let content = html! {
        div.card.scrolls { table {
            thead { tr {
                th { (header[..numeric.start].join(" · ")) }
                @for column in others.clone() { th.(alignment(column)) { (header[column]) } }
            } }
            tbody { @for row in &table.rows { tr {
                td.name {
                    @for (column, cell) in row[..numeric.start].iter().enumerate() {
                        @if column > 0 { span.quiet { " · " } }
                        (Isolated(&cell.text))
                    }
                    @if let Some(id) = id_of(row) { small { (ID_COLUMN) " " code { (Isolated(&id)) } } }
                }
                @for column in others.clone() {
                    @let Cell { text, tone } = &row[column];
                    td.(alignment(column)).(text::name(*tone)).short[text.len() <= MAX_UNBROKEN_LENGTH]
                        data-label=(header[column]) { (Isolated(text)) }
                }
            } } }
        } }
    };
    section(table.title, &table.note, content)
}
